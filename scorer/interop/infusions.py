"""Several lines that feed one setting (two sedatives, or two pumps at a syringe change), as one series.

An event holds until the next of its code, so a line that stops would otherwise stop all the others.
"""

from collections.abc import Iterable
from itertools import groupby

from scorer.interop.messages import Reading
from scorer.interop.values import is_stop

_RANKS = {"unknown": 0.0, "noninvasive": 1.0, "on": 1.0, "invasive": 2.0}


def _time(reading: Reading) -> int:
    assert reading.time is not None
    return reading.time


def _height(reading: Reading) -> float:
    value = reading.value
    return -1 if is_stop(value) else _RANKS[value] if isinstance(value, str) else value or 0


def _has_own_end(reading: Reading) -> bool:
    return reading.until is not None and not reading.lapses


def _in_force(running: list[Reading], time: int) -> Reading:
    """The latest to start, or a higher one that is known to run on; for as long as any runs."""
    latest = running[-1]
    rivals = [one for one in running if _has_own_end(one) and one.unit == latest.unit]
    ends = [reading.until for reading in running if reading.until is not None]
    return max([latest, *rivals], key=_height)._replace(
        time=time, until=max(ends) if len(ends) == len(running) else None
    )


def joined(readings: Iterable[Reading]) -> list[Reading]:
    """The readings of one setting and stay, as at most one for each time."""
    series: list[Reading] = []
    running: list[Reading] = []

    def run_out(time: float) -> None:
        nonlocal running
        for end in sorted({one.until for one in running if one.until is not None and one.until <= time}):
            held = _in_force(running, end)
            running = [one for one in running if one.until != end]
            if running and end < time and (after := _in_force(running, end))[2:4] != held[2:4]:
                series.append(after)  # another value or unit resumes

    for time, group in groupby(sorted(readings, key=lambda one: (_time(one), _height(one))), _time):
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
