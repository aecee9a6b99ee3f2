"""Sepsis-3 (Singer et al., JAMA 2016): suspected infection with a rise in SOFA."""

import numpy as np

from windows.arrays import HOUR, Floats, Ints, hour_ending
from windows.carried_state import CarriedState
from windows.compiled import kernel
from windows.hours import Hours
from windows.limits import (
    ANTIBIOTIC_AFTER_CULTURE,
    CULTURE_AFTER_ANTIBIOTIC,
    ONSET_AFTER_SUSPICION,
    ONSET_BEFORE_SUSPICION,
)
from windows.packing import NO_VALUE
from windows.series import Moments, Series

SOFA_RISE = 2
# A suspicion can change rows for `_OPEN_FOR` after its time, and its onset may lie before that time.
_OPEN_FOR = max(ANTIBIOTIC_AFTER_CULTURE, ONSET_AFTER_SUSPICION)
SOFA_NEEDED_FOR = _OPEN_FOR + ONSET_BEFORE_SUSPICION


def sepsis_onset(hours: Hours, sofa: Floats) -> Floats:
    """The hour of the earliest onset that each row knows of, else NaN."""
    history = hours.remember(CarriedState.SOFA, hours.per_row(np.fmax(sofa, NO_VALUE)), SOFA_NEEDED_FOR)
    suspected, known = _suspicions(hours)
    still_open = np.flatnonzero(suspected.time >= hours.settled[suspected.stay] - _OPEN_FOR)
    suspected, known = suspected.take(still_open), known[still_open]
    hour_zero = hour_ending(hours.stays.admitted)
    span_start = hour_ending(suspected.time - ONSET_BEFORE_SUSPICION)
    from_zero = (span_start < hour_zero[suspected.stay]) | (hours.rules.sepsis_baseline == "zero")
    span_start = np.maximum(span_start, hour_zero[suspected.stay])
    span_end = np.minimum(suspected.time + ONSET_AFTER_SUSPICION, hours.last_end[suspected.stay])

    steps = history.over(Moments(suspected.stay, span_end), span_end - span_start)
    first_step = np.maximum(steps.start - 1, history.offsets[suspected.stay])
    baseline = np.where(from_zero, 0, np.inf)
    rise = _first_rise(history.time, history.value, first_step, steps.stop, baseline, SOFA_RISE)
    onset = np.maximum(rise, span_start)
    first_known = np.maximum(onset, np.maximum(hour_ending(known), hours.first_end[suspected.stay]))
    found = np.flatnonzero((onset <= span_end) & (first_known <= hours.last_end[suspected.stay]))

    stay = suspected.stay[found]
    row = hours.offsets[stay] + (first_known[found].astype(np.int64) - hours.first_end[stay]) // HOUR
    earlier = hours.recall(CarriedState.SEPSIS_ONSET).by_stay().last()[hours.stay]
    learned = np.where(earlier >= 0, earlier, np.inf)
    np.minimum.at(learned, row, (onset[found] - hour_zero[stay]) / HOUR)
    earliest = _running_lowest(hours.offsets, learned)
    return hours.hold(CarriedState.SEPSIS_ONSET, earliest, np.isfinite(earliest))


def _suspicions(hours: Hours) -> tuple[Moments, Ints]:
    """When infection was suspected, and when the second event of each pair made that known."""
    rules, antibiotics, cultures = hours.rules, hours.series("antibiotic"), hours.series("culture")
    if rules.cultures == "any":
        cultures = cultures.merged(hours.series("screening_culture"))
    if rules.antibiotics == "started-in-icu":
        stay, time = antibiotics.moments
        antibiotics = antibiotics.where(
            (time >= hours.stays.admitted[stay]) & (time <= hours.stays.discharged[stay])
        )

    given, taken = antibiotics.moments, cultures.moments
    culture_after = _first_within(cultures, given, CULTURE_AFTER_ANTIBIOTIC)
    if rules.infection_pairs == "earliest-culture":
        before = _first_within(cultures, given.earlier(ANTIBIOTIC_AFTER_CULTURE), ANTIBIOTIC_AFTER_CULTURE)
        stay, one, other = given.stay, given.time, np.fmin(before, culture_after)
    else:
        stay, one = np.concatenate((given.stay, taken.stay)), np.concatenate((given.time, taken.time))
        other = np.concatenate((culture_after, _first_within(antibiotics, taken, ANTIBIOTIC_AFTER_CULTURE)))
    paired = ~np.isnan(other)
    one, partner = one[paired], other[paired].astype(np.int64)
    return Moments(stay[paired], np.minimum(one, partner)), np.maximum(one, partner)


def _first_within(events: Series, moments: Moments, length: int) -> Floats:
    """The time of the first event from each moment to `length` after it, both ends included."""
    return events.over(moments.earlier(-length), length + 1).first_time()


@kernel
def _first_rise(time: Ints, sofa: Floats, start: Ints, stop: Ints, baseline: Floats, rise: int) -> Floats:
    risen = np.full(len(start), np.inf)
    for span in range(len(start)):
        lowest = baseline[span]
        for step in range(start[span], stop[span]):
            if sofa[step] >= lowest + rise:
                risen[span] = time[step]
                break
            if sofa[step] >= 0:  # an hour without a SOFA is no baseline
                lowest = min(lowest, sofa[step])
    return risen


@kernel
def _running_lowest(offsets: Ints, values: Floats) -> Floats:
    for stay in range(len(offsets) - 1):
        for row in range(offsets[stay] + 1, offsets[stay + 1]):
            values[row] = min(values[row], values[row - 1])
    return values
