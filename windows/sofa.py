"""SOFA (Vincent et al., Intensive Care Med 1996): each organ's worst in the window, NaN without evidence.

`a |x| b` reads: a points below x, and b from x upward. With `|>x|`, b starts just above x.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from windows.arrays import HOUR, Floats, Mask
from windows.bands import DOSES, NOISE_DECIMALS, Bands
from windows.catalogue import CATALOGUE
from windows.derived import (
    GcsUse,
    assessments,
    counted_gcs,
    gases,
    map_medians,
    mean_pressures,
    ratios_from_spo2,
    urine_output,
)
from windows.hours import Hours
from windows.intervals import in_force, known_dose
from windows.series import Series

PF_RATIO_WITH_SUPPORT = Bands("4 |100| 3 |200| 2 |300| 1 |400| 0")  # mmHg
PF_RATIO_WITHOUT = Bands("2 |300| 1 |400| 0")
PLATELETS = Bands("4 |20| 3 |50| 2 |100| 1 |150| 0")  # 10^3/uL
BILIRUBIN_MG_DL = Bands("0 |1.2| 1 |2| 2 |6| 3 |12| 4")
BILIRUBIN_UMOL_L = Bands("0 |20| 1 |33| 2 |102| 3 |>204| 4")
MAP = Bands("1 |70| 0")  # mmHg
GCS = Bands("4 |6| 3 |10| 2 |13| 1 |15| 0")
CREATININE_MG_DL = Bands("0 |1.2| 1 |2| 2 |3.5| 3 |5| 4")
CREATININE_UMOL_L = Bands("0 |110| 1 |171| 2 |300| 3 |>440| 4")
URINE = Bands("4 |200| 3 |500| 0")  # mL per 24 h

# The lines of the table, by the names that rows give them in `respiration_by` and the like.
CRITERIA = {
    "pf_ratio": PF_RATIO_WITHOUT,
    "pf_ratio_on_support": PF_RATIO_WITH_SUPPORT,
    "spo2_ratio": PF_RATIO_WITHOUT,
    "spo2_ratio_on_support": PF_RATIO_WITH_SUPPORT,
    "platelets": PLATELETS,
    "bilirubin": BILIRUBIN_MG_DL,
    "bilirubin_umol": BILIRUBIN_UMOL_L,
    "map": MAP,
    **{drug: bands for drug, (bands, _) in DOSES.items()},
    "gcs": GCS,
    "creatinine": CREATININE_MG_DL,
    "creatinine_umol": CREATININE_UMOL_L,
    "urine": URINE,
}
_NUMBER = {criterion: float(number) for number, criterion in enumerate(CRITERIA)}
_POINT = 1e6  # in choosing the worst reading, a point outweighs any difference in value

URINE_SCORES_AFTER = 24 * HOUR
URINE_MUST_COVER = 18 * HOUR
UNSCORED_SUPPORT = ("vasopressin", "phenylephrine", "other_vasoactive", "rrt", "ecmo", "circulatory_support")


class Finding(NamedTuple):
    """What one variable shows in each row's window. Where `points` is NaN, the rest means nothing."""

    points: Floats
    by: Floats | float  # an index into `CRITERIA`
    value: Floats  # in the criterion's unit
    time: Floats
    # A latest MAP would change the row with every reading of a monitor, and a latest volume says nothing.
    latest: Floats | float = np.nan


def respiration(hours: Hours) -> list[Finding]:
    def worst(name: str, ratio: Series, supported: Mask) -> Finding:
        points = np.where(supported, PF_RATIO_WITH_SUPPORT(ratio.value), PF_RATIO_WITHOUT(ratio.value))
        window = ratio.over(hours.ends)
        at = window.worst(points * _POINT - ratio.value)
        by = np.where(at.last_of(supported) > 0, _NUMBER[f"{name}_on_support"], _NUMBER[name])
        return Finding(at.last_of(points), by, at.last(), at.last_time(), window.last())

    gas = hours.shared(gases)
    by_gas = worst("pf_ratio", gas.ratio, gas.supported)
    if hours.rules.missing_gas != "spo2":
        return [by_gas]
    ratio, pairings = hours.shared(ratios_from_spo2)
    by_spo2 = worst("spo2_ratio", ratio, pairings.supported)
    return [
        by_gas,
        by_spo2._replace(points=np.where(np.isnan(by_gas.points), by_spo2.points, np.nan), latest=np.nan),
    ]


def coagulation(hours: Hours) -> list[Finding]:
    return [_lowest(hours, "platelets", hours.series("platelets"))]


def liver(hours: Hours) -> list[Finding]:
    return [worst_lab(hours, "bilirubin", BILIRUBIN_MG_DL, BILIRUBIN_UMOL_L)]


def cardiovascular(hours: Hours) -> list[Finding]:
    findings = [_lowest(hours, "map", hours.shared(scored_pressures))._replace(latest=np.nan)]
    for drug in reversed(DOSES):
        if len(hours.charted(drug)):
            given = in_force(hours, drug, hours.ends, counts_after_ms=hours.rules.drug_delay_ms)
            dose, now = (
                _as_scored(hours, drug, one.highest) for one in (given, in_force(hours, drug, hours.ends, 0))
            )
            findings.append(
                Finding(dose_points(hours, drug, given.highest), _NUMBER[drug], dose, given.since, now)
            )
    return findings


def cns(hours: Hours) -> list[Finding]:
    gcs, use, _ = hours.shared(counted_gcs)
    known = gcs.with_values(np.where(use == GcsUse.ASSUMED_NORMAL, np.nan, gcs.value))
    return [_lowest(hours, "gcs", known, hours.shared(assessments).total)]


def renal(hours: Hours) -> list[Finding]:
    return [worst_lab(hours, "creatinine", CREATININE_MG_DL, CREATININE_UMOL_L), urine_finding(hours)]


def urine_finding(hours: Hours) -> Finding:
    urine = hours.shared(urine_output)
    scores = ~too_early_for_urine(hours) & (urine.covered_ms >= URINE_MUST_COVER)
    points = np.where(scores, URINE(urine.per_day), np.nan)
    return Finding(points, _NUMBER["urine"], urine.per_day, urine.readings.last_time())


FINDINGS = {organ.__name__: organ for organ in (respiration, coagulation, liver, cardiovascular, cns, renal)}


def deciding(findings: Sequence[Finding]) -> Finding:
    """In each row, the first of the findings with the most points."""
    best = findings[0]
    for other in findings[1:]:
        worse = other.points > np.fmax(best.points, -1)
        best = Finding(*(np.where(worse, new, old) for new, old in zip(other, best, strict=True)))
    return best


def scored_pressures(hours: Hours) -> Series:
    return hours.shared(map_medians if hours.rules.missing_map == "unmeasured" else mean_pressures)


def too_early_for_urine(hours: Hours) -> Mask:
    early: Mask = hours.end - hours.admitted < URINE_SCORES_AFTER
    return early


def dose_points(hours: Hours, drug: str, dose: Floats) -> Floats:
    """NaN where the drug did not run. An unknown dose takes the lowest band."""
    return np.where(dose > 0, CRITERIA[drug](np.fmax(_as_scored(hours, drug, dose), 0)), np.nan)


def _as_scored(hours: Hours, drug: str, dose: Floats) -> Floats:
    return np.round(known_dose(dose), DOSES[drug][1]) if hours.rules.doses == "rounded" else known_dose(dose)


def _lowest(hours: Hours, criterion: str, counted: Series, charted: Series | None = None) -> Finding:
    window = counted.over(hours.ends)
    at, latest = window.worst(-counted.value), window.last_of((charted or counted).value)
    return Finding(CRITERIA[criterion](value := at.last()), _NUMBER[criterion], value, at.last_time(), latest)


def worst_lab(hours: Hours, code: str, mg_dl: Bands, umol_l: Bands) -> Finding:
    """Each result is scored in the unit that it was charted in."""
    labs, in_mg_dl = hours.charted(code), hours.series(code).value
    points = np.where(labs.own_unit, umol_l(labs.value), mg_dl(labs.value))
    window = labs.over(hours.ends)
    at = window.worst(points * _POINT + in_mg_dl)
    in_umol = at.last_of(labs.own_unit) > 0
    latest = window.last_of(in_mg_dl) / np.where(in_umol, CATALOGUE[code].own_unit_factor, 1)
    by = np.where(in_umol, _NUMBER[f"{code}_umol"], _NUMBER[code])
    return Finding(at.last_of(points), by, at.last(), at.last_time(), latest.round(NOISE_DECIMALS))
