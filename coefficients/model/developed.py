"""The equations that `msofa develop` builds: a regression, a point score, a network or trees."""

from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.candidates import TABLE_ONLY, Condition, Inputs, ModelVariable, Origin
from coefficients.model.predictor import (
    CONSTANT,
    CoefficientPath,
    Columns,
    Explained,
    Predictor,
    Stored,
    add_in_order,
)
from coefficients.model.trees import Trees
from windows.arrays import Floats


class Regression(Stored):
    """log-odds = intercept + Σ coefficient × (value − typical)."""

    type: Literal["regression"] = "regression"
    intercept: float
    coefficients: list[float]

    def fits(self, inputs: Inputs) -> bool:
        return len(self.coefficients) == len(inputs.variables)

    def explain(self, inputs: Inputs, values: Floats) -> Explained:
        contributions = (values - inputs.each("typical")) * np.array(self.coefficients)[:, None]
        return Explained(add_in_order(np.full(values.shape[1], self.intercept), contributions), contributions)


class Categories(Stored):
    cuts: list[float]  # a value equal to a cut is in the category below it
    points: list[float]

    @model_validator(mode="after")
    def _has_points_for_each(self) -> Self:
        if len(self.points) != len(self.cuts) + 1 or any(a >= b for a, b in pairwise(self.cuts)):
            raise ValueError("cuts must rise, with points for each category between and around them")
        return self


class Points(Stored):
    """log-odds = intercept + per_point × the total."""

    type: Literal["points"] = "points"
    intercept: float
    per_point: float
    categories: list[Categories]

    def fits(self, inputs: Inputs) -> bool:
        return len(self.categories) == len(inputs.variables)

    def points(self, values: Floats) -> Floats:
        each = zip(self.categories, values, strict=True)
        points = [np.take(c.points, np.searchsorted(c.cuts, row)) for c, row in each]
        return np.array(points).reshape(values.shape)

    def explain(self, inputs: Inputs, values: Floats) -> Explained:
        points = self.points(values)  # halves add exactly, so equal totals have equal risks
        return Explained(self.intercept + self.per_point * points.sum(axis=0), self.per_point * points)


class HiddenUnit(Stored):
    bias: float
    weights: list[float]
    output: float


def squash(inputs: Inputs, values: Floats) -> Floats:
    """Linear near the typical value and logarithmic far from it, as labs have long tails."""
    return np.arcsinh(inputs.standardise(values))


class Network(Stored):
    """One hidden layer of tanh units. A variable is credited with what making it typical would take away."""

    type: Literal["network"] = "network"
    intercept: float
    units: list[HiddenUnit] = Field(min_length=1)

    def fits(self, inputs: Inputs) -> bool:
        return all(len(unit.weights) == len(inputs.variables) for unit in self.units)

    def explain(self, inputs: Inputs, values: Floats) -> Explained:
        squashed = squash(inputs, values)
        log_odds, contributions = np.full(values.shape[1], self.intercept), np.zeros(values.shape)
        for unit in self.units:
            terms = squashed * np.array(unit.weights)[:, None]
            total = add_in_order(np.full(values.shape[1], unit.bias), terms)
            activation = np.tanh(total)
            log_odds += unit.output * activation
            contributions += unit.output * (activation - np.tanh(total - terms))
        return Explained(log_odds, contributions)


class Branches(Stored):
    type: Literal["branches"] = "branches"
    trees: Trees

    def fits(self, inputs: Inputs) -> bool:
        return self.trees.variables == tuple(self.trees.columns) == inputs.names

    def explain(self, inputs: Inputs, values: Floats) -> Explained:
        return self.trees.explain(dict(zip(inputs.names, values, strict=True)))


Equation = Annotated[Regression | Points | Network | Branches, Field(discriminator="type")]


class TableLayout(Stored):
    """The headers that had these roles in the table that a model was developed on."""

    outcome: str
    id: str | None = None
    time: str | None = None
    age: Origin | None = None  # it is part of how the model knows its training patients again


class Developed(Predictor):
    """An equation with the variables that it reads and the stays that it is for."""

    is_hourly: ClassVar[bool] = False

    type: Literal["developed"] = "developed"
    hour: int = Field(ge=0)  # at which the training stays were summarised
    population: list[Condition] = Field(default_factory=list)  # what they were chosen by
    layout: TableLayout | None = None
    given: Inputs
    equation: Equation

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.equation.fits(self.given):
            raise ValueError("the equation does not have one term for each variable")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.column for variable in self.given.variables))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.given.names

    @property
    def columns_of(self) -> dict[str, list[str]]:
        return {variable.name: [variable.column] for variable in self.given.variables}

    @property
    def unservable(self) -> list[str]:
        """The variables that only a table can supply."""
        return [variable.name for variable in self.given.variables if variable.column.startswith(TABLE_ONLY)]

    def explain(self, columns: Columns) -> Explained:
        return self.equation.explain(self.given, self.given.filled(columns))

    @property
    def fixed_hour(self) -> int:
        return self.hour

    @property
    def conditions(self) -> list[Condition]:
        return self.population

    @property
    def table_layout(self) -> TableLayout | None:
        return self.layout

    @property
    def chosen_variables(self) -> list[ModelVariable]:
        return self.given.variables

    def coefficient_paths(self) -> list[CoefficientPath]:
        if not isinstance(self.equation, Regression):
            return []
        terms = zip(self.given.variables, self.equation.coefficients, strict=True)
        paths = [CoefficientPath.steady(variable.name, value, variable.typical) for variable, value in terms]
        return [CoefficientPath.steady(CONSTANT, self.equation.intercept), *paths]
