// Building and updating the page. Strings only ever become text, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown) | ((event: Event) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "oninput", "onsubmit"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} Filled
 * @param {Filled} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) setAttribute(element, name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/** @type {(element: HTMLElement | SVGElement, name: string, value: string) => void} */
function setAttribute(element, name, value) {
  // The Content-Security-Policy allows a style only through `cssText`.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @type {(child: Child) => Node[]} */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (child === false || child == null || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * Makes `parent` show `content`, and keeps every element that it can, and with them the focus,
 * the selection and what has been typed. The items of a list are told apart by `data-key`.
 * @type {(parent: Element, content: Child) => void}
 */
export function patch(parent, content) {
  const present = byIdentity([...parent.childNodes]);
  const wanted = byIdentity(toNodes(content));
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) parent.removeChild(node);
  }
  let place = parent.firstChild;
  for (const [identity, model] of wanted) {
    const node = present.get(identity) ?? model;
    if (node !== model) update(node, model);
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node[]} nodes */
function byIdentity(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    nodes.map((node) => {
      const kind = `${node.nodeName} ${node instanceof Element && node.getAttribute("data-key")}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${seen.get(kind)} ${kind}`, node];
    }),
  );
}

/** @type {(node: Node, model: Node) => void} */
function update(node, model) {
  if (!isElement(node) || !isElement(model)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  for (const name of HANDLERS) Object.assign(node, { [name]: model[name] });
  patch(node, [...model.childNodes]);
}

/** @type {(node: Node) => node is HTMLElement | SVGElement} */
const isElement = (node) => node instanceof HTMLElement || node instanceof SVGElement;

/** For an element that index.html has. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
