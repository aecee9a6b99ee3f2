"""The one interface of every equation that a model can hold. Other code never tests a predictor's type."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from windows.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from coefficients.model.candidates import Condition, ModelVariable
    from coefficients.model.developed import TableLayout
    from coefficients.model.windowed import Windowed

Columns = Mapping[str, Array]
CONSTANT = "constant"  # the name of the intercept among the coefficients
_ROWS_AT_ONCE = 4096


class Stored(BaseModel):
    """A part of a model file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Explained(NamedTuple):
    log_odds: Floats
    contributions: Floats  # variables × rows: what each of `Predictor.variables` adds to the log-odds


@dataclass(frozen=True)
class CoefficientPath:
    """One variable's coefficient by hour, in log-odds per unit. An error that is not known is NaN."""

    variable: str
    hours: Ints
    values: Floats
    errors: Floats
    reference: float = 0.0  # the coefficient multiplies the variable's distance from this

    @classmethod
    def steady(cls, variable: str, value: float, reference: float = np.nan) -> Self:
        return cls(variable, np.zeros(1, np.int64), np.array([value]), np.array([np.nan]), reference)


class Predictor(Stored):
    """Turns columns into log-odds. A new one needs `inputs`, `explain` and a place in `AnyPredictor`.

    A row's result must be the same to the bit in any batch, because the stream must equal the file.
    So sum with `add_in_order`: `@` and `sum` group their additions by the shape of the batch.
    """

    is_hourly: ClassVar[bool] = True  # it was fitted on every hour of adults' stays, not on one row a stay
    overfits: ClassVar[bool] = True  # it fits its training patients much better than new ones
    coefficients_are_weights: ClassVar[bool] = False  # they multiply a variable's curves, not its value

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns that it reads, besides `hour`."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The names under which it reports drivers."""
        return self.inputs

    @property
    def columns_of(self) -> dict[str, list[str]]:
        """The inputs behind each of the `variables`."""
        return {name: [name] for name in self.inputs}

    @abstractmethod
    def explain(self, columns: Columns) -> Explained:
        """Takes float columns, with NaN for unmeasured."""

    def itemise(self, columns: Columns) -> Explained:
        """Like `explain`, but it also credits a variable with what it adds by being unmeasured."""
        return self.explain(columns)

    @property
    def published_score(self) -> str | None:
        """The score that it passes on, if it is one. The engine then computes that score as its input."""
        return None

    @property
    def required_column(self) -> str:
        """A row has no risk where this column is null."""
        return "sofa"

    @property
    def fixed_hour(self) -> int | None:
        """The one hour of the stay that it was made for, if there is one."""
        return None

    @property
    def conditions(self) -> "list[Condition]":
        """What the stays that it is for have in common."""
        return []

    @property
    def table_layout(self) -> "TableLayout | None":
        """The layout of the site's table that it was developed on."""
        return None

    @property
    def chosen_variables(self) -> "list[ModelVariable]":
        """The variables that `msofa develop` chose for it, each with its origin and limits."""
        return []

    def coefficient_paths(self) -> list[CoefficientPath]:
        """The constant and then each coefficient. An equation without coefficients gives none."""
        return []

    @property
    def windowed(self) -> "Windowed | None":
        """The regressions that a live refit adjusts. An equation without them cannot be refitted."""
        return None

    def windowed_inputs(self, columns: Columns) -> Columns:
        """The columns that `windowed` reads."""
        return columns

    def with_windowed(self, windowed: "Windowed") -> "Predictor":
        """The same equation with refitted regressions."""
        raise NotImplementedError(f"{type(self).__name__} cannot be refitted")


class Grouped(Predictor):
    """A predictor that credits several columns to one variable, as `gcs_last` and `gcs_mean` to `gcs`."""

    variable_of: dict[str, str] = Field(default_factory=dict)

    @property
    @abstractmethod
    def reads(self) -> list[str]:
        """The column of each of its terms. It may be `hour`, and may recur."""

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for column in self.reads if column != "hour"))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.variable_of.get(column, column) for column in self.inputs))

    @property
    def columns_of(self) -> dict[str, list[str]]:
        return {
            name: [c for c in self.inputs if self.variable_of.get(c, c) == name] for name in self.variables
        }

    @cached_property
    def places(self) -> list[int]:
        """Each term's index into `variables`. The hour is no driver, and has the place after the last."""
        index = {name: place for place, name in enumerate(self.variables)}
        return [index.get(self.variable_of.get(column, column), len(index)) for column in self.reads]


def in_parts(columns: Columns, inputs: Iterable[str]) -> list[Columns]:
    """At least one part, each small enough for its arrays to stay in the processor's cache."""
    needed = {name: np.asarray(columns[name], np.float64) for name in ("hour", *inputs)}
    return [
        {name: values[start : start + _ROWS_AT_ONCE] for name, values in needed.items()}
        for start in range(0, max(len(needed["hour"]), 1), _ROWS_AT_ONCE)
    ]


def add_in_order(start: Floats, terms: Iterable[Floats]) -> Floats:
    total = np.array(start, np.float64)
    for term in terms:
        total += term
    return total
