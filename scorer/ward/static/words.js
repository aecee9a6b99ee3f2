// How scores, values and warnings are put into words, the same on both pages.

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
};

export const nameOf = (variable) => VARIABLES[variable]?.[0] ?? String(variable).replaceAll("_", " ");
export const unitOf = (variable) => VARIABLES[variable]?.[2] ?? "";
const isDrug = (variable) => unitOf(variable) === DOSE;

export function amount(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value ?? "–");
  // Down, since the bands of large values are "below": a P/F of 299.6 must not read as 300.
  return String(value >= 100 ? Math.floor(value) : Number(value.toPrecision(3)));
}

// For a drug, null means that it ran at an unknown dose.
export const valueOf = (variable, value) => (isDrug(variable) && value === null ? "dose unknown" : amount(value));

// A drug that was not given, or the absence of ventilation, is not worth a line.
export const isTelling = (variable, value) => (isDrug(variable) ? value !== 0 : value != null && value !== false);

// The one or two values that say most about an organ.
export function brief(values) {
  const told = Object.keys(values).filter((name) => isTelling(name, values[name]));
  const drugs = told.filter(isDrug);
  const shown = drugs.length ? drugs : told.filter((name) => name !== "pao2" && name !== "fio2");
  return shown.map((name) => VARIABLES[name][1] + (values[name] === true ? "" : ` ${valueOf(name, values[name])}`));
}

export function percent(risk) {
  if (risk == null) return "–";
  return risk < 0.01 ? "<1%" : risk > 0.99 ? ">99%" : `${Math.round(risk * 100)}%`;
}

export const outcomeOf = (riskOf) => ({ icu: "death in the ICU", hospital: "death in hospital" })[riskOf] ?? "death";

const CLOCK = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });
export const clock = (time) => CLOCK.format(new Date(time));
export const dayAndClock = (time) => `${DAY.format(new Date(time))} ${clock(time)}`;

export const stayDay = (stay) => `day ${Math.floor(stay.hour / 24) + 1}`;

export const inDoubt = (stay) => stay.stale || stay.overdue || stay.no_organ_measured;

// Kind, label and explanation of each thing that someone at the bedside should know.
export function flagsOf(stay) {
  const unscored = stay.sofa === null;
  const unmeasured = Object.values(stay.organs).filter((organ) => organ.score === null).length;
  const held = Object.entries(stay.held).map(([name, value]) => [nameOf(name), value !== null && amount(value)].filter(Boolean).join(" "));
  const flags = [
    stay.overdue && ["doubt", `Not updated since ${dayAndClock(stay.window_end)}`, "No newer score has arrived. The scoring service may be down, behind, or have set this silent stay aside."],
    stay.stale && unscored && ["doubt", "No data", "Nothing was measured lately, and there is no SOFA. Check the patient and the feed."],
    stay.stale && !unscored && ["doubt", "No data for 4 h+", "The scores rest on older readings. Check the patient and the feed."],
    stay.no_organ_measured && ["doubt", "No organ measured", "Only signs that SOFA does not take are arriving, so there is no SOFA. Check the patient and the feed."],
    !stay.stale && !stay.no_organ_measured && unscored && ["note", stay.risk === null ? "Not scored" : "No SOFA", "SOFA is for patients of 16 and over."],
    !unscored && stay.risk === null && ["note", "No risk", "The model does not cover this patient, or lacks an input. The stay is listed last, however sick."],
    stay.refused.length > 0 && ["doubt", `Reading refused: ${stay.refused.map((name) => ORGANS[name] ?? name).join(", ")}`, "A reading of the last 24 hours could not be used, so the scores may understate. Check the chart."],
    stay.lapsed.length > 0 && ["doubt", `Rate lapsed: ${stay.lapsed.join(", ").replaceAll("_", " ")}`, "No rate and no stop was charted for 24 hours, so the infusion counts as stopped. If it still runs, the scores understate."],
    stay.rising && ["rising", "▲ Rising", "Risk or SOFA has risen, counting only organs measured both then and now."],
    stay.sepsis3 && ["sepsis", "Sepsis-3", "Infection was suspected, and SOFA rose by 2 or more."],
    stay.unscored_support && ["support", "+ Support not in SOFA", "Vasopressin, phenylephrine, dialysis or ECMO ran. SOFA ignores these, so it may understate."],
    !unscored && unmeasured > 0 && !stay.no_organ_measured && ["note", `${unmeasured} unmeasured`, "SOFA counts an organ without a reading as 0. The risk takes it as normal, unless it holds an earlier value."],
    held.length > 0 && ["note", `${held.length} held`, `No longer measured, so the risk uses earlier values: ${held.join(", ")}.`],
    !unscored && stay.extrapolated && ["note", "Extrapolated", "The model saw too few deaths at this hour of a stay, or among such patients."],
  ];
  return flags.filter(Boolean);
}
