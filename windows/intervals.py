"""Drugs and support as intervals. Each ends just before its `until` or the next event of its code."""

from typing import NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, WINDOW, Array, Floats, Ints, Mask
from windows.catalogue import CATALOGUE, UNKNOWN_DOSE
from windows.compiled import kernel
from windows.hours import Hours
from windows.limits import LONGEST_DRUG_BREAK
from windows.series import Moments

RUNNING = 1e-300  # an unknown dose: above 0 and below any known one


class InForce(NamedTuple):
    highest: Floats  # 0 if it was never on
    time_on: Floats  # ms


def in_force(
    hours: Hours, code: str, moments: Moments, length: int | Ints = WINDOW, counts_after_ms: int = 0
) -> InForce:
    """A drug or support over (time - length, time] of each moment. A length of 0 asks for the moment itself.

    With `counts_after_ms`, an interval is ignored until the code has been on for that long.
    """
    events, variable, count = hours.charted(code), CATALOGUE[code], len(moments.time)
    if not len(events):
        return InForce(np.zeros(count), np.zeros(count))
    start = moments.earlier(length)
    first = events.passed(start.earlier(counts_after_ms and counts_after_ms + LONGEST_DRUG_BREAK))
    first = np.maximum(first - 1, events.offsets[moments.stay])
    weight = hours.charted("weight").latest(moments) if events.own_unit.any() else np.ones(count)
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
def _scan(
    events: tuple[Array, ...], windows: tuple[Array, ...], highest_plausible: float, counts_after_ms: int
) -> tuple[Floats, Floats]:
    offsets, time, value, per_patient, until = events
    stays, starts, ends, firsts, weights = windows
    highest, time_on = np.zeros(len(stays)), np.zeros(len(stays))
    for row in range(len(stays)):
        index, stop, start, end = firsts[row], offsets[stays[row] + 1], starts[row], ends[row]
        while offsets[stays[row]] < index < stop and time[index - 1] == time[index]:
            index -= 1
        run_began = run_ended = ALWAYS
        while index < stop and time[index] <= end:
            # Of several events at one time, the highest holds, and of those the longest.
            began, level, ended = time[index], -1.0, ALWAYS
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
                    level, ended = this, until[index]
                index += 1
            ended = min(ended, time[index] if index < stop else NEVER)
            if level > 0 and ended > began:
                if began - run_ended > LONGEST_DRUG_BREAK:
                    run_began = began
                run_ended = ended
                counts_from = max(began, run_began + counts_after_ms)
                if counts_from <= min(ended, end) and ended > start:
                    highest[row] = max(highest[row], level)
                    time_on[row] += min(ended, end) - max(counts_from, start)
    return highest, time_on
