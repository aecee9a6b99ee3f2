"""A2-BEST2 (doi 10.7717/peerj.16211): the risk of acute respiratory failure in an adult with asthma.

Only its four bands of risk are at hand, not its points: the total is an event, or comes from a site's table.
"""

from dataclasses import replace

import numpy as np

from windows.arrays import Floats, Mask
from windows.bands import Bands
from windows.carried_state import CarriedState
from windows.hours import Hours
from windows.rows import NUMBER
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.site_table import SitePoints
from windows.scores.spans import ADULTS_FIRST_DAY, ADULTS_NOW, Span
from windows.scores.terms import diagnosed

AT_ADMISSION = replace(ADULTS_NOW, title="at admission")
RISK = Bands("0.0137 |>4| 0.1492 |>8| 0.5740 |>11| 0.9032")  # low, moderate, high, very high
HIGHEST_TOTAL, LEAST_AGE = 13.5, 18
PREDICTORS = (
    "infected_lung_area",
    "albumin",
    "bmi",
    "income",
    "smoking",
    "steroid_delay",
    "regular_medication",
)
ASTHMA = diagnosed("asthma")


def supplied(now: Span) -> Floats:
    return now.fact("a2best2_total")


def has_a_total(hours: Hours) -> Mask:
    return ~np.isnan(hours.fact("a2best2_total")) & ~(hours.fact("age") < LEAST_AGE)


def has_asthma_or_a_total(hours: Hours) -> Mask:
    now, asthma = hours.shared(ADULTS_NOW.span), np.zeros(len(hours), bool)
    asthma[now.rows] = ASTHMA(now) == 1
    return has_a_total(hours) | asthma & ~(hours.fact("age") < LEAST_AGE)


def predictor(now: Span, name: str) -> Floats:
    """Albumin is the first of the first day, and BMI is as of that day; the others are facts."""
    day = now.hours.shared(ADULTS_FIRST_DAY.span)
    if name == "albumin":
        return day.in_every_row(CarriedState.FIRST_ALBUMIN, day.readings(name).first())[now.rows]
    if name == "bmi":
        bmi = day.fact("weight") / (day.fact("height") / 100) ** 2
        return day.in_every_row(CarriedState.FIRST_BMI, bmi)[now.rows]
    return now.fact(name)


def on_site_table(table: SitePoints) -> Scale:
    """A supplied total still holds. Without one, every predictor is needed: no band is known to be safe."""
    lines = table.points(PREDICTORS, HIGHEST_TOTAL)

    def term(name: str) -> Term:
        def points(now: Span) -> Floats:
            return np.where(np.isnan(now.shared(supplied)), lines[name](predictor(now, name)), 0)

        return Term(name, points, ("weight", "height") if name == "bmi" else (), unknown=np.nan)

    total = Term("a2best2_total", lambda now: np.nan_to_num(now.shared(supplied)))
    window = replace(
        AT_ADMISSION, reach_ms=ADULTS_FIRST_DAY.reach_ms, remembers=True, codes=("admission_diagnosis",)
    )
    return replace(
        SCORE, tables=(ScoreTable(window, total, *map(term, PREDICTORS)),), population=has_asthma_or_a_total
    )


SCORE = Scale(
    "A2-BEST2",
    number=14,
    tables=(ScoreTable(AT_ADMISSION, Term("a2best2_total", supplied)),),
    kind=NUMBER,
    needs_a_measurement=False,
    population=has_a_total,
    risk=RISK,
    on_site_table=on_site_table,
)
