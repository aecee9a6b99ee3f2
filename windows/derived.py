"""Measurements that are derived from several events: PaO2/FiO2, MAP, GCS and urine output."""

from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, MINUTE, WINDOW, Floats, Ints, Mask
from windows.bands import NOISE_DECIMALS
from windows.carried_state import CarriedState
from windows.catalogue import INTUBATED
from windows.compiled import kernel
from windows.hours import Hours
from windows.intervals import in_force
from windows.limits import FIO2_HOLDS, FIO2_HOLDS_ON_SUPPORT, GCS_PART_HOLDS, SEDATION_CLEARS
from windows.series import Series

ROOM_AIR = 21.0


class Gases(NamedTuple):
    """Arterial gases, each with the support and the FiO2 at its own time."""

    ratio: Series  # PaO2/FiO2 in mmHg
    pao2: Floats
    fio2: Floats
    ventilation: Floats
    supported: Mask


def gases(hours: Hours) -> Gases:
    rules, pao2 = hours.rules, hours.series("pao2")
    ventilation = in_force(hours, "ventilation", pao2.moments, 0).highest
    supported = ventilation >= rules.least_support
    skips = rules.gas_without_fio2 == "skip"
    holds_ms = FIO2_HOLDS if skips else np.where(supported, FIO2_HOLDS_ON_SUPPORT, FIO2_HOLDS)
    fio2 = hours.series("fio2").latest(pao2.moments, holds_ms)
    if not skips:
        fio2[np.isnan(fio2)] = ROOM_AIR
    paired = ~np.isnan(fio2)
    ratio = pao2.with_values(np.round(100 * pao2.value / fio2, NOISE_DECIMALS)).where(paired)
    return Gases(ratio, pao2.value[paired], fio2[paired], ventilation[paired], supported[paired])


MEDIAN_BIN = 5 * MINUTE


def map_medians(hours: Hours) -> Series:
    """The lower median of each 5 minutes, timed at their end. So a flushed line is not the day's minimum."""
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


NORMAL_EYE, NORMAL_VERBAL, NORMAL_MOTOR, NORMAL_GCS = 4.0, 5.0, 6.0, 15.0


class GcsAssessments(NamedTuple):
    """One assessment for each time at which a part or a total of the GCS was charted."""

    total: Series  # as charted, with 1 for the speech of an intubated patient
    eye: Floats
    verbal: Floats
    motor: Floats
    intubated: Mask


class CountedGcs(NamedTuple):
    """The GCS that scores use, and where it was carried over from before intubation."""

    gcs: Series
    carried: Mask


def assessments(hours: Hours) -> GcsAssessments:
    eyes, verbals, motors, totals = (
        hours.series(code).one_per_time() for code in ("gcs_eye", "gcs_verbal", "gcs_motor", "gcs")
    )
    of_parts = eyes.merged(verbals).merged(motors).one_per_time()
    every = of_parts.merged(totals).one_per_time()
    eye, verbal, motor = (
        np.fmin(part.latest(every.moments, GCS_PART_HOLDS), normal)
        for part, normal in ((eyes, NORMAL_EYE), (verbals, NORMAL_VERBAL), (motors, NORMAL_MOTOR))
    )
    total, intubated = eye + np.maximum(verbal, 1) + motor, verbal == INTUBATED
    if len(totals):
        intubated &= of_parts.over(every.moments, 1).count() > 0
        charted = totals.latest(every.moments, 0)
        total = np.where(intubated | np.isnan(charted), total, charted)
    return GcsAssessments(every.with_values(total), eye, verbal, motor, intubated)


def counted_gcs(hours: Hours) -> CountedGcs:
    """The GCS that a score takes from each assessment."""
    total, eye, _, motor, intubated = hours.shared(assessments)
    carried = np.zeros(len(total), bool)
    if hours.rules.intubated_gcs == "normal":
        return CountedGcs(total.with_values(np.where(intubated, NORMAL_GCS, total.value)), carried)

    testable = hours.remember(CarriedState.TESTABLE_GCS, total.where(~intubated))
    alert = (eye == NORMAL_EYE) & (motor == NORMAL_MOTOR)
    gcs = np.where(intubated & alert, NORMAL_GCS, total.value)
    untestable = np.flatnonzero(intubated & ~alert)
    moments = total.moments.take(untestable)
    sedation_known = hours.charted("sedation").up_to(moments.earlier(SEDATION_CLEARS)).count() > 0
    cleared = sedation_known & (in_force(hours, "sedation", moments, SEDATION_CLEARS).highest == 0)
    last_testable = np.fmin(testable.latest(moments), NORMAL_GCS)
    carried[untestable] = ~cleared & (last_testable > gcs[untestable])
    gcs[carried] = last_testable[carried[untestable]]
    return CountedGcs(total.with_values(gcs), carried)


SHORTEST_COVER, LONGEST_COVER = 1 * HOUR, 36 * HOUR


class UrineOutput(NamedTuple):
    per_day: Floats  # mL
    covered_ms: Floats


def urine_output(hours: Hours, length: int = WINDOW) -> UrineOutput:
    """Urine output per 24 h. Each reading covers the time since the one before it."""
    readings = hours.series("urine")
    after_admission = np.minimum(length, hours.end - hours.admitted)
    window = readings.over(hours.ends, after_admission)
    previous = readings.up_to(hours.ends.earlier(after_admission)).last_time()
    covered_ms = window.last_time() - np.fmax(previous, hours.admitted)
    irrigated = hours.series("irrigation").over(hours.ends, length).count() > 0
    covered_ms[irrigated | (covered_ms < SHORTEST_COVER) | (covered_ms > LONGEST_COVER)] = np.nan
    return UrineOutput(np.round(window.sum() * DAY / covered_ms, NOISE_DECIMALS), covered_ms)
