"""Labelled rows with the scores to be judged on them, and the ways to take one row a stay."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coefficients.model.model import Model
from coefficients.statistics.assessment import Ranking, ScoreValues, rank
from coefficients.statistics.sample import Outcomes
from windows.arrays import Array, Floats, Ints
from windows.logistic import to_risk

MODEL = "model"  # the key of the evaluated model among the scores
_EVERY_HOUR_UNTIL = 168  # then once a day
RISK_OF_OTHER_EVENTS = ("a2best2",)  # its probability is of respiratory failure, not of death


def risk_of(model: Model, table: pd.DataFrame, hourly_rows: bool = True) -> Floats:
    """The risk as it is served. Among hourly rows, only a published score has one without a SOFA."""
    risk = to_risk(model.log_odds({name: table[name].to_numpy() for name in ("hour", *model.inputs)}))
    if hourly_rows and (required := model.predictor.required_column) in table:
        risk[table[required].isna().to_numpy()] = np.nan
    return risk


def published_scores(table: pd.DataFrame, names: Sequence[str]) -> dict[str, ScoreValues]:
    """Each score by its published probability if it has one, else by its points."""
    scores = {}
    for name in names:
        is_risk = f"{name}_risk" in table and bool(table[f"{name}_risk"].notna().any())
        is_risk &= name not in RISK_OF_OTHER_EVENTS or name not in table
        column = f"{name}_risk" if is_risk or name not in table else name
        scores[name] = ScoreValues(table[column].to_numpy(np.float64), is_risk)
    return scores


def rows_at(table: pd.DataFrame, hour: int, short_stays: bool) -> Ints:
    """Each stay's row at that hour. With `short_stays`, one that has none gives its latest before then.

    In order of time where it is known, so that a patient's first row is of the first stay.
    """
    hours = table["hour"].to_numpy()
    rows = np.flatnonzero(hours <= hour if short_stays else hours == hour)
    rows = rows[~table["stay_id"].iloc[rows].duplicated(keep="last").to_numpy()]
    if "window_end" not in table:
        return rows
    return rows[np.argsort(table["window_end"].to_numpy()[rows], kind="stable")]


def rows_by(keys: "pd.Series[Any]") -> dict[Any, Ints]:
    """The rows of each key, in the keys' order."""
    keys = keys.reset_index(drop=True)
    return {key: rows.index.to_numpy() for key, rows in keys.groupby(keys, observed=True)}


def hours_with_enough_deaths(hour: Array, outcomes: Outcomes) -> dict[int, Ints]:
    """The rows of each hour that has enough deaths and survivors to be judged."""
    return {
        int(at): rows
        for at, rows in rows_by(pd.Series(hour)).items()
        if (at <= _EVERY_HOUR_UNTIL or at % 24 == 0) and not outcomes.take(rows).too_few()
    }


@dataclass(frozen=True)
class Study:
    table: pd.DataFrame  # as `fitting.labelled` describes; only the ids, `hour` and `died` are certain
    scores: dict[str, ScoreValues]  # the first is compared with the rest
    model: Model | None = None
    groups: dict[str, "pd.Series[str]"] = field(default_factory=dict)  # further subgroups' words, by row

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(
            self.table["died"].to_numpy(), self.table["patient_id"].astype("category").cat.codes.to_numpy()
        )

    @property
    def stays(self) -> int:
        return self.table["stay_id"].nunique()

    @property
    def is_hourly_model(self) -> bool:
        """An hourly risk holds for those still in the ICU then; an admission score, for all admitted."""
        if self.model is None:
            return MODEL in self.scores
        return self.model.predictor.published_score is None

    def ranking(self, rows: Ints) -> Ranking:
        return rank(self.outcomes.take(rows), {name: score.take(rows) for name, score in self.scores.items()})

    def by_hour(self) -> dict[int, Ranking]:
        hours = hours_with_enough_deaths(self.table["hour"].to_numpy(), self.outcomes)
        return {hour: self.ranking(rows) for hour, rows in hours.items()}

    def at(self, hour: int, short_stays: bool) -> "Study":
        return self.take(rows_at(self.table, hour, short_stays))

    def take(self, which: Array) -> "Study":
        return replace(
            self,
            table=self.table.iloc[which],
            scores={name: score.take(which) for name, score in self.scores.items()},
            groups={name: words.iloc[which] for name, words in self.groups.items()},
        )
