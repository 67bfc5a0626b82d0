// Values as `console` shows them. Unlike Node's, nothing is cut short, since what a script prints is its result.

const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const WIDEST = 72;

/** @param {string} text */
function quoted(text) {
  return `'${JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
}

/** @param {string} open @param {string[]} items @param {string} close */
function bracketed(open, items, close) {
  const line = items.length > 0 ? `${open} ${items.join(", ")} ${close}` : open + close;
  if (line.length <= WIDEST && !line.includes("\n")) return line;
  return `${open}\n  ${items.join(",\n").replaceAll("\n", "\n  ")}\n${close}`;
}

/** @param {Error} error */
function stackOf(error) {
  const frames = (error.stack ?? "").split("\n").filter((line) => line && !/<belay>|\(native\)/.test(line));
  return [`${error.name}: ${error.message}`, ...frames].join("\n");
}

/**
 * @param {any} value
 * @param {object[]} around The objects that it lies in.
 * @returns {string}
 */
function show(value, around) {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "bigint") return `${value}n`;
  if (Object(value) !== value || value instanceof RegExp) return Object.is(value, -0) ? "-0" : String(value);
  if (typeof value[CUSTOM] === "function") return String(value[CUSTOM]());
  if (typeof value === "function") return `[Function: ${value.name || "(anonymous)"}]`;
  if (value instanceof Error) return stackOf(value);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (around.includes(value)) return "[Circular]";

  const inner = (/** @type {unknown} */ item) => show(item, [...around, value]);
  const name = value.constructor?.name ?? "Object";
  if (Array.isArray(value)) return bracketed("[", value.map(inner), "]");
  if (value instanceof Set) return bracketed(`${name}(${value.size}) {`, Array.from(value, inner), "}");
  if (value instanceof Map) return bracketed(`${name}(${value.size}) {`, Array.from(value, (pair) => pair.map(inner).join(" => ")), "}");
  if (value instanceof Uint8Array) return `${name}(${value.length}) [ ${value.join(", ")} ]`;
  const field = (/** @type {string} */ key) => `${/^[A-Za-z_$][\w$]*$/.test(key) ? key : quoted(key)}: ${inner(value[key])}`;
  return bracketed(name === "Object" ? "{" : `${name} {`, Object.keys(value).map(field), "}");
}

/** @param {unknown} value */
export function inspect(value) {
  return show(value, []);
}

/** @param {unknown} value */
const plainly = (value) => (typeof value === "string" ? value : inspect(value));

/** @type {Record<string, (value: any) => unknown>} */
const CODES = { s: plainly, d: Number, i: parseInt, f: parseFloat, j: JSON.stringify, o: inspect, O: inspect, c: () => "" };

/** @param {unknown[]} values */
export function format(...values) {
  const [first, ...rest] = values;
  if (typeof first !== "string" || rest.length === 0) return values.map(plainly).join(" ");
  const fill = (/** @type {string} */ whole, /** @type {string} */ code) =>
    code === "%" ? "%" : rest.length > 0 ? String(CODES[code](rest.shift())) : whole;
  return [first.replace(/%([%sdifjoOc])/g, fill), ...rest.map(plainly)].join(" ");
}
