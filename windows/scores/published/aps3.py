"""The acute physiology score of APACHE III (Knaus et al., Chest 1991): the worst of the first 24 h."""

from collections.abc import Callable
from itertools import product

import numpy as np

from windows.arrays import Floats
from windows.bands import NOISE_DECIMALS, Bands
from windows.catalogue import INVASIVE
from windows.derived import assessments, counted_gcs, gases
from windows.intervals import in_force
from windows.logistic import to_risk
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.lung_injury import is_intubated
from windows.scores.spans import ADULTS_FIRST_DAY_BY_RULE, BREATHING, Span
from windows.scores.terms import (
    GAS_CODES,
    GCS_CODES,
    aa_gradients,
    choose,
    chronic_disease,
    daily_urine,
    known,
    urine,
    ventilated,
    worst,
)
from windows.series import Series

RESPIRATORY_RATE = Bands("17 |6| 8 |12| 7 |14| 0 |25| 6 |35| 9 |40| 11 |50| 18")
PAO2 = Bands("15 |50| 5 |70| 2 |80| 0")
# The gradient replaces the PaO2 if the patient is intubated with an FiO2 of 50% or more.
AA_GRADIENT = Bands("0 |100| 7 |250| 9 |350| 11 |500| 14")
CREATININE = Bands("3 |0.5| 0 |1.5| 4 |1.95| 7")
ACUTE_RENAL_FAILURE = 10  # creatinine of 1.5 or more and urine under 410 mL, without chronic dialysis

PH_ROW = Bands("0 |7.20| 1 |7.30| 2 |7.35| 3 |7.45| 4 |7.50| 5 |7.60| 6")
PACO2_IN_ROW = (
    Bands("12 |50| 4"),
    Bands("9 |30| 6 |40| 3 |50| 2"),
    Bands("9 |30| 0 |45| 1"),
    Bands("5 |30| 0 |45| 1"),
    Bands("5 |30| 0 |35| 2 |45| 12"),
    Bands("3 |40| 12"),
    Bands("0 |25| 3 |40| 12"),
)

_ = np.nan  # not in the table, as clinically unlikely
COMA = np.array(
    [  # eyes shut, then open; in each, verbal 1 to 5
        [[48, 29, 29, _, _], [29, 29, 29, 13, 3]],  # motor 1
        [[48, 29, 29, _, _], [29, 29, 29, 13, 3]],
        [[33, 24, 24, _, _], [24, 24, 24, 13, 3]],
        [[33, 24, 24, _, _], [24, 24, 24, 13, 3]],
        [[16, _, _, _, _], [15, 13, 13, 8, 3]],
        [[16, _, _, _, _], [15, 10, 10, 3, 0]],  # motor 6
    ]
)
# Where only the total is charted: the fewest points of any parts that add up to it.
COMA_AT_LEAST = np.full(16, np.nan)
for _eye, _verbal, _motor in product(range(1, 5), range(1, 6), range(1, 7)):
    np.fmin.at(COMA_AT_LEAST, _eye + _verbal + _motor, COMA[_motor - 1, int(_eye > 1), _verbal - 1])


def worse(
    day: Span, lowest: Floats, highest: Floats, normal: float, bands: Callable[[Floats], Floats]
) -> Floats:
    """The points of the lowest reading or the highest: which one, the rule `aps3_worst` says."""
    low, high = bands(lowest), bands(highest)
    if day.hours.rules.aps3_worst == "most-points":
        return np.fmax(low, high)
    higher_by = np.round(np.abs(highest - normal) - np.abs(lowest - normal), NOISE_DECIMALS)
    return np.where(higher_by == 0, np.fmax(low, high), np.where(higher_by > 0, high, low))


def around(variable: str, normal: float, table: str) -> Term:
    bands = Bands(table)
    return Term(variable, lambda day: worse(day, *day.extremes(variable), normal, bands))


def breathing(day: Span) -> Floats:
    if day.hours.rules.aps3_ventilated_rate == "below-14":  # after any ventilation that day
        on = ventilated(day) == 1
        low, high = day.extremes(BREATHING)
        return worse(day, low, high, 19, lambda rate: np.where(on & (rate < 14), 0, RESPIRATORY_RATE(rate)))
    rates = day.hours.series("respiratory_rate")
    slow = np.flatnonzero((rates.value >= 6) & (rates.value < 13))  # no points on a ventilator at the time
    value = rates.value.copy()
    value[slow[in_force(day.hours, "ventilation", rates.moments.take(slow), 0).highest > 0]] = 19
    window = day.of(rates.with_values(value).where(value > 0))
    return worse(day, window.lowest(), window.highest(), 19, RESPIRATORY_RATE)


def _for_gases(day: Span) -> Span:
    """mimic-code takes no gas from before admission."""
    if day.hours.rules.aps3_gases == "as-mimic-code":
        return Span(day.hours, day.rows, day.admitted, day.stop.time)
    return day


def oxygenation(day: Span) -> Floats:
    gas, pao2 = day.hours.shared(gases), day.hours.series("pao2")
    takes_gradient = (gas.ventilation == INVASIVE) & (gas.fio2 >= 50)
    if day.hours.rules.aps3_gases == "as-mimic-code":
        return _as_mimic_code(
            _for_gases(day), gas.ratio.where(takes_gradient), gas.ratio.where(gas.fio2 >= 50)
        )
    gradients = known(aa_gradients(day.hours, respiratory_quotient=1).where(takes_gradient))
    by_gradient = AA_GRADIENT(gradients.latest(pao2.moments, 0))
    return day.of(pao2.with_values(np.where(np.isnan(by_gradient), PAO2(pao2.value), by_gradient))).highest()


def _as_mimic_code(day: Span, taking_gradient: Series, on_oxygen: Series) -> Floats:
    """The highest PaO2 off the ventilator and under 50%, or else a gradient that the laboratory reported."""
    pao2, reported = day.hours.series("pao2"), day.hours.series("aa_gradient")
    unaided = ~is_intubated(day.hours, pao2.moments) & np.isnan(on_oxygen.latest(pao2.moments, 0))
    by_pao2 = PAO2(day.of(pao2.where(unaided)).highest())
    reported = reported.where(~np.isnan(taking_gradient.latest(reported.moments, 0)))
    return np.where(np.isnan(by_pao2), AA_GRADIENT(day.of(reported).highest()), by_pao2)


def acid_base(day: Span) -> Floats:
    ph = day.hours.series("ph")
    paco2 = day.hours.series("paco2").latest(ph.moments, 0)
    points = choose(PH_ROW(ph.value), [bands(paco2) for bands in PACO2_IN_ROW])
    return _for_gases(day).of(known(ph.with_values(points))).highest()


ON_DIALYSIS = chronic_disease(dialysis=1)


def creatinine(day: Span) -> Floats:
    high = np.round(day.extremes("creatinine")[1], NOISE_DECIMALS) >= 1.5
    acute = high & (day.shared(daily_urine) < 410) & (ON_DIALYSIS.points(day) != 1)
    return np.where(acute, ACUTE_RENAL_FAILURE, worse(day, *day.extremes("creatinine"), 1, CREATININE))


def _coma_by_parts(day: Span) -> tuple[Floats, Floats]:
    """Each assessment's points from its parts (NaN if they do not tell), and the fewest that it can have."""
    total, eye, verbal, motor, *_ = day.hours.shared(assessments)
    verbal = np.maximum(verbal, 1)
    shut, opened = COMA[motor.astype(int) - 1, :, verbal.astype(int) - 1].T
    has_parts = eye + verbal + motor == total.value
    points = np.where(has_parts, np.where(eye > 1, opened, shut), np.nan)
    at_least = np.where(has_parts, opened, COMA_AT_LEAST[total.value.astype(int)])
    points[total.value == 3] = COMA_AT_LEAST[3]
    points[total.value == 15] = 0
    # Where SOFA does not take a GCS as charted, it could not be assessed, which scores 0.
    points[day.hours.shared(counted_gcs).gcs.value != total.value] = 0
    return points, at_least


def coma(day: Span) -> Floats:
    points, at_least = day.shared(_coma_by_parts)
    total = day.hours.shared(assessments).total
    return day.of(total.with_values(np.where(np.isnan(points), at_least, points))).highest()


def coma_parts(day: Span) -> Floats:
    """No points of its own: it is missing where those of the GCS may be too few."""
    untold = day.hours.shared(assessments).total.where(np.isnan(day.shared(_coma_by_parts)[0]))
    return np.where(day.of(untold).count() > 0, np.nan, 0)


TABLE = ScoreTable(
    ADULTS_FIRST_DAY_BY_RULE,
    around("heart_rate", 75, "8 |40| 5 |50| 0 |100| 1 |110| 5 |120| 7 |140| 13 |155| 17"),
    around("map", 90, "23 |40| 15 |60| 7 |70| 6 |80| 0 |100| 4 |120| 7 |130| 9 |140| 10"),
    around("temperature", 38, "20 |33| 16 |33.5| 13 |34| 8 |35| 2 |36| 0 |40| 4"),
    Term("respiratory_rate", breathing),
    Term("pao2", oxygenation, (*GAS_CODES, "paco2", "aa_gradient")),
    around("hematocrit", 45.5, "3 |41| 0 |50| 3"),
    around("wbc", 11.5, "19 |1| 5 |3| 0 |20| 1 |25| 5"),
    Term("creatinine", creatinine, ("creatinine", *ON_DIALYSIS.codes)),
    urine("15 |400| 8 |600| 7 |900| 5 |1500| 4 |2000| 0 |4000| 1"),
    worst("bun", "0 |17| 2 |20| 7 |40| 11 |80| 12"),
    around("sodium", 145.5, "3 |120| 2 |135| 0 |155| 4"),
    around("albumin", 3.5, "11 |2| 6 |2.5| 0 |4.5| 4"),
    worst("bilirubin", "0 |2| 5 |3| 6 |5| 8 |8| 16"),
    around("glucose", 130, "8 |40| 9 |60| 0 |200| 3 |350| 5"),
    Term("ph", acid_base, ("ph", "paco2")),
    Term("gcs", coma, GCS_CODES),
    Term("gcs_parts", coma_parts, GCS_CODES),
)
# The equation is no part of APACHE: it is Johnson's refit of the score (thesis, Oxford).
SCORE = Scale("APS III", number=2, tables=(TABLE,), risk=lambda points: to_risk(-4.4360 + 0.04726 * points))
