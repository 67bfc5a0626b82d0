// `import` and `require`: Node's own modules where Belay has them, and the script's neighbours by their paths.

import { process } from "./globals.js";
import { setTimeout } from "./timers.js";

/** @type {Record<string, () => object>} */
const BUILT_IN = {
  belay: () => __native.glue("belay"),
  buffer: () => __native.glue("buffer"),
  fs: () => __native.glue("fs").fs,
  "fs/promises": () => __native.glue("fs").fs.promises,
  os: () => ({ EOL: "\n", tmpdir: () => "/tmp", platform: () => process.platform }),
  path: () => ({ ...path(), posix: path() }),
  "path/posix": () => path(),
  process: () => process,
  "timers/promises": () => ({
    setTimeout: (delay = 0, value = undefined) => new Promise((resolve) => setTimeout(resolve, delay, value)),
  }),
  url: () => __native.glue("url"),
  util: () => ({ ...__native.glue("format"), ...__native.glue("text") }),
};

/** @type {Map<string, { exports: unknown }>} */
const loaded = new Map();

/** @returns {typeof import("./path.js")} */
function path() {
  return __native.glue("path");
}

/** @returns {typeof import("./fs.js").fs} */
function fs() {
  return __native.glue("fs").fs;
}

/** @param {string} file */
function folderOf(file) {
  return file.startsWith("/") ? file.slice(0, file.lastIndexOf("/")) || "/" : __native.cwd;
}

/** @param {string} file */
function textOf(file) {
  return String(fs().readFileSync(file, "utf8")).replace(/^\ufeff/, "");
}

/** @param {string} file @param {string} code */
function isModule(file, code) {
  const syntax = /(^|;)\s*(import\s*[{*"']|import\s+[\w$]|export\s+[\w{*])|\bimport\.meta\b/m;
  return file.endsWith(".mjs") || (!file.endsWith(".cjs") && syntax.test(code));
}

/**
 * The one name of the module that `base` calls `name`.
 * @param {string} base
 * @param {string} name
 */
export function resolve(base, name) {
  const own = name.replace(/^node:/, "");
  if (Object.hasOwn(BUILT_IN, own)) return `node:${own}`;
  if (/^\.{0,2}\//.test(name)) {
    const full = path().resolve(folderOf(base), name);
    const endings = ["", ".js", ".json", "/index.js"];
    return full + (endings.find((ending) => fs().statSync(full + ending, { throwIfNoEntry: false })?.isFile()) ?? "");
  }
  const suggestion = `there are no packages, and of Node's modules only ${Object.keys(BUILT_IN).slice(1).join(", ")}`;
  const error = new Error(`Cannot find module '${name}', for ${base.split("/").pop()}`);
  throw Object.assign(error, { code: "MODULE_NOT_FOUND", suggestion });
}

/**
 * The exports of a built-in module, a CommonJS file or a JSON file.
 * @param {string} name
 */
export function exportsOf(name) {
  const known = loaded.get(name);
  if (known) return known.exports;
  const module = { exports: {} };
  loaded.set(name, module);
  if (name.startsWith("node:")) {
    module.exports = BUILT_IN[name.slice(5)]();
  } else if (name.endsWith(".json")) {
    module.exports = JSON.parse(textOf(name));
  } else {
    const scope = scopeOf(name, module);
    const code = textOf(name).replace(/^#!/, "//");
    __native.runScript(name, `(function (${Object.keys(scope)}) {${code}\n})`, false)(...Object.values(scope));
  }
  return module.exports;
}

/** @param {string} file @param {{ exports: unknown }} module */
function scopeOf(file, module) {
  const require = (/** @type {string} */ name) => exportsOf(resolve(file, name));
  return { require, module, exports: module.exports, __filename: file, __dirname: folderOf(file) };
}

/**
 * The module's text, or that of one which stands for it.
 * @param {string} name
 */
export function sourceOf(name) {
  const code = name.startsWith("node:") || name.endsWith(".json") ? "" : textOf(name);
  if (isModule(name, code)) return code;
  const names = Object.keys(Object(exportsOf(name))).filter((key) => key !== "default");
  const named = names.map((key, at) => `const v${at} = all[${JSON.stringify(key)}]; export { v${at} as ${JSON.stringify(key)} };`);
  return `const all = __native.glue("modules").exportsOf(${JSON.stringify(name)}); export default all; ${named.join("")}`;
}

/** Fills in `import.meta`. @param {object} meta @param {string} name */
export function describe(meta, name) {
  Object.assign(meta, { url: `file://${encodeURI(name)}`, filename: name, dirname: folderOf(name) });
}

/**
 * Either kind of script may `await` at its top, and use `require`.
 * @param {string} file
 * @param {string} code
 */
export async function runMain(file, code) {
  const scope = scopeOf(file, { exports: {} });
  Object.assign(scope.require, { main: scope.module });
  Object.assign(globalThis, scope);
  if (isModule(file, code)) return __native.runModule(file, code);
  return (await __native.runScript(file, code, true)).value;
}
