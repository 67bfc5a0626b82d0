// The host's data.

/**
 * @typedef {{ type: string, size: number }} Side
 * @typedef {{ kind: string, path: string, to: string?, before: Side?, after: Side?, open: boolean, modified: boolean, fate: string? }} Edit
 * @typedef {{ tool: string, what: string, caption?: string, headers: string[][], body: string, earlier: string[],
 *   read_from?: string[], rests_on?: string[], is_personal?: boolean, may_carry?: boolean }} Send
 * @typedef {{ id: number, time: string, kind: string, status: string, run: string?, tool: string, words: string, names?: string,
 *   targets: number[], send: { what: string, outcome: string? }?, files: Edit[], request?: Send,
 *   warnings?: string[], broken_links?: string[] }} Change
 * @typedef {{ message: string, suggestion: string? }} Failure
 * @typedef {{ last: number, pending: number[], asking: string[], ready: string[], proposed: number[] }} State
 */

const token = new URLSearchParams(location.search).get("token");

export class Refusal extends Error {
  /** @param {Failure} failure @param {{ path: string, reason: string, can_merge: boolean }[]} conflicts */
  constructor(failure, conflicts = []) {
    super(failure.message);
    this.suggestion = failure.suggestion;
    this.conflicts = conflicts;
  }
}

/** @param {string} path @param {RequestInit} request */
export async function ask(path, request = {}) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...request, headers }).catch(() => {
    throw new Refusal({ message: "Belay is not running.", suggestion: "Start `belay serve`, and open its new link." });
  });
  if (response.ok) return response;
  const text = await response.text();
  const { error, conflicts } = text.startsWith("{") ? JSON.parse(text) : { error: { message: text }, conflicts: [] };
  throw new Refusal(error, conflicts);
}

/** @param {string} path */
export async function get(path) {
  return (await ask(path)).json();
}

/** @param {string} path @param {object} body */
export async function post(path, body = {}, method = "POST") {
  const result = await (await ask(path, { method, body: JSON.stringify(body) })).json().finally(() => dispatchEvent(new Event("acted")));
  if (result.error) throw new Refusal(result.error);
  return result;
}
