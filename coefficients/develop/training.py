"""What every method is given, and what it gives back. No method sees the held-out patients while it fits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from coefficients.model.candidates import Inputs
from coefficients.model.developed import Developed, Equation, Regression
from coefficients.model.predictor import Columns
from coefficients.model.split import assign_folds
from coefficients.statistics.sample import Outcomes
from windows.arrays import Array, Floats, Ints, Mask

FOLDS = 5
Step = TypeVar("Step")


def _silent(label: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Settings:
    hour: int = 24
    seed: int = 0
    predictors_named: bool = False  # the user chose the candidates, so `points` keeps them all
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    splits: int = 5  # the whole method is repeated with this many seeds, from `seed` on
    bootstrap: int = 1000
    evolutions: int = 300
    scope: str = ""  # in words, for a card that is read apart from its report: what it predicts, and for whom
    progress: Callable[[str, int, int], None] = _silent

    def within(self, stage: str) -> "Settings":
        """The same settings, with this stage named in front of each step of progress."""
        return replace(
            self, progress=lambda step, done, total: self.progress(f"{stage}: {step}", done, total)
        )


@dataclass(frozen=True)
class StayTable:
    """A labelled table with one row a stay."""

    table: pd.DataFrame

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.died, self.table["patient_id"].factorize()[0])

    @cached_property
    def died(self) -> Mask:
        return self.table["died"].to_numpy(bool)

    @cached_property
    def columns(self) -> Columns:
        return {str(name): values.to_numpy() for name, values in self.table.select_dtypes("number").items()}

    def assign_folds(self, count: int, shuffle: str) -> Array:
        """Each stay's fold, by patient and with the deaths spread evenly. `shuffle` seeds the order."""
        return assign_folds(self.table, count, shuffle)

    def held_out(self, shuffle: str) -> Mask:
        """30% of the patients, as in the ARDS and COVID studies."""
        return np.isin(self.assign_folds(10, shuffle), (1, 4, 7))


@dataclass(frozen=True)
class Training(StayTable):
    """The training stays, with the variables and settings that every method is given."""

    inputs: Inputs  # the candidates that passed screening
    settings: Settings

    @cached_property
    def values(self) -> Floats:
        """Variables × stays, with the typical value for a null."""
        return self.inputs.filled(self.columns)

    @cached_property
    def folds(self) -> list[tuple[Ints, Ints]]:
        """The rows to fit on and to validate on, for tuning."""
        fold_of = self.assign_folds(FOLDS, f"folds {self.settings.seed}")
        return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(FOLDS)]

    def only(self, chosen: Sequence[int] | Ints) -> Inputs:
        return Inputs(variables=[self.inputs.variables[at] for at in chosen])

    def predictor(self, inputs: Inputs, equation: Equation) -> Developed:
        return Developed(hour=self.settings.hour, given=inputs, equation=equation)

    def regression(self, inputs: Inputs, intercept: float, coefficients: Floats) -> Developed:
        """From an equation on the values as they are."""
        centred = intercept + float(coefficients @ inputs.each("typical")[:, 0])
        return self.predictor(inputs, Regression(intercept=centred, coefficients=coefficients.tolist()))

    def base_rate(self) -> Developed:
        """For when no variable tells the outcomes apart."""
        return self.regression(self.only([]), np.log(self.died.sum() / (~self.died).sum()), np.empty(0))

    def steps(self, label: str, steps: Sequence[Step]) -> Iterator[Step]:
        """Shows progress through them."""
        try:
            for done, step in enumerate(steps):
                self.settings.progress(label, done, len(steps))
                yield step
        finally:
            self.settings.progress(label, len(steps), len(steps))


@dataclass(frozen=True)
class MethodResult:
    predictors: dict[str, Developed]  # by name; the first is the method's result
    restrained: bool = field(default=False, kw_only=True)  # its regression needed a ridge penalty
