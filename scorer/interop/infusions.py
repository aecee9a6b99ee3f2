"""Merges infusions that feed one code, such as two sedatives or two pumps at a syringe change.

An event holds until the next one of its code, so one line's stop would otherwise stop all lines.
"""

from collections.abc import Iterable
from itertools import groupby

from scorer.interop.messages import ORDER_END, Reading
from scorer.interop.values import is_stop
from windows.catalogue import CATALOGUE, INFUSIONS
from windows.limits import RATE_LAPSES

_RANKS = {"unknown": 0.0, "noninvasive": 1.0, "on": 1.0, "running": 1.0, "invasive": 2.0}


def _time(reading: Reading) -> int:
    assert reading.time is not None
    return reading.time


def _intensity(reading: Reading) -> float:
    value = reading.value
    return -1 if is_stop(value) else _RANKS[value] if isinstance(value, str) else value or 0


def _has_own_end(reading: Reading) -> bool:
    return reading.until is not None and not reading.lapses


def _has_lapsed(reading: Reading, time: int) -> bool:
    """A rate that nobody stopped or charted again must not be renewed by the events of another line."""
    return reading.code in INFUSIONS and reading.until is None and _time(reading) + RATE_LAPSES <= time


def _is_stopped_by(stop: Reading, reading: Reading) -> bool:
    """The end of one order leaves a drug running that another order gives, or that a pump reports."""
    if stop.item == ORDER_END and stop.order and reading.order:
        return reading.order == stop.order and not reading.device
    return reading.line == stop.line and not (stop.item == ORDER_END and reading.device)


def _sequence(reading: Reading) -> tuple[int, bool, float]:
    """At one time, a stop is of the old bag and a rate of the new one. An order's end holds over both."""
    return _time(reading), reading.item == ORDER_END, _intensity(reading)


def _in_force(running: list[Reading], time: int) -> Reading:
    """The latest reading, or a higher one with a stated end. It lasts until the last line ends."""
    latest = running[-1]
    others = [one for one in running if _has_own_end(one) and one.unit == latest.unit]
    ends = [reading.until for reading in running if reading.until is not None]
    highest = max([latest, *others], key=_intensity)
    if "running" in CATALOGUE[highest.code].words and not isinstance(highest.value, str):
        highest = highest._replace(value="running")  # a number without a unit would never lapse
    return highest._replace(time=time, until=max(ends) if len(ends) == len(running) else None)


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

    for time, group in groupby(sorted(readings, key=_sequence), _time):
        # The end of an order that gives nothing now is no news: restating the rate would put off its lapse.
        news = list(group)
        others = [one for one in running + news if one.item != ORDER_END]
        news = [one for one in news if one.item != ORDER_END or any(_is_stopped_by(one, o) for o in others)]
        if not news:
            continue
        run_out(time)
        running = [one for one in running if not _has_lapsed(one, time)]
        stop = None
        for reading in news:
            if is_stop(reading.value):
                stop, running = reading, [one for one in running if not _is_stopped_by(reading, one)]
            elif reading.until != time:
                running = [one for one in running if one.line != reading.line or _has_own_end(one)]
                running.append(reading)
        if running:
            series.append(_in_force(running, time))
        elif stop:
            series.append(stop._replace(until=None))
    run_out(float("inf"))
    return _without_resumptions(series)


def _without_resumptions(series: list[Reading]) -> list[Reading]:
    """Cut short each reading that outlasts a later one. That one replaced it, so it must not resume."""
    for at in range(len(series) - 2, -1, -1):
        until, later = series[at].until, series[at + 1].until
        if until is not None and later is not None and until > later:
            series[at] = series[at]._replace(until=later)
    return series
