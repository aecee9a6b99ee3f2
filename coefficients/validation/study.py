"""Labelled rows with the scores to be judged on them, and the ways to take one row a stay."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from coefficients.model import Model
from coefficients.predictors.predictor import to_risk
from coefficients.validation.assessment import Score
from coefficients.validation.sample import Outcomes
from windows.arrays import Array, Floats, Ints

FIRST_DAY = 24
RISK_OF_OTHER_EVENTS = ("a2best2",)  # its probability is of respiratory failure, not of death


def risk_of(model: Model, table: pd.DataFrame, hourly_rows: bool = True) -> Floats:
    """The risk as it is served. Among hourly rows, only a published score has one without a SOFA."""
    risk = to_risk(model.log_odds({name: table[name].to_numpy() for name in ("hour", *model.inputs)}))
    if hourly_rows and "sofa" in table and model.predictor.type != "published":
        risk[table["sofa"].isna().to_numpy()] = np.nan
    return risk


def published_scores(table: pd.DataFrame, names: Sequence[str]) -> dict[str, Score]:
    """Each score by its published probability if it has one, else by its points."""
    scores = {}
    for name in names:
        is_risk = f"{name}_risk" in table and bool(table[f"{name}_risk"].notna().any())
        is_risk &= name not in RISK_OF_OTHER_EVENTS or name not in table
        column = f"{name}_risk" if is_risk or name not in table else name
        scores[name] = Score(table[column].to_numpy(np.float64), is_risk)
    return scores


def rows_at(table: pd.DataFrame, hour: int, short_stays: bool) -> Ints:
    """Each stay's row at that hour. With `short_stays`, one that has none gives its latest before then."""
    hours = table["hour"].to_numpy()
    if not short_stays:
        return np.flatnonzero(hours == hour)
    rows = np.flatnonzero(hours <= hour)
    return rows[~table["stay_id"].iloc[rows].duplicated(keep="last").to_numpy()]


def rows_by(keys: "pd.Series[Any]") -> dict[Any, Ints]:
    """The rows of each key, in the keys' order."""
    keys = keys.reset_index(drop=True)
    return {key: rows.index.to_numpy() for key, rows in keys.groupby(keys, observed=True)}


@dataclass(frozen=True)
class Study:
    table: pd.DataFrame  # as `coefficients.labelled` describes; only the ids, `hour` and `died` are certain
    scores: dict[str, Score]  # the first is compared with the rest
    model: Model | None = None
    groups: dict[str, "pd.Series[str]"] = field(
        default_factory=dict
    )  # further subgroups, a word for each row

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.table["died"].to_numpy(), self.table["patient_id"].cat.codes.to_numpy())

    @property
    def is_hourly_model(self) -> bool:
        """An hourly risk holds for those still in the ICU then; an admission score, for all admitted."""
        if self.model is None:
            return "model" in self.scores
        return self.model.predictor.type != "published"

    def take(self, which: Array) -> "Study":
        return replace(
            self,
            table=self.table.iloc[which],
            scores={name: score.take(which) for name, score in self.scores.items()},
            groups={name: words.iloc[which] for name, words in self.groups.items()},
        )
