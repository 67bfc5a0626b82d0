// Starting a run, and the latest ones.

import { get, post } from "./api.js";
import { field, fill, form, h, heading, keyed, onChange, rows, tag, tick, time } from "./dom.js";

/** @typedef {{ run: string, time: string, goal: string, model: string, state: string }} Heading */

/** @param {string} state */
export function stateTag(state) {
  /** @type {Record<string, string>} */
  const words = { unverified: "finished", pending: "awaits approval", ready: "ready to go on", unanswered: "has a question", planned: "has a plan" };
  return tag(state, words[state]);
}

/** @type {import("./main.js").View} */
export function runs(root) {
  const goal = h("textarea", { rows: 3, required: true, placeholder: "Sort this folder by file type, and write a report" });
  const examples = ["~/Downloads", "~/Notes", "report.md contains Total", "cargo test"];
  const [write, read, expect, check] = examples.map((placeholder) => h("textarea", { rows: 1, placeholder, spellcheck: false }));
  const [plan, dry, list] = [h("input"), h("input"), h("div")];
  const [steps, dollars] = [h("input", { type: "number", min: 1, max: 10000, placeholder: "12" }), h("input", { type: "number", min: 0.01, step: "any" })];
  const more = h(
    "details", {}, h("summary.dim.small", {}, "Checks and budget"),
    h(
      "div.stack", {},
      h("div.pair", {}, field("What must be so at the end, one on each line", expect), field("Commands that must pass", check)),
      h("div.pair", {}, field("Steps", steps), field("Dollars", dollars)),
    ),
  );
  const lines = (/** @type {HTMLInputElement} */ box) => box.value.split("\n").map((line) => line.trim()).filter(Boolean);
  const start = async () => {
    const wish = { goal: goal.value, write: lines(write), read: lines(read), expect: lines(expect), check: lines(check), plan: plan.checked, dry_run: dry.checked };
    const limits = { max_steps: steps.valueAsNumber || null, max_cost: dollars.valueAsNumber || null };
    location.hash = `#/run/${(await post("runs", { ...wish, ...limits })).run}`;
  };
  const folders = h("div.pair", {}, field("Folders to change, one on each line", write), field("Folders only to read", read));
  const choices = h("div.bar.grow", {}, tick("Show me a plan first", plan), tick("Dry run: keep changes for approval, and send nothing", dry));
  fill(
    root,
    heading("Runs", "A run has what your policy grants, and any folders that you add here."),
    form("card", start, field("What do you want done?", goal), folders, more, h("div.bar", {}, choices, h("button.main", {}, "Start"))),
    h("h2", {}, "Latest"),
    list,
  );
  const row = (/** @type {Heading} */ { run, goal, state, time: began }) =>
    keyed(h("a.row", { href: `#/run/${run}` }, h("span.mono.dim", {}, run), h("span.grow", {}, goal.slice(0, 200)), stateTag(state), time(began)), run);
  const draw = onChange((/** @type {Heading[]} */ all) => fill(list, rows(all.map(row), "Nothing has run yet.")));
  return async () => draw(await get("runs"));
}
