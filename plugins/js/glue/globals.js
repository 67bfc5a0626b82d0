// The globals that scripts expect of Node. Most are loaded only when they are first used.

import { fitLocales } from "./locale.js";
import * as timers from "./timers.js";

const LAZY = {
  belay: ["tools", "ToolError"],
  buffer: ["Buffer"],
  fetch: ["fetch", "Headers", "Response"],
  text: ["TextDecoder", "TextEncoder"],
  url: ["URL", "URLSearchParams"],
};

export let hasPrinted = false;

/**
 * @param {number} descriptor
 * @param {string | Uint8Array} content
 */
export function write(descriptor, content) {
  hasPrinted = true;
  __native.print(descriptor, typeof content === "string" ? __native.encode(content.toWellFormed()) : content);
  return true;
}

/**
 * @param {number} descriptor
 * @param {unknown[]} values
 */
export function print(descriptor, ...values) {
  const isText = values.length === 1 && typeof values[0] === "string";
  write(descriptor, `${isText ? values[0] : __native.glue("format").format(...values)}\n`);
}

const log = print.bind(null, 1);
const error = print.bind(null, 2);
const console = { log, info: log, debug: log, dir: log, table: log, error, warn: error };

export const process = {
  /** @type {string[]} */
  argv: [],
  env: Object.fromEntries(__native.variables),
  /** @type {number | undefined} */
  exitCode: undefined,
  platform: "wasi",
  stdout: { write: write.bind(null, 1), fd: 1 },
  stderr: { write: write.bind(null, 2), fd: 2 },
  stdin: {
    fd: 0,
    async *[Symbol.asyncIterator]() {
      yield __native.glue("fs").readFileSync(0);
    },
  },
  cwd: () => __native.cwd,
  /** @param {number} [code] @returns {never} */
  exit: (code) => __native.exit(Number(code ?? process.exitCode ?? 0) & 255),
  /** @param {(...values: unknown[]) => void} run @param {unknown[]} values */
  nextTick: (run, ...values) => queueMicrotask(() => run(...values)),
};

/** @param {string[]} argv */
export function install(argv) {
  process.argv = argv;
  fitLocales();
  const { setTimeout, setInterval, setImmediate, clear } = timers;
  Object.assign(globalThis, { console, process, global: globalThis, setTimeout, setInterval, setImmediate });
  Object.assign(globalThis, { clearTimeout: clear, clearInterval: clear, clearImmediate: clear });
  for (const [module, names] of Object.entries(LAZY)) {
    for (const name of names) {
      const set = (/** @type {unknown} */ value) => Object.defineProperty(globalThis, name, { value, writable: true });
      const get = () => Reflect.get(set(__native.glue(module)[name]), name);
      Object.defineProperty(globalThis, name, { get, set, configurable: true });
    }
  }
}
