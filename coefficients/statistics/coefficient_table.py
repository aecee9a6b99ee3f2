"""A model's coefficients, over time and as a table."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from coefficients.model.blend import Blend
from coefficients.model.developed import Developed, Regression
from coefficients.model.model import Model, Recalibration
from coefficients.model.published import Published
from coefficients.model.windowed import Windowed, window_at
from coefficients.statistics.sample import Z95
from coefficients.statistics.transitions import Course

CONSTANT = "constant"
WEIGHT = " weight"  # a richer model's coefficient multiplies a variable's curves, not its value


def _windowed(predictor: Windowed, suffix: str = "") -> list[Course]:
    terms, windows = predictor.terms, predictor.windows
    errors = [[w.intercept_error, *(w.standard_errors or [None] * len(terms))] for w in windows]
    each = zip(
        (CONSTANT, *(term.column + suffix for term in terms)),
        predictor.table,
        np.array(errors, np.float64).T,
        (np.nan, *(term.normal for term in terms)),
        strict=True,
    )
    hours = predictor.starts.astype(np.int64)
    return [Course(name, hours, values, error, reference) for name, values, error, reference in each]


def _steady(intercept: float, terms: Iterable[tuple[str, float, float]]) -> list[Course]:
    """From each variable's name, coefficient and reference."""
    return [
        Course(name, np.zeros(1, np.int64), np.array([value]), np.array([np.nan]), reference)
        for name, value, reference in ((CONSTANT, intercept, np.nan), *terms)
    ]


def fitted_courses(model: Model | None) -> list[Course]:
    """The constant and then each coefficient, before any recalibration. Empty if the model has none."""
    match model and model.predictor:
        case Windowed() as windowed:
            return _windowed(windowed)
        case Blend(weights=weights):
            return _windowed(weights, WEIGHT)
        case Developed(equation=Regression() as equation, given=given):
            typical = (variable.typical for variable in given.variables)
            return _steady(equation.intercept, zip(given.names, equation.coefficients, typical, strict=True))
        case Published(column=column, reads=reads):
            return _steady(0, [(f"logit({column})" if reads == "risk" else column, 1, 0)])
    return []


def _recalibrated(courses: list[Course], lines: Recalibration) -> list[Course]:
    hours = np.union1d(courses[0].hours, lines.starts[1:])
    window, slope = window_at(courses[0].hours, hours), lines.at(hours)[1]
    table = lines.fold_into(np.array([course.values[window] for course in courses]), hours)
    return [
        replace(course, hours=hours, values=values, errors=course.errors[window] * abs(slope))
        for course, values in zip(courses, table, strict=True)
    ]


def coefficient_table(model: Model | None) -> pd.DataFrame:
    """As served: log-odds = constant + Σ coefficient × (value − reference), from each hour on."""
    courses = fitted_courses(model)
    if courses and model and model.recalibration:
        courses = _recalibrated(courses, model.recalibration)
    kinds = {"hour": int, "variable": str, "coefficient": float, "standard_error": float, "reference": float}
    table = pd.DataFrame(
        [
            (hour, course.variable, value, error, course.reference)
            for course in courses
            for hour, value, error in zip(course.hours, course.values, course.errors, strict=True)
        ],
        columns=list(kinds),
    ).astype(kinds)
    margin = Z95 * table["standard_error"]
    table = table.assign(low=table["coefficient"] - margin, high=table["coefficient"] + margin)
    return table.sort_values("hour", kind="stable")
