"""Drugs and support as intervals. Each ends just before its `until` or the next event of its code.

A rate with no `until` lapses. When an event ends by its `until`, an earlier one with a later `until` resumes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, WINDOW, Array, Floats, Ints, Mask
from windows.catalogue import AT_A_RATE, CATALOGUE, INFUSIONS, UNKNOWN_DOSE
from windows.compiled import kernel
from windows.hours import Hours
from windows.limits import LONGEST_DRUG_BREAK, RATE_LAPSES
from windows.series import Charted, Moments
from windows.weight import body_weight

RUNNING = 1e-300  # an unknown dose: above 0 and below any known one


class InForce(NamedTuple):
    highest: Floats  # 0 if it was never on
    time_on: Floats  # ms
    since: Floats  # when the highest last began to count, or the window's start if that is later
    counted: Floats  # for each of the `intervals`: its level if it counts in some window, else 0


@dataclass(frozen=True)
class Intervals(Charted):
    event: Ints  # the index of the charted event that each begins or resumes


def lapsing(events: Charted, code: str) -> Mask:
    """Which events are rates with no `until`."""
    is_rate = events.value != 0 if CATALOGUE[code].kind == "drug" else events.value == AT_A_RATE
    open_ended: Mask = is_rate & (events.until == NEVER) & (code in INFUSIONS)
    return open_ended


def intervals(hours: Hours, code: str) -> Intervals:
    """A code's events with their lapses, and with a further event wherever one resumes."""
    return hours.shared(_intervals(code))


@cache
def _intervals(code: str) -> Callable[[Hours], Intervals]:
    def derive(hours: Hours) -> Intervals:
        events = hours.charted(code)
        if not len(events):
            return Intervals(events.offsets, events.time, events.value, events.own_unit, *[events.until] * 2)
        lapses = lapsing(events, code)
        ends = np.where(lapses, events.time + RATE_LAPSES, events.until)
        # Nothing can resume without an `until`, except an `on` that was charted together with a rate.
        if (events.until == NEVER).all() and not (lapses.any() and events.value[~lapses].any()):
            which = np.arange(len(events))
            return Intervals(events.offsets, events.time, events.value, events.own_unit, ends, which)
        offsets, which, time, until = _with_resumptions(events.offsets, events.time, events.until, ends)
        return Intervals(offsets, time, events.value[which], events.own_unit[which], until, which)

    return derive


def lapsed_rate_age(hours: Hours, code: str) -> Floats:
    """For each row, how many ms ago a rate was charted that has lapsed with no event since. Else NaN."""
    events = hours.charted(code)
    if len(events) and (rates := lapsing(events, code)).any():
        charted_at = events.where(rates).up_to(hours.ends).last_time()
        if (old := hours.end - charted_at >= RATE_LAPSES).any():
            old &= charted_at == events.up_to(hours.ends).last_time()
            return np.where(old, hours.end - charted_at, np.nan)
    return np.full(len(hours.end), np.nan)


def lapsed(hours: Hours) -> Ints:
    """For each row, a bit for each of the `INFUSIONS` that has lapsed and was not charted again since."""
    bits = np.zeros(len(hours), np.int64)
    for bit, code in enumerate(INFUSIONS):
        if len(hours.charted(code)):
            bits[lapsed_rate_age(hours, code) > 0] |= 1 << bit
    return bits


def in_force(
    hours: Hours, code: str, moments: Moments, length: int | Ints = WINDOW, counts_after_ms: int = 0
) -> InForce:
    """A drug or support over (time - length, time] of each moment. A length of 0 asks for the moment itself.

    With `counts_after_ms`, an interval is ignored until the code has been on for that long.
    """
    events, variable, count = intervals(hours, code), CATALOGUE[code], len(moments.time)
    if not len(events):
        return InForce(np.zeros(count), np.zeros(count), np.zeros(count), events.value)
    start = moments.earlier(length)
    first = events.passed(start.earlier(counts_after_ms and counts_after_ms + LONGEST_DRUG_BREAK))
    first = np.maximum(first - 1, events.offsets[moments.stay])
    weight = body_weight(hours, moments) if events.own_unit.any() else np.ones(count)
    highest_plausible = float(variable.range[1]) if variable.range else np.inf
    charted = events.offsets, events.time, events.value, events.own_unit, events.until
    windows = moments.stay, start.time, moments.time, first, weight
    return InForce(*_scan(charted, windows, highest_plausible, counts_after_ms))


def was_on(hours: Hours, code: str) -> Mask:
    """Whether the drug or support was on at any moment of each row's window."""
    return in_force(hours, code, hours.ends).highest > 0


def known_dose(dose: Floats) -> Floats:
    return np.where(dose == RUNNING, np.nan, dose)


@kernel
def _with_resumptions(offsets: Ints, time: Ints, until: Ints, ends: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The stretches in which each event may hold, in order: offsets, the event's index, start and end."""
    stretches = [(0, 0, 0)][:0]
    new_offsets = np.zeros(len(offsets), np.int64)
    waiting = np.empty((len(time), 2), np.int64)  # a stack; each entry is the range of the events of one time
    for stay in range(len(offsets) - 1):
        first, depth = offsets[stay], 0
        while first < offsets[stay + 1]:
            stop, now = first, time[first]
            while stop < offsets[stay + 1] and time[stop] == now:
                if until[stop] == NEVER:  # it ends all earlier events
                    depth = 0
                stop += 1
            waiting[depth, 0], waiting[depth, 1] = first, stop
            depth += 1
            following = time[stop] if stop < offsets[stay + 1] else NEVER
            while depth and now < following:
                count, change = len(stretches), following
                for index in range(waiting[depth - 1, 0], waiting[depth - 1, 1]):
                    if ends[index] > now and (index >= first or until[index] != NEVER):
                        stretches.append((index, now, min(ends[index], following)))
                        change = min(change, ends[index])
                if len(stretches) > count:
                    now = change
                else:
                    depth -= 1
            first = stop
        new_offsets[stay + 1] = len(stretches)
    columns = np.empty((3, len(stretches)), np.int64)
    for at, stretch in enumerate(stretches):
        columns[0, at], columns[1, at], columns[2, at] = stretch
    return new_offsets, columns[0], columns[1], columns[2]


@kernel
def _scan(
    events: tuple[Array, ...], windows: tuple[Array, ...], highest_plausible: float, counts_after_ms: int
) -> tuple[Floats, Floats, Floats, Floats]:
    offsets, time, value, per_patient, until = events
    stays, starts, ends, firsts, weights = windows
    highest, time_on = np.zeros(len(stays)), np.zeros(len(stays))
    since, counted = np.zeros(len(stays)), np.zeros(len(time))
    for row in range(len(stays)):
        index, stop, start, end = firsts[row], offsets[stays[row] + 1], starts[row], ends[row]
        while offsets[stays[row]] < index < stop and time[index - 1] == time[index]:
            index -= 1
        run_began = run_ended = ALWAYS
        while index < stop and time[index] <= end:
            # Of several events at one time, the highest holds, and of those the longest.
            began, level, ended, holding = time[index], -1.0, ALWAYS, index
            while index < stop and time[index] == began:
                this = value[index]
                if per_patient[index]:
                    this = max(np.rint(this / weights[row] * 1e9) / 1e9, RUNNING)
                if (
                    this == UNKNOWN_DOSE
                    or not this <= highest_plausible
                    or np.isnan(weights[row]) & per_patient[index]
                ):
                    this = RUNNING
                if (this, until[index]) > (level, ended):
                    level, ended, holding = this, until[index], index
                index += 1
            ended = min(ended, time[index] if index < stop else NEVER)
            if level > 0 and ended > began:
                if began - run_ended > LONGEST_DRUG_BREAK:
                    run_began = began
                run_ended = ended
                counts_from = max(began, run_began + counts_after_ms)
                if counts_from <= min(ended, end) and ended > start:
                    counted[holding] = level
                    if level >= highest[row]:
                        highest[row], since[row] = level, max(counts_from, start)
                    time_on[row] += min(ended, end) - max(counts_from, start)
    return highest, time_on, since, counted
