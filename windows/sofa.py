"""SOFA (Vincent et al., Intensive Care Med 1996): each organ's worst in the window, NaN without evidence.

`a |x| b` reads: a points below x, and b from x upward. With `|>x|`, b starts just above x.
"""

import numpy as np

from windows.arrays import HOUR, Floats, Mask
from windows.bands import Bands
from windows.derived import counted_gcs, gases, map_medians, mean_pressures, ratios_from_spo2, urine_output
from windows.hours import Hours
from windows.intervals import in_force
from windows.series import Series

PF_RATIO_WITH_SUPPORT = Bands("4 |100| 3 |200| 2 |300| 1 |400| 0")  # mmHg
PF_RATIO_WITHOUT = Bands("2 |300| 1 |400| 0")
PLATELETS = Bands("4 |20| 3 |50| 2 |100| 1 |150| 0")  # 10^3/uL
BILIRUBIN_MG_DL = Bands("0 |1.2| 1 |2| 2 |6| 3 |12| 4")
BILIRUBIN_UMOL_L = Bands("0 |20| 1 |33| 2 |102| 3 |>204| 4")
MAP = Bands("1 |70| 0")  # mmHg
# A running drug, in ug/kg/min, and the decimals that a pump's reading is rounded to first.
DOSES = {
    "dobutamine": (Bands("2"), 1),
    "dopamine": (Bands("2 |>5| 3 |>15| 4"), 1),
    "epinephrine": (Bands("3 |>0.1| 4"), 3),
    "norepinephrine": (Bands("3 |>0.1| 4"), 3),
}
GCS = Bands("4 |6| 3 |10| 2 |13| 1 |15| 0")
CREATININE_MG_DL = Bands("0 |1.2| 1 |2| 2 |3.5| 3 |5| 4")
CREATININE_UMOL_L = Bands("0 |110| 1 |171| 2 |300| 3 |>440| 4")
URINE = Bands("4 |200| 3 |500| 0")  # mL per 24 h

URINE_SCORES_AFTER = 24 * HOUR
URINE_MUST_COVER = 18 * HOUR
UNSCORED_SUPPORT = ("vasopressin", "phenylephrine", "rrt", "ecmo")


def respiration(hours: Hours) -> Floats:
    def worst(ratio: Series, supported: Mask) -> Floats:
        points = np.where(supported, PF_RATIO_WITH_SUPPORT(ratio.value), PF_RATIO_WITHOUT(ratio.value))
        return ratio.with_values(points).over(hours.ends).highest()

    gas = hours.shared(gases)
    points = worst(gas.ratio, gas.supported)
    if hours.rules.missing_gas == "spo2":
        return np.where(np.isnan(points), worst(*ratios_from_spo2(hours)), points)
    return points


def coagulation(hours: Hours) -> Floats:
    return PLATELETS(hours.series("platelets").over(hours.ends).lowest())


def liver(hours: Hours) -> Floats:
    return points_in_own_unit(hours, "bilirubin", BILIRUBIN_MG_DL, BILIRUBIN_UMOL_L)


def cardiovascular(hours: Hours) -> Floats:
    pressures = hours.shared(map_medians if hours.rules.missing_map == "unmeasured" else mean_pressures)
    points = MAP(pressures.over(hours.ends).lowest())
    for drug, (bands, decimals) in DOSES.items():
        if len(hours.charted(drug)):
            dose = in_force(hours, drug, hours.ends, counts_after_ms=hours.rules.drug_delay_ms).highest
            banded = bands(np.round(dose, decimals) if hours.rules.doses == "rounded" else dose)
            points = np.fmax(points, np.where(dose > 0, banded, np.nan))
    return points


def cns(hours: Hours) -> Floats:
    return GCS(hours.shared(counted_gcs).gcs.over(hours.ends).lowest())


def renal(hours: Hours) -> Floats:
    urine = hours.shared(urine_output)
    scores = (hours.end - hours.admitted >= URINE_SCORES_AFTER) & (urine.covered_ms >= URINE_MUST_COVER)
    by_creatinine = points_in_own_unit(hours, "creatinine", CREATININE_MG_DL, CREATININE_UMOL_L)
    return np.fmax(by_creatinine, np.where(scores, URINE(urine.per_day), np.nan))


SUBSCORES = {organ.__name__: organ for organ in (respiration, coagulation, liver, cardiovascular, cns, renal)}


def points_in_own_unit(hours: Hours, code: str, mg_dl: Bands, umol_l: Bands) -> Floats:
    labs = hours.charted(code)
    points = np.where(labs.own_unit, umol_l(labs.value), mg_dl(labs.value))
    return labs.with_values(points).over(hours.ends).highest()
