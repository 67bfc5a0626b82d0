// Where moved files are before and after, as two trees. A folder is drawn only once it is opened.

import { count, fill, h } from "./dom.js";

const SHOWN = 100;
/** Up to this many files, every folder starts open. */
const FEW = 12;

/** @param {string[]} paths @param {boolean} isOpen @returns {HTMLElement[]} */
function level(paths, isOpen) {
  const groups = Map.groupBy(paths, (path) => /^[^/]*\/(?=.)/.exec(path)?.[0] ?? "");
  const folders = [...groups].filter(([name]) => name).sort(([one], [other]) => one.localeCompare(other));
  const names = (groups.get("") ?? []).sort();
  const folder = (/** @type {[string, string[]]} */ [name, inside]) => {
    const [body, open] = [h("div"), isOpen || (folders.length === 1 && !names.length)];
    const draw = () => body.hasChildNodes() || fill(body, level(inside.map((path) => path.slice(name.length)), isOpen));
    if (open) draw();
    return h("details", { open, ontoggle: draw }, h("summary", {}, name, " ", h("span.dim", {}, inside.length.toLocaleString())), body);
  };
  const left = Math.max(0, folders.length - SHOWN) + Math.max(0, names.length - SHOWN);
  const rest = left ? [h("div.dim", {}, `and ${count(left, "other")}, in the list below`)] : [];
  return [...folders.slice(0, SHOWN).map(folder), ...names.slice(0, SHOWN).map((name) => h("div", {}, name)), ...rest];
}

/** @param {string[][]} moves Each as its old path and its new one. */
export function trees(moves) {
  const tree = (/** @type {string} */ caption, /** @type {number} */ side) =>
    h("figure", {}, h("figcaption", {}, caption), h("div.scroll.tree.mono", { tabIndex: 0 }, level(moves.map((move) => move[side]), moves.length <= FEW)));
  return h("div.pair", {}, ["Moved from", "Moved to"].map(tree));
}
