"""Computes the columns of the hourly rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from windows import admission_columns
from windows.arrays import HOUR, NEVER, WINDOW, Floats, Ints, Mask, hour_ending
from windows.carried_state import CarriedState
from windows.catalogue import ADULT_AGE, CATALOGUE, DRUGS, INFUSIONS, ORGANS, UNKNOWN_DOSE
from windows.compiled import kernel
from windows.derived import GcsUse, counted_gcs, urine_output
from windows.features import Feature, has_lapsed, held_dose, held_until, readings
from windows.held import HELD_COLUMNS
from windows.hours import Hours
from windows.intervals import RUNNING, in_force, known_dose, lapsed, was_on
from windows.log import code_mask
from windows.plan import Plan
from windows.refusals import refused_organs
from windows.rows import FLAG, INTEGER, NUMBER, TIME, ColumnKind, Rows
from windows.scores.columns import add_scores
from windows.sepsis import sepsis_onset
from windows.sofa import CRITERIA, FINDINGS, UNSCORED_SUPPORT, Finding, deciding, dose_points

STALE_AFTER = 4 * HOUR
_WORST_IS_HIGHEST = ("fio2", "bilirubin", "creatinine")
ORGAN_SET, OUTCOME = ColumnKind("set", ORGANS), ColumnKind("word", ("alive", "dead"))
INFUSION_SET = ColumnKind("set", INFUSIONS)
CRITERION = ColumnKind("word", tuple(CRITERIA))
_REDUNDANT = ("coagulation_by", "coagulation_value", "cns_by")  # always `platelets` and `gcs`
MEASUREMENTS = code_mask([name for name, variable in CATALOGUE.items() if variable.kind == "measurement"])


def compute_rows(hours: Hours, stay_ids: Sequence[str], plan: Plan) -> Rows:
    rows = Rows()
    rows.add("stay_id", hours.stay, ColumnKind("word", stay_ids))
    rows.add("hour", hours.hour, INTEGER)
    rows.add("window_end", hours.end, TIME)
    ward, bed = admission_columns.ward_and_bed(hours)
    rows.add("ward", *ward)
    rows.add("bed", *bed)
    rows.add("test", admission_columns.is_test(hours), FLAG)

    age = hours.fact("age")
    child = age < ADULT_AGE
    silent_for = hours.end - hours.log.latest_time(MEASUREMENTS, hours.ends)
    findings = {organ: deciding(hours.shared(FINDINGS[organ])) for organ in ORGANS}
    evidence = np.array([finding.points for finding in findings.values()])
    subscores = np.where(child, np.nan, np.fmax(evidence, 0))
    measured = (silent_for < WINDOW) & ~np.isnan(evidence).all(axis=0)
    rows.add("sofa", np.where(measured, subscores.sum(axis=0), np.nan), INTEGER)
    for organ, points in zip(ORGANS, subscores, strict=True):
        rows.add(organ, points, INTEGER)
    _add_raw_variables(rows, hours)
    for name, feature in plan.extra_features.items():
        rows.add(name, feature.compute(hours, plan.holds))
    add_scores(rows, hours, plan.declared_scores, child | (silent_for >= WINDOW))

    unrecorded = hours.shared(admission_columns.unrecorded)
    unknowable = child | admission_columns.is_unrecorded(unrecorded, "antibiotic", "culture")
    onset = sepsis_onset(hours, rows["sofa"])
    rows.add("sepsis3", np.where(unknowable, np.nan, ~np.isnan(onset)), FLAG)
    rows.add("sepsis3_onset", np.where(unknowable, np.nan, onset), INTEGER)

    rows.add("stale", silent_for >= STALE_AFTER, FLAG)
    _add_caveats(rows, hours, evidence)
    _add_held(rows, hours, plan)
    _add_outcomes(rows, hours)
    rows.add("patient_id", *admission_columns.patient_id(hours))
    rows.add("age", age)
    rows.add("unrecorded", *unrecorded)
    _add_counted(rows, hours, findings)
    return rows


def _add_raw_variables(rows: Rows, hours: Hours) -> None:
    def lowest(variable: str) -> Floats:
        return readings(hours, variable).over(hours.ends).lowest()

    def highest(variable: str) -> Floats:
        return readings(hours, variable).over(hours.ends).highest()

    rows.add("pao2", lowest("pao2"))
    rows.add("fio2", highest("fio2"))
    rows.add("ventilated", was_on(hours, "ventilation"), FLAG)
    rows.add("platelets", lowest("platelets"))
    rows.add("bilirubin", highest("bilirubin"))
    rows.add("creatinine", highest("creatinine"))
    rows.add("urine", hours.shared(urine_output).per_day)
    rows.add("gcs", lowest("gcs"), INTEGER)
    rows.add("map", lowest("map"))
    for drug in DRUGS:
        rows.add(drug, known_dose(in_force(hours, drug, hours.ends).highest))
    rows.add("pf_ratio", lowest("pf_ratio"))


def _add_counted(rows: Rows, hours: Hours, findings: Mapping[str, Finding]) -> None:
    """Add what earned each organ's points, and name the raw variables that look worse than that."""
    for organ, finding in findings.items():
        unscored = np.isnan(finding.points + rows[organ])
        unit = INTEGER if organ == "cns" else NUMBER
        for field, kind in (("by", CRITERION), ("value", unit), ("time", TIME), ("latest", unit)):
            if (name := f"{organ}_{field}") not in _REDUNDANT:
                rows.add(name, np.where(unscored, np.nan, getattr(finding, field)), kind)

    worse = {
        "pf_ratio": CRITERIA["pf_ratio_on_support"](rows["pf_ratio"]) > rows["respiration"],
        "map": CRITERIA["map"](rows["map"]) > rows["cardiovascular"],
        "gcs": CRITERIA["gcs"](rows["gcs"]) > rows["cns"],
        "urine": CRITERIA["urine"](rows["urine"]) > rows["renal"],
    }
    for drug in DRUGS:
        dose = np.fmax(rows[drug], RUNNING * np.isnan(rows[drug]))
        worse[drug] = dose_points(hours, drug, dose) > rows["cardiovascular"] if dose.any() else dose > 0
    _add_set(rows, "not_counted", worse)


def _add_set(rows: Rows, name: str, members: Mapping[str, Mask]) -> None:
    bits = 1 << np.arange(len(members))
    rows.add(name, bits @ np.array(list(members.values())), ColumnKind("set", tuple(members)))


def _add_caveats(rows: Rows, hours: Hours, evidence: Floats) -> None:
    """Add the columns that warn when a low score may not mean a well patient."""
    bits = 1 << np.arange(len(ORGANS))
    unmeasured = bits @ np.isnan(evidence)
    failed_before = np.fmax(hours.recall(CarriedState.FAILING_ORGANS).by_stay().last(), 0).astype(np.int64)
    failing = _last_known(hours.offsets, failed_before, bits @ (evidence > 0), unmeasured)
    hours.remember(CarriedState.FAILING_ORGANS, hours.per_row(failing))
    rows.add("unmeasured", unmeasured, ORGAN_SET)
    rows.add("expired", unmeasured & failing, ORGAN_SET)
    rows.add("refused", refused_organs(hours), ORGAN_SET)
    rows.add("lapsed", lapsed(hours), INFUSION_SET)

    gcs, use, _ = hours.shared(counted_gcs)
    rows.add("cns_carried", gcs.where(use >= GcsUse.KEPT).over(hours.ends).count() > 0, FLAG)
    ran = [was_on(hours, code) for code in UNSCORED_SUPPORT]
    rows.add("unscored_support", np.any(ran, axis=0), FLAG)


def _add_held(rows: Rows, hours: Hours, plan: Plan) -> None:
    """Add what the model reads in place of a raw variable, where the two differ, and name those variables."""
    values = {
        name: _held_value(hours, name, rows[name]) if plan.holds else rows[name] for name in HELD_COLUMNS
    }
    held = {name: (value != rows[name]) & ~np.isnan(value) for name, value in values.items()}
    for feature in plan.extra_features.values() if plan.holds else ():
        if feature.can_be_held and feature.variable not in held:
            held[feature.variable] = has_lapsed(hours, feature.variable)
    _add_set(rows, "held", held)
    for name, column in HELD_COLUMNS.items():
        rows.add(column, np.where(held[name], values[name], np.nan), rows.kinds[name])


def _held_value(hours: Hours, variable: str, raw: Floats) -> Floats:
    if variable in DRUGS:
        dose = held_dose(hours, variable)
        return np.where(raw == 0, np.where(dose == RUNNING, UNKNOWN_DOSE, dose), raw)
    if variable == "urine":
        return urine_output(hours.asked_at(held_until(hours, variable))).per_day
    return Feature(variable, "max" if variable in _WORST_IS_HIGHEST else "min").compute(hours, held=True)


def _add_outcomes(rows: Rows, hours: Hours) -> None:
    last = hours.end == hours.last_end[hours.stay]
    discharge_time = hours.stays.discharged[hours.stay]
    discharged = last & (discharge_time < NEVER) & (hours.end >= hour_ending(discharge_time))
    hospital_outcome = hours.series("hospital_outcome").by_stay().last()
    rows.add("discharged", discharged, FLAG)
    rows.add("discharge_time", np.where(discharged, discharge_time, np.nan), TIME)
    rows.add("outcome", np.where(discharged, hours.stays.outcome[hours.stay], np.nan), OUTCOME)
    rows.add("hospital_outcome", np.where(last, hospital_outcome[hours.stay], np.nan), OUTCOME)


@kernel
def _last_known(offsets: Ints, before: Ints, bits: Ints, unknown: Ints) -> Ints:
    """Fill each `unknown` bit of `bits` from the row before."""
    for stay in range(len(before)):
        previous = before[stay]
        for row in range(offsets[stay], offsets[stay + 1]):
            bits[row] = previous = bits[row] | previous & unknown[row]
    return bits
