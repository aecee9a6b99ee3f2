"""mSOFA: a logistic regression on the raw variables for each window of the stay."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.predictor import (
    CONSTANT,
    CoefficientPath,
    Columns,
    Explained,
    Predictor,
    Stored,
    add_in_order,
)
from windows.arrays import Array, Floats


class Covariate(Stored):
    """How a column enters the regression: as its distance from normal."""

    column: str
    normal: float
    if_null: float  # the normal value; for a drug, whose null is an unknown dose, a typical dose
    low: float  # values beyond what the fit saw count as these limits
    high: float
    spread: float = Field(gt=0)  # the unit in which fitting penalises this coefficient


class WindowLine(Stored):
    """log-odds = intercept + Σ coefficient × (value − normal), from this hour until the next window's."""

    hour: int = Field(ge=0)
    pooled: bool = False  # fitted on all hours from this one on, which had too few deaths each
    stays: int
    deaths: int
    intercept: float
    coefficients: list[float]
    # The errors are clustered by patient. One is None if its term never varied or is held at its bound.
    intercept_error: float | None = None
    standard_errors: list[float | None] | None = None


def from_normal(terms: Sequence[Covariate], columns: Columns) -> Floats:
    """The regression's inputs, as terms × rows."""
    values = np.array([columns[term.column] for term in terms], np.float64)
    normal, if_null, low, high = np.array([[t.normal, t.if_null, t.low, t.high] for t in terms]).T[..., None]
    np.copyto(values, if_null, where=np.isnan(values))
    np.clip(values, low, high, out=values)
    values -= normal
    return values


def window_at(starts: Array, hour: Array) -> Array:
    """The index of the window that serves each hour."""
    return np.maximum(np.searchsorted(starts, hour, "right") - 1, 0)


class Windowed(Predictor):
    overfits: ClassVar[bool] = False

    type: Literal["windowed"] = "windowed"
    terms: list[Covariate] = Field(min_length=1)
    windows: list[WindowLine] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if any(len(window.coefficients) != len(self.terms) for window in self.windows):
            raise ValueError("each window needs one coefficient for each term")
        if any(earlier.hour >= later.hour for earlier, later in pairwise(self.windows)):
            raise ValueError("windows must be in order of their hours")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(term.column for term in self.terms)

    @cached_property
    def starts(self) -> Array:
        return np.array([window.hour for window in self.windows], np.float64)

    @cached_property
    def table(self) -> Floats:
        """The intercept and then each coefficient, by window."""
        return np.array([[window.intercept, *window.coefficients] for window in self.windows]).T.copy()

    def explain(self, columns: Columns) -> Explained:
        by_row = self.table.take(window_at(self.starts, columns["hour"]), axis=1)
        contributions = from_normal(self.terms, columns)
        contributions *= by_row[1:]
        return Explained(add_in_order(by_row[0], contributions), contributions)

    def coefficient_paths(self, suffix: str = "") -> list[CoefficientPath]:
        unknown = [None] * len(self.terms)
        errors = np.array([[w.intercept_error, *(w.standard_errors or unknown)] for w in self.windows], float)
        named = [(CONSTANT, np.nan), *((term.column + suffix, term.normal) for term in self.terms)]
        return [
            CoefficientPath(name, self.starts.astype(np.int64), values, error, reference)
            for (name, reference), values, error in zip(named, self.table, errors.T, strict=True)
        ]

    @property
    def windowed(self) -> "Windowed":
        return self

    def with_windowed(self, windowed: "Windowed") -> "Windowed":
        return windowed
