"""A fitted model: its equation, what it predicts, and where it came from."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from coefficients.predictors.kinds import AnyPredictor
from coefficients.predictors.predictor import Columns, Stored, in_parts, to_risk
from coefficients.split import Split
from windows.arrays import Array, Floats, Mask
from windows.rules import Rules

Outcome = Literal["icu", "hospital"]
Cohort = Literal["all", "sepsis3"]

LABEL_COLUMNS: dict[Outcome, str] = {"icu": "outcome", "hospital": "hospital_outcome"}
SEPSIS_COHORT_AGE = 18  # as in the mSOFA study
DRIVERS = 3
_SLIGHTEST_DRIVER = 0.01  # in log-odds
_RISK_DECIMALS = 6


class DataSummary(Stored):
    """One source of the training data, with what was fitted on."""

    name: str
    outcome: Outcome
    stays: int
    deaths: int
    unrecorded: list[str] = Field(default_factory=list)


class Recalibration(Stored):
    """log-odds = intercept + slope × the predictor's log-odds."""

    intercept: float
    slope: float

    def after(self, earlier: "Recalibration | None") -> "Recalibration":
        """One recalibration that does the work of `earlier` and then this one."""
        if earlier is None:
            return self
        return Recalibration(
            intercept=self.intercept + self.slope * earlier.intercept, slope=self.slope * earlier.slope
        )


@dataclass(frozen=True)
class Prediction:
    risk: Floats
    extrapolated: Mask
    drivers: Array  # rows × DRIVERS, strongest first: an index into `Model.variables`, or -1 for none
    shares: Floats  # each driver's part of the log-odds that all raising variables add; NaN for none


class Model(Stored):
    kind: str = Field(pattern=r"^[a-z0-9_-]{1,40}$")
    outcome: Outcome
    rules: Annotated[Rules, PlainValidator(lambda rules: Rules.parse(str(rules))), PlainSerializer(str)] = (
        Rules()
    )
    cohort: Cohort = "all"
    data: list[DataSummary] = Field(default_factory=list)
    parent: str | None = None  # the version that it was refitted or recalibrated from
    supported_until: int | None = None  # the last hour with enough deaths; None if hours do not matter
    recalibration: Recalibration | None = None
    predictor: AnyPredictor
    split: Split | None = None

    @cached_property
    def version(self) -> str:
        """Follows from the contents, so that an edited file never passes for the original."""
        return f"{self.kind}-{blake2b(self.model_dump_json().encode(), digest_size=5).hexdigest()}"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.predictor.inputs

    @property
    def variables(self) -> tuple[str, ...]:
        return self.predictor.variables

    @property
    def refitted_live(self) -> bool:
        return bool(self.split and self.split.live)

    def changed(self, **fields: Any) -> Self:
        """A copy with other fields, and so another version (`model_copy` would keep the cached one)."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | fields)

    def log_odds(self, columns: Columns) -> Floats:
        """Unrounded, for statistics."""
        parts = [
            self._recalibrated(self.predictor.explain(part).log_odds)
            for part in in_parts(columns, self.inputs)
        ]
        return np.concatenate(parts)

    def predict(self, columns: Columns) -> Prediction:
        """Takes `hour` and the `inputs`, with NaN for unmeasured."""
        sign = -1 if self.recalibration and self.recalibration.slope < 0 else 1
        parts = []
        for part in in_parts(columns, self.inputs):
            log_odds, contributions = self.predictor.explain(part)
            parts.append((self._recalibrated(log_odds), *_strongest(sign * contributions)))
        log_odds, drivers, shares = (np.concatenate(column) for column in zip(*parts, strict=True))
        least = 10.0**-_RISK_DECIMALS  # no patient's fate is certain
        return Prediction(
            risk=np.clip(to_risk(log_odds), least, 1 - least).round(_RISK_DECIMALS),
            extrapolated=np.asarray(columns["hour"])
            > (np.inf if self.supported_until is None else self.supported_until),
            drivers=drivers,
            shares=shares,
        )

    def _recalibrated(self, log_odds: Floats) -> Floats:
        line = self.recalibration
        return log_odds if line is None else line.intercept + line.slope * log_odds


def _strongest(contributions: Floats) -> tuple[Array, Floats]:
    rows = np.arange(contributions.shape[1])
    drivers, shares = np.full((len(rows), DRIVERS), -1, np.int16), np.full((len(rows), DRIVERS), np.nan)
    raising = np.fmax(contributions, 0)
    total = sum(raising)  # in order, whatever the batch
    by_row = raising.T.copy()
    for rank in range(min(DRIVERS, len(contributions))):
        variable = by_row.argmax(axis=1)
        amount = by_row[rows, variable]
        matters = amount >= _SLIGHTEST_DRIVER
        np.copyto(drivers[:, rank], variable, where=matters, casting="unsafe")
        np.divide(amount, total, out=shares[:, rank], where=matters)
        by_row[rows, variable] = 0
    return drivers, shares.round(3)
