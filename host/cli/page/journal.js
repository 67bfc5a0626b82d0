// The journal: what waits for the user, and the timeline of all the rest.

import { get } from "./api.js";
import { change, reverser, standing, title } from "./change.js";
import { button, fill, h, heading, keyed, onChange, rows, settle, tag, time } from "./dom.js";

/** @typedef {import("./api.js").Change} Change */

const PAGE = 50;
/** How many pending changes are shown in full. */
const OPEN = 10;

/** One line of the timeline. @param {Change} one */
export function entry(one) {
  const place = h("div.stack");
  place.style.flexBasis = "100%";
  const by = [`#${one.id}`, one.tool, one.run && h("a", { href: `#/run/${one.run}` }, `run ${one.run}`)].filter(Boolean);
  const about = h("div.grow", {}, h("a", { href: `#/change/${one.id}` }, title(one)), h("span.dim", {}, one.names && ` ${one.names}`), h("div.dim.small", {}, by.flatMap((part, at) => [at > 0 && " · ", part])));
  return keyed(h("div.row", {}, time(one.time, { hour: "2-digit", minute: "2-digit" }), about, standing(one), reverser(one, place, "quiet"), place), one.id);
}

/** @type {import("./main.js").View} */
export function history(root) {
  const [list, place] = [h("div.stack"), h("div.stack")];
  let [limit, shown] = [PAGE, ""];
  const more = button("Show older", "", place, () => ((limit += PAGE * 2), dispatchEvent(new Event("acted"))));
  more.hidden = true;
  fill(root, heading("History", "Every change to your files, and everything that was sent. An undo is a change too."), list, h("div.bar", {}, more), place);
  return async ({ last }) => {
    if (shown === `${last} ${limit}`) return;
    /** @type {Change[]} */
    const all = await get(`changes?brief=true&limit=${limit}`);
    const days = Map.groupBy(all, (one) => new Date(one.time).toLocaleDateString(undefined, { dateStyle: "full" }));
    fill(list, all.length ? [...days].flatMap(([day, entries]) => [h("h3", {}, day), rows(entries.map(entry), "")]) : rows([], "No changes yet."));
    settle();
    more.hidden = all.length < limit;
    shown = `${last} ${limit}`;
  };
}

/** @type {import("./main.js").View} */
export function changes(root, id) {
  const card = change(Number(id));
  fill(root, h("h1", {}, `Change ${id}`), card.element);
  const draw = onChange(card.reload);
  return async ({ last }) => draw(last);
}

/** @type {import("./main.js").View} */
export function inbox(root) {
  const [links, cards, rest] = [h("div.stack"), h("div.stack"), h("div.stack")];
  fill(root, heading("Inbox", "What waits for your yes, from the terminal, editors, jobs and this page."), links, cards, rest);
  /** @type {Map<number, ReturnType<typeof change>>} Kept, so that a new arrival neither moves them nor clears a tick. */
  const shown = new Map();
  const link = (/** @type {string} */ href, /** @type {string} */ text) => h("a.row", { href }, h("span.grow", {}, text), tag("pending", "open"));
  const draw = onChange((/** @type {import("./api.js").State} */ { pending, asking, ready, proposed }) => {
    const all = [
      ...asking.map((run) => link(`#/run/${run}`, `Run ${run} has a question`)),
      ...ready.map((run) => link(`#/run/${run}`, `Run ${run} is ready to go on`)),
      ...proposed.map((job) => link("#/jobs", `Job ${job} is proposed`)),
    ];
    settle();
    fill(links, (all.length > 0 || !pending.length) && rows(all, "Nothing waits for you."));
    for (const [id, card] of shown) {
      if (pending.includes(id)) card.reload();
      else if (shown.delete(id)) card.element.remove();
    }
    for (const id of pending.filter((id) => !shown.has(id)).reverse().slice(0, OPEN - shown.size)) {
      shown.set(id, change(id));
      cards.append(shown.get(id)?.element ?? "");
    }
    const later = pending.filter((id) => !shown.has(id));
    fill(rest, later.length > 0 && rows(later.map((id) => link(`#/change/${id}`, `Change ${id}`)), ""));
  });
  return async (state) => draw(state);
}
