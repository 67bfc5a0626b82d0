// TextEncoder and TextDecoder.

/** @param {ArrayBufferLike | ArrayBufferView} source */
function bytesOf(source) {
  return ArrayBuffer.isView(source) ? new Uint8Array(source.buffer, source.byteOffset, source.byteLength) : new Uint8Array(source);
}

export class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return __native.encode(String(text).toWellFormed());
  }
}

export class TextDecoder {
  /** A stream's bytes so far, and how much of their text has been given. */
  #earlier = new Uint8Array();
  #given = 0;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    const encoding = __native.encodingName(label);
    if (!encoding) throw new RangeError(`there is no encoding "${label}"`);
    this.encoding = encoding;
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBufferLike | ArrayBufferView} source */
  decode(source = new Uint8Array(), { stream = false } = {}) {
    const more = bytesOf(source);
    const bytes = new Uint8Array(this.#earlier.length + more.length);
    bytes.set(this.#earlier);
    bytes.set(more, this.#earlier.length);
    const whole = __native.decode(this.encoding, bytes, this.fatal, !stream);
    if (whole === undefined) throw new TypeError(`the bytes are not valid ${this.encoding}`);
    const text = whole.slice(this.#given || Number(!this.ignoreBOM && whole.startsWith("\ufeff")));
    this.#earlier = stream ? bytes : new Uint8Array();
    this.#given = stream ? whole.length : 0;
    return text;
  }
}
