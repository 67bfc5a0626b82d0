// All that Belay runs in a page. `see` gives its outline; the other verbs give why they failed, if they did.
/* global document, location, getComputedStyle, Event, MouseEvent, Node, PointerEvent */
/**
 * An element of any kind. What only some kinds have is read after `kindOf`, or may be undefined.
 * @typedef {HTMLInputElement & Pick<HTMLSelectElement, "options" | "selectedIndex">
 *   & Pick<HTMLIFrameElement, "contentDocument"> & Pick<HTMLSlotElement, "assignedNodes">
 *   & Pick<HTMLLabelElement, "control"> & Pick<HTMLDetailsElement, "open"> & Pick<Text, "data">} Part
 */
/**
 * @param {"see" | "mask" | "click" | "fill"} verb
 * @param {{key: string, origin: string, kind: string, text: string}} wanted Only for `click` and `fill`.
 */
// eslint-disable-next-line no-unused-vars -- the host calls it
function belay(verb, wanted) {
  const LONGEST = 500_000;
  const MARK = "\u0001";
  const BUTTONS = ["submit", "button", "reset", "image"];
  const ROLES = ["button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "option"];
  // A field stays a password field when the page's "show password" changes its type.
  const world = /** @type {{passwords?: Set<Part>}} */ (globalThis);
  const passwords = (world.passwords ??= new Set());
  /** @param {string | null | undefined} text */
  const tidy = (text) => (text ?? "").replace(/[\s\p{Cc}]+/gu, " ").toWellFormed();
  /** @param {string} text */
  const hash = (text) => [...text].reduce((sum, letter) => (sum * 131 + (letter.codePointAt(0) ?? 0)) % 2 ** 45, 0);

  /** @param {Part} node */
  function kindOf(node) {
    const [tag, role] = [node.localName, node.getAttribute("role") ?? ""];
    if (tag === "input") {
      if (node.type === "password") passwords.add(node);
      if (passwords.has(node)) return "password";
      if (["checkbox", "radio", "file"].includes(node.type)) return node.type;
      return BUTTONS.includes(node.type) ? "button" : "field";
    }
    if (tag === "select") return "list";
    if (tag === "textarea" || (node.isContentEditable && !node.parentElement?.isContentEditable)) return "field";
    if (tag === "button" || tag === "summary") return "button";
    if (ROLES.includes(role)) return role;
    if (["combobox", "treeitem", "menuitemcheckbox", "menuitemradio"].includes(role) && !node.querySelector("input")) return "button";
    if (tag === "a" && node.hasAttribute("href")) return "link";
    return node.hasAttribute("onclick") && !node.querySelector("a, button, input") ? "button" : null;
  }

  /** @param {Part} node @param {string} kind */
  function nameOf(node, kind) {
    const labels = [...(node.labels ?? [])].map((label) => label.innerText.replace(node.innerText, ""));
    const own = ["field", "password", "list"].includes(kind) ? "" : node.innerText;
    const value = kind === "button" && node.localName === "input" ? node.value : "";
    const attributes = ["placeholder", "title", "alt", "name"].map((name) => node.getAttribute(name));
    const names = [node.ariaLabel, labels.join(" "), own, value, node.querySelector("img")?.alt, ...attributes];
    return names.map((name) => tidy(name).trim()).find(Boolean) ?? "";
  }

  /** @param {Part} node @param {string} kind */
  function stateOf(node, kind) {
    if (kind === "password") return node.value ? " (filled)" : "";
    if (kind === "field") return (node.value ?? node.innerText) ? ` = "${tidy(node.value ?? node.innerText)}"` : "";
    if (kind !== "list") return node.checked || node.ariaChecked === "true" ? " (checked)" : "";
    const options = [...node.options].map((option) => tidy(option.text));
    const some = options.slice(0, 20).join(" | ") + (options.length > 20 ? " | …" : "");
    return ` = "${options[node.selectedIndex] ?? ""}" of ${some}`;
  }

  /** @type {{key: string, kind: string, name: string, origin?: string}[]} */
  const elements = [];
  /** @type {Map<string, Part>} */
  const nodes = new Map();
  /** @type {Map<number, number>} */
  const counts = new Map();
  let text = "";

  /** @param {Part} node @param {string} kind */
  function add(node, kind) {
    const name = nameOf(node, kind);
    // With its row, so that one "Delete" among many does not come to mean another.
    const row = node.closest("tr, li")?.textContent.slice(0, 300);
    const likeness = hash([kind, name, node.getAttribute("href"), row].join());
    counts.set(likeness, (counts.get(likeness) ?? 0) + 1);
    const key = `${likeness}-${counts.get(likeness)}`;
    nodes.set(key, node);
    elements.push({ key, kind, name, origin: node.ownerDocument.defaultView?.origin });
    text += ` [${MARK} ${kind} "${name}"${stateOf(node, kind)}${node.disabled ? " (disabled)" : ""}] `;
  }

  /** @param {Node} child @param {boolean} [isShown] */
  function walk(child, isShown) {
    const node = /** @type {Part} */ (child);
    if (text.length > LONGEST) return;
    if (node.nodeType === Node.TEXT_NODE && isShown) text += tidy(node.data);
    if (node.nodeType !== Node.ELEMENT_NODE) return;
    const { display, visibility } = getComputedStyle(node);
    if (display !== "contents" && !node.checkVisibility()) return;
    const [tag, kind] = [node.localName, visibility === "visible" && kindOf(node)];
    const isInline = display.startsWith("inline") || display === "contents";
    const edge = tag === "br" ? "\n" : display === "table-cell" || isInline ? "" : "\n";
    text += edge;
    if (display === "table-cell" && node.previousElementSibling) text += " | ";
    if (/^h[1-6]$/.test(tag)) text += `${"#".repeat(Number(tag[1]))} `;
    if (kind) add(node, kind);
    else if (tag === "img") text += node.alt ? ` (picture: ${tidy(node.alt)}) ` : "";
    else if (tag === "iframe" && node.contentDocument?.body) walk(node.contentDocument.body);
    else if (tag === "iframe") text += " (a frame from another site) ";
    else {
      const slotted = tag === "slot" ? node.assignedNodes() : [];
      // A label's text is its field's name, and a closed <details> shows only its summary.
      const isSaid = node.control?.checkVisibility() || (tag === "details" && !node.open);
      const children = slotted.length ? slotted : (node.shadowRoot ?? node).childNodes;
      for (const next of children) walk(next, visibility === "visible" && !isSaid);
    }
    text += edge;
  }

  /** @param {Part} node */
  function click(node) {
    const how = { bubbles: true, cancelable: true, composed: true };
    for (const way of ["down", "up"]) {
      node.dispatchEvent(new PointerEvent(`pointer${way}`, { ...how, pointerType: "mouse" }));
      node.dispatchEvent(new MouseEvent(`mouse${way}`, how));
    }
    node.dispatchEvent(new MouseEvent("click", how));
  }

  /** @param {Part} node @param {string} typed */
  function fill(node, typed) {
    if (node.readOnly) return "that field cannot be changed";
    if (node.localName === "select") {
      /** @param {string} label */
      const is = (label) => tidy(label).trim().toLowerCase() === typed.trim().toLowerCase();
      const option = [...node.options].find((one) => is(one.text) || is(one.value));
      if (!option) return "that list has no such option";
      option.selected = true;
    } else if (node.isContentEditable) {
      node.innerText = typed;
    } else {
      node.value = typed;
      if (typed && !node.value) return `that field takes only a ${node.type}, such as 12 or 2030-01-31`;
    }
    for (const event of ["input", "change"]) node.dispatchEvent(new Event(event, { bubbles: true, composed: true }));
  }

  if (/^(https?|blob):/.test(location.href)) walk(document.body ?? document.documentElement);
  if (verb === "see") {
    const lines = text.split("\n").map((line) => line.replace(/ +/g, " ").trim());
    if (text.length > LONGEST) lines.push("(The rest of the page is left out.)");
    const owners = [...nodes.values()].map((node) => /** @type {Document | ShadowRoot} */ (node.getRootNode()));
    const roots = new Set([document, ...owners]);
    const actions = [...roots].flatMap((root) => [...root.querySelectorAll("form, [formaction]")]).map((node) => {
      const given = node.getAttribute("formaction") ?? node.getAttribute("action");
      return URL.parse(given || node.ownerDocument.URL, node.baseURI)?.href.split(/[?#]/)[0] ?? "";
    });
    const outline = lines.filter(Boolean).join("\n");
    return { url: location.href, title: tidy(document.title), text: outline, elements, actions };
  }
  if (verb === "mask") return passwords.forEach((field) => (field.type = "password"));
  const [node, found] = [nodes.get(wanted.key), elements.find(({ key }) => key === wanted.key)];
  const isThere = node && found?.origin === wanted.origin && found.kind === wanted.kind;
  if (!isThere) return "that element has left the page";
  if (node.disabled) return `that ${found.kind} is disabled`;
  if (found.kind === "file") return "the browser cannot upload a file";
  node.scrollIntoView({ block: "center" });
  node.focus();
  return verb === "click" ? click(node) : fill(node, wanted.text);
}
