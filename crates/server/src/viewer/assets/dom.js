// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {string | number | boolean | null | undefined} Value */

/** They would reorder the text around them, unseen. */
const DIRECTION_MARKS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

/** @type {WeakMap<Element, (() => void) | undefined>} */
const actions = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Value>} [attributes] False and null leave one out. One that starts with `--` is for the CSS.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {Child[]} children */
function nodesOf(children) {
  const spelled = (/** @type {string} */ mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`;
  const present = children.filter((child) => child || child === 0);
  return present.map((child) =>
    child instanceof Node ? child : new Text(`${child}`.replace(DIRECTION_MARKS, spelled)),
  );
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodesOf(children));
}

/**
 * Makes the children look like these, and keeps each that has the same tag and `data-name`. So a click that has begun,
 * the focus, a selection and what was unfolded all outlast it.
 * @param {Element} element @param {...Child} children
 */
export function update(element, ...children) {
  patchChildren(element, nodesOf(children));
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const nameOf = (/** @type {Node} */ node) => `${node.nodeName} ${node instanceof HTMLElement && node.dataset.name}`;
  const spare = Map.groupBy(parent.childNodes, nameOf);
  const nodes = wanted.map((node) => patched(spare.get(nameOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node | undefined} old @param {Node} node */
function patched(old, node) {
  if (!(old instanceof HTMLElement && node instanceof HTMLElement)) {
    if (old && old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old ?? node;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    // The page's policy forbids setting this attribute, but not the style itself.
    if (name === "style") old.style.cssText = value ?? "";
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (actions.has(node)) actions.set(old, actions.get(node));
  patchChildren(old, [...node.childNodes]);
  return old;
}

/** @param {Record<string, Value>} attributes @param {() => void} action @param {...Child} children */
export function button(attributes, action, ...children) {
  const element = el("button", { type: "button", ...attributes }, ...children);
  actions.set(element, action);
  element.addEventListener("click", () => actions.get(element)?.());
  return element;
}

/** Opens a dialog over the page, and gives its body. It goes when it is closed or a link is followed. @param {string} title @param {...Child} children */
export function showDialog(title, ...children) {
  const body = el("div", {}, ...children);
  const close = button({ class: "quiet", "aria-label": "Close" }, () => dialog.close(), "×");
  const dialog = el(
    "dialog",
    { "aria-label": title, closedby: "any" },
    el("div", { class: "title" }, el("h1", {}, title), close),
    body,
  );
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("click", ({ target }) => target instanceof Element && target.closest("a") && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return body;
}

/** @param {string} selector @returns {HTMLElement} */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string[]} messages */
export const problems = (messages) => messages.map((message) => el("p", { class: "problem", role: "alert" }, message));

/** What limits the page, though nothing has gone wrong with it. @param {...Child} children */
export const caveat = (...children) => el("p", { class: "problem caveat" }, ...children);

/** What the browser remembers for this site. Where it refuses to, the page remembers. */
export const remembered = {
  /** @type {Map<string, string>} */
  values: new Map(),
  /** @param {string} name */
  get(name) {
    try {
      return localStorage.getItem(name);
    } catch {
      return this.values.get(name) ?? null;
    }
  },
  /** @param {string} name @param {string} value */
  set(name, value) {
    try {
      localStorage.setItem(name, value);
    } catch {
      this.values.set(name, value);
    }
  },
};
