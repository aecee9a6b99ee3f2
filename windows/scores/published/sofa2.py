"""SOFA-2 (JAMA 2025): each organ's worst in the last 24 h. An unmeasured one keeps its last points, or 0."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, WINDOW, Floats, Mask
from windows.bands import DOSES, NOISE_DECIMALS, Bands
from windows.carried_state import CarriedState
from windows.catalogue import VASOACTIVES
from windows.derived import ROOM_AIR, counted_gcs, fio2_at, gases, urine_output
from windows.features import readings
from windows.hours import Hours
from windows.intervals import in_force, intervals, was_on
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import ADULTS_LAST_DAY, Span
from windows.scores.terms import GAS_CODES, GCS_CODES
from windows.series import Moments, Series, Windows
from windows.sofa import worst_lab
from windows.weight import body_weight

PF_RATIO = Bands("4 |>75| 3 |>150| 2 |>225| 1 |>300| 0")
SF_RATIO = Bands("4 |>120| 3 |>200| 2 |>250| 1 |>300| 0")  # without a gas, and only for an SpO2 under 98%
MOST_WITHOUT_SUPPORT = 2
PLATELETS = Bands("4 |>50| 3 |>80| 2 |>100| 1 |>150| 0")
BILIRUBIN_MG_DL = Bands("0 |>1.2| 1 |>3| 2 |>6| 3 |>12| 4")
BILIRUBIN_UMOL_L = Bands("0 |>20.6| 1 |>51.3| 2 |>102.6| 3 |>205| 4")
MAP = Bands("1 |70| 0")
CATECHOLAMINES = Bands("0 |>0| 2 |>0.2| 3 |>0.4| 4")  # norepinephrine + epinephrine, in ug/kg/min
WITH_ANOTHER_AGENT = Bands("2 |>0| 3 |>0.2| 4")
DOPAMINE = Bands("0 |>0| 2 |>20| 3 |>40| 4")
GCS = Bands("4 |6| 3 |9| 2 |13| 1 |15| 0")
MOTOR_ALONE = Bands("4 |3| 3 |4| 2 |5| 1 |6| 0")
CREATININE_MG_DL = Bands("0 |>1.2| 1 |>2| 2 |>3.5| 3")
CREATININE_UMOL_L = Bands("0 |>110| 1 |>170| 2 |>300| 3")
URINE = {  # mL/kg/h, by the hours that it has lasted
    6: Bands("1 |0.5| 0"),
    12: Bands("3 |>0| 2 |0.5| 0"),
    24: Bands("3 |0.3| 0"),
}
_LEAST_DOSE = 1e-5  # a running drug never rounds to 0


class Doses(NamedTuple):
    catecholamines: Floats  # norepinephrine + epinephrine
    dopamine: Floats
    other: Mask


def respiration(hours: Hours) -> Floats:
    points = _oxygenation(hours, hours.shared(gases).ratio, PF_RATIO)
    if np.isnan(points).any():
        spo2 = hours.series("spo2")
        without_gas = np.bincount(hours.stay[np.isnan(points)], minlength=spo2.stays) > 0
        spo2 = spo2.where((spo2.value < 98) & without_gas[spo2.moments.stay])
        fio2 = np.fmax(fio2_at(hours, spo2.moments, _supported(hours, spo2.moments)).value, ROOM_AIR)
        by_spo2 = _oxygenation(hours, spo2.with_values(100 * spo2.value / fio2), SF_RATIO)
        points = np.where(np.isnan(points), by_spo2, points)
    return np.where(was_on(hours, "ecmo"), 4, points)


def coagulation(hours: Hours) -> Floats:
    return PLATELETS(hours.series("platelets").over(hours.ends).lowest())


def liver(hours: Hours) -> Floats:
    return worst_lab(hours, "bilirubin", BILIRUBIN_MG_DL, BILIRUBIN_UMOL_L).points


def by_drugs(doses: Doses) -> Floats:
    another = (doses.dopamine > 0) | doses.other
    points = np.where(another, WITH_ANOTHER_AGENT(doses.catecholamines), CATECHOLAMINES(doses.catecholamines))
    return np.fmax(points, DOPAMINE(doses.dopamine))


def cardiovascular(hours: Hours) -> Floats:
    drugs = _worst_doses(hours, by_drugs)
    points = np.where(drugs > 0, drugs, MAP(readings(hours, "map").over(hours.ends).lowest()))
    return np.where(was_on(hours, "circulatory_support"), 4, points)


def cns(hours: Hours) -> Floats:
    points = GCS(hours.shared(counted_gcs).gcs.over(hours.ends).lowest())
    others = sum(hours.series(code).over(hours.ends).count() for code in ("gcs", "gcs_eye", "gcs_verbal"))
    points = np.where(others == 0, MOTOR_ALONE(hours.series("gcs_motor").over(hours.ends).lowest()), points)
    return np.where(was_on(hours, "delirium_drug"), np.fmax(points, 1), points)


def renal(hours: Hours) -> Floats:
    def lab(code: str) -> Windows:
        return hours.series(code).over(hours.ends)

    by_creatinine = worst_lab(hours, "creatinine", CREATININE_MG_DL, CREATININE_UMOL_L).points
    rates = {length: _urine_rate(hours, length * HOUR) for length in URINE}
    by_urine = np.fmax.reduce([bands(rates[length]) for length, bands in URINE.items()])
    by_urine = _worst_of_the_day(hours, by_urine)
    acidotic = (lab("ph").lowest() <= 7.2) & (lab("bicarbonate").lowest() <= 12)
    needs_rrt = ((by_creatinine > 0) | (rates[6] < 0.3)) & ((lab("potassium").highest() >= 6) | acidotic)
    return np.where(was_on(hours, "rrt") | needs_rrt, 4, np.fmax(by_creatinine, by_urine))


def _worst_doses(hours: Hours, points: Callable[[Doses], Floats]) -> Floats:
    """The most points of any moment in each row's window."""
    delay = hours.rules.drug_delay_ms
    given = [code for code in VASOACTIVES if len(hours.charted(code))]

    def doses(moments: Moments, length: int = 0) -> dict[str, Floats]:
        return {code: in_force(hours, code, moments, length, delay).highest for code in given}

    highest, worst = doses(hours.ends, WINDOW), np.zeros(len(hours))
    for code, dose in highest.items():
        worst = np.maximum(worst, points(_together(hours, {code: dose})))
    several = np.sum([dose > 0 for dose in highest.values()], axis=0) > 1
    if not several.any():
        return worst

    # The points rise only when a rate is set, or when a drug has run for long enough to count.
    concerned = np.bincount(hours.stay[several], minlength=hours.log.stays) > 0
    settings: list[Series] = [intervals(hours, code) for code in given]
    changes = reduce(Series.merged, settings)
    changes = changes.where(concerned[changes.moments.stay])
    changes = changes.merged(Series(changes.offsets, changes.time + delay, changes.value)).one_per_time()
    at_changes = changes.with_values(points(_together(hours, doses(changes.moments))))
    ends = hours.ends.take(several)
    at_start = points(_together(hours, doses(ends.earlier(WINDOW - 1))))
    worst[several] = np.fmax(worst[several], np.fmax(at_start, at_changes.over(ends).highest()))
    return worst


def _together(hours: Hours, doses: dict[str, Floats]) -> Doses:
    none = np.zeros_like(next(iter(doses.values())))

    def total(*drugs: str) -> Floats:
        dose = sum((doses.get(drug, none) for drug in drugs), none)
        rounded = np.round(dose, DOSES[drugs[0]][1]) if hours.rules.doses == "rounded" else dose
        return np.where(dose > 0, np.maximum(rounded, _LEAST_DOSE), 0)

    scored = ("norepinephrine", "epinephrine", "dopamine")
    other = sum((dose for code, dose in doses.items() if code not in scored), none) > 0
    return Doses(total("norepinephrine", "epinephrine"), total("dopamine"), other)


def _supported(hours: Hours, moments: Moments) -> Mask:
    ventilation, high_flow = (
        in_force(hours, code, moments, 0).highest for code in ("ventilation", "high_flow")
    )
    return (ventilation > 0) | (high_flow > 0)


def _oxygenation(hours: Hours, ratios: Series, bands: Bands) -> Floats:
    points = bands(ratios.value)
    high = np.flatnonzero(points > MOST_WITHOUT_SUPPORT)
    points[high[~_supported(hours, ratios.moments.take(high))]] = MOST_WITHOUT_SUPPORT
    return ratios.with_values(points).over(hours.ends).highest()


def _urine_rate(hours: Hours, length: int) -> Floats:
    """mL/kg/h up to the row's end, where the readings cover that long."""
    urine = hours.shared(urine_output) if length == WINDOW else urine_output(hours, length)
    rate = np.round(urine.per_day * HOUR / DAY / body_weight(hours, hours.ends), NOISE_DECIMALS)
    return np.where(urine.covered_ms >= length, rate, np.nan)


def _worst_of_the_day(hours: Hours, hourly: Floats) -> Floats:
    """The highest of the window's 24 hourly values."""
    steps = hours.remember(CarriedState.OLIGURIA, hours.per_row(np.fmax(hourly, -1)), WINDOW)
    later = WINDOW - HOUR
    worst = np.fmax(steps.over(hours.ends, later).highest(), steps.latest(hours.ends.earlier(later)))
    return np.where(worst >= 0, worst, np.nan)


def organ(points: Callable[[Hours], Floats], key: CarriedState, *codes: str) -> Term:
    def carried(day: Span) -> Floats:
        measured = day.hours.shared(points)
        return np.nan_to_num(day.hours.hold(key, measured, ~np.isnan(measured)))[day.rows]

    return Term(points.__name__, lambda day: day.hours.shared(points)[day.rows], codes, carried)


TABLE = ScoreTable(
    ADULTS_LAST_DAY,
    organ(respiration, CarriedState.SOFA2_RESPIRATION, *GAS_CODES, "spo2", "high_flow", "ecmo"),
    organ(coagulation, CarriedState.SOFA2_COAGULATION, "platelets"),
    organ(liver, CarriedState.SOFA2_LIVER, "bilirubin"),
    organ(cardiovascular, CarriedState.SOFA2_CARDIOVASCULAR, "map", *VASOACTIVES, "circulatory_support"),
    organ(cns, CarriedState.SOFA2_CNS, *GCS_CODES, "delirium_drug"),
    organ(
        renal,
        CarriedState.SOFA2_RENAL,
        "creatinine",
        "urine",
        "weight",
        "rrt",
        "potassium",
        "ph",
        "bicarbonate",
    ),
)
SCORE = Scale("SOFA-2", number=7, tables=(TABLE,), shows_terms=True)
