"""Merges infusions that feed one code, such as two sedatives or two pumps at a syringe change.

An event holds until the next one of its code, so one line's stop would otherwise stop all lines.
"""

from collections.abc import Iterable
from itertools import groupby

from scorer.interop.messages import Reading
from scorer.interop.values import is_stop

_RANKS = {"unknown": 0.0, "noninvasive": 1.0, "on": 1.0, "invasive": 2.0}


def _time(reading: Reading) -> int:
    assert reading.time is not None
    return reading.time


def _intensity(reading: Reading) -> float:
    value = reading.value
    return -1 if is_stop(value) else _RANKS[value] if isinstance(value, str) else value or 0


def _has_own_end(reading: Reading) -> bool:
    return reading.until is not None and not reading.lapses


def _in_force(running: list[Reading], time: int) -> Reading:
    """The latest reading, or a higher one with a stated end. It lasts until the last line ends."""
    latest = running[-1]
    others = [one for one in running if _has_own_end(one) and one.unit == latest.unit]
    ends = [reading.until for reading in running if reading.until is not None]
    return max([latest, *others], key=_intensity)._replace(
        time=time, until=max(ends) if len(ends) == len(running) else None
    )


def merge_infusions(readings: Iterable[Reading]) -> list[Reading]:
    """Merge the readings of one code and stay into a series with at most one reading at each time."""
    series: list[Reading] = []
    running: list[Reading] = []

    def run_out(time: float) -> None:
        nonlocal running
        for end in sorted({one.until for one in running if one.until is not None and one.until <= time}):
            held = _in_force(running, end)
            running = [one for one in running if one.until != end]
            if running and end < time:
                after = _in_force(running, end)
                if (after.value, after.unit) != (held.value, held.unit):
                    series.append(after)  # another line's value resumes

    for time, group in groupby(sorted(readings, key=lambda one: (_time(one), _intensity(one))), _time):
        run_out(time)
        stop = None
        for reading in group:
            if is_stop(reading.value):
                stop, running = reading, [one for one in running if one.line != reading.line]
            elif reading.until != time:
                running = [one for one in running if one.line != reading.line or _has_own_end(one)]
                running.append(reading)
        if running:
            series.append(_in_force(running, time))
        elif stop:
            series.append(stop._replace(until=None))
    run_out(float("inf"))
    return series
