"""A fitted model: its equation, what it predicts, and where it came from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from coefficients.model.blend import Blend
from coefficients.model.candidates import Condition
from coefficients.model.developed import Developed
from coefficients.model.predictor import Columns, Stored, in_parts
from coefficients.model.published import Published
from coefficients.model.severity import SEVERITY, WORST_COLUMN, is_healthy
from coefficients.model.split import Split
from coefficients.model.trees import Trees
from coefficients.model.version import digest
from coefficients.model.windowed import Windowed, window_at
from windows.arrays import HOUR, WINDOW, Array, Floats, Mask
from windows.held import held_inputs
from windows.logistic import to_risk
from windows.rules import Rules

Outcome = Literal["icu", "hospital"]
Cohort = Literal["all", "sepsis3"]

LABEL_COLUMNS: dict[Outcome, str] = {"icu": "outcome", "hospital": "hospital_outcome"}
FIRST_DAY = WINDOW // HOUR  # the first hour with a full window, at which models are judged
SEPSIS_COHORT_AGE = 18  # as in the mSOFA study
LIVE_DATA = "live stays"  # the name of what a live refit was fitted on
DRIVERS = 3
_SLIGHTEST_DRIVER = 0.01  # in log-odds
_RISK_DECIMALS = 6


# Every predictor that a model file may hold.
AnyPredictor = Annotated[Windowed | Blend | Trees | Published | Developed, Field(discriminator="type")]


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
    # Another intercept and slope from each of these hours on.
    later: dict[Annotated[int, Field(gt=0, lt=2**31)], tuple[float, float]] = Field(default_factory=dict)
    hours: tuple[int, int] | None = None  # the first and last fitted on; None if hours do not matter

    @classmethod
    def by_hour(cls, starts: Array, intercepts: Floats, slopes: Floats) -> Self:
        """The first line also serves the hours before its start."""
        (_, (intercept, slope)), *later = zip(
            starts.tolist(), np.c_[intercepts, slopes].tolist(), strict=True
        )
        return cls(intercept=intercept, slope=slope, later=dict(later))

    @property
    def starts(self) -> Array:
        return np.array([0, *sorted(self.later)])

    def at(self, hour: Array) -> tuple[Floats, Floats]:
        """The intercept and the slope for each of these hours."""
        lines = np.array([(self.intercept, self.slope), *(self.later[start] for start in sorted(self.later))])
        intercept, slope = lines[window_at(self.starts, hour)].T
        return intercept, slope

    def apply(self, log_odds: Floats, hour: Array) -> Floats:
        intercept, slope = self.at(hour)
        return intercept + slope * log_odds

    def fold_into(self, equations: Floats, hour: Array) -> Floats:
        """Takes and gives an intercept and then each coefficient, for each of these hours."""
        intercept, slope = self.at(hour)
        folded = slope * equations
        folded[0] += intercept
        return folded

    def after(self, earlier: "Recalibration | None") -> "Recalibration":
        """One recalibration that does the work of `earlier` and then this one."""
        if earlier is None:
            return self
        starts = np.union1d(self.starts, earlier.starts)
        both = Recalibration.by_hour(starts, *self.fold_into(np.array(earlier.at(starts)), starts))
        return both.model_copy(update={"hours": self.hours})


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
    # The options of `msofa fit`, so that cross-validation can fit the same way.
    stride: int = Field(default=1, ge=1)
    constrained: bool = True
    predictor: AnyPredictor
    # The patient list is patient data, so it is in no model file and no version. None if it is missing.
    split: Split | None = Field(default=None, exclude=True, repr=False)

    @cached_property
    def version(self) -> str:
        """The kind and a digest of the contents, so an edited file never passes for the original."""
        return f"{self.kind}-{digest(self)}"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.predictor.inputs

    @property
    def variables(self) -> tuple[str, ...]:
        return self.predictor.variables

    @property
    def population(self) -> list[Condition]:
        return self.predictor.conditions

    @property
    def supported_hours(self) -> tuple[float, float]:
        """The first and last hour at which both the equation and its recalibration saw enough deaths."""
        first = self.predictor.fixed_hour or 0
        last = np.inf if self.supported_until is None else self.supported_until
        since, until = (self.recalibration and self.recalibration.hours) or (first, last)
        return max(first, since), min(last, until)

    @property
    def refitted_live(self) -> bool:
        return bool(self.data) and self.data[-1].name == LIVE_DATA

    def split_with(self, later: Split) -> Split:
        """The split of a model that is made from this one, on further stays."""
        never_fitted = self.predictor.published_score is not None and self.recalibration is None
        return (self.split or Split(partial=not never_fitted)).joined(later)

    def changed(self, **fields: Any) -> Self:
        """A copy with other fields, and so another version (`model_copy` would keep the cached one)."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | fields)

    def log_odds(self, columns: Columns) -> Floats:
        """The log-odds of each row, not rounded, for statistics."""
        parts = [
            self._recalibrated(self.predictor.explain(part).log_odds, part["hour"])
            for part in self._parts(columns)
        ]
        return np.concatenate(parts)

    def predict(self, columns: Columns) -> Prediction:
        """`columns` holds `hour` and the `inputs`, with NaN where a value was not measured.

        Of the hourly rows, pass the held columns too: their values stand in for the raw variables.
        """
        parts = []
        for part in self._parts(columns):
            log_odds, contributions = self.predictor.explain(part)
            sign = np.sign(self.recalibration.at(part["hour"])[1]) if self.recalibration else 1
            strongest = _strongest(sign * contributions, self._healthy(part))
            parts.append((self._recalibrated(log_odds, part["hour"]), *strongest))
        log_odds, drivers, shares = (np.concatenate(column) for column in zip(*parts, strict=True))
        least = 10.0**-_RISK_DECIMALS  # no patient's fate is certain
        return Prediction(
            risk=np.clip(to_risk(log_odds), least, 1 - least).round(_RISK_DECIMALS),
            extrapolated=self._extrapolated(columns),
            drivers=drivers,
            shares=shares,
        )

    def terms(self, columns: Columns) -> tuple[Floats, dict[str, Floats]]:
        """The baseline log-odds of each row's hour, and what each of `Predictor.columns_of` adds to it.

        They sum to `log_odds`, except where a network lets the variables or the hour act together.
        """
        parts, names = [], self.predictor.columns_of
        for part in self._parts(columns):
            hour, (log_odds, added) = part["hour"], self.predictor.itemise(part)
            if self.predictor.published_score:
                baseline, added = np.zeros(len(hour)), log_odds[None]
            else:
                unmeasured = {name: np.full(len(hour), np.nan) for name in self.inputs}
                of_nobody = self.predictor.itemise(unmeasured | {"hour": hour})
                baseline = of_nobody.log_odds - of_nobody.contributions.sum(axis=0)
            slope = self.recalibration.at(hour)[1] if self.recalibration else 1
            parts.append(np.vstack([self._recalibrated(baseline, hour), slope * added]))
        baseline, *terms = np.hstack(parts)
        return baseline, dict(zip(names, terms, strict=True))

    def _parts(self, columns: Columns) -> list[Columns]:
        held = held_inputs(columns) if self.predictor.is_hourly else {}
        return in_parts({name: held.get(name, columns[name]) for name in ("hour", *self.inputs)}, self.inputs)

    def _healthy(self, columns: Columns) -> Mask:
        """Variables × rows: where one of SOFA's variables is no finding even at its worst, so no driver."""
        healthy = np.zeros((len(self.variables), len(columns["hour"])), bool)
        for place, name in enumerate(self.variables if self.predictor.is_hourly else ()):
            if name in SEVERITY and (worst := WORST_COLUMN.get(name, name)) in columns:
                healthy[place] = is_healthy(name, columns[worst])
        return healthy

    def _extrapolated(self, columns: Columns) -> Mask:
        """A row does not meet a condition whose column is null or missing."""
        hour, (first, last) = np.asarray(columns["hour"]), self.supported_hours
        supported = (hour >= first) & (hour <= last)
        for test in self.population:
            supported &= test.column in columns and test.holds(np.asarray(columns[test.column], np.float64))
        return ~supported

    def _recalibrated(self, log_odds: Floats, hour: Array) -> Floats:
        return self.recalibration.apply(log_odds, hour) if self.recalibration else log_odds


def _strongest(contributions: Floats, excluded: Mask) -> tuple[Array, Floats]:
    rows = np.arange(contributions.shape[1])
    drivers, shares = np.full((len(rows), DRIVERS), -1, np.int16), np.full((len(rows), DRIVERS), np.nan)
    raising = np.fmax(contributions, 0)
    total = sum(raising)  # in order, whatever the batch
    raising[excluded] = 0
    by_row = raising.T.copy()
    for rank in range(min(DRIVERS, len(contributions))):
        variable = by_row.argmax(axis=1)
        amount = by_row[rows, variable]
        matters = amount >= _SLIGHTEST_DRIVER
        np.copyto(drivers[:, rank], variable, where=matters, casting="unsafe")
        np.divide(amount, total, out=shares[:, rank], where=matters)
        by_row[rows, variable] = 0
    return drivers, shares.round(3)
