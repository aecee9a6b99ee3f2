"""Sepsis-3 (Singer et al., JAMA 2016): suspected infection with a rise in SOFA."""

from typing import NamedTuple

import numpy as np

from windows.arrays import HOUR, Array, Floats, Ints, hour_ending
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


class Infections(NamedTuple):
    """Suspected infections, each a pair of an antibiotic and a culture."""

    stay: Ints
    antibiotic: Ints
    culture: Ints
    onset: Floats  # the end of the hour in which Sepsis-3 began, or NaN

    @property
    def suspected(self) -> Moments:
        return Moments(self.stay, np.minimum(self.antibiotic, self.culture))

    @property
    def known(self) -> Ints:
        """The end of the hour with the second event of the pair."""
        return hour_ending(np.maximum(self.antibiotic, self.culture))

    def take(self, which: Array) -> "Infections":
        return Infections(self.stay[which], self.antibiotic[which], self.culture[which], self.onset[which])


def sepsis_onset(hours: Hours, sofa: Floats) -> Floats:
    """The hour of the earliest onset that each row knows of, else NaN."""
    found = infections(hours, sofa)
    found = found.take(~np.isnan(found.onset))
    stay, first_end = found.stay, hours.first_end[found.stay]
    first_known = np.maximum(found.onset.astype(np.int64), np.maximum(found.known, first_end))
    row = hours.offsets[stay] + (first_known - first_end) // HOUR
    earlier = hours.recall(CarriedState.SEPSIS_ONSET).by_stay().last()[hours.stay]
    learned = np.where(earlier >= 0, earlier, np.inf)
    np.minimum.at(learned, row, (found.onset - hour_ending(hours.stays.admitted[stay])) / HOUR)
    earliest = _running_lowest(hours.offsets, learned)
    return hours.hold(CarriedState.SEPSIS_ONSET, earliest, np.isfinite(earliest))


def infections(hours: Hours, sofa: Floats) -> Infections:
    """Those that are known by a stay's last row, and whose span for the onset reaches into the stay."""
    history = hours.remember(CarriedState.SOFA, hours.per_row(np.fmax(sofa, NO_VALUE)), SOFA_NEEDED_FOR)
    pairs = _pairs(hours)
    pairs = pairs.take(pairs.suspected.time >= hours.settled[pairs.stay] - _OPEN_FOR)
    suspected = pairs.suspected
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
    known = np.maximum(pairs.known, hours.first_end[pairs.stay]) <= hours.last_end[pairs.stay]
    found = pairs._replace(onset=np.where(onset <= span_end, onset, np.nan))
    return found.take(known & (span_start <= span_end))


def _pairs(hours: Hours) -> Infections:
    """Each antibiotic and culture that are near enough in time to suspect an infection. None has an onset."""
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
        stay, antibiotic, culture = given.stay, given.time.astype(np.float64), np.fmin(before, culture_after)
    else:
        stay = np.concatenate((given.stay, taken.stay))
        antibiotic = np.concatenate((given.time, _first_within(antibiotics, taken, ANTIBIOTIC_AFTER_CULTURE)))
        culture = np.concatenate((culture_after, taken.time))
    paired = np.flatnonzero(~np.isnan(antibiotic + culture))
    antibiotic_ms, culture_ms = antibiotic[paired].astype(np.int64), culture[paired].astype(np.int64)
    return Infections(stay[paired], antibiotic_ms, culture_ms, np.full(len(paired), np.nan))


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
