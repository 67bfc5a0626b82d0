// The common parts of node:fs, each as a plain function, with a callback and with a promise.

import { Buffer } from "./buffer.js";
import { write } from "./globals.js";
import { dirname, join, resolve } from "./path.js";

/** @typedef {string | { pathname: string }} Path */
/** @typedef {string | { encoding?: string | null, flag?: string }} Options */

const STREAMS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/** @param {Path} path */
function full(path) {
  if (typeof path === "string") return resolve(path);
  if (typeof path?.pathname === "string") return decodeURIComponent(path.pathname);
  throw new TypeError(`a path must be a string, not ${typeof path}`);
}

/** @param {Path} path */
const written = (path) => (typeof path === "string" ? path : full(path));

/**
 * Gives `act` the full paths, and words its error as Node does.
 * @template Result
 * @param {string} syscall
 * @param {Path[]} paths
 * @param {(...paths: string[]) => Result} act
 */
function at(syscall, paths, act) {
  const fulls = paths.map(full);
  try {
    return act(...fulls);
  } catch (error) {
    const { code, message } = /** @type {{ code?: string, message: string }} */ (error);
    if (!code) throw error;
    const named = paths.map((path) => `'${path}'`).join(" -> ");
    throw Object.assign(new Error(`${code}: ${message.toLowerCase()}, ${syscall} ${named}`), { code, syscall, path: paths[0] });
  }
}

/** @param {Options} [options] */
function settings(options) {
  return typeof options === "string" ? { encoding: options } : (options ?? {});
}

class Entry {
  #kind;

  /** @param {string} kind @param {object} fields */
  constructor(kind, fields) {
    this.#kind = kind;
    Object.assign(this, fields);
  }

  isFile() {
    return this.#kind === "file";
  }

  isDirectory() {
    return this.#kind === "folder";
  }

  isSymbolicLink() {
    return this.#kind === "link";
  }
}

/** @param {boolean} follows */
const stat = (follows) => (/** @type {Path} */ path, { throwIfNoEntry = true } = {}) => {
  try {
    const { kind, size, times } = JSON.parse(at("stat", [path], (real) => __native.stat(real, follows)));
    const [atimeMs, mtimeMs, ctimeMs] = times;
    const dates = { atime: new Date(atimeMs), mtime: new Date(mtimeMs), ctime: new Date(ctimeMs) };
    return new Entry(kind, { size, atimeMs, mtimeMs, ctimeMs, ...dates });
  } catch (error) {
    if (throwIfNoEntry) throw error;
    return undefined;
  }
};
const statSync = stat(true);
const lstatSync = stat(false);

/** @param {Path} path */
function existsSync(path) {
  return statSync(path, { throwIfNoEntry: false }) !== undefined;
}

/** @param {Path | number} path @param {Options} [options] @returns {Buffer | string} */
export function readFileSync(path, options) {
  const isInput = typeof path === "number" || path === STREAMS[0];
  const bytes = new Buffer(/** @type {ArrayBuffer} */ ((isInput ? __native.read(undefined) : at("open", [path], __native.read)).buffer));
  const { encoding } = settings(options);
  return encoding ? bytes.toString(encoding) : bytes;
}

/** @param {string} usual The flag. */
const writer = (usual) => (/** @type {Path | number} */ path, /** @type {unknown} */ content, /** @type {Options=} */ options) => {
  const { encoding, flag = usual } = settings(options);
  const bytes = ArrayBuffer.isView(content)
    ? new Uint8Array(content.buffer, content.byteOffset, content.byteLength)
    : typeof content === "string" && Buffer.from(content, encoding ?? undefined);
  if (!bytes) throw new TypeError(`what is written must be a string or a Buffer, not ${typeof content}`);
  if (typeof path === "number") write(path, bytes);
  else if (STREAMS.includes(String(path))) write(STREAMS.indexOf(String(path)), bytes);
  else at("open", [path], (real) => __native.write(real, bytes, flag));
};

/** @param {Path} path @returns {any[]} */
function readdirSync(path, { withFileTypes = false, recursive = false } = {}) {
  const found = [];
  const folders = [""];
  for (const inner of folders) {
    const parentPath = join(written(path), inner);
    for (const [name, kind] of at("scandir", [parentPath], __native.list)) {
      found.push(withFileTypes ? new Entry(kind, { name, parentPath }) : join(inner, name));
      if (recursive && kind === "folder") folders.push(join(inner, name));
    }
  }
  return found;
}

/** @param {Path} path */
function mkdirSync(path, { recursive = false } = {}) {
  if (recursive && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  if (recursive) mkdirSync(dirname(full(path)), { recursive });
  at("mkdir", [path], __native.makeFolder);
}

/** @param {Path} path */
function rmSync(path, { recursive = false, force = false } = {}) {
  const entry = lstatSync(path, { throwIfNoEntry: !force });
  if (entry?.isDirectory() && recursive) {
    for (const name of readdirSync(path)) rmSync(join(full(path), name), { recursive });
    at("rmdir", [path], __native.removeFolder);
  } else if (entry) {
    at("rm", [path], __native.removeFile);
  }
}

const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

/** @param {Path} from @param {Path} to */
function copyFileSync(from, to, mode = 0) {
  const bytes = at("copyfile", [from], __native.read);
  at("copyfile", [to], (real) => __native.write(real, bytes, mode & constants.COPYFILE_EXCL ? "wx" : "w"));
}

/**
 * @param {Path} from
 * @param {Path} to
 * @param {{ [flag: string]: unknown, filter?: (from: Path, to: Path) => unknown }} options
 */
function cpSync(from, to, options = {}) {
  const { recursive, force = true, errorOnExist, preserveTimestamps, filter } = options;
  const isWanted = filter ? filter(from, to) : true;
  if (isWanted instanceof Promise) throw new TypeError("the filter of cp cannot be async here");
  if (!isWanted) return;
  if (!options.dereference && lstatSync(from)?.isSymbolicLink()) {
    throw new Error(`cp cannot copy the link '${from}' here; filter it out, or set dereference`);
  } else if (`${full(to)}/`.startsWith(`${full(from)}/`)) {
    throw new Error(`cannot copy '${from}' into itself`);
  } else if (recursive && statSync(from)?.isDirectory()) {
    const names = readdirSync(from);
    mkdirSync(to, { recursive: true });
    for (const name of names) cpSync(join(written(from), name), join(written(to), name), options);
  } else if (force || errorOnExist || !existsSync(to)) {
    mkdirSync(dirname(full(to)), { recursive: true });
    copyFileSync(from, to, force ? 0 : constants.COPYFILE_EXCL);
    const { atime, mtime } = /** @type {any} */ (statSync(from));
    if (preserveTimestamps) utimesSync(to, atime, mtime);
  }
}

/** @param {string} prefix */
function mkdtempSync(prefix) {
  const path = prefix + Math.random().toString(36).slice(2, 8);
  mkdirSync(path);
  return path;
}

/** @param {Path} path @param {(Date | number)[]} times */
function utimesSync(path, ...times) {
  const [accessed, modified] = times.map((time) => (time instanceof Date ? time.getTime() / 1000 : Number(time)));
  at("utime", [path], (real) => __native.setTimes(real, accessed, modified));
}

const plain = {
  accessSync: (/** @type {Path} */ path) => void statSync(path),
  appendFileSync: writer("a"),
  copyFileSync,
  cpSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  readlinkSync: (/** @type {Path} */ path) => at("readlink", [path], __native.readLink),
  renameSync: (/** @type {Path} */ from, /** @type {Path} */ to) => at("rename", [from, to], __native.rename),
  rmSync,
  rmdirSync: (/** @type {Path} */ path) => at("rmdir", [path], __native.removeFolder),
  statSync,
  unlinkSync: (/** @type {Path} */ path) => at("unlink", [path], __native.removeFile),
  utimesSync,
  writeFileSync: writer("w"),
};

/** @type {Record<string, unknown>} */
const promises = { constants };
/** @type {Record<string, unknown>} */
const withCallbacks = {};
for (const [name, act] of Object.entries(plain)) {
  const promised = async (/** @type {unknown[]} */ ...values) => Reflect.apply(act, null, values);
  promises[name.replace("Sync", "")] = promised;
  withCallbacks[name.replace("Sync", "")] = (/** @type {any[]} */ ...values) => {
    const done = values.pop();
    promised(...values).then((result) => done(null, result), done);
  };
}

export const fs = { ...plain, ...withCallbacks, existsSync, promises, constants };
