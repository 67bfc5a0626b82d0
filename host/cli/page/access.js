// Who can reach what, and what was lately denied.

import { get } from "./api.js";
import { fill, h, heading, onChange, problem, rows, tag, time, withCode } from "./dom.js";

/**
 * @typedef {{ name: string, about: string, folders: Record<string, string>, more: string[],
 *   hosts: Record<string, { sends: boolean, rules: string[] }> }} Holder
 * @typedef {{ time: number, tool: string, message: string, hint: string? }} Denial
 */

/** @param {Holder[]} holders */
function matrix(holders) {
  const names = (/** @type {"folders" | "hosts"} */ key) => [...new Set(holders.flatMap((holder) => Object.keys(holder[key])))].sort();
  const [folders, hosts] = [names("folders"), names("hosts")];
  const lastName = (/** @type {string} */ path) => path.split("/").at(-1) || "/";
  const folder = (/** @type {string} */ path) => {
    const isUnique = folders.filter((other) => lastName(other) === lastName(path)).length === 1;
    return h("th", { scope: "col", title: path }, isUnique ? lastName(path) : path);
  };
  const cell = (/** @type {string=} */ word, title = "") => h("td", { title }, word ? tag(word) : h("span.dim", { ariaLabel: "no" }, "·"));
  // A grant reaches the folders inside it, and a * the hosts that it stands for.
  const inFolder = (/** @type {Holder} */ { folders: own }, /** @type {string} */ path) => {
    const above = Object.keys(own).filter((one) => `${path}/`.startsWith(one.replace(/\/?$/, "/")));
    return cell(own[above.sort().at(-1) ?? ""]);
  };
  const atHost = (/** @type {Holder} */ { hosts: own }, /** @type {string} */ host) => {
    const covers = (/** @type {string} */ one) => one === host || (one.startsWith("*") && host.endsWith(one.slice(1)) && one.includes(":") === host.includes(":"));
    const granted = Object.keys(own).filter(covers).map((one) => own[one]);
    return cell(granted.length ? (granted.some((one) => one.sends) ? "send" : "read") : "", granted.flatMap((one) => one.rules).join("\n"));
  };
  const row = (/** @type {Holder} */ holder) => h(
    "tr", {}, h("th", { scope: "row", title: holder.about }, holder.name),
    folders.map((path) => inFolder(holder, path)), hosts.map((host) => atHost(holder, host)),
  );
  const group = (/** @type {string} */ label, /** @type {number} */ colSpan) => colSpan > 0 && h("th.dim", { scope: "colgroup", colSpan }, label);
  const head = h(
    "thead", {},
    h("tr", {}, h("th.corner", { rowSpan: 2 }, "Who"), group("Folders", folders.length), group("Domains", hosts.length)),
    h("tr", {}, folders.map(folder), hosts.map((host) => h("th", { scope: "col" }, host === "*" ? "any public" : host.split(/(?<=[a-z]\.)(?=.{4})|(?=:)/).flatMap((part) => [part, h("wbr")])))),
  );
  const placed = holders.filter((holder) => Object.keys({ ...holder.folders, ...holder.hosts }).length);
  const listed = (/** @type {string} */ title, /** @type {string[][]} */ pairs) =>
    pairs.length > 0 && h("div.card", {}, h("h3", {}, title), h("dl", {}, pairs.flatMap(([name, text]) => [h("dt", {}, name), h("dd.words", {}, text)])));
  const others = holders.filter((holder) => holder.more.length).map((holder) => [holder.name, holder.more.join("\n")]);
  return [
    placed.length > 0 && h("div.scroll.matrix", { tabIndex: 0 }, h("table", {}, head, h("tbody", {}, placed.map(row)))),
    h("div.pair", {}, listed("Where the folders are", folders.map((path) => [lastName(path), path])), listed("Accounts, programs and secrets", others)),
  ];
}

/** @param {Denial} denial */
function denied({ time: second, tool, message, hint }) {
  const [lead, command] = hint?.split(/(?<=: )(?=belay |--)/) ?? [];
  const remedy = hint && h("p.dim.small", {}, withCode(lead), command && h("code", {}, command));
  return h("div.row", {}, h("div.grow", {}, h("p", {}, message), remedy), tag("denied", tool), time(second * 1000));
}

/** @type {import("./main.js").View} */
export function access(root) {
  const body = h("div.stack");
  fill(root, heading("Access", "What each plugin and job can reach. `belay grant` and `belay revoke` change it."), body);
  const draw = onChange((/** @type {{ plugins: Holder[], jobs: Holder[], denials: Denial[], problems: string[] }} */ all) => {
    const hasAny = (/** @type {Holder} */ { folders, hosts, more }) => Object.keys({ ...folders, ...hosts }).length + more.length > 0;
    const [holders, idle] = [[...all.plugins, ...all.jobs].filter(hasAny), all.plugins.filter((plugin) => !hasAny(plugin))];
    fill(
      body,
      all.problems.map((message) => problem({ message })),
      holders.length ? matrix(holders) : rows([], "Nothing is granted. Try `belay grant files --write ~/Downloads`."),
      idle.length > 0 && h("p.small", {}, h("span.dim", {}, "These can reach nothing: "), idle.map((plugin) => plugin.name).join(", ")),
      h("h2", {}, "Recent denials"),
      rows(all.denials.map(denied), "Nothing was denied."),
    );
  });
  return async () => draw(await get("access"));
}
