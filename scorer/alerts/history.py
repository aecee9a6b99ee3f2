"""One stay's hours, each at its highest revision."""

import re
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from math import nan
from typing import Any, NamedTuple

import numpy as np

from scorer.rows.risk_row import EVIDENCE, ORGANS, RiskRow, supersedes
from windows.arrays import Floats
from windows.bands import DOSES

KEPT_HOURS = 168  # `keep_last` also keeps a few older hours
_TRIM_EVERY = 12

_CIRCULATION = ORGANS.index("cardiovascular")
_DRUGS = EVIDENCE["cardiovascular"][1:]
_LOW_IS_WORSE = ("pf_ratio", "pao2", "platelets", "map", "gcs", "urine")
_RAW = [
    (name, f"{name}_held", -1 if name in _LOW_IS_WORSE else 1)
    for names in EVIDENCE.values()
    for name in names
]
_STATISTIC = re.compile(r"\w+_(min|max|mean|sum|first|last|sd|slope)(_\d+h)?")

Points = tuple[int | None, ...]  # in the order of ORGANS; None if unmeasured


class Hour(NamedTuple):
    """The record as published, and the fields that trends need, so that they need not parse it again."""

    hour: int
    revision: int
    risk: float | None
    model: str | None
    subscores: Points
    points: Points  # as `subscores`, but a drug counts from its first minute
    inputs: Sequence[float]  # what the risk is computed from, signed so that higher is worse; NaN if unknown
    lapsed: bool  # an infusion counts as stopped, though no stop was charted
    discharged: bool
    test: bool
    record: bytes


def hour_of(row: RiskRow, fields: Mapping[str, Any], record: bytes = b"") -> Hour:
    """`row` and `fields` are what `read_row` gives."""
    points = subscores = _shared(row.subscores())
    # The dose is null if a drug runs at an unknown rate, which takes the drug's lowest band.
    running = [(drug, dose) for drug in _DRUGS if (dose := fields.get(drug, 0)) != 0]
    if running and row.cardiovascular is not None:
        by_dose = [_dose_points(drug, dose if type(dose) in (int, float) else 0) for drug, dose in running]
        circulation = max(row.cardiovascular, *by_dose)
        points = _shared((*points[:_CIRCULATION], circulation, *points[_CIRCULATION + 1 :]))
    model = row.model and sys.intern(row.model)
    flags = bool(row.lapsed), bool(row.discharged), bool(row.test)
    return Hour(row.hour, row.revision, row.risk, model, subscores, points, _inputs(fields), *flags, record)


@cache
def _shared(points: Points) -> Points:
    return points


@lru_cache(4096)
def _dose_points(drug: str, dose: float) -> int:
    bands, decimals = DOSES[drug]
    return int(bands(np.array([round(min(dose, 1e6), decimals)]))[0])


def _inputs(fields: Mapping[str, Any]) -> Sequence[float]:
    values = []
    for name, held, sign in _signed_columns(tuple(fields)):
        if (value := fields.get(held)) is None:
            value = fields.get(name)
        values.append(sign * value if isinstance(value, (float, int)) else nan)
    return array("f", values)


def inputs_of_rows(names: Sequence[str], column: Callable[[str], Floats]) -> list[Sequence[float]]:
    """`Hour.inputs` for a whole table at once. `column` gives a column's numbers, with NaN for null."""
    columns = []
    for name, held, sign in _signed_columns(tuple(names)):
        values = column(held if held in names else name)
        columns.append(sign * np.where(np.isnan(values), column(name), values))
    flat, width = array("f", np.array(columns, np.float32).T.tobytes()), len(columns)
    return [flat[start : start + width] for start in range(0, len(flat), width)]


@lru_cache(64)
def _signed_columns(names: tuple[str, ...]) -> list[tuple[str, str, int]]:
    """The raw variables, then a model's further inputs and the scores, which may be worse either way."""
    further = sorted(name for name in names if _STATISTIC.fullmatch(name) or f"{name}_complete" in names)
    return [*_RAW, *((name, name, sign) for name in further for sign in (1, -1))]


class History:
    """The recent hours of one stay."""

    __slots__ = ("_hours", "_withdrawn", "published")

    def __init__(self) -> None:
        self._hours: dict[int, Hour] = {}
        self._withdrawn: dict[int, int] = {}  # by hour, the revision that withdrew it
        self.published = 0.0  # when the last record was written, in seconds

    def apply(self, row: RiskRow, fields: Mapping[str, Any], record: bytes, published: float) -> bool:
        """Take the row, unless a higher revision of its hour is held. Returns whether it was taken."""
        known = self._hours.get(row.hour)
        if not supersedes(row.revision, known.revision if known else self._withdrawn.get(row.hour, 0)):
            return False
        self.published = max(self.published, published)
        if row.withdrawn:
            self._hours.pop(row.hour, None)
            self._withdrawn[row.hour] = row.revision
            return True
        self._withdrawn.pop(row.hour, None)
        self._hours[row.hour] = hour_of(row, fields, record)
        if len(self._hours) > KEPT_HOURS + len(ORGANS) + _TRIM_EVERY:
            self.keep_last(KEPT_HOURS)
        return True

    def hours(self) -> list[Hour]:
        """The rows, oldest first. Hours after a discharge are left out, unless one has a higher revision."""
        hours = sorted(self._hours.values())
        for end in [at for at, hour in enumerate(hours) if hour.discharged]:
            if all(supersedes(hours[end].revision, later.revision) for later in hours[end + 1 :]):
                return hours[: end + 1]
        return hours

    def keep_last(self, count: int) -> None:
        """Keep the last `count` hours, the discharge, and the last hour in which each organ was measured."""
        hours = sorted(self._hours.values(), reverse=True)
        kept = hours[:count] + [hour for hour in hours if hour.discharged][:1]
        for organ in range(len(ORGANS)):
            kept += [hour for hour in hours if hour.subscores[organ] is not None][:1]
        self._hours = {hour.hour: hour for hour in kept}
