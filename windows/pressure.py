"""Mean arterial pressure as 5-minute medians, so that a flushed line does not set the day's minimum."""

import numpy as np

from windows.arrays import MINUTE, Floats, Ints
from windows.compiled import kernel
from windows.hours import Hours
from windows.series import Series

MEDIAN_BIN = 5 * MINUTE


def map_medians(hours: Hours) -> Series:
    """The lower median of each clock bin, timed at the bin's end."""
    readings = hours.series("map")
    bin_end = -(-readings.time // MEDIAN_BIN) * MEDIAN_BIN
    first = np.flatnonzero(readings.differs(bin_end))
    return Series(
        np.searchsorted(first, readings.offsets), bin_end[first], _medians(readings.value.copy(), first)
    )


@kernel
def _medians(value: Floats, first: Ints) -> Floats:
    medians = np.empty(len(first))
    for index in range(len(first)):
        low, high = first[index], (first[index + 1] if index + 1 < len(first) else len(value)) - 1
        middle = (low + high) // 2
        while low < high:  # Hoare's selection, in place
            pivot, left, right = value[middle], low, high
            while left <= right:
                while value[left] < pivot:
                    left += 1
                while value[right] > pivot:
                    right -= 1
                if left <= right:
                    value[left], value[right] = value[right], value[left]
                    left, right = left + 1, right - 1
            low, high = left if right < middle else low, right if middle < left else high
        medians[index] = value[middle]
    return medians
