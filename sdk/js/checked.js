// Holds what a tool returns to its WIT type. The bindings would turn "many" into 0, and -1 into 4294967295.

/** @typedef {any} Type As the host writes it, such as "Bool" or { List: "String" }. */

/** @param {string} name */
const camel = (name) => name.toLowerCase().replace(/-(.)/g, (_, letter) => letter.toUpperCase());

/**
 * Throws unless the value is of the type.
 * @param {Type} type
 * @param {any} value
 * @param {string} path
 * @returns {void}
 */
function check(type, value, path) {
  const [kind, inner] = typeof type === "string" ? [type] : (Object.entries(type ?? {})[0] ?? []);
  /** @param {unknown} holds @param {string} wanted */
  const demand = (holds, wanted) => {
    if (!holds) throw new TypeError(`${path} must be ${wanted}, not ${typeof value === "string" ? `"${value.slice(0, 60)}"` : value}`);
  };
  const isObject = typeof value === "object" && value !== null;
  switch (kind) {
    case "Bool":
      return demand(typeof value === "boolean", "true or false");
    case "Int": {
      const size = BigInt(2 ** inner.bits);
      const least = inner.signed ? -size / BigInt(2) : BigInt(0);
      const isWhole = typeof value === "bigint" || Number.isInteger(value);
      return demand(isWhole && value >= least && value < least + size, `a whole number from ${least} to ${least + size - BigInt(1)}`);
    }
    case "Float":
      return demand(typeof value === "number", "a number");
    case "Char":
      return demand(typeof value === "string" && [...value].length === 1, "one character");
    case "String":
      return demand(typeof value === "string", "a string");
    case "Enum":
      return demand(inner.includes(value), `one of ${inner.join(", ")}`);
    case "Flags":
      return demand(isObject && Object.keys(value).every((key) => inner.map(camel).includes(key)), `an object of ${inner.map(camel).join(", ")}`);
    case "Map":
      return check({ List: { Tuple: ["String", inner] } }, value, path);
    case "List":
      if (value instanceof ArrayBuffer || (value instanceof Uint8Array && inner.Int?.bits === 8)) return;
      demand(Array.isArray(value) || ArrayBuffer.isView(value), "a list");
      return [...value].forEach((item, at) => check(inner, item, `${path}[${at}]`));
    case "Tuple":
      demand(value?.length === inner.length, `a list of ${inner.length} values`);
      return [...value].forEach((item, at) => check(inner[at], item, `${path}[${at}]`));
    case "Record":
      demand(isObject, "an object");
      for (const { name, ty } of inner) check(ty, value[camel(name)], `${path}.${camel(name)}`);
      return;
    case "Option":
      if (value === undefined || value === null) return;
      return inner.Option ? check(value.tag === "some" && inner, value.val, `${path}.val`) : check(inner, value, path);
    case "Result":
      return check({ Variant: ["ok", "err"].map((name) => ({ name, ty: inner[name] })) }, value, path);
    case "Variant": {
      const found = inner.find((/** @type {{ name: string }} */ { name }) => name === value?.tag);
      demand(found, "an object with one of its type's tags");
      return check(found.ty, value.val, `${path}.val`);
    }
  }
}

/**
 * The function or the interface that `owner` has as `name`.
 * @param {any} owner
 * @param {string} name
 * @param {{ tool?: string, result?: Type, functions?: Record<string, object> }} about
 * @returns {any}
 */
export function checked(owner, name, { tool, result, functions }) {
  const own = owner[name];
  if (own === undefined) throw new Error(`wit/world.wit declares ${name}, which the plugin does not export`);
  if (functions) {
    const wrapped = Object.entries(functions).map(([inner, about]) => [inner, checked(own, inner, about)]);
    return Object.assign(Object.create(own), Object.fromEntries(wrapped));
  }
  return async (/** @type {unknown[]} */ ...values) => {
    const failure = result?.Result?.err;
    /** @param {string} message */
    const asFailure = (message) => (failure === "String" ? message : failure?.Record ? { message, retryable: false } : new Error(message));
    let value;
    try {
      value = await own.apply(owner, values);
    } catch (error) {
      throw error instanceof Error && failure && !("payload" in error) ? asFailure(error.message) : error;
    }
    try {
      check(result?.Result ? result.Result.ok : result, value, "the result");
    } catch (error) {
      throw asFailure(`${tool} did not return what its type says: ${/** @type {Error} */ (error).message}`);
    }
    return value;
  };
}
