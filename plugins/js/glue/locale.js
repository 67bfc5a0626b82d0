// QuickJS has no Intl, and its locale methods ignore their arguments. These follow English, or they throw.

/** @param {string} method */
function unsupported(method) {
  return new TypeError(`${method} takes no locale or options here, since there is no Intl; write the format out`);
}

/** @param {string} one @param {string} other */
const order = (one, other) => Number(one > other) - Number(one < other);

/** @type {Record<string, string>} */
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d" };
/** In their order, which comes before all digits and letters. */
const SIGNS = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/**
 * What decides the order of texts in English: first the letters, then their accents, then their case.
 * @param {string} text
 * @param {boolean} numeric
 */
function keys(text, numeric) {
  const parts = (numeric ? text.replace(/\d+/g, (digits) => digits.padStart(40, "0")) : text).normalize("NFD");
  const lower = parts.toLowerCase();
  const letters = lower
    .replace(/[\p{M}ßæœøłđð]/gu, (letter) => PLAIN[letter] ?? "")
    .replace(/[^\p{L}\p{N}]/gu, (sign) => `\0${String.fromCharCode(SIGNS.indexOf(sign) + 1 || 99)}${sign}`);
  return [letters, lower, parts.replace(/\p{Ll}/gu, "a").replace(/\p{Lu}/gu, "b")];
}

/** @type {Record<string, number>} */
const LEVELS = { base: 1, accent: 2, variant: 3 };

/** @this {string} @param {string} other @param {any} [locale] @param {any} [options] */
function localeCompare(other, locale = "en", options = {}) {
  const { numeric = false, sensitivity = "variant", ...rest } = options;
  if (!/^en\b/.test(locale) || !LEVELS[sensitivity] || Object.keys(rest).length) throw unsupported("localeCompare");
  const [own, others] = [this, other].map((text) => keys(String(text), numeric).slice(0, LEVELS[sensitivity]));
  return own.reduce((found, key, level) => found || order(key, others[level]), 0);
}

/** @param {number | bigint} number */
function grouped(number) {
  const digits = typeof number === "bigint" ? String(number) : String(Number(number.toFixed(3)));
  return digits.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

const METHODS = ["toLocaleString", "toLocaleDateString", "toLocaleTimeString", "toLocaleLowerCase", "toLocaleUpperCase"];

export function fitLocales() {
  String.prototype.localeCompare = localeCompare;
  for (const prototype of /** @type {any[]} */ ([Date.prototype, Number.prototype, BigInt.prototype, Array.prototype, String.prototype])) {
    for (const method of METHODS.filter((it) => it in prototype)) {
      const plain = prototype[method];
      /** @this {unknown} @param {unknown[]} given */
      const value = function (...given) {
        if (given.some((it) => it !== undefined)) throw unsupported(method);
        return typeof this === "number" || typeof this === "bigint" ? grouped(this) : plain.call(this);
      };
      Object.defineProperty(prototype, method, { value, writable: true, configurable: true });
    }
  }
}
