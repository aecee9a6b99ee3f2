"""Every hourly row of a finished set of events, such as a file's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from windows.arrays import ALWAYS, HOUR, NEVER, Array, Ints, chunk_starts, hour_ending
from windows.columns import compute_rows
from windows.compiled import kernel
from windows.events import Events, Reject
from windows.hours import Hours
from windows.limits import LONGEST_STAY, TOO_LONG
from windows.log import Log
from windows.plan import Plan
from windows.rows import Rows
from windows.stays import CLOCK_CODES, StayBounds, start_and_end

# The size of a chunk, which bounds the memory in use. An output row counts as several events.
CHUNK_EVENTS = 400_000
EVENTS_PER_ROW = 8


def hourly_rows(events: Events | Iterable[Events], plan: Plan) -> Iterator[Rows]:
    """The rows in chunks of whole stays. The events must be `within_limits`."""
    return (rows_of(chunk, plan) for chunk in stay_chunks(events))


def stay_chunks(events: Events | Iterable[Events]) -> Iterator[Events]:
    """The events in at least one chunk of whole stays, each of which `rows_of` can take on its own.

    The events may come in several parts, if no stay is in two of them.
    """
    for part in [events] if isinstance(events, Events) else events:
        yield from _chunks(part)


def _chunks(events: Events) -> Iterator[Events]:
    order, offsets = group_by_stay(events.stay, len(events.stay_ids))
    hours = np.minimum(_extent(events), LONGEST_STAY) // HOUR
    cost = offsets[1:] - offsets[:-1] + EVENTS_PER_ROW * hours
    for first, stop in pairwise([0, *chunk_starts(cost, CHUNK_EVENTS), len(cost)]):
        chunk = events.take(order[offsets[first] : offsets[stop]])
        yield replace(chunk, stay=chunk.stay - first, stay_ids=events.stay_ids[first:stop])


def rows_of(events: Events, plan: Plan) -> Rows:
    return compute_rows(hours_of(events, plan), events.stay_ids, plan)


def hours_of(events: Events, plan: Plan) -> Hours:
    """Every hour of every stay, from which the rows are computed."""
    log = Log.of(events)
    stays = StayBounds.of(log)
    start, end = start_and_end(stays, log)
    stays = replace(stays, admitted=start)
    first_end, last_end = hour_ending(start), np.where(start < NEVER, hour_ending(end), ALWAYS)
    return Hours(log, stays, events.details, first_end, last_end, plan.rules, plan.longest_window_ms)


def within_limits(events: Events) -> tuple[Events, list[Reject]]:
    """Reject events too far from their admission, and every event of a stay that is itself too long."""
    suspect = np.flatnonzero((_extent(events) > LONGEST_STAY)[events.stay] & CLOCK_CODES[events.code])
    if not len(suspect):
        return events, []
    chosen = events.take(suspect)
    log = Log.of(chosen)
    stays = StayBounds.of(log)
    start, end = start_and_end(stays, log)
    far = (np.abs(chosen.time - start[chosen.stay]) > LONGEST_STAY) & (start[chosen.stay] < NEVER)
    far_count, count = (np.bincount(stay, minlength=log.stays) for stay in (chosen.stay[far], chosen.stay))
    # In an open stay with an `admit`, only the far events are rejected, if they are at most half of all.
    trusted = (stays.admitted < NEVER) & (stays.discharged == NEVER) & (2 * far_count <= count)
    refused = suspect[far | ((end - start > LONGEST_STAY) & ~trusted)[chosen.stay]]
    rejects = [
        Reject(position, "stay_too_long", TOO_LONG, events.stay_ids[stay])
        for position, stay in zip(refused.tolist(), events.stay[refused].tolist(), strict=True)
    ]
    return events.take(np.delete(np.arange(len(events)), refused)), rejects


def _extent(events: Events) -> Ints:
    """The time from each stay's earliest event to its latest."""
    earliest, latest = np.full(len(events.stay_ids), NEVER), np.full(len(events.stay_ids), ALWAYS)
    np.minimum.at(earliest, events.stay, events.time)
    np.maximum.at(latest, events.stay, events.time)
    extent: Ints = np.maximum(latest - earliest, 0)
    return extent


@kernel
def group_by_stay(stay: Array, stays: int) -> tuple[Array, Ints]:
    """The events' indices, sorted by stay and arrival, and the offset of each stay among them."""
    offsets = np.zeros(stays + 2, np.int64)
    for index in range(len(stay)):
        offsets[stay[index] + 2] += 1
    for index in range(2, len(offsets)):
        offsets[index] += offsets[index - 1]
    order = np.empty(len(stay), np.int64)
    for index in range(len(stay)):
        order[offsets[stay[index] + 1]] = index
        offsets[stay[index] + 1] += 1
    return order, offsets[:-1]
