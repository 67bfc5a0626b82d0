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

export class Buffer extends Uint8Array {
  /**
   * @override
   * @param {any} source
   * @param {any} [encoding]
   * @returns {any}
   */
  static from(source, encoding = "utf8") {
    return new Buffer(typeof source === "string" ? codec(encoding).encode(source) : source);
  }

  /** @param {number} length */
  static alloc(length, byte = 0) {
    return new Buffer(length).fill(byte);
  }

  /** @param {Uint8Array[]} parts */
  static concat(parts) {
    const whole = new Buffer(parts.reduce((length, part) => length + part.length, 0));
    let at = 0;
    for (const part of parts) {
      whole.set(part, at);
      at += part.length;
    }
    return whole;
  }

  /** @param {unknown} value */
  static isBuffer(value) {
    return value instanceof Buffer;
  }

  /** @param {string | Uint8Array} source @param {string} [encoding] */
  static byteLength(source, encoding) {
    return Buffer.from(source, encoding).length;
  }

  /** @override */
  toString(encoding = "utf8", start = 0, end = this.length) {
    return codec(encoding).decode(this.subarray(start, end));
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
