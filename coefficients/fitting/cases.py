"""Labelled rows as the plain arrays that the fits work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from windows.arrays import Array, Floats
from windows.features import Feature, parse_feature

if TYPE_CHECKING:
    import pandas as pd


def codes_behind(column: str) -> tuple[str, ...]:
    """The codes of the events that a column is computed from."""
    return (parse_feature(column) or Feature(column)).codes


@dataclass(frozen=True)
class Cases:
    columns: dict[str, Array]  # with `hour`
    died: Floats
    stay: Array  # numbered from 0, like the patients
    patient: Array
    # Rows that share a base rate: one source, outcome and set of unrecorded codes. The model takes
    # the base rate of site 0, which has the most deaths.
    site: Array

    def __len__(self) -> int:
        return len(self.died)

    @property
    def hour(self) -> Array:
        return self.columns["hour"]

    def take(self, which: Array) -> "Cases":
        columns = {name: values[which] for name, values in self.columns.items()}
        return Cases(columns, self.died[which], self.stay[which], self.patient[which], self.site[which])

    def with_columns(self, names: Sequence[str], values: Array) -> "Cases":
        return replace(self, columns={"hour": self.hour, **dict(zip(names, values, strict=True))})

    def count(self, rows: Array | slice = slice(None)) -> tuple[int, int]:
        """The stays among these rows, and how many of them died."""
        stay = self.stay[rows]
        return len(np.unique(stay)), len(np.unique(stay[self.died[rows] > 0]))

    def site_indicators(self) -> Floats:
        """Sites × rows, for all sites but the model's own."""
        indicators: Floats = (self.site == np.arange(1, self.site.max(initial=0) + 1)[:, None]).astype(float)
        return indicators

    @classmethod
    def of(cls, table: "pd.DataFrame", inputs: Sequence[str]) -> "Cases":
        died = table["died"].to_numpy(np.float64)
        stay = table.groupby(["source", "stay_id"], observed=True).ngroup().to_numpy()
        codes = {code for name in inputs for code in codes_behind(name)}
        lacks = (
            table["unrecorded"]
            .astype("category")
            .map(lambda text: " ".join(sorted(codes & set(text.split()))))
        )
        site = table.groupby(["source", "died_in", lacks], observed=True).ngroup().to_numpy()
        first = np.unique(stay, return_index=True)[1]
        by_deaths = np.argsort(-np.bincount(site[first], died[first]), kind="stable")
        return cls(
            columns={name: table[name].to_numpy() for name in ("hour", *inputs)},
            died=died,
            stay=stay,
            patient=table["patient_id"].factorize()[0],
            site=np.argsort(by_deaths)[site],
        )
