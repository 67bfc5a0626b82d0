// Other plugins' tools, as in `tools.files.readFile({ path }).text`. Log one to see its signature.

export class ToolError extends Error {
  /**
   * @param {string} message
   * @param {{ suggestion?: string, retryable?: boolean }} [options]
   */
  constructor(message, { suggestion, retryable = false } = {}) {
    super(message);
    this.name = "ToolError";
    this.suggestion = suggestion;
    this.retryable = retryable;
  }
}

/** @param {string} name */
function signatures(name) {
  /** @type {{ name: string, description: string, signature: string }[]} */
  const all = JSON.parse(__native.availableTools());
  const own = all.find((tool) => tool.name === name);
  if (own) return `${own.name}${own.signature}\n${own.description}`;
  const inside = all.filter((tool) => !name || tool.name.startsWith(`${name}.`));
  return inside.map((tool) => tool.name + tool.signature).join("\n") || `no tool ${name}`;
}

/**
 * @param {string} name
 * @returns {any}
 */
function named(name) {
  const call = (given = {}) => {
    const { data, error } = JSON.parse(__native.callTool(name, JSON.stringify(given)));
    if (error) throw new ToolError(error.message, error);
    return data;
  };
  /** @param {unknown} _ @param {string | symbol} key */
  const get = (_, key) => {
    if (key === Symbol.toPrimitive || key === Symbol.for("nodejs.util.inspect.custom")) return () => signatures(name);
    // Or `await` would take it for a promise.
    if (typeof key === "symbol" || key === "then") return undefined;
    const part = key.replace(/_|(?<=.)(?=[A-Z])/g, "-").toLowerCase();
    return named(name ? `${name}.${part}` : part);
  };
  return new Proxy(call, { get });
}

export const tools = named("");
