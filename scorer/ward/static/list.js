// The ward at a glance.
import { byId, html, linkTo, setText, span, view } from "./dom.js";
import { identity, organCell, riskChange, riskFigure, sofaChange, sparkline } from "./parts.js";
import { besideOf, hasNames, othersInBed } from "./patients.js";
import { search } from "./search.js";
import { ORGANS, flagsOf, inDoubt, outcomeOf, stayDay } from "./words.js";

// Only the rows scrolled to so far are drawn, so 2,000 beds cost no more than one unit.
const PAGE = 60;
const FILTERS = {
  "": ["All", () => true],
  alert: ["Alert", (stay) => stay.alerts.length > 0],
  high: ["High risk", (stay) => stay.high],
  rising: ["Rising", (stay) => stay.rising],
  sepsis: ["Sepsis-3", (stay) => stay.sepsis3],
  doubt: ["Data missing", inDoubt],
  shared: ["Same bed", (stay) => othersInBed(stay).length > 0],
};

const drawn = new WeakMap();
let limit = PAGE;
let shown = [];
let wardNames;
let pressedUntil = 0;
let leftAt = 0;

const { compare } = new Intl.Collator([], { numeric: true });
const byBed = (a, b) => compare(a.ward ?? "", b.ward ?? "") || compare(a.bed ?? "", b.bed ?? "");
const byUrgency = (a, b) => b.urgency - a.urgency || (a.stay_id < b.stay_id ? -1 : 1);

function row(stay) {
  const scored = stay.sofa !== null;
  return html(
    "a",
    { class: `stay${inDoubt(stay) ? " doubtful" : ""}`, "data-stay": stay.stay_id },
    span(
      "place",
      html("b", {}, html("bdi", {}, stay.bed ?? stay.stay_id), stay.test && span("test", "test"), identity(stay)),
      html("small", {}, stay.ward && span("unit", stay.ward), stay.bed && span("id", stay.stay_id), span("day", stayDay(stay))),
    ),
    span(`risk${stay.high ? " high" : ""}`, riskFigure(stay)),
    span("trend", scored && [sparkline(stay.risk_by_hour), riskChange(stay)]),
    span("sofa", html("b", {}, stay.sofa ?? "?"), scored && sofaChange(stay)),
    span("organs", Object.keys(ORGANS).map((name) => organCell(stay, name))),
    span("flags", flagsOf(stay).map(([kind, label, why]) => html("span", { class: `flag ${kind}`, title: why }, label))),
  );
}

function rowOf(stay) {
  const beside = besideOf(stay);
  if (drawn.get(stay)?.beside !== beside) drawn.set(stay, { node: row(stay), beside });
  const [{ node }, link] = [drawn.get(stay), linkTo({ stay: stay.stay_id })];
  if (node.getAttribute("href") !== link) node.href = link;
  return node;
}

const placeOf = (stayId) => shown.findIndex((stay) => stay.stay_id === stayId);

function drawRows() {
  const printing = document.body.classList.contains("printing");
  if (performance.now() < pressedUntil && !printing) return; // a row must not change under a finger; the next update draws
  const list = byId("stays");
  // The focus follows its stay. If that has left the list, the row in its place takes it.
  const focused = list.contains(document.activeElement) ? document.activeElement : null;
  const [was, now] = focused ? [[...list.children].indexOf(focused), placeOf(focused.dataset.stay)] : [-1, -1];
  const rows = (printing ? shown.toSorted(byBed) : shown.slice(0, Math.max(limit, now + 2))).map(rowOf);
  const wanted = new Set(rows);
  for (const node of [...list.children]) if (!wanted.has(node)) node.remove();
  let next = list.firstChild;
  for (const node of rows) {
    if (node === next) next = next.nextSibling;
    else list.insertBefore(node, next);
  }
  if (focused) (rows.find((node) => node.dataset.stay === focused.dataset.stay) ?? rows[was] ?? rows.at(-1) ?? byId("find")).focus({ preventScroll: true });
  if (!printing) countBelow();
}

export const leaveList = () => (leftAt = scrollY);

export function returnToList(stayId) {
  limit = Math.max(limit, placeOf(stayId) + PAGE);
  drawRows();
  scrollTo(0, leftAt);
  byId("stays").children[placeOf(stayId)]?.focus();
}

// Nobody scrolls a wall screen, so it says what it is not showing.
function countBelow() {
  if (view().stay) return;
  const rows = byId("stays").children;
  const bottom = Math.min(innerHeight, document.querySelector("footer").getBoundingClientRect().top);
  let visible = 0;
  while (visible < rows.length && rows[visible].getBoundingClientRect().top + 20 < bottom) visible++;
  const below = shown.slice(visible);
  const marked = below.filter((stay) => stay.alerts.length || stay.rising || inDoubt(stay)).length;
  const note = marked ? `, ${marked} worse or missing data` : "";
  setText(byId("more"), below.length ? `▼ ${below.length.toLocaleString()} more${note}` : "");
  if (visible > limit - PAGE / 3 && limit < shown.length) {
    limit += PAGE;
    drawRows();
  }
}

function drawWards(stays, chosen) {
  const names = [...new Set([chosen, ...stays.map((stay) => stay.ward)])].filter(Boolean);
  names.sort(compare);
  if (wardNames !== JSON.stringify(names)) {
    wardNames = JSON.stringify(names);
    byId("ward").replaceChildren(new Option("All wards", ""), ...names.map((name) => new Option(name, name)));
  }
  if (byId("ward").value !== chosen) byId("ward").value = chosen;
}

export function drawList(stays, loaded) {
  const { ward = "", only = "" } = view();
  const [label, passes] = Object.hasOwn(FILTERS, only) ? FILTERS[only] : FILTERS[""];
  document.title = [ward || "All wards", only && label, "msofa"].filter(Boolean).join(" · ");
  document.body.classList.toggle("named", hasNames());
  byId("find").placeholder = hasNames() ? "Bed, name, record" : "Find bed or stay";
  drawWards(stays, ward);
  const isHere = (stay) => !ward || stay.ward === ward;
  const here = stays.filter(isHere);
  for (const link of byId("counts").children) {
    const count = here.filter(FILTERS[link.dataset.only][1]).length;
    link.firstChild.textContent = loaded ? count.toLocaleString() : "?";
    link.href = linkTo({ only: link.dataset.only });
    link.ariaCurrent = link.dataset.only === only;
    link.classList.toggle("some", count > 0);
  }
  const typed = byId("find").value.trim();
  const matches = search(stays.toSorted(byUrgency), typed);
  shown = matches.filter((stay) => isHere(stay) && passes(stay));
  const hidden = typed ? matches.length - shown.length : 0;
  setText(byId("filtered"), hidden ? `The chosen ward or filter hides ${hidden} ${hidden > 1 ? "matches" : "match"}. Search all stays.` : "");
  byId("filtered").href = linkTo({ ward: "", only: "" });
  const outcomes = [...new Set(here.map((stay) => stay.risk_of))];
  setText(byId("risk-heading"), `Risk of ${outcomeOf(outcomes.length === 1 ? outcomes[0] : null)}, and trend`);
  setText(byId("empty"), shown.length || hidden || !loaded ? "" : stays.length ? "No stay matches." : "No stay is being scored.");
  drawRows();
}

export function setUpList(redraw) {
  byId("counts").append(
    ...Object.entries(FILTERS).map(([only, [label]]) => html("a", { class: "button", "data-only": only }, html("b", {}), ` ${label}`)),
  );
  byId("ward").onchange = (event) => (location.hash = linkTo({ ward: event.target.value }));
  byId("stays").onpointerdown = () => (pressedUntil = performance.now() + 1000);
  byId("stays").onclick = byId("stays").onpointercancel = () => (pressedUntil = 0);
  byId("find").oninput = () => {
    scrollTo(0, 0); // the best match is the first
    redraw();
  };
  byId("more").onclick = () => scrollBy({ top: innerHeight * 0.7 });
  addEventListener("resize", countBelow);
  addEventListener("scroll", () => {
    if (scrollY === 0 && !view().stay) limit = PAGE;
    countBelow();
  });
}
