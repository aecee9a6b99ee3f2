"""Moves a source's stays onto one ward today, and says when each event arrives."""

import heapq
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, NEVER, SECOND, Array, Ints, hour_ending
from windows.catalogue import CATALOGUE, NUMBER
from windows.events import RETRACTED, Details, Events
from windows.log import Log, code_mask
from windows.stays import StayBounds, start_and_end

_LATEST_RESULT = DAY
_RESULTS = code_mask([name for name, variable in CATALOGUE.items() if variable.kind == "measurement"])


class Timetable(NamedTuple):
    """Events in order of arrival, and when each arrives, in milliseconds."""

    events: Events
    arrival: Ints


def schedule(events: Events, start: int, beds: int) -> Timetable:
    """The first stays begin in the hour before `start`, and each further one when a bed is free."""
    log = Log.of(events)
    stays = StayBounds.of(log)
    begin, end = start_and_end(stays, log)
    exists = begin != NEVER

    unadmitted = np.flatnonzero(exists & (stays.admitted == NEVER))
    admits = _markers(events, "admit", unadmitted, begin[unadmitted])
    events = _as_test(Events.concat([admits, events.take(exists[events.stay]), _ticks(events, begin, end)]))

    stay = events.stay
    # Only the `admit` marks a stay as a test, so it is sent first.
    arrival = np.clip(_entry_times(events), begin[stay], end[stay] + _LATEST_RESULT)
    rank = np.where(events.code == NUMBER["admit"], 0, 1 + (events.time > end[stay])).astype(np.uint8)
    shift = _shifts(begin, end, start // HOUR * HOUR, beds)[stay]
    arrival += shift
    until = None if events.until is None else np.where(events.until == NEVER, NEVER, events.until + shift)
    events = replace(events, time=events.time + shift, until=until, entered=None)
    order = np.lexsort((rank, arrival))
    return Timetable(events.take(order), arrival[order])


def _markers(like: Events, code: str, stay: Array, time: Ints) -> Events:
    count = len(stay)
    codes, values = np.full(count, NUMBER[code], np.uint8), np.full(count, np.nan)
    return Events(like.stay_ids, stay.astype(np.int32), time, codes, values, np.zeros(count, np.uint8))


def _ticks(like: Events, begin: Ints, end: Ints) -> Events:
    """A `tick` just after each whole hour of a stay, which closes that hour."""
    first = hour_ending(begin) + SECOND
    counts = np.maximum(0, (end - first) // HOUR + 1)
    stay = np.repeat(np.arange(len(begin)), counts)
    hours = np.arange(len(stay)) - (np.cumsum(counts) - counts)[stay]
    return _markers(like, "tick", stay, first[stay] + hours * HOUR)


def _as_test(events: Events) -> Events:
    admits = np.flatnonzero((events.code == NUMBER["admit"]) & (events.flags & RETRACTED == 0))
    value, details = events.value.copy(), dict(events.details)
    for at in admits.tolist():
        marked = replace(details.get(float(value[at]), Details()), test=True)
        value[at], details[marked.key] = marked.key, marked
    return replace(events, value=value, details=details)


def _entry_times(events: Events) -> Ints:
    if events.entered is None:
        return events.time
    delayed = _RESULTS[events.code] & (events.entered != NEVER)
    if events.id is not None:  # an event and its corrections must keep their order
        _, which, counts = np.unique(events.id, return_inverse=True, return_counts=True)
        delayed &= (events.id == 0) | (counts[which] == 1)
    return np.where(delayed, np.clip(events.entered, events.time, events.time + _LATEST_RESULT), events.time)


def _shifts(begin: Ints, end: Ints, first_hour: int, beds: int) -> Ints:
    """How far each stay is moved. Shifts are whole hours, so every window keeps its events."""
    shifts, hour_0, last_hour = np.zeros(len(begin), np.int64), hour_ending(begin), hour_ending(end)
    free_at = [first_hour] * min(beds, len(begin))
    for stay in np.argsort(begin, kind="stable")[: np.count_nonzero(begin != NEVER)].tolist():
        shifts[stay] = free_at[0] - hour_0[stay]
        heapq.heapreplace(free_at, int(last_hour[stay] + shifts[stay]) + HOUR)
    return shifts
