"""The windows of scores: the last 24 h, or a stretch that starts at admission or at an event."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np

from windows.arrays import DAY, HOUR, WINDOW, Floats, Ints, Mask
from windows.catalogue import ADULT_AGE
from windows.features import readings
from windows.hours import Hours, Memoized
from windows.packing import NO_VALUE
from windows.series import Moments, Series, Windows

BEFORE_ADMISSION = 6 * HOUR  # the earliest that a first-day window starts
# An adult's respiratory rates without 0, which over a day is nearly always a loose lead.
BREATHING = "breathing"


class Span(Memoized):
    """A window, for each of the rows in which it is open: from `start` to `stop`, both ends included."""

    def __init__(self, hours: Hours, rows: Ints, start: Ints, stop: Ints, closes: Floats | None = None):
        # `hours` caches this span. A cycle would keep the arrays of both until a rare garbage collection.
        self._hours = weakref.ref(hours)
        self.rows, self.start, self.closes = rows, start, closes
        self.stop = Moments(hours.stay[rows], stop)
        self.admitted = hours.admitted[rows]
        self._shared = {}

    @property
    def hours(self) -> Hours:
        return cast(Hours, self._hours())

    def __len__(self) -> int:
        return len(self.rows)

    def of(self, series: Series) -> Windows:
        return series.over(self.stop, self.stop.time - self.start + 1)

    def readings(self, variable: str) -> Windows:
        if variable not in self._shared:
            series = readings(self.hours, "respiratory_rate" if variable == BREATHING else variable)
            if variable == BREATHING:
                series = series.where(series.value > 0)
            self._shared[variable] = self.of(series)
        return cast(Windows, self._shared[variable])

    def extremes(self, variable: str) -> tuple[Floats, Floats]:
        """The lowest reading and the highest."""
        if (variable,) not in self._shared:
            self._shared[variable,] = self.readings(variable).lowest(), self.readings(variable).highest()
        return cast(tuple[Floats, Floats], self._shared[variable,])

    def fact(self, code: str) -> Floats:
        return self.hours.charted(code).latest(self.stop)

    def in_every_row(self, key: int, values: Floats) -> Floats:
        """`values` while the window is open. Later rows repeat the value at the window's close."""
        hours, spread = self.hours, np.full(len(self.hours), np.nan)
        spread[self.rows] = values
        if self.closes is None or not (closed := hours.end >= self.closes).any():
            return spread
        closing = np.flatnonzero(closed[self.rows])
        final = Series.at(
            hours.ends.take(self.rows[closing]), np.fmax(values[closing], NO_VALUE), hours.log.stays
        )
        held = hours.remember(key, final).by_stay().last()
        return np.where(closed, np.where(held == NO_VALUE, np.nan, held)[hours.stay], spread)


@dataclass(frozen=True)
class ScoreWindow:
    """A kind of window, such as the first 24 h. `span` places it for each row."""

    title: str
    span: Callable[[Hours], Span]
    complete: Callable[[Hours], Mask]  # whether it has run its full length
    reach_ms: int  # how far before the end of a row it can start
    remembers: bool = True  # its terms depend on events from before `reach_ms`
    codes: tuple[str, ...] = ()
    for_adults: bool = True


def children(hours: Hours) -> Mask:
    return hours.fact("age") < ADULT_AGE


def adults(hours: Hours) -> Mask:
    """An unknown age counts as adult."""
    return ~hours.shared(children)


def _anchored(hours: Hours, anchor: Floats, among: Mask, before: int = 0) -> Span:
    closes = anchor + DAY
    rows = np.flatnonzero(among & (hours.end < closes + HOUR))
    start = anchor[rows].astype(np.int64)
    return Span(hours, rows, start - before, np.minimum(hours.end[rows], start + DAY), closes)


def day_after(event: str, anchor: Callable[[Hours], Floats], codes: tuple[str, ...]) -> ScoreWindow:
    """An adult's 24 h from the time that `anchor` gives, once it gives one."""
    return ScoreWindow(
        f"first 24 h of {event}",
        lambda hours: _anchored(hours, hours.shared(anchor), adults(hours)),
        lambda hours: hours.end >= hours.shared(anchor) + DAY,
        DAY + HOUR,
        codes=codes,
    )


@cache
def _first_day(among: Callable[[Hours], Mask], before: int = 0) -> Callable[[Hours], Span]:
    return lambda hours: _anchored(hours, hours.admitted.astype(np.float64), hours.shared(among), before)


def _first_day_by_rule(hours: Hours) -> Span:
    early = hours.rules.first_day_from == "6-hours-before"
    return hours.shared(_first_day(adults, BEFORE_ADMISSION) if early else ADULTS_FIRST_DAY.span)


def _last_day(hours: Hours) -> Span:
    rows = np.flatnonzero(adults(hours))
    return Span(hours, rows, hours.end[rows] - WINDOW + 1, hours.end[rows])


def _lasted(length: int) -> Callable[[Hours], Mask]:
    return lambda hours: hours.end >= hours.admitted + length


_FIRST_DAY = "first 24 h of the stay"
ADULTS_FIRST_DAY = ScoreWindow(_FIRST_DAY, _first_day(adults), _lasted(DAY), DAY + HOUR)
# The same, unless the rule `first_day_from` moves its start.
ADULTS_FIRST_DAY_BY_RULE = ScoreWindow(
    _FIRST_DAY, _first_day_by_rule, _lasted(DAY), DAY + HOUR + BEFORE_ADMISSION
)
CHILDRENS_FIRST_DAY = ScoreWindow(
    _FIRST_DAY, _first_day(children), _lasted(DAY), DAY + HOUR, for_adults=False
)
# Its readings end after an hour, but an age or a diagnosis may be charted at any time of the first day.
CHILDRENS_FIRST_HOUR = ScoreWindow(
    "first hour of the stay",
    _first_day(children),
    _lasted(HOUR),
    DAY + HOUR + BEFORE_ADMISSION,
    for_adults=False,
)
ADULTS_LAST_DAY = ScoreWindow("last 24 h", _last_day, _lasted(DAY), WINDOW)
ADULTS_NOW = ScoreWindow("latest readings", _last_day, _lasted(0), WINDOW, remembers=False)
