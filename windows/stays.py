"""When stays begin and end. Retracted events do not count."""

from dataclasses import dataclass

import numpy as np

from windows.arrays import ALWAYS, NEVER, Floats, Ints
from windows.catalogue import CATALOGUE, NUMBER
from windows.log import Log, code_mask
from windows.series import Moments

CLOCK_CODES = code_mask([name for name in CATALOGUE if name not in ("hospital_outcome", "refused")])


@dataclass(frozen=True)
class StayBounds:
    admitted: Ints  # NEVER without an `admit`
    admission: Floats  # the key of its details
    discharged: Ints  # NEVER without a `discharge`
    outcome: Floats

    @classmethod
    def of(cls, log: Log) -> "StayBounds":
        return cls(*_earliest(log, "admit"), *_earliest(log, "discharge"))


def _earliest(log: Log, code: str) -> tuple[Ints, Floats]:
    """The time of each stay's first such event, and the highest value given for that time."""
    events = log.read(NUMBER[code])
    time = np.nan_to_num(events.by_stay().first_time(), nan=NEVER).astype(np.int64)
    value = events.up_to(Moments(np.arange(log.stays), time)).last()
    return time, np.where(np.isfinite(value), value, np.nan)


def start_and_end(stays: StayBounds, log: Log) -> tuple[Ints, Ints]:
    """The start and end of stays in a finished log. Both are NEVER for a stay with no event.

    A stay without `admit` starts at its first event. A stay without `discharge` ends at its last.
    """
    start = stays.admitted
    if (start == NEVER).any():
        start = np.where(start < NEVER, start, first_event_time(log))
    end = np.where(stays.discharged < NEVER, stays.discharged, last_event_time(log))
    return start, np.maximum(start, end)


def first_event_time(log: Log) -> Ints:
    """NEVER for a stay with no unretracted event."""
    first = np.full(log.stays, float(NEVER))
    for code in np.flatnonzero(CLOCK_CODES).tolist():
        if len(events := log.read(code)):
            first = np.fmin(first, events.by_stay().first_time())
    return first.astype(np.int64)


def last_event_time(log: Log, up_to: Ints | None = None) -> Ints:
    """ALWAYS for a stay with no unretracted event."""
    up_to = np.full(log.stays, -ALWAYS) if up_to is None else up_to
    return log.latest_time(CLOCK_CODES, Moments(np.arange(log.stays), up_to))
