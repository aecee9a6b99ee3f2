// Pieces that the ward and a stay's page share.
import { html, span, svg } from "./dom.js";
import { patientOf } from "./patients.js";
import { ORGANS, brief, inDoubt, percent } from "./words.js";

export const levelOf = (score) => (score == null ? "unknown" : `level-${score}`);

// Urine can leave a window early, during an irrigation, so its age is only a bound.
export const ageOf = (name, last) =>
  `${name === "renal" && last.values.creatinine == null ? "≤ " : ""}${last.age_hours} h ago`;

export function organCell(stay, name) {
  const { score, expired, last } = stay.organs[name];
  const carried = name === "cns" && stay.cns_carried;
  let lines = brief(stay.organs[name], Object.keys(stay.not_counted), carried);
  const worse = lines.filter((line) => line.endsWith("*"));
  if (last) lines = [`was ${brief(last)[0] ?? last.score}`, ageOf(name, last)];
  else if (score === null && stay.refused.includes(name)) lines = ["in doubt", ...worse];
  else if (score === null && worse.length) lines = [name === "cns" ? "not testable" : "no points yet", ...worse];
  else if (score === null) lines = [expired ? "was abnormal" : stay.sofa === null && !stay.stale && !stay.no_organ_measured ? "not scored" : "not measured"];
  const title = `${ORGANS[name]}: ${lines.join(", ")}`;
  if (lines.length > 2) lines = [lines[0], `${lines[1]} +${lines.length - 2}`];
  const className = `organ ${levelOf(score)}${expired ? " expired" : ""}${carried ? " carried" : ""}${worse.length ? " understated" : ""}`;
  return html(
    "span",
    { class: className, "data-organ": name, title },
    html("b", {}, score ?? "?"),
    html("small", { "data-label": ORGANS[name] }, lines.map((line) => span("line", line))),
  );
}

export function identity(stay) {
  const { name, record_number: number } = patientOf(stay) ?? {};
  return [name && span("name", name), number && span("number", number)];
}

export function riskFigure(stay) {
  const unknown = stay.risk === null;
  return [html("b", {}, unknown ? "?" : percent(stay.risk)), stay.high && html("small", {}, "high")];
}

// Without fresh readings, "steady" or "falling" would say something of the feed and nothing of the patient.
function change(stay, step, write) {
  if (!step || (inDoubt(stay) && step.by <= 0)) return html("small", { class: "change" }, "no trend");
  const size = write(step.by);
  const words = size ? `${step.by > 0 ? "▲" : "▼"} ${size}` : "steady";
  const className = stay.rising && step.by > 0 ? "change up" : "change";
  return html("small", { class: className }, span("line", words), " ", span("line", `over ${step.hours} h`));
}

export const riskChange = (stay) =>
  change(stay, stay.risk_change, (by) => Math.abs(by) >= 0.01 && (stay.risk_change.new_model ? `by ${Math.round(Math.abs(by) * 100)} pts` : `from ${percent(stay.risk - by)}`));

export const sofaChange = (stay) => change(stay, stay.sofa_change, (by) => by && `by ${Math.abs(by)}`);

// A path through the points, lifted at each null. A lone point shows as a dot.
export function pathThrough(points) {
  return points.map((point, at) => (!point ? "" : points[at - 1] ? `L${point}` : `M${point}h0.01`)).join("");
}

export function sparkline(risks) {
  const top = Math.max(0.25, ...risks); // from 0, and never so close that noise looks like a crisis
  const points = risks.map((risk, at) => risk !== null && [2 + at * 4, (26 - (24 * risk) / top).toFixed(1)]);
  return svg(
    "svg",
    { viewBox: "0 0 100 28", "aria-hidden": true },
    svg("path", { class: "axis", d: "M2,27H98" }),
    svg("path", { class: "curve", d: pathThrough(points) }),
    points.at(-1) && svg("circle", { cx: 98, cy: points.at(-1)[1], r: 2 }),
  );
}
