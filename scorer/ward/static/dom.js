// The only way that anything enters the page. Strings become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const span = (className, ...children) => html("span", { class: className }, children);

export const byId = (id) => document.getElementById(id);

// Leaves equal text alone, so that screen readers do not announce it again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = !text;
}

// The view lives in the address, so a wall screen comes back to its ward after a reload.
export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(changes) {
  return "#" + new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value));
}
