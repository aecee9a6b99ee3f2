"""What every kind of equation offers."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from windows.arrays import Array, Floats

Columns = Mapping[str, Array]
_ROWS_AT_ONCE = 4096


class Stored(BaseModel):
    """A part of a model file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Explained(NamedTuple):
    log_odds: Floats
    contributions: Floats  # variables × rows: what each of `Predictor.variables` adds to the log-odds


class Predictor(Stored):
    """A row's result must not depend on its batch by a single bit, as the stream must equal the file.

    So sum with `add_in_order`: `@` and `sum` group their additions by the shape of the batch.
    """

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns that it reads, besides `hour`."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The names under which it reports drivers."""
        return self.inputs

    @abstractmethod
    def explain(self, columns: Columns) -> Explained:
        """Takes float columns, with NaN for unmeasured."""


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
