// The scheduled jobs.

import { get, post } from "./api.js";
import { button, field, fill, form, h, heading, onChange, rows, tag, tell, time, twice, withCode } from "./dom.js";

/**
 * @typedef {{ slot: string?, time: string, outcome: string, detail: string, run: string? }} Attempt
 * @typedef {{ id: number, version: string, state: string, goal: string?, cron: string?, at: string?, zone: string, terms: string[][], history: Attempt[] }} Job
 */

/** @param {Job} job @param {() => void} close */
function editor(job, close) {
  const goal = h("textarea", { rows: 2, value: job.goal ?? "" });
  const [when, zone] = [job.cron ?? job.at, job.zone].map((value) => h("input", { value, required: true }));
  const save = async () => {
    const times = when.value !== when.defaultValue || zone.value !== job.zone ? { [job.cron ? "cron" : "at"]: when.value, zone: zone.value } : {};
    await post(`jobs/${job.id}`, { ...times, goal: job.goal === null ? null : goal.value });
    close();
  };
  when.defaultValue = when.value;
  return form(
    "stack", save,
    job.goal !== null && field("Goal", goal),
    h("div.pair", {}, field(job.cron ? "Minute, hour, day, month and weekday" : "Date and time", when), field("Time zone", zone)),
    h("p.dim.small", {}, withCode(`\`belay schedule edit ${job.id}\` changes what it may do.`)),
    h("div.bar", {}, h("button.main", {}, "Save"), button("Cancel", "", h("div"), close)),
  );
}

/** @param {Attempt} attempt */
function past({ slot, time: began, outcome, detail, run }) {
  const link = run && h("a", { href: `#/run/${run}` }, `run ${run}`);
  return h("div.bar.small", {}, time(slot ?? began), tag(outcome), h("span.grow.dim", {}, withCode(detail.length > 160 ? `${detail.slice(0, 160)}…` : detail)), link);
}

/** @param {number} id */
function card(id) {
  const [element, place, editing] = [h("section.card", { ariaLabel: `Job ${id}` }), h("div.stack"), h("div.stack")];
  const [top, history, actions] = [h("div.stack"), h("div.stack"), h("div.bar")];
  fill(element, top, history, editing, actions, place);
  const draw = onChange((/** @type {Job} */ job) => {
    const act = (/** @type {string} */ verb) => () => post(`jobs/${id}/${verb}`, verb === "pause" ? {} : { version: job.version }).then(() => fill(place));
    const [[, does], ...terms] = job.terms;
    const lines = terms.flatMap(([label, words], at) => [h("dt", {}, label !== terms[at - 1]?.[0] && label), h("dd", {}, words)]);
    element.classList.toggle("asks", job.state === "proposed");
    fill(top, h("div.bar", {}, h("span.mono.dim", {}, `job ${id}`), h("h2.grow", {}, does), tag(job.state)), h("dl", {}, lines));
    fill(history, job.history.map(past));
    const edit = () => {
      fill(editing, editor(job, () => fill(editing)));
      /** @type {HTMLElement?} */ (editing.querySelector("textarea, input"))?.focus();
    };
    fill(
      actions,
      job.state === "proposed" ? button("Confirm", "main", place, act("confirm")) : button("Run now", "", place, () => act("run")().then(() => tell("Started."))),
      job.state === "active" && button("Pause", "", place, act("pause")),
      job.state === "paused" && button("Resume", "", place, act("resume")),
      button("Edit", "", place, edit),
      twice("Remove", place, () => post(`jobs/${id}`, {}, "DELETE")),
    );
  });
  return { element, draw };
}

/** @type {import("./main.js").View} */
export function jobs(root) {
  const list = h("div.stack");
  const none = rows([], "No jobs yet. Start a run with a goal such as “Every weekday at 8, …”, or use `belay schedule add`.");
  fill(root, heading("Jobs", "Work that is done at set times, with only the grants and approvals that it was given."), list, none);
  none.hidden = true;
  /** @type {Map<number, ReturnType<typeof card>>} */
  const shown = new Map();
  return async () => {
    /** @type {Job[]} */
    const all = await get("jobs");
    for (const [id, { element }] of shown) if (!all.some((job) => job.id === id) && shown.delete(id)) element.remove();
    for (const job of all) {
      const own = shown.get(job.id) ?? card(job.id);
      if (!shown.has(job.id)) list.append(own.element);
      shown.set(job.id, own);
      own.draw(job);
    }
    none.hidden = all.length > 0;
  };
}
