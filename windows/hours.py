"""The hours that one call of the engine computes, and all that a rule may read to do so.

A file computes every hour of a stay. A live stay computes only those from its earliest change, and may
have forgotten its older events. A rule that reaches further back than `lookbacks` allows therefore
asks `remember` or `hold`, which carry its earlier results in. With that, no rule knows which case it is in.
"""

from collections.abc import Callable, Mapping
from copy import copy
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from windows.arrays import ALWAYS, HOUR, WINDOW, Array, Floats, Ints, Mask, hour_ending
from windows.catalogue import CATALOGUE
from windows.events import Details
from windows.limits import LONGEST_STAY
from windows.log import Log, new_records
from windows.lookbacks import LOOKBACK
from windows.packing import NO_VALUE, RECORD
from windows.rules import Rules
from windows.series import Charted, Moments, Series
from windows.stays import StayBounds

Result = TypeVar("Result")


class Memo(IntEnum):
    """What is remembered. Snapshots store these numbers: never change or reuse one."""

    TESTABLE_GCS = 1
    FAILING_ORGANS = 2
    SOFA = 3
    SEPSIS_ONSET = 4


class Hours:
    """One row for each stay and whole hour from `first_end` to `last_end`."""

    def __init__(
        self,
        log: Log,
        stays: StayBounds,
        details: Mapping[float, Details],
        first_end: Ints,
        last_end: Ints,
        rules: Rules,
        longest_window: int = WINDOW,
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
        self.settled = np.where(from_the_start, ALWAYS, first_end - HOUR)  # nothing up to here has changed
        self._since = np.where(from_the_start, ALWAYS, first_end - longest_window)
        self._floor = stays.admitted - LONGEST_STAY
        self._memory = memory
        self._memos: dict[int, Array] = {}
        self._shared: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.end)

    def charted(self, code: str) -> Charted:
        """A code's events as charted, each in its own unit."""
        if code not in self._shared:
            variable, since = CATALOGUE[code], self._since - LOOKBACK.get(code, 0)
            self._shared[code] = self.log.read(variable.number, since, self._floor, variable.monitor)
        charted: Charted = self._shared[code]
        return charted

    def series(self, code: str) -> Series:
        """A code's events in the catalogue's unit."""
        charted, variable = self.charted(code), CATALOGUE[code]
        if not variable.own_unit:
            return charted
        return charted.with_values(charted.value * np.where(charted.own_unit, variable.own_unit_factor, 1))

    def fact(self, code: str) -> Floats:
        """The latest value at or before each window's end."""
        return self.charted(code).latest(self.ends)

    def shared(self, derive: Callable[["Hours"], Result]) -> Result:
        """`derive(self)`, computed once however many rules ask."""
        if derive not in self._shared:
            self._shared[derive] = derive(self)
        result: Result = self._shared[derive]
        return result

    def asked_at(self, moments: Moments) -> "Hours":
        """The same stays with windows that end at these moments, for a rule that remembers nothing."""
        other = copy(self)
        other.ends, other.stay, other.end = moments, moments.stay, moments.time
        other.admitted = self.stays.admitted[moments.stay]
        other._shared = {code: read for code, read in self._shared.items() if isinstance(code, str)}
        return other

    def per_row(self, values: Array) -> Series:
        return Series(self.offsets, self.end, values.astype(np.float64, copy=False))

    def remembers(self, memo: int) -> bool:
        return self._memory is not None and len(self._memory.read(memo)) > 0

    def recall(self, memo: int, lookback: int = 0) -> Series:
        """What was remembered up to the settled time. NO_VALUE stands for null."""
        memory = self._memory or Log.empty(self.log.stays)
        known = memory.read(memo, np.minimum(self._since, self.settled) - lookback)
        return known.where(known.time <= self.settled[known.moments.stay])

    def remember(self, memo: int, steps: Series, lookback: int = 0) -> Series:
        """A step function of time, with its earlier steps from memory in place of those in `steps`."""
        if self._memory is None:
            return steps
        whole = self.recall(memo, lookback).merged(steps.where(steps.time > self.settled[steps.moments.stay]))
        whole = whole.where(whole.differs(whole.value))
        new = np.flatnonzero(whole.time > self.settled[whole.moments.stay])
        self._memos[memo] = new_records(whole.moments.stay[new], memo, whole.time[new], whole.value[new])
        return whole

    def hold(self, memo: int, values: Floats, fresh: Mask) -> Floats:
        """Each row's value if it is `fresh`, else that of the stay's last row that was; else NaN."""
        held = self.remember(memo, self.per_row(np.fmax(values, NO_VALUE)).where(fresh)).latest(self.ends)
        return np.where(held == NO_VALUE, np.nan, held)

    def memory(self) -> Log:
        """The memory to pass to the next call for these stays."""
        assert self._memory is not None
        records = np.concatenate([np.empty(0, RECORD), *(self._memos[memo] for memo in sorted(self._memos))])
        return self._memory.replaced_after(self.settled, records[np.argsort(records["stay"], kind="stable")])
