"""The hours that one call of the engine computes, and everything that a rule may read.

A file computes every hour of a stay. A live stay computes only the hours since its earliest change, and may
have dropped older events. A rule that looks further back than `limits.LOOKBACK` must therefore call
`remember` or `hold`, which supply its earlier results. The same rule then works for files and for streams.
"""

from collections.abc import Callable, Mapping
from copy import copy
from functools import reduce
from typing import Any, Self, TypeVar, cast

import numpy as np

from windows.arrays import ALWAYS, HOUR, WINDOW, Array, Floats, Ints, Mask, hour_ending
from windows.catalogue import CATALOGUE, NUMBER
from windows.events import Details
from windows.limits import HELD_REACH, HELD_WITH, LONGEST_STAY, LOOKBACK
from windows.log import Log, concat_records, new_records
from windows.packing import NO_VALUE
from windows.rules import Rules
from windows.series import Charted, Moments, Series
from windows.stays import StayBounds

Result = TypeVar("Result")


class Memoized:
    """Caches derived values, so that rules which need the same one compute it once."""

    _shared: dict[object, Any]

    def shared(self, derive: Callable[[Self], Result]) -> Result:
        if derive not in self._shared:
            self._shared[derive] = derive(self)
        return cast(Result, self._shared[derive])


class Hours(Memoized):
    """One row for each stay and whole hour from `first_end` to `last_end`. `memory` is None for a file."""

    def __init__(
        self,
        log: Log,
        stays: StayBounds,
        details: Mapping[float, Details],
        first_end: Ints,
        last_end: Ints,
        rules: Rules,
        longest_window_ms: int = WINDOW,
        memory: Log | None = None,
    ) -> None:
        self.log, self.stays, self.details, self.rules = log, stays, details, rules
        self.first_end, self.last_end = first_end, last_end
        counts = np.maximum((last_end - first_end) // HOUR + 1, 0)
        self.offsets = np.concatenate(([0], np.cumsum(counts)))
        self.stay = np.repeat(np.arange(log.stays), counts)
        self.end = (first_end - self.offsets[:-1] * HOUR)[self.stay] + np.arange(len(self.stay)) * HOUR
        self.ends = Moments(self.stay, self.end)
        self.admitted = stays.admitted[self.stay]
        self.hour = (self.end - hour_ending(self.admitted)) // HOUR

        from_the_start = first_end <= hour_ending(stays.admitted)
        self.settled = np.where(from_the_start, ALWAYS, first_end - HOUR)  # no row up to here has changed
        self._since = np.where(from_the_start, ALWAYS, first_end - longest_window_ms)
        self._floor = stays.admitted - LONGEST_STAY
        self._memory = memory
        self._new_memory: dict[int, Array] = {}
        self._silences: dict[str, Ints] = {}
        self._shared = {}

    def __len__(self) -> int:
        return len(self.end)

    def charted(self, code: str) -> Charted:
        """A code's events as charted, each in its own unit."""
        if code not in self._shared:
            variable, since = CATALOGUE[code], self._since - LOOKBACK.get(code, 0)
            if code in HELD_WITH and self._memory is not None and self.log.has(variable.number):
                since -= reduce(np.maximum, map(self._silence, HELD_WITH[code]))
            self._shared[code] = self.log.read(variable.number, since, self._floor, variable.monitor)
        return cast(Charted, self._shared[code])

    def _silence(self, code: str) -> Ints:
        """How long before each stay's first row the code was last measured, or 0 if too long to be held."""
        if code not in self._silences:
            silence = self.first_end - hour_ending(self.log.latest_time_of(NUMBER[code], self.first_end))
            self._silences[code] = np.where(silence < HELD_REACH, silence, 0)
        return self._silences[code]

    def series(self, code: str) -> Series:
        """A code's events in the catalogue's unit."""
        charted, variable = self.charted(code), CATALOGUE[code]
        if not variable.own_unit:
            return charted
        return charted.with_values(charted.value * np.where(charted.own_unit, variable.own_unit_factor, 1))

    def fact(self, code: str) -> Floats:
        """The latest value at or before each window's end."""
        return self.charted(code).latest(self.ends)

    def asked_at(self, moments: Moments) -> "Hours":
        """The same stays, with windows that end at `moments`. Only for rules that carry no state."""
        other = copy(self)
        other.ends, other.stay, other.end = moments, moments.stay, moments.time
        other.admitted = self.stays.admitted[moments.stay]
        other._shared = {code: read for code, read in self._shared.items() if isinstance(code, str)}
        return other

    def per_row(self, values: Array) -> Series:
        return Series(self.offsets, self.end, values.astype(np.float64, copy=False))

    def remembers(self, key: int) -> bool:
        return self._memory is not None and len(self._memory.read(key)) > 0

    def recall(self, key: int, lookback: int = 0) -> Series:
        """The values carried under `key`, up to the `settled` time. NO_VALUE stands for null."""
        memory = self._memory or Log.empty(self.log.stays)
        known = memory.read(key, np.minimum(self._since, self.settled) - lookback)
        return known.where(known.time <= self.settled[known.moments.stay])

    def remember(self, key: int, steps: Series, lookback: int = 0) -> Series:
        """Carry a step function to the next call, and return it with the steps of earlier calls."""
        if self._memory is None:
            return steps
        whole = self.recall(key, lookback).merged(steps.where(steps.time > self.settled[steps.moments.stay]))
        whole = whole.where(whole.differs(whole.value))
        new = np.flatnonzero(whole.time > self.settled[whole.moments.stay])
        self._new_memory[key] = new_records(whole.moments.stay[new], key, whole.time[new], whole.value[new])
        return whole

    def hold(self, key: int, values: Floats, fresh: Mask) -> Floats:
        """Each row's value if the row is `fresh`, else that of the stay's last fresh row, else NaN."""
        held = self.remember(key, self.per_row(np.fmax(values, NO_VALUE)).where(fresh)).latest(self.ends)
        return np.where(held == NO_VALUE, np.nan, held)

    def memory(self) -> Log:
        """The carried state to pass to the next call for these stays."""
        assert self._memory is not None
        records = concat_records(self._new_memory[key] for key in sorted(self._new_memory))
        by_stay = records.take(np.argsort(records["stay"], kind="stable"))
        return self._memory.replaced_after(self.settled, by_stay)
