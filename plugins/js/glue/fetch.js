// fetch, one request at a time and each body whole. The host holds every request to the grant.

import { TextDecoder, TextEncoder } from "./text.js";
import { URLSearchParams } from "./url.js";

/** They describe one connection, which is the host's affair. */
const OF_CONNECTION = ["connection", "content-length", "host", "keep-alive", "transfer-encoding", "accept-encoding"];

/** @extends {Map<string, string>} */
export class Headers extends Map {
  /** @param {any} source */
  constructor(source = {}) {
    super();
    for (const [name, value] of source[Symbol.iterator] ? source : Object.entries(source)) this.append(name, value);
  }

  /** @override @param {string} name @returns {any} */
  get(name) {
    return super.get(name.toLowerCase()) ?? null;
  }

  /** @override @param {string} name */
  has(name) {
    return super.has(name.toLowerCase());
  }

  /** @override @param {string} name @param {unknown} value */
  set(name, value) {
    return super.set(name.toLowerCase(), String(value).trim());
  }

  /** @override @param {string} name */
  delete(name) {
    return super.delete(name.toLowerCase());
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }
}

/** The bytes of a body, and its type if that follows from it. @param {unknown} body @returns {[Uint8Array, string?]} */
function encoded(body) {
  if (body === undefined || body === null) return [new Uint8Array()];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [new TextEncoder().encode(String(body)), `${type};charset=UTF-8`];
}

export class Response {
  #bytes;

  /** @param {unknown} body */
  constructor(body, { status = 200, headers = {}, url = "" } = {}) {
    this.#bytes = encoded(body)[0];
    this.url = url;
    this.status = status;
    this.statusText = "";
    this.ok = status >= 200 && status < 300;
    this.headers = new Headers(headers);
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return new TextDecoder().decode(this.#bytes);
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

/**
 * @param {unknown} url
 * @param {{ method?: string, headers?: object, body?: unknown }} [options]
 */
export async function fetch(url, { method = "GET", headers, body } = {}) {
  const [bytes, type] = encoded(body);
  const fields = new Headers(headers);
  if (type && !fields.has("content-type")) fields.set("content-type", type);
  const answer = __native.request(method, String(url), [...fields].filter(([name]) => !OF_CONNECTION.includes(name)), bytes);
  return new Response(answer.body, answer);
}
