"""An additive model: one piecewise-linear curve for each column, read off and summed."""

from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.predictor import Columns, Explained, Grouped, Stored, add_in_order
from windows.arrays import Floats

LATE_HOUR = 48


class Curve(Stored):
    """Straight between its knots, and level beyond them."""

    column: str
    knots: list[float] = Field(min_length=1)
    values: list[float]
    if_null: float

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.values) != len(self.knots) or any(a >= b for a, b in pairwise(self.knots)):
            raise ValueError("a curve needs rising knots, and a value for each")
        return self

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        return np.array(self.knots), np.array(self.values)

    def at(self, columns: Columns) -> Floats:
        values = columns[self.column]
        return np.where(np.isnan(values), self.if_null, np.interp(values, *self._points))


def lateness(hour: Floats, turns_from: int = 0) -> Floats:
    return (np.clip(hour, turns_from, LATE_HOUR) - turns_from) / (LATE_HOUR - turns_from)


class Curves(Grouped):
    """Each column's curve turns gradually from its early shape into its late one, until `LATE_HOUR`."""

    type: Literal["curves"] = "curves"
    early: list[Curve] = Field(min_length=1)
    late: list[Curve]
    turns_from: int = Field(default=0, ge=0, lt=LATE_HOUR)  # the last hour of the early shape

    @model_validator(mode="after")
    def _is_paired(self) -> Self:
        if self.reads != [curve.column for curve in self.late]:
            raise ValueError("the early and late curves must be of the same columns")
        return self

    @property
    def reads(self) -> list[str]:
        return [curve.column for curve in self.early]

    def explain(self, columns: Columns) -> Explained:
        late_share = lateness(columns["hour"], self.turns_from)
        credits = np.zeros((len(self.variables) + 1, len(late_share)))
        for place, early, late in zip(self.places, self.early, self.late, strict=True):
            credits[place] += (1 - late_share) * early.at(columns) + late_share * late.at(columns)
        return Explained(add_in_order(credits[-1], credits[:-1]), credits[:-1])
