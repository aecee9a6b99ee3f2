// The ward at a glance.
import { byId, html, linkTo, setText, span, view } from "./dom.js";
import { organCell, riskChange, riskFigure, sofaChange, sparkline } from "./parts.js";
import { ORGANS, flagsOf, inDoubt, outcomeOf, stayDay } from "./words.js";

// Only the rows scrolled to so far are drawn, so 2,000 beds cost no more than one unit.
const PAGE = 60;
const FILTERS = {
  "": ["All", () => true],
  high: ["High risk", (stay) => stay.high],
  rising: ["Rising", (stay) => stay.rising],
  sepsis: ["Sepsis-3", (stay) => stay.sepsis3],
  doubt: ["Data missing", inDoubt],
};

const drawn = new WeakMap();
let limit = PAGE;
let shown = [];
let wardNames;
let pressedUntil = 0;

const byUrgency = (a, b) => b.urgency - a.urgency || (a.stay_id < b.stay_id ? -1 : 1);

function row(stay) {
  const scored = stay.sofa !== null;
  return html(
    "a",
    { class: `stay${inDoubt(stay) ? " doubtful" : ""}`, "data-stay": stay.stay_id },
    span(
      "place",
      html("b", {}, html("bdi", {}, stay.bed ?? stay.stay_id), stay.test && span("test", "test")),
      html("small", {}, [stay.ward, stay.bed && stay.stay_id, stayDay(stay)].filter(Boolean).join(" · ")),
    ),
    span(`risk${stay.high ? " high" : ""}`, riskFigure(stay)),
    span("trend", scored && [sparkline(stay.risk_by_hour), riskChange(stay)]),
    span("sofa", html("b", {}, stay.sofa ?? "?"), scored && sofaChange(stay)),
    span("organs", Object.keys(ORGANS).map((name) => organCell(stay, name))),
    span("flags", flagsOf(stay).map(([kind, label, why]) => html("span", { class: `flag ${kind}`, title: why }, label))),
  );
}

function drawRows() {
  if (performance.now() < pressedUntil) return; // a row must not change under a finger; the next update draws
  const list = byId("stays");
  const rows = shown.slice(0, limit).map((stay) => {
    if (!drawn.has(stay)) drawn.set(stay, row(stay));
    const [node, link] = [drawn.get(stay), linkTo({ stay: stay.stay_id })];
    if (node.getAttribute("href") !== link) node.href = link;
    return node;
  });
  const focused = list.contains(document.activeElement) && document.activeElement.dataset.stay;
  const wanted = new Set(rows);
  for (const node of [...list.children]) if (!wanted.has(node)) node.remove();
  let next = list.firstChild;
  for (const node of rows) {
    if (node === next) next = next.nextSibling;
    else list.insertBefore(node, next);
  }
  if (focused) rows.find((node) => node.dataset.stay === focused)?.focus({ preventScroll: true });
  countBelow();
}

// Nobody scrolls a wall screen, so it says what it is not showing.
function countBelow() {
  const rows = byId("stays").children;
  const bottom = document.querySelector("footer").getBoundingClientRect().top;
  let visible = 0;
  while (visible < rows.length && rows[visible].getBoundingClientRect().top + 20 < bottom) visible++;
  const below = shown.slice(visible);
  const marked = below.filter((stay) => stay.rising || inDoubt(stay)).length;
  const note = marked ? `, ${marked} rising or missing data` : "";
  setText(byId("more"), below.length ? `▼ ${below.length.toLocaleString()} more${note}` : "");
  if (visible > limit - PAGE / 3 && limit < shown.length && !view().stay) {
    limit += PAGE;
    drawRows();
  }
}

function drawWards(stays, chosen) {
  const names = [...new Set([chosen, ...stays.map((stay) => stay.ward)])].filter(Boolean);
  names.sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  if (wardNames !== JSON.stringify(names)) {
    wardNames = JSON.stringify(names);
    byId("ward").replaceChildren(new Option("All wards", ""), ...names.map((name) => new Option(name, name)));
  }
  if (byId("ward").value !== chosen) byId("ward").value = chosen;
}

export function drawList(stays, loaded) {
  const { ward = "", only = "" } = view();
  const sought = byId("find").value.trim().toLowerCase();
  drawWards(stays, ward);
  const here = stays.filter((stay) => !ward || stay.ward === ward);
  for (const link of byId("counts").children) {
    const count = here.filter(FILTERS[link.dataset.only][1]).length;
    link.firstChild.textContent = loaded ? count.toLocaleString() : "?";
    link.href = linkTo({ only: link.dataset.only });
    link.ariaCurrent = link.dataset.only === only;
    link.classList.toggle("some", count > 0);
  }
  shown = here
    .filter(FILTERS[only]?.[1] ?? FILTERS[""][1])
    .filter((stay) => !sought || `${stay.bed ?? ""} ${stay.stay_id}`.toLowerCase().includes(sought))
    .sort(byUrgency);
  const outcomes = [...new Set(here.map((stay) => stay.risk_of))];
  setText(byId("risk-heading"), `Risk of ${outcomeOf(outcomes.length === 1 ? outcomes[0] : null)}, and trend`);
  setText(byId("empty"), shown.length || !loaded ? "" : stays.length ? "No stay matches." : "No stay is being scored.");
  drawRows();
}

export function setUpList(redraw) {
  byId("counts").append(
    ...Object.entries(FILTERS).map(([only, [label]]) => html("a", { class: "button", "data-only": only }, html("b", {}), ` ${label}`)),
  );
  byId("ward").onchange = (event) => (location.hash = linkTo({ ward: event.target.value }));
  byId("stays").onpointerdown = () => (pressedUntil = performance.now() + 1000);
  byId("stays").onclick = byId("stays").onpointercancel = () => (pressedUntil = 0);
  byId("find").oninput = redraw;
  byId("more").onclick = () => scrollBy({ top: innerHeight * 0.7 });
  addEventListener("resize", countBelow);
  addEventListener("scroll", () => {
    if (scrollY === 0) limit = PAGE;
    countBelow();
  });
}
