"""The linear predictor of hospital death in ventilated ARDS (doi 10.1186/s12890-022-02057-0).

Its odds ratios are printed too coarsely to give a probability: it ranks, until a site recalibrates it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import log, nan

import numpy as np

from windows.arrays import HOUR, Floats, Mask
from windows.hours import Hours
from windows.rows import FLAG, NUMBER, ColumnKind
from windows.scores import lung_injury
from windows.scores.declaration import Detail, Scale, ScoreTable, Term
from windows.scores.lung_injury import BERLIN, onset, ventilation_began, ventilation_ended
from windows.scores.spans import ADULTS_FIRST_DAY, BREATHING, Span, day_after
from windows.scores.terms import GAS_CODES, aa_gradients, known
from windows.series import Windows

COHORT_HOURS = 48 * HOUR  # ARDS must show within this much invasive ventilation, which must last as long


def term(variable: str, statistic: Callable[[Windows], Floats], odds_ratio: float, normal: float) -> Term:
    """The paper imputes from other patients; here a missing input counts as `normal`."""
    weight = log(odds_ratio)
    return Term(variable, lambda day: weight * statistic(day.readings(variable)), unknown=weight * normal)


def highest_gradient(day: Span) -> Floats:
    return day.of(known(aa_gradients(day.hours, respiratory_quotient=0.8))).highest()


OF_THE_STAY = ScoreTable(
    ADULTS_FIRST_DAY,
    Term("age", lambda day: log(1.02) * day.fact("age"), unknown=nan),
    replace(term(BREATHING, Windows.mean, 1.04, normal=16), name="respiratory_rate"),
    term("inr", Windows.highest, 1.14, normal=1),
    term("rdw", Windows.lowest, 1.17, normal=13),
    Term(
        "aa_gradient", lambda day: log(1.002) * highest_gradient(day), (*GAS_CODES, "paco2"), log(1.002) * 10
    ),
)
OF_VENTILATION = ScoreTable(
    day_after("ventilation", ventilation_began, lung_injury.CODES),
    term("temperature", Windows.mean, 0.70, normal=37),
    term("lactate", Windows.highest, 1.15, normal=1),
    term("bun", Windows.lowest, 1.02, normal=14),
    term("wbc", Windows.lowest, 1.03, normal=7.5),
)


def _severities_met(hours: Hours) -> Floats:
    limit = hours.shared(ventilation_began) + COHORT_HOURS
    met: Floats = np.sum([hours.shared(onset(severity)) <= limit for severity in BERLIN], axis=0, dtype=float)
    return met


def may_be_in_the_cohort(hours: Hours) -> Mask:
    """From the first gas that meets the definition, unless ventilation has ended too soon."""
    too_short = hours.shared(ventilation_ended) < hours.shared(ventilation_began) + COHORT_HOURS + HOUR
    return (hours.shared(_severities_met) > 0) & ~too_short


def details(hours: Hours) -> Iterator[Detail]:
    yield "severity", hours.shared(_severities_met) - 1, ColumnKind("word", tuple(BERLIN))
    yield "cohort", hours.end >= hours.shared(ventilation_began) + COHORT_HOURS, FLAG


SCORE = Scale(
    "ARDS model",
    number=13,
    tables=(OF_THE_STAY, OF_VENTILATION),
    constant=log(205.66),
    kind=NUMBER,
    population=may_be_in_the_cohort,
    details=details,
)
