// Runs one script to its end, and gives the host its answer.

import { hasPrinted, install, print, process } from "./globals.js";
import { runMain } from "./modules.js";
import { runNextTimer } from "./timers.js";

const SNIPPET = "<script>";

/**
 * With the last line of the script's own that it passed through.
 * @param {any} error
 * @param {string} code
 */
function describe(error, code) {
  if (!(error instanceof Error)) return { message: `Uncaught ${__native.glue("format").inspect(error)}` };
  const frames = [...(error.stack ?? "").matchAll(/at (?:.*? \()?(.+?):(\d+):\d+\)?$/gm)];
  const [, file, line] = frames.find(([, name]) => !name.startsWith("<belay>")) ?? [];
  const text = code.split("\n")[Number(line) - 1]?.trim().slice(0, 200);
  const place = file === SNIPPET ? ` (line ${line}: ${text})` : file ? ` (${file.split("/").pop()}, line ${line})` : "";
  const suggestion = /** @type {{ suggestion?: string }} */ (error).suggestion;
  return { message: `${error.name}: ${error.message}${place}`.toWellFormed(), suggestion };
}

/** @param {string} code */
function isExpression(code) {
  try {
    __native.runScript(SNIPPET, `async () => (${code}\n)`, false);
    return true;
  } catch {
    return false;
  }
}

/**
 * Runs jobs and timers until there are none, and gives the script's value. Throws what nothing has caught.
 * @param {() => Promise<unknown>} start
 */
function settle(start) {
  /** @type {Map<Promise<unknown>, unknown>} */
  const unhandled = new Map();
  __native.onRejection = (promise, reason, isHandled) => (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason));
  /** @type {{ value: unknown } | undefined} */
  let ended;
  start().then((value) => (ended = { value }));
  do {
    __native.runJobs();
    for (const reason of unhandled.values()) throw reason;
  } while (runNextTimer());
  if (!ended) throw new Error("the script waits for a promise that nothing will settle");
  return ended.value;
}

/** @param {string} text */
export function enter(text) {
  const request = JSON.parse(text);
  const isSnippet = request.entry === "snippet";
  const code = isSnippet ? request.arguments.code : request.code;
  const path = isSnippet ? SNIPPET : `${request.folder ?? ""}/${request.name}`.replace(/^\/+/, "/");
  install(["node", path, ...(request.arguments.args ?? [])]);
  try {
    const value = settle(() => runMain(path, code));
    // A snippet that is one expression prints its value, as at a prompt.
    if (isSnippet && value !== undefined && !hasPrinted && isExpression(code)) print(1, value);
    return JSON.stringify({ exit: Number(process.exitCode ?? 0) });
  } catch (error) {
    if (isSnippet) return JSON.stringify({ error: describe(error, code) });
    print(2, error instanceof Error ? error : describe(error, code).message);
    return JSON.stringify({ error: describe(error, code), exit: 1 });
  }
}
