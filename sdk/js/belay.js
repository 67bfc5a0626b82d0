// Write a Belay plugin in JavaScript or TypeScript. The host stages whatever is written.

import { report } from "belay:host/progress@0.1.0";
import { call } from "belay:host/tools@0.1.0";
import { getEnvironment, initialCwd } from "wasi:cli/environment@0.2.12";
import { get as getConfig } from "wasi:config/store@0.2.0-rc.1";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

/** @typedef {import("wasi:filesystem/types@0.2.12").Descriptor} Descriptor */

const MAX_REDIRECTS = 10;
const CHUNK = 1 << 20;
/** @type {Record<string, string>} */
const CAUSES = { "no-entry": "No such file or directory", "not-permitted": "Operation not permitted" };

/** Fails the call. `suggestion` says what to do instead, and `retryable` that it may work later. */
export class ToolError extends Error {
  /**
   * @param {string} message
   * @param {{ suggestion?: string, retryable?: boolean }} [options]
   */
  constructor(message, { suggestion, retryable = false } = {}) {
    super(message);
    this.suggestion = suggestion;
    this.retryable = retryable;
  }
}

/**
 * Makes a function, async or not, a tool: whatever it throws becomes the call's error.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result | Promise<Result>} run
 * @returns {(...values: Arguments) => Promise<Result>}
 */
export function tool(run) {
  return async (...values) => {
    try {
      return await run(...values);
    } catch (error) {
      if (error instanceof ToolError) {
        throw { message: error.message, retryable: error.retryable, suggestion: error.suggestion };
      }
      log(error instanceof Error ? error.stack : error);
      throw { message: String(error), retryable: false };
    }
  };
}

/**
 * Writes a line that `--verbose` shows.
 * @param {unknown[]} values
 */
export function log(...values) {
  console.error(...values);
}

/**
 * Tells the user how far a long call has come.
 * @param {number} done
 * @param {number} [total]
 */
export function progress(done, total, message = "") {
  report(BigInt(Math.floor(done)), total === undefined ? undefined : BigInt(Math.floor(total)), message);
}

/**
 * Calls another tool that the plugin's `call` grant allows. What that changes joins this call's change.
 * @param {string} name Such as `files.read-file`.
 * @param {Record<string, unknown>} [values]
 * @returns {any}
 */
export function callTool(name, values = {}) {
  try {
    return JSON.parse(call(name, JSON.stringify(values)));
  } catch (error) {
    const { payload } = /** @type {{ payload?: { message: string, suggestion?: string, retryable: boolean } }} */ (error);
    throw payload ? new ToolError(payload.message, payload) : error;
  }
}

/**
 * A plain setting from the plugin's `config` in the policy.
 * @param {string} key
 * @returns {string | undefined}
 */
export function config(key) {
  return getConfig(key);
}

/**
 * A variable that the plugin's `env` in the policy names.
 * @param {string} name
 * @returns {string | undefined}
 */
export function env(name) {
  return getEnvironment().find(([key]) => key === name)?.[1];
}

/** The path of a small folder that only this plugin sees. What a successful call leaves there is kept. */
export function state() {
  const folder = env("BELAY_STATE");
  if (folder === undefined) {
    throw new ToolError("this plugin has no state folder", { suggestion: "add state = true to its plugin.toml" });
  }
  return folder;
}

/**
 * Runs `act` on the folder that holds `path`, with the rest of the path. A relative one starts in the first grant.
 * @template Result
 * @param {string} path
 * @param {(folder: Descriptor, rest: string) => Result} act
 */
function at(path, act) {
  const full = `${path.startsWith("/") ? "" : (initialCwd() ?? "")}/${path}/`.replace(/\/+/g, "/");
  const folders = getDirectories().sort(([, a], [, b]) => b.length - a.length);
  const found = folders.find(([, name]) => name === "/" || full.startsWith(`${name}/`));
  try {
    if (!found) throw { payload: "no-entry" };
    return act(found[0], full.slice(found[1].length).replace(/^\/|\/$/g, "") || ".");
  } catch (error) {
    const code = /** @type {{ payload?: unknown }} */ (error).payload;
    throw typeof code === "string" ? new ToolError(`${path}: ${CAUSES[code] ?? code.replaceAll("-", " ")}`) : error;
  } finally {
    folders.forEach(([folder]) => close(folder));
  }
}

/**
 * Open handles count against the call's limit, and the collector frees them late.
 * @param {any} resource
 */
function close(resource) {
  resource[Symbol.dispose ?? Symbol.for("dispose")]();
}

/**
 * @template Result
 * @param {string} path
 * @param {boolean} write
 * @param {(file: Descriptor) => Result} act
 */
function opened(path, write, act) {
  return at(path, (folder, rest) => {
    const file = folder.openAt({ symlinkFollow: true }, rest, { create: write, truncate: write }, { read: !write, write });
    try {
      return act(file);
    } finally {
      close(file);
    }
  });
}

/** @param {string} path */
export function readBytes(path) {
  return opened(path, false, (file) => {
    const bytes = new Uint8Array(Number(file.stat().size));
    for (let done = 0; ; ) {
      const [chunk] = file.read(BigInt(Math.min(CHUNK, bytes.length - done)), BigInt(done));
      if (chunk.length === 0) return bytes.subarray(0, done);
      bytes.set(chunk, done);
      done += chunk.length;
    }
  });
}

/** @param {string} path */
export function readText(path) {
  return new TextDecoder().decode(readBytes(path));
}

/**
 * Makes or replaces a file.
 * @param {string} path
 * @param {string | Uint8Array} content
 */
export function writeFile(path, content) {
  const bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
  opened(path, true, (file) => {
    for (let done = 0; done < bytes.length; ) {
      done += Number(file.write(bytes.slice(done, done + CHUNK), BigInt(done)));
    }
  });
}

/**
 * The names in a folder, sorted.
 * @param {string} path
 */
export function list(path) {
  return opened(path, false, (folder) => {
    const [entries, names] = [folder.readDirectory(), /** @type {string[]} */ ([])];
    for (let entry; (entry = entries.readDirectoryEntry()); ) names.push(entry.name);
    close(entries);
    return names.sort();
  });
}

/**
 * What is at `path`: "regular-file", "directory" and so on, or undefined if nothing is.
 * @param {string} path
 * @returns {string | undefined}
 */
export function kind(path) {
  try {
    return at(path, (folder, rest) => folder.statAt({ symlinkFollow: true }, rest).type);
  } catch {
    return undefined;
  }
}

/**
 * Makes a folder, and those above it.
 * @param {string} path
 */
export function makeFolder(path) {
  if (kind(path) === "directory") return;
  const above = path.replace(/\/*[^/]*\/*$/, "");
  if (above) makeFolder(above);
  at(path, (folder, rest) => folder.createDirectoryAt(rest));
}

/**
 * Moves a file or a folder, and replaces a file that is at `to`.
 * @param {string} from
 * @param {string} to
 */
export function rename(from, to) {
  at(from, (folder, rest) => at(to, (other, name) => folder.renameAt(rest, other, name)));
}

/**
 * Deletes a file, or a folder that is empty.
 * @param {string} path
 */
export function remove(path) {
  at(path, (folder, rest) =>
    folder.statAt({}, rest).type === "directory" ? folder.removeDirectoryAt(rest) : folder.unlinkFileAt(rest),
  );
}

/**
 * Fetches a URL, and throws unless the status is below 400.
 * @param {string} url
 * @param {Record<string, string>} [headers]
 */
export async function get(url, headers) {
  const response = await request(url, { headers });
  if (response.status >= 400) {
    const message = `${response.url} answered ${response.status}: ${(await response.text()).slice(0, 300).trim()}`;
    throw new ToolError(message, { retryable: [408, 429, 502, 503, 504].includes(response.status) });
  }
  return response;
}

/**
 * Like `fetch`, but it follows redirects. The host checks each hop against the grant.
 * @param {string} url
 * @param {{ method?: string, headers?: Record<string, string>, body?: string | Uint8Array<ArrayBuffer>, json?: unknown }} [options]
 * @returns {Promise<Response>}
 */
export async function request(url, { method = "GET", headers = {}, body, json } = {}) {
  const fields = new Headers(headers);
  if (json !== undefined) {
    body = JSON.stringify(json);
    if (!fields.has("content-type")) fields.set("content-type", "application/json");
  }
  for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
    const response = await fetch(url, { method: method.toUpperCase(), headers: fields, body }).catch((error) => {
      throw new ToolError(`${method} ${url} failed: ${error.message}`);
    });
    const location = response.headers.get("location");
    if (location === null || ![301, 302, 303, 307, 308].includes(response.status)) return response;
    const next = new URL(location, url);
    if (next.origin !== new URL(url).origin) ["authorization", "cookie"].forEach((name) => fields.delete(name));
    if (response.status < 307 && method.toUpperCase() !== "HEAD") {
      [method, body] = ["GET", undefined];
      fields.delete("content-type");
    }
    url = next.href;
  }
  throw new ToolError(`${url} redirects more than ${MAX_REDIRECTS} times`);
}
