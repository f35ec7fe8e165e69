// Builds elements. A string only ever becomes a text node or an attribute's value, and is never parsed as markup.

export const byId = (id) => document.getElementById(id);

/** An HTML element. Attributes that start with "on" are listeners, and false or null ones are left out. */
export function html(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces an element's children. Arrays are flattened, and false, null and "" are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

/** One of the command's notes, in which backticks mark code. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? html("code", {}, part) : part));
}

/** Has a screen reader say this. */
export function announce(text) {
  byId("announcer").textContent = text;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}
