// The common parts of Node's Buffer.

/** @typedef {{ encode(text: string): Uint8Array, decode(bytes: Uint8Array): string }} Codec */

/** @type {Codec} */
const LATIN1 = {
  encode: (text) => Uint8Array.from(text.split(""), (unit) => unit.charCodeAt(0)),
  decode: (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""),
};
/** @param {string} text */
const fromBase64 = (text) => Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/").replace(/[^\w+/]/g, ""));
/** @param {string} label */
const decoder = (label) => (/** @type {Uint8Array} */ bytes) => __native.decode(label, bytes, false, true) ?? "";

/** @type {Record<string, Codec>} */
const CODECS = {
  utf8: { encode: (text) => __native.encode(text.toWellFormed()), decode: decoder("utf-8") },
  utf16le: {
    encode: (text) => new Uint8Array(Uint16Array.from(text.split(""), (unit) => unit.charCodeAt(0)).buffer),
    decode: decoder("utf-16le"),
  },
  latin1: LATIN1,
  binary: LATIN1,
  ascii: LATIN1,
  hex: { encode: (text) => Uint8Array.fromHex(text), decode: (bytes) => bytes.toHex() },
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
};

/** @param {string} encoding */
function codec(encoding) {
  const found = CODECS[encoding.toLowerCase().replace("-", "")];
  if (!found) throw new TypeError(`Unknown encoding: ${encoding}`);
  return found;
}

/** @typedef {number | string | Uint8Array} Bytes */

/** @param {Bytes} value @param {string} [encoding] @returns {Uint8Array} */
const bytesOf = (value, encoding) => Buffer.from(typeof value === "number" ? [value] : value, encoding);

/**
 * Node takes an encoding after any number of offsets.
 * @param {Bytes} value
 * @param {any[]} rest
 */
function operands(value, rest) {
  const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
  return { bytes: bytesOf(value, encoding), start: rest[0], end: rest[1] };
}

/** @param {Uint8Array} whole @param {Uint8Array} part @param {number} at */
const holds = (whole, part, at) => part.every((byte, inner) => whole[at + inner] === byte);

export class Buffer extends Uint8Array {
  /**
   * @override
   * @param {any} source
   * @param {any} [encoding]
   * @returns {any}
   */
  static from(source, encoding, length = undefined) {
    if (typeof source === "number") throw new TypeError("Buffer.from takes no number; use Buffer.alloc");
    if (source instanceof ArrayBuffer) return new Buffer(source, encoding, length);
    if (source?.type === "Buffer") return new Buffer(source.data);
    return new Buffer(typeof source === "string" ? codec(encoding ?? "utf8").encode(source) : source);
  }

  /** @param {number} length @param {Bytes} [filling] @param {string} [encoding] */
  static alloc(length, filling = 0, encoding = undefined) {
    return new Buffer(length).fill(bytesOf(filling, encoding));
  }

  /** @param {Uint8Array[]} parts */
  static concat(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
    const whole = new Buffer(length);
    let at = 0;
    for (const part of parts) {
      const fitting = part.subarray(0, length - at);
      whole.set(fitting, at);
      at += fitting.length;
    }
    return whole;
  }

  /** @param {unknown} value */
  static isBuffer(value) {
    return value instanceof Buffer;
  }

  /** @param {string | Uint8Array} source @param {string} [encoding] */
  static byteLength(source, encoding) {
    return typeof source === "string" ? Buffer.from(source, encoding).length : source.byteLength;
  }

  /** @override */
  toString(encoding = "utf8", start = 0, end = this.length) {
    return codec(encoding).decode(this.subarray(Math.max(start, 0), Math.max(end, 0)));
  }

  /** @override @param {number} [start] @param {number} [end] */
  slice(start, end) {
    return this.subarray(start, end);
  }

  /** @override @param {Bytes} value @param {any[]} rest */
  fill(value, ...rest) {
    const { bytes, start, end } = operands(value, rest);
    const part = this.subarray(start, end);
    if (bytes.length <= 1) super.fill(bytes[0] ?? 0, start, end);
    else for (let at = 0; at < part.length; at++) part[at] = bytes[at % bytes.length];
    return this;
  }

  /** @override @param {Bytes} value @param {any[]} rest */
  indexOf(value, ...rest) {
    const { bytes, start = 0 } = operands(value, rest);
    if (!bytes.length) return this.length - this.subarray(start).length;
    let at = super.indexOf(bytes[0], start);
    while (at >= 0 && !holds(this, bytes, at)) at = super.indexOf(bytes[0], at + 1);
    return at;
  }

  /** @override @param {Bytes} value @param {any[]} rest */
  lastIndexOf(value, ...rest) {
    const { bytes, start = this.length } = operands(value, rest);
    let at = Math.min(start < 0 ? this.length + start : start, this.length - bytes.length);
    while (at >= 0 && !holds(this, bytes, at)) at--;
    return Math.max(at, -1);
  }

  /** @override @param {Bytes} value @param {any[]} rest */
  includes(value, ...rest) {
    return this.indexOf(value, ...rest) >= 0;
  }

  /** @param {Uint8Array} other */
  equals(other) {
    return this.length === other.length && this.every((byte, at) => byte === other[at]);
  }

  toJSON() {
    return { type: "Buffer", data: [...this] };
  }
}

// Such as readUInt16BE.
for (const type of ["UInt8", "Int8", "UInt16", "Int16", "UInt32", "Int32"]) {
  for (const order of type.endsWith("8") ? [""] : ["BE", "LE"]) {
    /** @this {Buffer} */
    const read = function (at = 0) {
      /** @type {any} */
      const view = new DataView(this.buffer, this.byteOffset, this.length);
      return view[`get${type.replace("UI", "Ui")}`](at, order === "LE");
    };
    Object.defineProperty(Buffer.prototype, `read${type}${order}`, { value: read });
  }
}
