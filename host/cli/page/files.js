// The files of a change: a list that draws only the rows in sight, and the two sides of the one in hand.

import { ask, get } from "./api.js";
import { count, fill, h, problem, size, tag, tick } from "./dom.js";
import { trees } from "./tree.js";

/** @typedef {import("./api.js").Edit & { index: number }} Row */

/** As in the style sheet. */
const ROW = 32;
const IN_SIGHT = 9;
/** What would be lost comes first. */
const ORDER = ["delete", "modify", "move", "create"];

const parent = (/** @type {string} */ path) => path.slice(0, path.lastIndexOf("/"));
const isFolder = (/** @type {Row} */ row) => (row.after ?? row.before)?.type === "folder";

/** The line, with the part marked that differs from `other`. @param {string} line @param {string?} other */
function marked(line, other) {
  if (other === null) return [line];
  const [own, its] = [line, other].map((text) => text.match(/[\p{L}\p{N}]+|[^]/gu) ?? []);
  let [start, end] = [0, 0];
  while (start < own.length && own[start] === its[start]) start++;
  while (end < Math.min(own.length, its.length) - start && own.at(-1 - end) === its.at(-1 - end)) end++;
  const middle = own.slice(start, own.length - end).join("");
  return start + end ? [own.slice(0, start).join(""), h("mark", {}, middle), own.slice(own.length - end).join("")] : [line];
}

/** @param {([number?, string?, number?, string?, boolean?]?)[]} lines */
function sideBySide(lines) {
  const cells = (/** @type {string} */ tone, /** @type {number=} */ number, /** @type {string=} */ line, /** @type {string=} */ other) => {
    const cell = `td.${number ? tone : ""}`;
    return [h(cell, {}, number), h(cell, {}, number && tone ? marked(line ?? "", other ?? null) : line)];
  };
  const body = lines.map((line) => {
    if (!line) return h("tr", {}, h("td", { colSpan: 4 }, "⋯"));
    const [left, old, right, now, differs] = line;
    return h("tr", {}, cells(differs ? "bad" : "", left, old, now), cells(differs ? "good" : "", right, now, old));
  });
  const head = h("tr", {}, ["Before", "After"].map((side) => h("th", { colSpan: 2 }, side)));
  return h("div.scroll", { tabIndex: 0 }, h("table.diff.mono", {}, h("colgroup", {}, [1, 2, 3, 4].map(() => h("col"))), head, body));
}

/** @param {string} path @param {string} side @param {string} caption */
async function image(path, side, caption) {
  const src = URL.createObjectURL(await (await ask(`${path}/${side}`)).blob());
  return h("figure", {}, h("figcaption", {}, caption), h("img", { src, alt: caption, onload: () => URL.revokeObjectURL(src) }));
}

/** @param {number} id @param {Row} row @param {string} name */
async function compare(id, row, name) {
  const path = `changes/${id}/files/${row.index}`;
  const { rows, images, note } = await get(path);
  const sides = [images[0] && ["before", row.to ? "The file" : "Before"], images[1] && !(row.to && !note) && ["after", "After"]].filter(Boolean);
  const pictures = await Promise.all(sides.map(([side, caption]) => image(path, side, caption)));
  const sizes = [row.before, row.after].flatMap((side) => (side && !isFolder(row) ? [size(side.size)] : []));
  const about = [!pictures.length && note, !rows.length && [...new Set(sizes)].join(" → ")].filter(Boolean);
  return [
    // The list may have cut the name short.
    h("p.mono.words", {}, name, about.length > 0 && h("span.dim", {}, ` (${about.join(", ")})`)),
    pictures.length > 0 && h("div.pair", {}, pictures),
    rows.length > 0 && sideBySide(rows),
  ];
}

/**
 * @param {import("./api.js").Change} change @param {boolean} canTick
 * @param {Set<number>} unticked It outlives the list, so that drawing that anew ticks nothing again.
 * @param {() => void} ticksChanged
 */
export function files(change, canTick, unticked, ticksChanged) {
  const all = change.files.map((edit, index) => ({ ...edit, index }));
  const paths = all.flatMap(({ path, to }) => (to ? [path, to] : [path]));
  let base = parent(paths[0]);
  for (const path of paths) while (!path.startsWith(`${base}/`)) base = parent(base);
  const short = (/** @type {string} */ path) => path.slice(base.length + 1).replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
  const ends = (/** @type {Row} */ row) => [row.path, row.to].flatMap((path) => (path ? [short(path) + (isFolder(row) ? "/" : "")] : []));
  const nameOf = (/** @type {Row} */ row) => ends(row).join(" → ");
  // A folder that is only made or removed around other files goes with those.
  const holders = new Set(paths.map(parent));
  const listed = all.filter((row) => !(isFolder(row) && !(row.before && row.after) && holders.has(row.path)));
  const stands = (/** @type {Row} */ row) => (canTick && !row.open ? 1 : 0);
  const kindOf = (/** @type {Row} */ row) => (row.modified ? "modify" : row.kind);
  const isMixed = new Set(all.map((row) => row.fate)).size > 1;
  listed.sort((one, other) => stands(one) - stands(other) || ORDER.indexOf(kindOf(one)) - ORDER.indexOf(kindOf(other)));
  const open = listed.filter((row) => row.open);
  const isTicked = (/** @type {Row} */ row) => row.open && !unticked.has(row.index);
  let [rows, at] = [listed, 0];

  const [sheet, pane, every, filter] = [h("div"), h("div.stack"), h("input"), h("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the files" })];
  const label = `Files. The arrow keys move${canTick ? ", and Space ticks" : ""}.`;
  const list = h("div.files", { tabIndex: 0, role: "listbox", ariaLabel: label, ariaMultiSelectable: `${canTick}`, onscroll: draw }, sheet);
  list.style.maxHeight = `${ROW * IN_SIGHT + 2}px`;

  /** @param {Row[]} some @param {boolean} isOn */
  function set(some, isOn) {
    for (const row of some) if (canTick && row.open) unticked[isOn ? "delete" : "add"](row.index);
    draw();
    ticksChanged();
  }

  /** @param {Row} row @param {number} place */
  function line(row, place) {
    const box = canTick && h("input", { type: "checkbox", tabIndex: -1, ariaHidden: "true", checked: isTicked(row), disabled: !row.open, onchange: () => set([row], !isTicked(row)) });
    const aside = isMixed && !row.open ? row.fate?.replace("_", " ").replace(/^approved/, "applied") : !isFolder(row) && size((row.after ?? row.before)?.size ?? 0);
    const onclick = (/** @type {Event} */ event) => (event.target === box ? list.focus() : go(place));
    const traits = { id: `file-${change.id}-${row.index}`, role: "option", ariaSelected: `${isTicked(row)}`, ariaSetSize: rows.length, ariaPosInSet: place + 1, onclick };
    const element = h(`div.file.${place === at ? "current" : ""}`, traits, box, tag(kindOf(row)), h("span.grow.mono", {}, nameOf(row)), h("span.dim.small.size", {}, aside));
    element.style.top = `${place * ROW}px`;
    return element;
  }

  function draw() {
    const first = Math.max(0, Math.floor(list.scrollTop / ROW) - IN_SIGHT);
    sheet.style.height = `${rows.length * ROW}px`;
    sheet.replaceChildren(...rows.slice(first, first + IN_SIGHT * 3).map((row, offset) => line(row, first + offset)));
    const ticked = rows.filter(isTicked).length;
    Object.assign(every, { checked: ticked > 0, indeterminate: ticked > 0 && ticked < rows.filter((row) => row.open).length });
  }

  let loading = 0;
  /** @param {number} place */
  function go(place) {
    const row = rows[(at = Math.max(0, Math.min(rows.length - 1, place)))];
    list.scrollTop = Math.min(at * ROW, Math.max(list.scrollTop, (at + 1 - IN_SIGHT) * ROW));
    list.setAttribute("aria-activedescendant", `file-${change.id}-${row?.index}`);
    draw();
    clearTimeout(loading);
    if (!row) return fill(pane, h("p.dim", {}, "No file has that in its name."));
    const shown = (/** @type {import("./dom.js").Child[]} */ parts) => rows[at] === row && fill(pane, parts);
    loading = setTimeout(() => compare(change.id, row, nameOf(row)).then(shown, (error) => shown([problem(error)])), 60);
  }

  list.onkeydown = (event) => {
    /** @type {Record<string, number>} */
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: IN_SIGHT, PageUp: -IN_SIGHT, End: rows.length, Home: -rows.length };
    if (event.key === " ") set(rows.slice(at, at + 1), !isTicked(rows[at]));
    else if (event.key in moves) go(at + moves[event.key]);
    else return;
    event.preventDefault();
  };
  every.onchange = () => set(rows, every.checked);
  filter.oninput = () => {
    rows = listed.filter((row) => nameOf(row).toLowerCase().includes(filter.value.toLowerCase()));
    go(0);
    ticksChanged();
  };
  go(0);

  const where = h("span.grow.dim.small", {}, `${count(listed.length, "file")} in `, h("code", {}, base || "/"));
  const top = h("div.bar", {}, where, canTick && listed.length > 1 && tick("All", every), listed.length > IN_SIGHT && h("div", {}, filter));
  const moves = all.filter((row) => row.to).map(ends);
  return {
    element: h("div.stack", {}, moves.length > 0 && trees(moves), top, list, pane),
    ticked: () => open.filter(isTicked).map((row) => row.index),
    isAll: () => open.every(isTicked),
    /** How many are ticked, and hidden by the filter. */
    hidden: () => open.filter(isTicked).length - rows.filter(isTicked).length,
  };
}
