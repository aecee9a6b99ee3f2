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

export const section = (id, title, ...content) => html("section", { id }, html("h3", {}, title), content);
export const note = (...words) => html("p", { class: "aside" }, words);
export const cell = (...content) => html("td", {}, content);

// Each cell knows its heading, so that a narrow screen can stack the cells of a row.
export function table(headings, rows, className = "stacks") {
  const line = (cells) => html("tr", {}, cells.flat().map((one, at) => fill(one, { "data-label": headings[at] }, [])));
  const head = html("thead", {}, html("tr", {}, headings.map((name) => html("th", {}, name))));
  return html("div", { class: className }, html("table", {}, head, html("tbody", {}, rows.map(line))));
}

// The status and the body of an answer. It throws if the server is away.
export async function ask(path) {
  const how = { signal: AbortSignal.timeout(15000), referrerPolicy: "same-origin" }; // the referrer shows the server a proxy
  const response = await fetch(new URL(path, location.origin + location.pathname), how);
  return [response.status, await response.json()];
}

// The view lives in the address, so a wall screen comes back to its ward after a reload.
// Browsers keep addresses and titles, so neither ever holds a name, a record number or a search.
export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(changes) {
  return "#" + new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value));
}
