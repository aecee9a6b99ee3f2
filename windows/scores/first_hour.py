"""The inputs of the PIM family: first values, from first contact until an hour after admission."""

from collections.abc import Callable

import numpy as np

from windows.arrays import HOUR, Floats
from windows.limits import FIO2_HOLDS
from windows.scores.declaration import Term
from windows.scores.spans import BEFORE_ADMISSION, Span
from windows.scores.terms import admission_type, by_word, fact_in_words, known, ventilation

UNKNOWN_SBP = 120.0
_BOTH_FIXED = by_word("pupils", {"both_fixed": 1})
_SURGICAL = admission_type(scheduled_surgery=1, unscheduled_surgery=1)


def _first_hour(day: Span) -> Span:
    since = day.stop.time - day.admitted + BEFORE_ADMISSION + 1
    contact = day.hours.series("first_contact").over(day.stop, since).first_time()
    start = np.fmin(contact, day.admitted).astype(np.int64)
    return Span(day.hours, day.rows, start, np.minimum(day.stop.time, day.admitted + HOUR))


def _first(day: Span, variable: str) -> Floats:
    return day.shared(_first_hour).readings(variable).first()


def fixed_pupils(coefficient: float) -> Term:
    """Both over 3 mm and fixed."""
    return Term("pupils", lambda day: coefficient * _BOTH_FIXED(_first(day, "pupils")))


def elective(coefficient: float) -> Term:
    return admission_type(scheduled_surgery=coefficient, scheduled_medical=coefficient)


def ventilated(coefficient: float) -> Term:
    """At any time in the first hour, by tube or by mask."""
    return Term("ventilation", lambda day: coefficient * np.sign(day.shared(_first_hour).shared(ventilation)))


def absolute_base_excess(coefficient: float) -> Term:
    return Term("base_excess", lambda day: coefficient * np.abs(_first(day, "base_excess")))


def fio2_over_pao2(coefficient: float, unknown: float = 0) -> Term:
    """100 x FiO2 (a fraction) / PaO2 (mmHg). A gas without an FiO2 is unknown, not on room air."""

    def points(day: Span) -> Floats:
        pao2 = day.hours.series("pao2")
        ratios = pao2.with_values(day.hours.series("fio2").latest(pao2.moments, FIO2_HOLDS) / pao2.value)
        return coefficient * day.shared(_first_hour).of(known(ratios)).first()

    return Term("pf_ratio", points, ("pao2", "fio2"), coefficient * unknown)


def systolic(term: Callable[[Floats], Floats]) -> Term:
    return Term("sbp", lambda day: term(_first(day, "sbp")), unknown=term(np.array([UNKNOWN_SBP])).item())


def recovery(**coefficients: float) -> Term:
    """Recovery from a procedure as the main reason. Unless told, a surgical admission is non-cardiac."""
    return Term(
        "procedure",
        fact_in_words("procedure", **coefficients).points,
        ("procedure", *_SURGICAL.codes),
        lambda day: coefficients["noncardiac"] * np.nan_to_num(_SURGICAL.points(day)),
    )


def diagnosis(points: Callable[[Span], Floats]) -> Term:
    return Term("admission_diagnosis", points)
