"""One stay's hours, each at its highest revision."""

import sys
from functools import cache
from typing import NamedTuple

from scorer.rows.risk_row import ORGANS, RiskRow, supersedes

KEPT_HOURS = 168  # `keep_last` also keeps a few older hours
_TRIM_EVERY = 12


class Hour(NamedTuple):
    """The record as published, and the fields that trends need, so that they need not parse it again."""

    hour: int
    revision: int
    risk: float | None
    model: str | None
    subscores: tuple[int | None, ...]
    discharged: bool
    record: bytes


@cache
def _shared(subscores: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return subscores


class History:
    """The recent hours of one stay."""

    __slots__ = ("_hours", "_withdrawn", "published")

    def __init__(self) -> None:
        self._hours: dict[int, Hour] = {}
        self._withdrawn: dict[int, int] = {}  # by hour, the revision that withdrew it
        self.published = 0.0  # when the last record was written, in seconds

    def apply(self, row: RiskRow, record: bytes, published: float) -> bool:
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
        model, subscores = row.model and sys.intern(row.model), _shared(row.subscores())
        self._hours[row.hour] = Hour(
            row.hour, row.revision, row.risk, model, subscores, bool(row.discharged), record
        )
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
