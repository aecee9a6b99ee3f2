"""One variable of many stays over time, and its statistics over windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, WINDOW, Array, Floats, Ints, Mask
from windows.compiled import kernel

_LOWEST, _HIGHEST, _SUM = range(3)
_FEW = 8  # points that are quicker to step over than to bisect


class Moments(NamedTuple):
    """The points at which a series is read. Each is a stay and a time."""

    stay: Ints
    time: Ints

    def take(self, which: Array) -> "Moments":
        return Moments(self.stay[which], self.time[which])

    def earlier(self, by: int | Ints) -> "Moments":
        return Moments(self.stay, self.time - by)


@dataclass(frozen=True)
class Series:
    """Points by stay, then time, then value. Stay `s` has those from `offsets[s]` to `offsets[s + 1]`."""

    offsets: Ints
    time: Ints
    value: Floats

    @classmethod
    def at(cls, moments: Moments, value: Array, stays: int) -> "Series":
        """A series from moments that are in order."""
        offsets = np.searchsorted(moments.stay, np.arange(stays + 1))
        return cls(offsets, moments.time, value.astype(np.float64, copy=False))

    def __len__(self) -> int:
        return len(self.time)

    @property
    def stays(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def moments(self) -> Moments:
        return Moments(np.repeat(np.arange(self.stays), self.offsets[1:] - self.offsets[:-1]), self.time)

    def with_values(self, value: Array) -> "Series":
        return Series(self.offsets, self.time, value.astype(np.float64, copy=False))

    def where(self, keep: Mask) -> "Series":
        if keep.all():
            return Series(self.offsets, self.time, self.value)
        kept = np.flatnonzero(keep)
        return Series(np.searchsorted(kept, self.offsets), self.time[kept], self.value[kept])

    def merged(self, other: "Series") -> "Series":
        """The points of both; at one time, this series' come first."""
        if not len(other) or not len(self):
            return self if len(self) else other
        offsets = self.offsets + other.offsets
        return Series(
            offsets, *_merge(self.offsets, self.time, self.value, other.offsets, other.time, other.value)
        )

    def one_per_time(self) -> "Series":
        """The first point of each time: the lowest, or after `merged` the first series'."""
        return self.where(self.differs(self.time))

    def differs(self, column: Array) -> Mask:
        """Which points are the first of their stay, or differ in `column` from the point before."""
        differs = np.ones(len(self) + 1, bool)
        differs[1:-1] = column[1:] != column[:-1]
        differs[self.offsets] = True
        return differs[:-1]

    def passed(self, moments: Moments) -> Ints:
        """The index of the stay's first point after each moment."""
        return _search(self.offsets, self.time, moments.stay, moments.time)

    def over(self, moments: Moments, length: int | Ints = WINDOW) -> "Windows":
        """The points in (time - length, time] of each moment."""
        return Windows(self, self.passed(moments.earlier(length)), self.passed(moments))

    def up_to(self, moments: Moments) -> "Windows":
        return Windows(self, self.offsets[moments.stay], self.passed(moments))

    def by_stay(self) -> "Windows":
        return Windows(self, self.offsets[:-1], self.offsets[1:])

    def latest(self, moments: Moments, within: int | Ints | None = None) -> Floats:
        """The last value at or before each moment, at most `within` ms old. A tie takes the highest."""
        if not len(self):
            return np.full(len(moments.time), np.nan)
        earliest = np.full(len(moments.time), -2 * NEVER) if within is None else moments.time - within
        return _last(self.offsets, self.time, self.value, moments.stay, earliest, self.passed(moments))


@dataclass(frozen=True)
class Windows:
    """Slices of a series, from index `start` up to `stop`. An empty slice gives NaN."""

    series: Series
    start: Ints
    stop: Ints

    def count(self) -> Ints:
        count: Ints = np.maximum(self.stop - self.start, 0)
        return count

    def lowest(self) -> Floats:
        return _reduce(self.series.value, self.start, self.stop, _LOWEST)

    def highest(self) -> Floats:
        return _reduce(self.series.value, self.start, self.stop, _HIGHEST)

    def sum(self) -> Floats:
        return _reduce(self.series.value, self.start, self.stop, _SUM)

    def mean(self) -> Floats:
        return self.sum() / np.maximum(self.count(), 1)

    def first(self) -> Floats:
        return self._pick(self.series.value, last=False)

    def last(self) -> Floats:
        return self._pick(self.series.value, last=True)

    def first_time(self) -> Floats:
        return self._pick(self.series.time, last=False)

    def last_time(self) -> Floats:
        return self._pick(self.series.time, last=True)

    def last_of(self, column: Array) -> Floats:
        """The last point's entry in a column that has one for each point of the series."""
        return self._pick(column, last=True)

    def worst(self, badness: Floats) -> "Windows":
        """Each slice cut down to its point with the highest `badness`. A tie takes the last."""
        at = _last_highest(badness, self.start, self.stop)
        return Windows(self.series, at, np.minimum(at + 1, self.stop))

    def spread_and_slope(self) -> tuple[Floats, Floats]:
        """The sample standard deviation, and the least-squares change per millisecond."""
        return _spread_and_slope(self.series.time, self.series.value, self.start, self.stop)

    def _pick(self, column: Array, last: bool) -> Floats:
        return _pick(np.ascontiguousarray(column, np.float64), self.start, self.stop, last)


def aligned(series: Sequence[Series], within: Sequence[int]) -> tuple[Series, Floats]:
    """Every time at which one of the series has a point, and each one's latest value then, as a row.

    A value counts for its series' `within` ms. Of the points of one time, the first counts.
    """
    starts = np.cumsum([0, *map(len, series[:-1])])
    offsets, time, values = _align(
        np.array([one.offsets for one in series]) + starts[:, None],
        np.concatenate([one.time for one in series]),
        np.concatenate([one.value for one in series]),
        np.array(within),
    )
    return Series(offsets, time, values[0]), values


@kernel
def _align(offsets: Ints, time: Ints, value: Floats, within: Ints) -> tuple[Ints, Ints, Floats]:
    new_offsets, times = np.zeros(offsets.shape[1], np.int64), np.empty(len(time), np.int64)
    values, count = np.empty((len(offsets), len(time))), 0
    at, latest, expires = offsets[:, 0].copy(), np.empty(len(offsets)), np.empty(len(offsets), np.int64)
    for stay in range(1, len(new_offsets)):
        now, expires[:] = ALWAYS, ALWAYS - 1
        while now < NEVER:  # the first round only finds the stay's first time
            following = NEVER
            for one in range(len(at)):
                stop = offsets[one, stay]
                if at[one] < stop and time[at[one]] == now:
                    latest[one], expires[one] = value[at[one]], now + within[one]
                while at[one] < stop and time[at[one]] == now:
                    at[one] += 1
                if at[one] < stop:
                    following = min(following, time[at[one]])
            if now > ALWAYS:
                for one in range(len(at)):
                    values[one, count] = latest[one] if now <= expires[one] else np.nan
                times[count], count = now, count + 1
            now = following
        new_offsets[stay] = count
    return new_offsets, times[:count], values[:, :count]


@kernel
def _search(offsets: Ints, time: Ints, stays: Ints, moments: Ints) -> Ints:
    found = np.empty(len(stays), np.int64)
    stay, at, stop, before = -1, 0, 0, 0
    for index in range(len(stays)):
        moment = moments[index]
        if stays[index] != stay or moment < before:
            stay = stays[index]
            at, stop = offsets[stay], offsets[stay + 1]
        # Moments mostly rise in small steps, so the search goes on from the last one.
        if at + _FEW < stop and time[at + _FEW] <= moment:
            high = stop
            while at < high:
                middle = (at + high) >> 1
                at, high = (middle + 1, high) if time[middle] <= moment else (at, middle)
        while at < stop and time[at] <= moment:
            at += 1
        found[index], before = at, moment
    return found


@kernel
def _pick(column: Floats, start: Ints, stop: Ints, last: bool) -> Floats:
    picked = np.empty(len(start))
    for window in range(len(start)):
        at = stop[window] - 1 if last else start[window]
        picked[window] = column[at] if start[window] < stop[window] else np.nan
    return picked


@kernel
def _last(offsets: Ints, time: Ints, value: Floats, stays: Ints, earliest: Ints, stop: Ints) -> Floats:
    last = np.empty(len(stays))
    for index in range(len(stays)):
        at = stop[index] - 1
        last[index] = value[at] if (at >= offsets[stays[index]]) & (time[at] >= earliest[index]) else np.nan
    return last


@kernel
def _reduce(value: Floats, start: Ints, stop: Ints, how: int) -> Floats:
    result = np.full(len(start), np.nan)
    for window in range(len(start)):
        if start[window] < stop[window]:
            total = value[start[window]]
            for index in range(start[window] + 1, stop[window]):
                new = value[index]
                total = (
                    min(total, new) if how == _LOWEST else max(total, new) if how == _HIGHEST else total + new
                )
            result[window] = total
    return result


@kernel
def _last_highest(value: Floats, start: Ints, stop: Ints) -> Ints:
    found = start.copy()
    for window in range(len(start)):
        highest = -np.inf
        for index in range(start[window], stop[window]):
            if value[index] >= highest:
                highest, found[window] = value[index], index
    return found


@kernel
def _spread_and_slope(time: Ints, value: Floats, start: Ints, stop: Ints) -> tuple[Floats, Floats]:
    spread, slope = np.full(len(start), np.nan), np.full(len(start), np.nan)
    for window in range(len(start)):
        first, count = start[window], stop[window] - start[window]
        x = y = xx = xy = yy = 0.0
        for index in range(first, stop[window]):
            dx, dy = float(time[index] - time[first]), value[index] - value[first]
            x, y, xx, xy, yy = x + dx, y + dy, xx + dx * dx, xy + dx * dy, yy + dy * dy
        if count > 1:
            spread[window] = np.sqrt(max(yy - y * y / count, 0.0) / (count - 1))
            if xx > 0:
                slope[window] = (xy - x * y / count) / (xx - x * x / count)
    return spread, slope


@kernel
def _merge(
    offsets: Ints, time: Ints, value: Floats, other_offsets: Ints, other_time: Ints, other_value: Floats
) -> tuple[Ints, Floats]:
    times, values = np.empty(len(time) + len(other_time), np.int64), np.empty(len(time) + len(other_time))
    own = other = 0
    for stay in range(1, len(offsets)):
        while own < offsets[stay] or other < other_offsets[stay]:
            if other == other_offsets[stay] or (own < offsets[stay] and time[own] <= other_time[other]):
                times[own + other], values[own + other] = time[own], value[own]
                own += 1
            else:
                times[own + other], values[own + other] = other_time[other], other_value[other]
                other += 1
    return times, values


@dataclass(frozen=True)
class Charted(Series):
    """A series as read from the log, with the unit flag and the `until` of each event."""

    own_unit: Mask
    until: Ints
