// One stay's page.
import { chart, scoreOf } from "./chart.js";
import { byId, html, span } from "./dom.js";
import { ageOf, levelOf, riskChange, riskFigure, sofaChange } from "./parts.js";
import { ORGANS, amount, brief, dayAndClock, flagsOf, inDoubt, isTelling, nameOf, outcomeOf, percent, stayDay, unitOf, valueOf } from "./words.js";

const section = (id, title, ...content) => html("section", { id }, html("h3", {}, title), content);
const note = (...words) => html("p", { class: "aside" }, words);
const cell = (...content) => html("td", {}, content);

function table(headings, rows) {
  const head = html("thead", {}, html("tr", {}, headings.map((name) => html("th", {}, name))));
  return html("div", { class: "scrolls" }, html("table", {}, head, html("tbody", {}, rows.map((cells) => html("tr", {}, cells)))));
}

function measured(name, value) {
  if (value === true) return nameOf(name);
  return `${nameOf(name)} ${valueOf(name, value)} ${value == null ? "" : unitOf(name)}`.trim();
}

const inFull = (values) =>
  Object.entries(values).filter(([name, value]) => isTelling(name, value)).map(([name, value]) => measured(name, value)).join(", ");

function evidence(stay, name) {
  const { score, values, expired, last } = stay.organs[name];
  if (last) return `Not measured now. ${ageOf(name, last)} it scored ${last.score}: ${inFull(last.values)}`;
  if (expired) return "Not measured now, and abnormal when it last was.";
  if (name === "cns" && stay.cns_carried) return `Intubated or sedated, so the last testable GCS is carried. Charted: ${inFull(values) || "none"}`;
  if (stay.refused.includes(name)) return `A reading could not be used. ${inFull(values)}`;
  return score === null && stay.sofa !== null ? `Not measured, and counted as 0. ${inFull(values)}` : inFull(values) || "Not measured.";
}

function organs(stay) {
  const rows = Object.entries(ORGANS).map(([name, label]) => {
    const { score } = stay.organs[name];
    return [cell(label), html("td", { class: `points ${levelOf(score)}` }, score ?? "?"), cell(evidence(stay, name))];
  });
  return section("organs", "Behind each subscore", table(["Organ", "Points", "Worst in the last 24 hours"], rows));
}

function driver(row, variable) {
  const value = row[`${variable}_held`] ?? row[variable];
  const held = row.held?.includes(variable);
  return `${value === undefined || (held && value === null) ? nameOf(variable) : measured(variable, value)}${held ? " (held)" : ""}`;
}

function drivers(stay, row) {
  const rows = (row.drivers ?? []).map(({ variable, share }) => [
    cell(driver(row, variable)),
    cell(html("meter", { value: share }), ` ${Math.round(share * 100)}%`),
  ]);
  return section(
    "drivers",
    "What drives the risk",
    rows.length ? table(["Variable", "Share of the raised log-odds"], rows) : note(stay.risk === null ? "There is no risk to explain." : "No variable raises it."),
    note(`Model ${stay.model ?? "unknown"} predicts ${outcomeOf(stay.risk_of)}. Drivers are associations in its data, not causes or treatment targets.`),
  );
}

const SCORES_OUTCOME = { a2best2: "respiratory failure" };

function listed(details) {
  const parts = Object.entries(details).map(([name, value]) => `${nameOf(name)} ${amount(value)}`);
  return parts.length > 0 && html("small", {}, ` (${parts.join(", ")})`);
}

function otherScores(scores) {
  const rows = scores.map(({ name, title, value, risk, missing, complete, details }) => [
    cell(title),
    cell(value == null ? "not scored" : amount(value), value != null && listed(details)),
    cell(percent(risk), risk != null && ` for ${SCORES_OUTCOME[name] ?? "death"}`),
    cell(value == null ? "–" : complete ? "complete" : "not complete yet"),
    cell([missing ?? []].flat().map(nameOf).join(", ") || (value == null ? "–" : "none")),
  ]);
  return rows.length > 0 && section("scores", "Other scores", table(["Score", "Value", "Published risk", "Window", "Missing inputs"], rows));
}

function hourly(stay, rows, scores) {
  const lines = rows.toReversed().map((row) => [
    cell(row.hour),
    cell(dayAndClock(row.window_end), row.closed === false && " (open)", row.stale && span("flag doubt", "stale")),
    cell(percent(row.risk)),
    cell(row.sofa ?? "?"),
    Object.keys(ORGANS).map((organ) => {
      const values = Object.fromEntries(Object.keys(stay.organs[organ].values).map((name) => [name, row[name]]));
      const score = scoreOf(row, organ);
      const carried = organ === "cns" && row.cns_carried ? "carried; charted " : "";
      return html("td", { class: levelOf(score) }, html("b", {}, score ?? "?"), " ", html("small", {}, score !== null && carried + brief(values).join(", ")));
    }),
    scores.map(({ name }) => cell(amount(row[name]))),
  ]);
  const headings = ["Hour", "Window ends", "Risk", "SOFA", ...Object.values(ORGANS), ...scores.map(({ title }) => title)];
  return section("hours", "Every hour", table(headings, lines));
}

function page({ summary: stay, rows, scores }, address) {
  const newest = rows.at(-1);
  const ended = stay.discharged && `This stay has ended${{ alive: ": left the ICU alive", dead: ": died in the ICU" }[newest.outcome] ?? ""}.`;
  const onset = stay.sepsis3 && newest.sepsis3_onset != null ? ` Onset at hour ${newest.sepsis3_onset}.` : "";
  return [
    html(
      "div",
      { class: `overview${inDoubt(stay) ? " doubtful" : ""}` },
      span(
        "place",
        html("h2", {}, html("bdi", {}, stay.bed ? `Bed ${stay.bed}` : stay.stay_id), stay.test && span("test", "test")),
        html("small", {}, [stay.ward, `stay ${stay.stay_id}`, stayDay(stay), `hour ${stay.hour}`].filter(Boolean).join(" · ")),
      ),
      span("figure", html("small", {}, `Risk of ${outcomeOf(stay.risk_of)}`), span(`risk${stay.high ? " high" : ""}`, riskFigure(stay)), riskChange(stay)),
      span("figure", html("small", {}, "SOFA"), html("b", {}, stay.sofa ?? "?"), sofaChange(stay)),
      html(
        "ul",
        {},
        ended && html("li", {}, span("flag doubt", ended)),
        flagsOf(stay).map(([kind, label, why]) => html("li", {}, span(`flag ${kind}`, label), ` ${why}`, kind === "sepsis" && onset)),
        stay.sepsis3 === null && stay.sofa !== null && html("li", {}, span("flag note", "Sepsis-3 unknown"), " This feed has no antibiotics or cultures."),
      ),
    ),
    section(
      "course",
      "Risk and SOFA by hour",
      chart(rows, Math.max(360, byId("detail").clientWidth - 56)),
      note("The curve breaks where the model or the set of measured organs changed. Stripes: not measured."),
    ),
    organs(stay),
    drivers(stay, newest),
    otherScores(scores),
    hourly(stay, rows, scores),
    note(html("a", { href: address }, "JSON"), " · ", html("a", { href: `${address}/fhir` }, "FHIR RiskAssessment")),
  ];
}

let wanted = null;
let outdated = false;
let busy = false;

// Call with the stay to show, or null, and whether it has changed. One request runs at a time.
export async function drawStay(stayId, changed) {
  const detail = byId("detail");
  if (stayId !== wanted) detail.replaceChildren(); // never one patient's figures under another's address
  outdated ||= changed || stayId !== wanted;
  wanted = stayId;
  if (busy || !outdated || stayId === null) return;
  [busy, outdated] = [true, false];
  const address = `api/stays/${encodeURIComponent(stayId)}`;
  try {
    const response = await fetch(new URL(address, location.origin + location.pathname), { signal: AbortSignal.timeout(5000) });
    if (!response.ok && response.status !== 404) throw new Error(response.statusText);
    const content = response.ok ? page(await response.json(), address) : [note(`There is no stay ${stayId}, or it ended long ago.`)];
    if (stayId === wanted) {
      const scrolled = [...detail.querySelectorAll(".scrolls")].map((box) => box.scrollLeft);
      detail.replaceChildren(...content.filter(Boolean));
      detail.querySelectorAll(".scrolls").forEach((box, at) => scrolled[at] && (box.scrollLeft = scrolled[at]));
    }
  } catch {
    detail.replaceChildren(note("This stay could not be loaded. Trying again…"));
    outdated = true; // the next update from the server, a second away, tries again
    return;
  } finally {
    busy = false;
  }
  await drawStay(wanted, false);
}
