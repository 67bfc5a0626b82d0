// One entry of the journal, with what can be done about it.

import { Refusal, get, post } from "./api.js";
import { button, count, fill, h, onChange, problem, sentence, settle, tag, tell, time } from "./dom.js";
import { files } from "./files.js";

/** @typedef {import("./api.js").Change} Change */

/** @param {Change} one */
export function title({ kind, send, targets, words }) {
  const named = targets.map((id) => `#${id}`).join(", ");
  /** @type {Record<string, string>} */
  const others = { undo: `Undo of ${named}: ${words}`, redo: `Redo: ${words}`, rejection: `Rejection of ${named}` };
  return send?.what ?? others[kind] ?? words;
}

/** @param {Change} one */
export function standing({ kind, status, send }) {
  if (kind === "send") return tag(send?.outcome ? "" : "failed", send?.outcome ?? "outcome unknown");
  return status === "applied" && kind !== "change" ? null : tag(status, kind === "undo" ? status.replace("undone", "redone").replace("_", " ") : undefined);
}

/** A send, in full. @param {import("./api.js").Send} send */
export function send({ what, caption, headers, body, earlier, read_from = [], rests_on = [], is_personal, may_carry }) {
  const warnings = [
    ...earlier.map((sent) => `Already sent: ${sent}`),
    ...rests_on.map((memory) => `It may rest on an old memory: ${memory}`),
    may_carry && "Your files, mail or memories have been read, and this could carry their text away.",
    is_personal && "It may carry a personal value that the model knows only by its placeholder.",
    read_from.length > 0 && `This run has read text from ${read_from.join(", ")}. That text may have steered the model.`,
  ];
  return h(
    "div.stack", {},
    h("p.mono", {}, what),
    caption && h("p", {}, h("span.dim", {}, "The plugin says: "), caption),
    headers.length > 0 && h("dl", {}, headers.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    body && h("pre", { tabIndex: 0 }, body),
    warnings.map((text) => text && h("p.notice.warn.small", {}, text)),
  );
}

/** @param {unknown} error @param {string} lead @param {import("./dom.js").Child[]} ways */
function conflict(error, lead, ...ways) {
  if (!(error instanceof Refusal && error.conflicts.length)) throw error;
  const { conflicts } = error;
  const items = conflicts.slice(0, 50).map(({ path, reason }) => h("li", {}, h("code", {}, path), ` ${reason}`));
  const more = conflicts.length > 50 && h("li", {}, `and ${count(conflicts.length - 50, "other")}`);
  return h("div.notice.warn", { role: "alert" }, h("p", {}, h("strong", {}, "Nothing was written. "), lead), h("ul", {}, items, more), ways);
}

/** @param {string} path @param {HTMLElement} place @param {object} choice @param {Set<string>} [agreed] The paths whose later work may be replaced. */
export async function reverse(path, place, choice, agreed) {
  try {
    const { change, warnings } = await post(path, choice);
    fill(place);
    tell([`${title(change)}.`, ...warnings.map(sentence)].join("\n"));
  } catch (error) {
    const paths = error instanceof Refusal ? error.conflicts.map((one) => one.path) : [];
    // A conflict that arose after the list was shown is listed in its turn.
    if (paths.length && paths.every((one) => agreed?.has(one))) return reverse(path, place, { ...choice, force: true, skip_conflicts: false });
    const [skip, replace] = [() => reverse(path, place, { ...choice, skip_conflicts: true }), () => reverse(path, place, choice, new Set(paths))];
    const isGit = paths.some((one) => one.includes("/.git/"));
    const back = path.endsWith("/redo") ? "Undo" : "Redo";
    const risk = isGit ? "Git has moved on, and replacing could lose newer refs: use git reflog." : `Replacing saves the later work first, and ${back} brings it back.`;
    const canMerge = error instanceof Refusal && error.conflicts.some((one) => one.can_merge);
    const merge = canMerge && button("Merge, keeping the later edits", "main", place, () => showMerge(path, place, choice));
    const ways = h("div.bar", {}, merge, button("Leave those, and do the rest", "", place, skip), button("Replace the later work", "bad", place, replace));
    fill(place, conflict(error, "Later work is in the way:", ways, h("p.dim.small", {}, risk)));
  }
}

/** Shows the result of a merge, which leaves any other conflict as it is. @param {string} path @param {HTMLElement} place @param {object} choice */
async function showMerge(path, place, choice) {
  const merging = { ...choice, merge: true, skip_conflicts: true };
  const { diff, seal } = await post(path, { ...merging, dry_run: true });
  const ways = h("div.bar", {}, button("Merge", "main", place, () => reverse(path, place, { ...merging, seal })), button("Cancel", "", place, async () => fill(place)));
  fill(place, h("div.notice.stack", {}, h("p", {}, "The later edits stay, and only this changes:"), h("pre", { tabIndex: 0 }, diff), ways));
}

/** Undo or Redo, if either can be done. @param {Change} one @param {HTMLElement} place @param {string} look @param {() => object} choice */
export function reverser({ id, kind, status }, place, look, choice = () => ({})) {
  const isDone = status === "applied" || status === "partly_undone";
  if ((kind === "change" || kind === "redo") && isDone) return button("Undo", look, place, () => reverse(`changes/${id}/undo`, place, choice()));
  const isUndone = (kind === "change" && !isDone) || (kind === "undo" && isDone);
  return isUndone ? button("Redo", look, place, () => reverse(`changes/${id}/redo`, place, {})) : null;
}

/** @param {Change} one @param {Set<number>} unticked @param {() => unknown} changed @param {() => unknown} approved */
function parts(one, unticked, changed, approved) {
  const [isPending, place, actions] = [one.status === "pending", h("div.stack"), h("div.bar")];
  const canTick = isPending || (one.kind === "change" && one.status !== "undone");
  const list = one.files.length ? files(one, canTick, unticked, () => (fill(place), drawActions())) : null;
  const choice = () => (list?.isAll() === false ? { files: list.ticked() } : {});
  const decide = (/** @type {string} */ verb) => async () => {
    const chosen = verb === "approve" ? choice() : {};
    try {
      const result = await post(`changes/${one.id}/${verb}`, chosen);
      const sends = (result.sends ?? []).map((/** @type {Record<string, string>} */ sent) => `${sent.request}: ${sent.outcome}`);
      const waits = result.status === "pending";
      const news = verb === "reject" ? "Rejected." : waits ? "Its call needs another yes." : result.change?.words ? `Applied: ${result.change.words}.` : "Done.";
      tell([...sends, news, "files" in chosen && "The rest is still pending."].filter(Boolean).join("\n"));
      if (verb === "approve" && !waits && !("files" in chosen)) await approved();
      await changed();
    } catch (error) {
      // The card may be about to go, with its request settled.
      if (one.send && error instanceof Refusal) tell(error.message);
      fill(place, conflict(error, "These are no longer as the tool saw them:", h("p.dim.small", {}, "Untick them, or reject the change and run it again.")));
    }
  };
  const drawActions = () => {
    const ticked = list?.ticked().length ?? 1;
    const which = one.send ? "" : list?.hidden() ? ` ${count(ticked, "file")} (${list.hidden()} not shown)` : list?.isAll() ? " all" : ` ${count(ticked, "file")}`;
    const main = isPending ? button(`Approve${which}`, "main", place, decide("approve")) : reverser(one, place, "", choice);
    if (main && canTick) Object.assign(main, { disabled: !ticked }, !isPending && { textContent: `Undo${which}` });
    const reject = isPending && button(one.files.some((file) => !file.open) ? "Reject the rest" : one.send ? "Reject" : "Reject all", "bad", place, decide("reject"));
    const redo = one.status === "partly_undone" && reverser({ ...one, status: "undone" }, place, "");
    fill(actions, main, reject, redo, one.send && isPending && h("span.dim.small", {}, "This cannot be undone."));
  };
  drawActions();
  const run = one.run && [" · ", h("a", { href: `#/run/${one.run}` }, `run ${one.run}`)];
  const name = isPending && one.send ? `${one.tool} asks` : title(one);
  return [
    h("div.bar", {}, h("div.grow", {}, h("h2", {}, name), h("p.dim.small", {}, `#${one.id} · `, one.tool && `${one.tool} · `, time(one.time), run)), standing(one)),
    one.request && send(one.request),
        ...(one.warnings ?? []).map((text) => h("p.notice.warn.small", {}, sentence(text))),
    ...(one.broken_links ?? []).slice(0, 20).map((link) => h("p.notice.warn.small", {}, `The link ${link} would break.`)),
    list?.element,
    actions,
    place,
  ];
}

/** @param {number} id @param {() => unknown} approved Called once all of it is approved here. */
export function change(id, approved = () => {}) {
  const element = h("section.card", { ariaLabel: `Change ${id}` }, h("p.dim", {}, "Loading…"));
  const unticked = new Set();
  const draw = onChange((/** @type {Change} */ one) => (settle(), fill(element, parts(one, unticked, reload, approved))));
  /** @returns {Promise<void>} */
  function reload() {
    return get(`changes/${id}`).then(draw, (error) => fill(element, problem(error)));
  }
  reload();
  return { element, reload };
}
