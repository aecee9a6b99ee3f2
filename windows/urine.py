"""Urine output per 24 h, from readings that each cover the time since the one before."""

from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, WINDOW, Floats
from windows.bands import NOISE_DECIMALS
from windows.hours import Hours

SHORTEST_COVER, LONGEST_COVER = 1 * HOUR, 36 * HOUR


class Output(NamedTuple):
    per_day: Floats  # mL
    covered: Floats  # the time that the readings cover


def urine_output(hours: Hours, length: int = WINDOW) -> Output:
    readings = hours.series("urine")
    after_admission = np.minimum(length, hours.end - hours.admitted)
    window = readings.over(hours.ends, after_admission)
    previous = readings.up_to(hours.ends.earlier(after_admission)).last_time()
    covered = window.last_time() - np.fmax(previous, hours.admitted)
    irrigated = hours.series("irrigation").over(hours.ends, length).count() > 0
    covered[irrigated | (covered < SHORTEST_COVER) | (covered > LONGEST_COVER)] = np.nan
    return Output(np.round(window.sum() * DAY / covered, NOISE_DECIMALS), covered)
