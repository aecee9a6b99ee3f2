// How scores, values and warnings are put into words, the same on both pages.
import { othersInBed } from "./patients.js";

export const ORGANS = {
  respiration: "Lungs",
  coagulation: "Clotting",
  liver: "Liver",
  cardiovascular: "Circulation",
  cns: "Brain",
  renal: "Kidneys",
};

const DOSE = "µg/kg/min";
// Name, short name and unit.
const VARIABLES = {
  pf_ratio: ["PaO₂/FiO₂", "P/F", "mmHg"],
  pao2: ["PaO₂", "PaO₂", "mmHg"],
  fio2: ["FiO₂", "FiO₂", "%"],
  ventilated: ["Ventilated", "vent", ""],
  platelets: ["Platelets", "Plt", "10³/µL"],
  bilirubin: ["Bilirubin", "Bili", "mg/dL"],
  map: ["MAP", "MAP", "mmHg"],
  norepinephrine: ["Norepinephrine", "Norepi", DOSE],
  epinephrine: ["Epinephrine", "Epi", DOSE],
  dopamine: ["Dopamine", "Dopa", DOSE],
  dobutamine: ["Dobutamine", "Dobut", DOSE],
  gcs: ["GCS", "GCS", ""],
  creatinine: ["Creatinine", "Creat", "mg/dL"],
  urine: ["Urine", "Urine", "mL/24 h"],
  // Further lines of the SOFA table.
  pf_ratio_on_support: ["PaO₂/FiO₂", "P/F", "mmHg on support"],
  spo2_ratio: ["PaO₂/FiO₂ from SpO₂", "P/F ≈", "mmHg"],
  spo2_ratio_on_support: ["PaO₂/FiO₂ from SpO₂", "P/F ≈", "mmHg on support"],
  bilirubin_umol: ["Bilirubin", "Bili", "µmol/L"],
  creatinine_umol: ["Creatinine", "Creat", "µmol/L"],
};

export const nameOf = (variable) => VARIABLES[variable]?.[0] ?? String(variable).replaceAll("_", " ").replace(/^gcs/, "GCS");
export const unitOf = (variable) => VARIABLES[variable]?.[2] ?? "";
const isDrug = (variable) => unitOf(variable) === DOSE;

// No figure is rounded across a limit. SOFA's bands start at their lower end, so 69.96 reads as 69.9, never 70.
export function amount(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number" || !value) return String(value ?? "–");
  const scale = 10 ** Math.max(0, 2 - Math.floor(Math.log10(Math.abs(value))));
  return String(Math.trunc(value * scale * (1 + 1e-6)) / scale);
}

// A dose is rounded as SOFA rounds it. Null, or -1 where it is held, means that the drug ran at an unknown dose.
export function valueOf(variable, value) {
  if (!isDrug(variable)) return amount(value);
  if (value === null || value < 0) return "dose unknown";
  return String(Number(value.toFixed(variable.startsWith("do") ? 1 : 3)) || amount(value));
}

export function measured(variable, value) {
  if (typeof value === "boolean") return `${nameOf(variable)}${value ? "" : ": no"}`;
  if (value == null && !isDrug(variable)) return `${nameOf(variable)} not measured`;
  const figure = valueOf(variable, value);
  return `${nameOf(variable)} ${figure} ${figure === "dose unknown" ? "" : unitOf(variable)}`.trim();
}

// A drug that was not given, or the absence of ventilation, is not worth a line.
export const isTelling = (variable, value) => (isDrug(variable) ? value !== 0 : value != null && value !== false);

export function short(variable, value) {
  const unit = variable.endsWith("_umol") ? " µM" : "";
  return (VARIABLES[variable]?.[1] ?? variable) + (value === true ? "" : ` ${valueOf(variable, value)}${unit}`);
}

// The raw variable behind a line of the SOFA table.
export const variableOf = (by) => by?.replace(/_umol$|_on_support$/, "");

// An organ in a few words: what earned its points, then what is worse but does not count, then the rest.
export function brief({ values, by, value }, notCounted = [], carried = false) {
  const told = Object.keys(values).filter((name) => isTelling(name, values[name]));
  const worse = told.filter((name) => notCounted.includes(name));
  if ("gcs" in values && (carried || worse.length)) {
    const counted = carried ? `carried ${by ? value : ""}`.trim() : by ? short("gcs", value) : "not testable";
    return [counted, values.gcs == null ? "none charted" : `charted ${values.gcs}${worse.length ? "*" : ""}`];
  }
  if (by === "pf_ratio" && worse.length && value === values.pf_ratio) return [`${short(by, value)}*`, values.ventilated ? "gas off vent" : "no vent"];
  const rest = (told.some(isDrug) ? told.filter(isDrug) : told).filter((name) => ![variableOf(by), "pao2", "fio2", ...worse].includes(name));
  return [by && short(by, value), ...worse.map((name) => `${short(name, values[name])}*`), ...rest.map((name) => short(name, values[name]))].filter(Boolean);
}

let highRisk = null;
export const setMarks = (marks) => (highRisk = marks.high_risk);

// A risk stays on its side of the limit: under a limit of 30%, 29.8% reads as 29%.
export function percent(risk) {
  if (risk == null) return "–";
  if (risk < 0.01 || risk > 0.99) return risk < 0.01 ? "<1%" : ">99%";
  const rounded = Math.round(risk * 100);
  return `${rounded + (risk >= highRisk) - (rounded / 100 >= highRisk)}%`;
}

export const outcomeOf = (riskOf) => ({ icu: "death in the ICU", hospital: "death in hospital" })[riskOf] ?? "death";

const CLOCK = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });
export const clock = (time) => CLOCK.format(new Date(time));
export const dayAndClock = (time) => `${DAY.format(new Date(time))} ${clock(time)}`;

export const stayDay = (stay) => `day ${Math.floor(stay.hour / 24) + 1}`;

export const hoursAgo = (hours) => (hours ? `${hours} h ago` : "this hour");

export const inDoubt = (stay) => stay.stale || stay.overdue || stay.no_organ_measured;

// Kind, label and explanation of each thing that someone at the bedside should know.
export function flagsOf(stay) {
  const unscored = stay.sofa === null;
  const unmeasured = Object.values(stay.organs).filter((organ) => organ.score === null).length;
  const held = Object.entries(stay.held).map(([name, value]) => [nameOf(name), value !== null && valueOf(name, value)].filter(Boolean).join(" "));
  const values = Object.assign({}, ...Object.values(stay.organs).map((organ) => organ.values));
  const others = othersInBed(stay);
  const flags = [
    others.length > 0 && ["doubt", `${others.length + 1} patients in this bed`, `Stay ${others.join(" and ")} is in this bed too. A transfer or a discharge is missing: check whose scores these are.`],
    ...stay.alerts.map(({ hour, text }) => ["alert", `! Alert ${hoursAgo(stay.hour - hour)}`, `${text}.`]),
    stay.overdue && ["doubt", `Not updated since ${dayAndClock(stay.window_end)}`, "No newer score has arrived. The scoring service may be down, behind, or have set this silent stay aside."],
    stay.stale && unscored && ["doubt", "No data", "Nothing was measured lately, and there is no SOFA. Check the patient and the feed."],
    stay.stale && !unscored && ["doubt", "No data for 4 h+", "The scores rest on older readings. Check the patient and the feed."],
    stay.no_organ_measured && ["doubt", "No organ measured", "Only signs that SOFA does not take are arriving, so there is no SOFA. Check the patient and the feed."],
    !stay.stale && !stay.no_organ_measured && unscored && ["note", stay.risk === null ? "Not scored" : "No SOFA", "SOFA is for patients of 16 and over."],
    !unscored && stay.risk === null && ["note", "No risk", "The model does not cover this patient, or lacks an input. The stay is listed last, however sick."],
    stay.refused.length > 0 && ["doubt", `Reading in doubt: ${stay.refused.map((name) => ORGANS[name] ?? name).join(", ")}`, "A reading of the last 24 hours could not be used or is incomplete, such as a gas with no FiO₂, a GCS that lacks a part, or an infusion of an unknown drug. The scores may understate. Check the chart."],
    stay.lapsed.length > 0 && ["doubt", `Rate lapsed: ${stay.lapsed.join(", ").replaceAll("_", " ")}`, "No rate and no stop was charted for 24 hours, so SOFA counts the infusion as stopped, and may understate. The risk may hold its last dose."],
    stay.rising && ["rising", "▲ Rising", "The risk or the organs' points have risen by the unit's limit within 6 hours."],
    ...stay.worsened.map(({ text }) => ["worse", text, "Worse within the last 6 hours."]),
    // The cells of the lungs and the brain give their own reason.
    ...Object.entries(stay.not_counted).map(([name, why]) => (isDrug(name) || name === "urine") && [isDrug(name) ? "support" : "note", `* ${short(name, values[name])} not counted yet`, `In SOFA, ${why}.`]),
    stay.sepsis3 && ["sepsis", "Sepsis-3", "Infection was suspected, and SOFA rose by 2 or more."],
    stay.unscored_support && ["support", "+ Support not in SOFA", "Another vasoactive drug, such as vasopressin, or dialysis, ECMO or a heart pump ran. SOFA ignores these, so it may understate."],
    !unscored && unmeasured > 0 && !stay.no_organ_measured && ["note", `${unmeasured} unmeasured`, "SOFA counts an organ without a reading as 0. The risk takes it as normal, unless it holds an earlier value."],
    held.length > 0 && ["note", `${held.length} held`, `No longer measured, so the risk uses earlier values: ${held.join(", ")}.`],
    !unscored && stay.extrapolated && ["note", "Extrapolated", "The model saw too few deaths at this hour of a stay, or among such patients."],
  ];
  return flags.filter(Boolean);
}
