"""Labelled rows as the plain arrays that the fits work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from windows.arrays import Array, Floats, Mask
from windows.features import feature_of

if TYPE_CHECKING:
    import pandas as pd


def codes_behind(column: str) -> tuple[str, ...]:
    """The codes of the events that a column is computed from."""
    return feature_of(column).codes


@dataclass(frozen=True)
class Cases:
    columns: dict[str, Array]  # with `hour`
    died: Floats
    stay: Array  # numbered from 0, like the patients
    patient: Array
    # Rows that share a base rate: one source, outcome and set of unrecorded codes. The model takes
    # the base rate of site 0, which has the most deaths.
    site: Array
    unrecorded: Sequence[frozenset[str]] = (frozenset(),)  # the codes that each site never supplies
    other_outcome: tuple[int, ...] = ()  # the sites whose label is not the same death as that of site 0

    def __len__(self) -> int:
        return len(self.died)

    @property
    def hour(self) -> Array:
        return self.columns["hour"]

    def take(self, which: Array) -> "Cases":
        columns = {name: values[which] for name, values in self.columns.items()}
        labels = (self.died, self.stay, self.patient, self.site)
        died, stay, patient, site = (values[which] for values in labels)
        return replace(self, columns=columns, died=died, stay=stay, patient=patient, site=site)

    def with_columns(self, names: Sequence[str], values: Array) -> "Cases":
        return replace(self, columns={"hour": self.hour, **dict(zip(names, values, strict=True))})

    def count(self, rows: Array | slice = slice(None)) -> tuple[int, int]:
        """The stays among these rows, and how many of them died."""
        first = np.diff(self.stay[rows], prepend=-1) != 0  # a stay's rows stand together
        return int(first.sum()), int(self.died[rows][first].sum())

    def folds(self, count: int) -> Array:
        """Each row's fold for cross-validation, by patient and with deaths spread evenly."""
        died = np.bincount(self.patient, self.died) > 0
        fold: Array = np.argsort(np.argsort(~died, kind="stable"))[self.patient] % count
        return fold

    def records(self, column: str) -> Mask:
        """The rows whose source supplies this column."""
        return np.array([codes.isdisjoint(codes_behind(column)[:1]) for codes in self.unrecorded])[self.site]

    def filled_in(self) -> dict[str, Array]:
        """The columns, with what a source never supplies drawn at random from the other sources' rows.

        A learner that cannot leave a column out for some rows then learns nothing from its absence.
        """
        random, columns = np.random.default_rng(0), dict(self.columns)
        for column, values in self.columns.items():
            if (recorded := self.records(column)).any() and not recorded.all():
                columns[column] = np.where(recorded, values, random.choice(values[recorded], len(values)))
        return columns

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
        examples = np.unique(site, return_index=True)[1][by_deaths]
        outcomes = table["died_in"].iloc[examples].to_numpy()
        return cls(
            columns={name: table[name].to_numpy() for name in ("hour", *inputs)},
            died=died,
            stay=stay,
            patient=table["patient_id"].factorize(sort=True)[0],
            site=np.argsort(by_deaths)[site],
            unrecorded=[frozenset(lacks.iloc[row].split()) for row in examples],
            other_outcome=tuple(np.flatnonzero(outcomes != outcomes[0]).tolist()),
        )
