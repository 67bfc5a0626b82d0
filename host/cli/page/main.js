// Chooses the view by the address, and keeps it up to date.

import { access } from "./access.js";
import { get } from "./api.js";
import { fill, h, problem } from "./dom.js";
import { jobs } from "./jobs.js";
import { changes, history, inbox } from "./journal.js";
import { memories } from "./memories.js";
import { run } from "./run.js";
import { runs } from "./runs.js";

/**
 * A view fills `root`, and gives the function that brings it up to date.
 * @typedef {(root: HTMLElement, id: string) => (state: import("./api.js").State) => Promise<unknown>} View
 */

/** @type {Record<string, [string, View]>} Each with the tab that it belongs to. */
const VIEWS = {
  runs: ["runs", runs], run: ["runs", run], inbox: ["inbox", inbox], history: ["history", history],
  change: ["history", changes], access: ["access", access], memories: ["memories", memories], jobs: ["jobs", jobs],
};

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @type {ReturnType<View>} */
let refresh;
let [timer, isBusy, isStale] = [0, false, false];

async function update() {
  clearTimeout(timer);
  isStale = isBusy;
  if (isBusy) return;
  isBusy = true;
  try {
    const state = await get("state");
    const waiting = state.pending.length + state.asking.length + state.proposed.length;
    Object.assign(part("#waiting"), { textContent: waiting, hidden: !waiting });
    document.title = `${waiting ? `(${waiting}) ` : ""}Belay`;
    await refresh(state);
    part("#offline").hidden = true;
  } catch (error) {
    fill(Object.assign(part("#offline"), { hidden: false }), [...problem(error).children]);
  }
  isBusy = false;
  const pause = document.hidden ? 5000 : location.hash.startsWith("#/run/") ? 400 : 1500;
  timer = setTimeout(update, isStale ? 0 : pause);
}

function show() {
  const [, name, id = ""] = location.hash.split("/");
  const [tab, view] = Object.hasOwn(VIEWS, name) ? VIEWS[name] : VIEWS.runs;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#/${tab}` ? "page" : null;
  // A new element, so that a late answer for the last view lands nowhere.
  const root = h("main", { tabIndex: -1 });
  part("main").replaceWith(root);
  refresh = view(root, id.replace(/\W/g, ""));
  root.focus({ preventScroll: true });
  scrollTo(0, 0);
  update();
}

/** @param {string} theme */
function useTheme(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  part("#theme").textContent = `Theme: ${theme}`;
}

const THEMES = ["system", "light", "dark"];
useTheme(localStorage.theme ?? THEMES[0]);
part("#theme").onclick = () => useTheme(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]);
addEventListener("hashchange", show);
addEventListener("acted", update);
document.addEventListener("visibilitychange", update);
show();
