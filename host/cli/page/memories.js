// What Belay remembers, to search and to change.

import { get, post } from "./api.js";
import { button, count, field, fill, form, h, heading, rows, tag, tell, tick, time, twice } from "./dom.js";

/** @typedef {{ id: number, kind: string, text: string, project: string?, always: boolean, local_only: boolean, time: string }} Memory */

/** @param {Memory} memory @param {() => unknown} changed */
function row(memory, changed) {
  const [element, place] = [h("div.row"), h("div.stack")];
  const edit = () => {
    const text = h("textarea", { rows: 2, value: memory.text });
    const [always, local] = [memory.always, memory.local_only].map((checked) => h("input", { checked }));
    const save = () => post(`memories/${memory.id}`, { text: text.value, always: always.checked, local_only: local.checked }).then(changed);
    const marks = h("div.bar.grow", {}, tick("Recall it in every run", always), tick("Keep it from remote models", local));
    fill(element, form("stack.grow", save, field("Memory", text), h("div.bar", {}, marks, h("button.main", {}, "Save"), button("Cancel", "", place, show))));
    text.focus();
  };
  const show = () => {
    const marks = [memory.always && "in every run", memory.local_only && "local only", memory.project].flatMap((mark) => (mark ? [` · ${mark}`] : []));
    const about = h("div.dim.small", {}, `m${memory.id} · `, time(memory.time, { dateStyle: "medium" }), marks);
    const forget = twice("Forget", place, () => post(`memories/${memory.id}`, {}, "DELETE").then(({ note }) => tell(note)).then(changed));
    fill(element, h("div.grow", {}, h("p", {}, memory.text), about), tag(memory.kind), button("Edit", "quiet", place, edit), forget, place);
  };
  show();
  return element;
}

/** @type {import("./main.js").View} */
export function memories(root) {
  const [text, list] = [h("input", { required: true, placeholder: "I keep invoices in a folder for each year" }), h("div.stack")];
  const search = h("input", { type: "search", placeholder: "Search", ariaLabel: "Search the memories" });
  let shown = "none yet";
  const load = async () => {
    const words = (shown = search.value);
    const { memories, more } = await get(`memories?q=${encodeURIComponent(words)}`);
    const found = rows(memories.map((/** @type {Memory} */ memory) => row(memory, load)), words ? "No memory has those words." : "No memories yet.");
    if (words === search.value) fill(list, found, more > 0 && h("p.dim.small", {}, `Search to find the ${count(more, "other")}.`));
  };
  const add = async () => {
    tell((await post("memories", { text: text.value })).news);
    text.value = search.value = "";
    await load();
  };
  search.oninput = () => dispatchEvent(new Event("acted"));
  const adding = form("card", add, field("Something to remember", text), h("div.bar", {}, h("button.main", {}, "Remember")));
  fill(root, heading("Memories", "What runs recall: what you have said, and what earlier runs did."), adding, search, list);
  // Not on a timer, which would throw away an edit in progress.
  return async () => shown === search.value || load();
}
