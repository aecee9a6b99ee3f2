"""The variables of a developed model: where each comes from, its limits, and what stands in for a null."""

import operator
from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.predictor import Columns, Stored, add_in_order
from windows.arrays import Floats, Mask

# Starts the name of a table's column that events cannot supply, so that it never passes for one of the rows'.
TABLE_ONLY = "table:"
Sign = Literal["<=", ">=", "!=", "<", ">", "="]
SIGNS: dict[Sign, Callable[[Floats, float], Mask]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


class Origin(Stored):
    """How a column was made from a site's table: (summary of the header's values + offset) × factor."""

    header: str
    summary: str | None = None  # first, last, min, max or mean; None with one row a patient
    word: str | None = None  # the column is 1 for this word and 0 for any other
    offset: float = 0
    factor: float = 1


class Condition(Stored):
    """One test of the stays that a model is for."""

    column: str
    sign: Sign
    value: float  # in the column's unit
    origin: Origin | None = None

    def holds(self, values: Floats) -> Mask:
        """A null meets no condition."""
        return SIGNS[self.sign](values, self.value) & ~np.isnan(values)

    def __str__(self) -> str:
        return f"{self.column.removeprefix(TABLE_ONLY)} {self.sign} {self.value:g}"


class Candidate(Stored):
    """A column, or one category of it, that a developed model may use."""

    name: str
    column: str
    equals: float | None = None  # it is 1 where the column has this code, and 0 where it has another
    origin: Origin | None = None

    def read(self, columns: Columns) -> Floats:
        values = np.asarray(columns[self.column], np.float64)
        return values if self.equals is None else np.where(np.isnan(values), np.nan, values == self.equals)


class ModelVariable(Candidate):
    """A candidate with the typical value and the limits that it had in training."""

    yes_or_no: bool = False
    typical: float  # the training median
    low: float  # values beyond count as these limits
    high: float
    spread: float = Field(gt=0)


class ChainedEquation(Stored):
    """One step of the imputation, on values in spreads from typical."""

    target: int = Field(ge=0)
    intercept: float
    coefficients: dict[int, float]


class Inputs(Stored):
    """A null starts as the typical value, and the chain, if there is one, then refines it."""

    variables: list[ModelVariable]
    chain: list[ChainedEquation] = Field(default_factory=list)

    @model_validator(mode="after")
    def _chain_knows_its_variables(self) -> Self:
        if any(not 0 <= at < len(self.variables) for s in self.chain for at in (s.target, *s.coefficients)):
            raise ValueError("an imputation names a variable that is not listed")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    def each(self, field: str) -> Floats:
        """One field of every variable, as a column."""
        return np.array([getattr(variable, field) for variable in self.variables], np.float64)[:, None]

    def standardise(self, values: Floats) -> Floats:
        return (values - self.each("typical")) / self.each("spread")

    def read(self, columns: Columns) -> Floats:
        """Variables × rows, within their limits and with their nulls."""
        shape = len(self.variables), len(columns["hour"])
        values = np.array([variable.read(columns) for variable in self.variables]).reshape(shape)
        return np.asarray(np.clip(values, self.each("low"), self.each("high")))

    def filled(self, columns: Columns) -> Floats:
        values = self.read(columns)
        null = np.isnan(values)
        imputed = np.where(null, 0, self.standardise(values))
        lowest, highest = self.standardise(self.each("low")), self.standardise(self.each("high"))
        for step in self.chain:
            rows = np.flatnonzero(null[step.target])
            terms = (weight * imputed[source, rows] for source, weight in step.coefficients.items())
            guess = add_in_order(np.full(len(rows), step.intercept), terms)
            imputed[step.target, rows] = np.clip(guess, lowest[step.target], highest[step.target])
        return np.where(null, self.each("typical") + imputed * self.each("spread"), values)
