// One stay's page.
import { chart, scoreOf } from "./chart.js";
import { ask, byId, cell, html, note, section, setText, span, table } from "./dom.js";
import { ageOf, identity, levelOf, riskChange, riskFigure, sofaChange } from "./parts.js";
import { besideOf } from "./patients.js";
import { openReadings } from "./readings.js";
import { ORGANS, amount, brief, dayAndClock, flagsOf, inDoubt, isTelling, measured, nameOf, outcomeOf, percent, short, stayDay, variableOf } from "./words.js";

const TABLE_HOURS = 168; // a longer table is slow to draw at every update, so it waits for a click
const RETRY_MS = 2000;

const opener = (key, ...words) => html("button", { class: "link", "data-key": key }, words);
const placeOf = (stay) => (stay.bed ? `Bed ${stay.bed}` : stay.stay_id);

// An organ in any row, as docs/rows.md describes its fields.
function organIn(stay, row, name) {
  const variables = Object.keys(stay.organs[name].values);
  const time = row[`${name}_time`];
  const by = time && (row[`${name}_by`] ?? variables[0]);
  const value = `${name}_value` in row ? row[`${name}_value`] : row[by];
  return { values: Object.fromEntries(variables.map((one) => [one, row[one]])), by, value, time, latest: row[`${name}_latest`] };
}

const inFull = (values) =>
  Object.entries(values).filter(([name, value]) => isTelling(name, value)).map(([name, value]) => measured(name, value)).join(", ");

function caveats(stay, name) {
  const { score, values, expired, last } = stay.organs[name];
  return [
    last && `Not measured now. ${ageOf(name, last)} it scored ${last.score}: ${inFull(last.values)}.`,
    !last && expired && "Not measured now, and abnormal when it last was.",
    score === null && !expired && (stay.sofa === null ? "Not scored." : "Unknown, and counted as 0."),
    name === "cns" && stay.cns_carried && "Intubated or sedated, so an earlier GCS is carried, or speech is taken as normal.",
    stay.refused.includes(name) && "A reading could not be used, or is incomplete.",
    ...Object.keys(values).map((one) => one in stay.not_counted && `* ${measured(one, values[one])} earns no more points, because ${stay.not_counted[one]}.`),
  ].filter(Boolean);
}

function organs(stay, row, stored) {
  const rows = Object.entries(ORGANS).map(([name, label]) => {
    const { score } = stay.organs[name];
    const { values, by, value, time, latest } = organIn(stay, row, name);
    const rest = Object.entries(values).filter(([one]) => one !== variableOf(by) && !(one in stay.not_counted));
    return [
      cell(stored ? opener(name, label) : label),
      html("td", { class: `points ${levelOf(score)}` }, score ?? "?"),
      cell(
        by && [html("b", {}, measured(by, value)), ` at ${dayAndClock(time)}`],
        html("div", {}, inFull(Object.fromEntries(rest))),
        caveats(stay, name).map((words) => html("div", { class: "caveat" }, words)),
      ),
      cell(latest != null && short(by, latest)),
    ];
  });
  const more = stored && note("Choose an organ here, or an hour below, to see its readings.");
  return section("organs", "Behind each subscore", table(["Organ", "Points", "Earned by, and the worst of 24 hours", "Latest"], rows), more);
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
    stay.discharged ? "What drove the last risk" : "What drives the risk",
    rows.length ? table(["Variable", "Share of the raised log-odds"], rows, "scrolls") : note(stay.risk === null ? "There is no risk to explain." : "No variable raises it."),
    note(`Model ${stay.model ?? "unknown"} predicts ${outcomeOf(stay.risk_of)}. Drivers are associations in its data, not causes or treatment targets.`),
  );
}

const SCORES_OUTCOME = { a2best2: "respiratory failure" };

function listed(details) {
  const parts = Object.entries(details).map(([name, value]) => `${nameOf(name)} ${amount(value)}`);
  return parts.length > 0 && html("small", {}, ` (${parts.join(", ")})`);
}

function otherScores(scores) {
  const rows = scores.map(({ name, title, window, value, risk, missing, complete, details }) => [
    cell(title, window && html("b", {}, `, ${window}`)),
    cell(value == null ? "not scored" : amount(value), value != null && listed(details)),
    cell(percent(risk), risk != null && ` for ${SCORES_OUTCOME[name] ?? "death"}`),
    cell(value == null ? "–" : complete ? "complete" : "not complete yet"),
    cell([missing ?? []].flat().map(nameOf).join(", ") || (value == null ? "–" : "none")),
  ]);
  return rows.length > 0 && section("scores", "Other scores", table(["Score", "Value", "Published risk", "Window", "Missing inputs"], rows));
}

// What the hour read when it closed, as far as that differs.
function correction(stay, row, { time, was }) {
  const words = (one) => [
    `risk ${percent(one.risk)}`,
    `SOFA ${one.sofa ?? "?"}`,
    ...Object.entries(ORGANS).map(([name, label]) => `${label} ${scoreOf(one, name) ?? "?"} ${brief(organIn(stay, one, name)).join(", ")}`.trim()),
  ];
  const now = words(row);
  const changed = words(was).filter((part, at) => part !== now[at]);
  return changed.length ? `At ${dayAndClock(time)}. It read: ${changed.join("; ")}` : "";
}

function hourly(stay, rows, scores, corrected, stored) {
  const lines = rows.slice(everyHour ? 0 : -TABLE_HOURS).toReversed().map((row) => [
    cell(stored ? opener(row.hour, row.hour) : row.hour),
    cell(dayAndClock(row.window_end), row.closed === false && span("flag note", "open"), row.stale && span("flag doubt", "stale"), corrected.has(row.hour) && span("flag support", "◆ corrected")),
    cell(percent(row.risk)),
    cell(row.sofa ?? "?"),
    Object.keys(ORGANS).map((name) => {
      const score = scoreOf(row, name);
      const words = brief(organIn(stay, row, name), row.not_counted ?? [], name === "cns" && row.cns_carried);
      return html("td", { class: levelOf(score) }, html("b", {}, score ?? "?"), " ", html("small", {}, words.filter((one) => score !== null || one.endsWith("*")).join(", ")));
    }),
    scores.map(({ name }) => cell(amount(row[name]))),
    corrected.size ? cell(html("small", {}, corrected.get(row.hour))) : [],
  ]);
  const titles = scores.map(({ title, window }) => (window ? `${title}, ${window}` : title));
  const box = table(["Hour", "Window ends", "Risk", "SOFA", ...Object.values(ORGANS), ...titles, ...(corrected.size ? ["Corrected"] : [])], lines, "scrolls");
  [box.tabIndex, box.dataset.key] = [0, "table"];
  return section("hours", "Every hour", box, lines.length < rows.length && note(opener("all", `Show all ${rows.length} hours`)));
}

// An ended stay leads with how it ended. Its last figures predict nothing, and have no trend.
function overview(stay, row) {
  const ending = { alive: "Left the ICU alive", dead: "Died in the ICU" }[row.outcome] ?? "This stay has ended";
  const later = row.outcome !== "dead" && row.hospital_outcome === "dead" && " Died later in hospital.";
  const onset = stay.sepsis3 && row.sepsis3_onset != null ? ` Onset at hour ${row.sepsis3_onset}.` : "";
  const place = span(
    "place",
    html("h2", {}, html("bdi", {}, stay.discharged ? `Stay ${stay.stay_id}` : placeOf(stay)), stay.test && span("test", "test"), identity(stay)),
    html("small", {}, [stay.ward, stay.discharged ? stay.bed && `was in bed ${stay.bed}` : `stay ${stay.stay_id}`, stayDay(stay), `hour ${stay.hour}`].filter(Boolean).join(" · ")),
  );
  if (stay.discharged) {
    const when = row.discharge_time ? `${dayAndClock(row.discharge_time)}.` : "";
    return html("div", { class: "overview ended" }, place, span("figure", html("b", {}, ending), html("small", {}, when, later)));
  }
  return html(
    "div",
    { class: `overview${inDoubt(stay) ? " doubtful" : ""}` },
    place,
    span("figure", html("small", {}, `Risk of ${outcomeOf(stay.risk_of)}`), span(`risk${stay.high ? " high" : ""}`, riskFigure(stay)), riskChange(stay)),
    span("figure", html("small", {}, "SOFA"), html("b", {}, stay.sofa ?? "?"), sofaChange(stay)),
    html(
      "ul",
      {},
      flagsOf(stay).map(([kind, label, why]) => html("li", {}, span(`flag ${kind}`, label), ` ${why}`, kind === "sepsis" && onset)),
      stay.sepsis3 === null && stay.sofa !== null && html("li", {}, span("flag note", "Sepsis-3 unknown"), " This feed has no antibiotics or cultures."),
    ),
  );
}

function page({ summary: stay, rows: recent, scores, stored }, course) {
  const newest = recent.at(-1);
  const rows = [...(course?.rows ?? []).filter((row) => row.hour < recent[0].hour), ...recent];
  const changes = new Map((course?.corrections ?? []).map((one) => [one.hour, one]));
  const corrected = new Map(rows.map((row) => [row.hour, changes.has(row.hour) && correction(stay, row, changes.get(row.hour))]).filter(([, words]) => words));
  const why = !stored ? "Without a store, this server keeps only the last 168 hours that it has read." : course ? "The store does not have them." : "They have not been loaded.";
  return [
    overview(stay, newest),
    section(
      "course",
      "Risk and SOFA by hour",
      rows[0].hour > 0 && html("p", { class: "notice" }, `The stay began earlier: the ${rows[0].hour} hours before ${dayAndClock(rows[0].window_end)} are not shown. ${why}`),
      chart(rows, corrected, Math.max(300, byId("detail").clientWidth - 56)),
      note("Stripes: not measured.", corrected.size > 0 && " ◆ A late or corrected result changed this hour after it had closed."),
    ),
    organs(stay, newest, stored),
    drivers(stay, newest),
    otherScores(scores),
    hourly(stay, rows, scores, corrected, stored),
    note(html("a", { href: address(), "data-key": "json" }, "JSON"), " · ", html("a", { href: `${address()}/fhir`, "data-key": "fhir" }, "FHIR RiskAssessment")),
  ];
}

let wanted = null;
let [answer, course, courseAt, everyHour] = [null, null, -Infinity, false];
let [outdated, busy, beside] = [false, false, ""];

const address = () => `api/stays/${encodeURIComponent(wanted)}`;
const keyed = (key) => [...byId("detail").querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);

// Draws from what was last loaded, and keeps the focus and the table's place.
function paint() {
  if (!answer) return;
  const { summary: stay } = answer;
  const { key } = document.activeElement.dataset;
  const { scrollLeft = 0, scrollTop = 0 } = keyed("table") ?? {};
  beside = stay && besideOf(stay);
  if (stay) document.title = [stay.bed && !stay.discharged && placeOf(stay), `Stay ${wanted}`, "msofa"].filter(Boolean).join(" · ");
  byId("detail").replaceChildren(...(stay ? page(answer, course).filter(Boolean) : [note(`There is no stay ${wanted}, or it ended long ago.`)]));
  keyed("table")?.scrollTo(scrollLeft, scrollTop);
  if (key) (keyed(key) ?? keyed("table"))?.focus({ preventScroll: true });
}

// The whole course is costly, so it is loaded again only when a closed hour is new or has changed.
function courseIsOld() {
  if (!answer?.stored || performance.now() - courseAt < RETRY_MS) return false;
  const revisions = new Map(course?.rows.map((row) => [row.hour, row.revision]));
  return !course || answer.rows.some((row) => row.closed && revisions.get(row.hour) < row.revision);
}

async function load(stayId) {
  if (outdated) {
    outdated = false;
    const [status, loaded] = await ask(address());
    if (status >= 500) throw new Error(loaded.error, { cause: loaded.error });
    if (stayId !== wanted) return;
    answer = loaded;
    setText(byId("unloaded"), "");
  } else {
    courseAt = performance.now();
    const [status, loaded] = await ask(`${address()}/course`).catch(() => []);
    if (stayId !== wanted || status !== 200) return;
    course = loaded;
  }
  paint();
}

// Call with the stay to show, or null, and whether it has changed. One request runs at a time.
export async function drawStay(stayId, changed) {
  if (stayId !== wanted) {
    byId("detail").replaceChildren(); // never one patient's figures under another's address
    setText(byId("unloaded"), "");
    [wanted, answer, course, courseAt, everyHour, outdated] = [stayId, null, null, -Infinity, false, true];
    if (stayId !== null) document.title = `Stay ${stayId} · msofa`;
  }
  outdated ||= changed;
  if (answer?.summary && beside !== besideOf(answer.summary)) paint();
  if (busy || stayId === null || !(outdated || courseIsOld())) return;
  busy = true;
  try {
    await load(stayId);
  } catch ({ cause = "the server does not answer" }) {
    if (stayId === wanted) setText(byId("unloaded"), `⚠ This stay could not be ${answer ? "updated" : "loaded"}: ${cause}. Trying again…`);
    outdated = true; // the next update from the server, a second away, tries again
    return;
  } finally {
    busy = false;
  }
  await drawStay(wanted, false);
}

export function setUpStay() {
  let opened;
  addEventListener("resize", paint);
  byId("readings").onclose = () => keyed(opened)?.focus(); // an update may have replaced the button
  byId("detail").onclick = ({ target }) => {
    opened = target.closest("button")?.dataset.key;
    if (opened === "all") {
      everyHour = true;
      paint();
    } else if (opened) {
      const [hour, organ] = opened in ORGANS ? [answer.summary.hour, opened] : [opened, null];
      openReadings(address(), [`${placeOf(answer.summary)}, hour ${hour}`, identity(answer.summary)], hour, organ);
    }
  };
}
