// URL and URLSearchParams. The interpreter does the parsing.

const PARTS = ["href", "origin", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];
/** For a URL's own parameters: takes their new text. @type {WeakMap<URLSearchParams, (query: string) => void>} */
const listeners = new WeakMap();
/** @type {(parameters: URLSearchParams, query: string) => void} */
let reload;

/** @param {unknown} value */
const text = (value) => String(value).toWellFormed();

export class URLSearchParams {
  /** @type {[string, string][]} */
  #pairs;

  static {
    reload = (parameters, query) => (parameters.#pairs = new URLSearchParams(query).#pairs);
  }

  /** @param {any} source */
  constructor(source = "") {
    if (typeof source === "string") this.#pairs = __native.parseQuery(text(source).replace(/^\?/, ""));
    else this.#pairs = Array.from(source[Symbol.iterator] ? source : Object.entries(source), (pair) => [text(pair[0]), text(pair[1])]);
  }

  /** @param {[string, string][]} pairs */
  #become(pairs) {
    this.#pairs = pairs;
    listeners.get(this)?.(this.toString());
  }

  get size() {
    return this.#pairs.length;
  }

  /** @param {string} name */
  getAll(name) {
    return this.#pairs.filter(([own]) => own === name).map(([, value]) => value);
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== null;
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    this.#become([...this.#pairs, [text(name), text(value)]]);
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    const first = this.#pairs.findIndex(([own]) => own === name);
    const others = this.#pairs.filter(([own]) => own !== name);
    this.#become(others.toSpliced(first < 0 ? others.length : first, 0, [text(name), text(value)]));
  }

  /** @param {string} name */
  delete(name) {
    this.#become(this.#pairs.filter(([own]) => own !== name));
  }

  sort() {
    this.#become(this.#pairs.toSorted(([one], [other]) => Number(one > other) - Number(one < other)));
  }

  entries() {
    return this.#pairs.values();
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  /** @param {(value: string, name: string) => void} visit */
  forEach(visit) {
    for (const [name, value] of this.#pairs) visit(value, name);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  toString() {
    return this.#pairs.map((pair) => pair.map((part) => __native.encodeQuery(part)).join("=")).join("&");
  }
}

/** @param {string | undefined} json @param {unknown} typed @returns {Record<string, string>} */
function parsed(json, typed) {
  if (json === undefined) throw Object.assign(new TypeError(`Invalid URL: ${typed}`), { code: "ERR_INVALID_URL" });
  return JSON.parse(json);
}

export class URL {
  #parts;

  static {
    for (const part of PARTS) {
      /** @this {URL} */
      const get = function () {
        return this.#parts[part];
      };
      /** @this {URL} @param {unknown} value */
      const set = function (value) {
        this.#parts = parsed(__native.changeUrl(this.#parts.href, part, text(value)), value);
        reload(this.searchParams, this.#parts.search);
      };
      Object.defineProperty(URL.prototype, part, { get, set: part === "origin" ? undefined : set });
    }
  }

  /** @param {unknown} url @param {unknown} [base] */
  constructor(url, base) {
    this.#parts = parsed(__native.parseUrl(text(url), base === undefined ? base : text(base)), url);
    this.searchParams = new URLSearchParams(this.#parts.search);
    listeners.set(this.searchParams, (query) => Reflect.set(this, "search", query));
  }

  /** @param {unknown} url @param {unknown} [base] */
  static canParse(url, base) {
    return __native.parseUrl(text(url), base === undefined ? base : text(base)) !== undefined;
  }

  toString() {
    return this.#parts.href;
  }

  toJSON() {
    return this.#parts.href;
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `URL ${__native.glue("format").inspect(this.#parts)}`;
  }
}

/** @param {unknown} url */
export function fileURLToPath(url) {
  return decodeURIComponent(Reflect.get(new URL(url), "pathname"));
}
