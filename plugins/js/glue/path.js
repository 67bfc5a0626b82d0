// node:path, for POSIX.

export const sep = "/";
export const delimiter = ":";

/** @param {string} path */
export function isAbsolute(path) {
  return path.startsWith("/");
}

/** @param {string} path */
export function normalize(path) {
  /** @type {string[]} */
  const names = [];
  for (const name of path.split("/").filter((name) => name && name !== ".")) {
    if (name !== "..") names.push(name);
    else if (names.length > 0 && names.at(-1) !== "..") names.pop();
    else if (!isAbsolute(path)) names.push(name);
  }
  const whole = (isAbsolute(path) ? "/" : "") + names.join("/") || ".";
  return path.endsWith("/") && whole !== "/" ? `${whole}/` : whole;
}

/** @param {string[]} parts */
export function join(...parts) {
  if (parts.some((part) => typeof part !== "string")) throw new TypeError("each part of a path must be a string");
  return normalize(parts.filter(Boolean).join("/"));
}

/** @param {string} path */
function trimmed(path) {
  return path.replace(/(?<=.)\/+$/, "");
}

/** @param {string[]} parts */
export function resolve(...parts) {
  const all = [__native.cwd, ...parts];
  return trimmed(join(...all.slice(all.findLastIndex(isAbsolute))));
}

/** @param {string} from @param {string} to */
export function relative(from, to) {
  const [start, end] = [from, to].map((path) => resolve(path).split("/").filter(Boolean));
  let shared = 0;
  while (shared < start.length && start[shared] === end[shared]) shared++;
  return [...start.slice(shared).fill(".."), ...end.slice(shared)].join("/");
}

/** @param {string} path */
export function dirname(path) {
  const slash = trimmed(path).lastIndexOf("/");
  return slash < 0 ? "." : path.slice(0, slash) || "/";
}

/** @param {string} path */
export function basename(path, ending = "") {
  const name = trimmed(path).split("/").at(-1) ?? "";
  return ending && name !== ending && name.endsWith(ending) ? name.slice(0, -ending.length) : name;
}

/** @param {string} path */
export function extname(path) {
  const name = basename(path);
  const dot = name.lastIndexOf(".");
  return dot > 0 && name !== ".." ? name.slice(dot) : "";
}

/** @param {string} path */
export function parse(path) {
  const ext = extname(path);
  const dir = trimmed(path).includes("/") ? dirname(path) : "";
  return { root: isAbsolute(path) ? "/" : "", dir, base: basename(path), ext, name: basename(path, ext) };
}

export function format({ root = "", dir = "", base = "", name = "", ext = "" }) {
  const file = base || name + (ext && !ext.startsWith(".") ? "." : "") + ext;
  return dir && dir !== root ? `${dir}/${file}` : root + file;
}
