"""The richer kinds: the mean of some predictors, with each variable's part in it weighted by window."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.curves import Curves
from coefficients.model.network import Rectifiers
from coefficients.model.predictor import CoefficientPath, Columns, Explained, Predictor
from coefficients.model.trees import Trees
from coefficients.model.windowed import Windowed, window_at
from windows.arrays import Floats
from windows.catalogue import DRUGS

BASELINE = "baseline"  # the part of the log-odds that no variable accounts for
Member = Annotated[Curves | Trees | Rectifiers, Field(discriminator="type")]


def variables_of(members: Sequence[Member]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(variable for member in members for variable in member.variables))


class Blend(Predictor):
    """The mean log-odds of its members, in which `weights` scales each variable's part."""

    coefficients_are_weights: ClassVar[bool] = True

    type: Literal["blend"] = "blend"
    members: list[Member] = Field(min_length=1)
    weights: Windowed  # of the variables and then the baseline: what a live refit adjusts
    # Monotone trees stay monotone only as a whole. So if this is false, they count toward the baseline.
    splits_trees: bool = True

    @model_validator(mode="after")
    def _weighs_every_variable(self) -> Self:
        if self.weights.inputs != (*self.variables, BASELINE):
            raise ValueError("the weights must be of the members' variables and the baseline")
        return self

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for member in self.members for column in member.inputs))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.members)

    @cached_property
    def columns_of(self) -> dict[str, list[str]]:
        names = {column: name for member in self.members for column, name in member.variable_of.items()}
        return {name: [c for c in self.inputs if names.get(c, c) == name] for name in self.variables}

    def windowed_inputs(self, columns: Columns) -> Columns:
        """Each variable's part of the members' mean log-odds, and the baseline."""
        return self._parts(columns)[0]

    def _parts(self, columns: Columns) -> tuple[Columns, Floats]:
        """The inputs of `weights`, and what each variable adds to the baseline through trees."""
        parts = {name: np.zeros(len(columns["hour"])) for name in self.weights.inputs}
        unsplit = {name: np.zeros(len(columns["hour"])) for name in self.variables}
        for member in self.members:
            log_odds, contributions = member.explain(columns)
            for name, contribution in zip(member.variables, contributions, strict=True):
                if self.splits_trees or member.type != "trees":
                    parts[name] += contribution
                    log_odds -= contribution
                else:
                    unsplit[name] += contribution
            parts[BASELINE] += log_odds
        means = {name: part / len(self.members) for name, part in parts.items()}
        return {"hour": columns["hour"]} | means, np.array(list(unsplit.values())) / len(self.members)

    def itemise(self, columns: Columns) -> Explained:
        parts, unsplit = self._parts(columns)
        log_odds, contributions = self.weights.explain(parts)
        contributions[:-1] += (
            unsplit * self.weights.table[-1, window_at(self.weights.starts, columns["hour"])]
        )
        return Explained(log_odds, contributions[:-1])

    def explain(self, columns: Columns) -> Explained:
        log_odds, contributions = self.itemise(columns)
        # A missing measurement can move the risk, but it is no finding to act on, so it is no driver.
        for (variable, evidence), contribution in zip(self.columns_of.items(), contributions, strict=True):
            if variable not in DRUGS:
                contribution[np.isnan([columns[column] for column in evidence]).all(axis=0)] = 0
        return Explained(log_odds, contributions)

    def coefficient_paths(self) -> list[CoefficientPath]:
        return self.weights.coefficient_paths(" weight")

    @property
    def windowed(self) -> Windowed:
        return self.weights

    def with_windowed(self, windowed: Windowed) -> "Blend":
        return Blend(members=self.members, weights=windowed, splits_trees=self.splits_trees)
