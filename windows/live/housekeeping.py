"""Drops the data that arrived over 8 days ago, and the stays that have long been silent.

A log does not say when each event arrived. So twice a day, a stay that has had events gets an arrival mark
in its log. The mark's time is no earlier than their arrival, its value is the earliest of their times, and
its `until` is the latest.
"""

import numpy as np

from windows.arrays import ALWAYS, DAY, HOUR, MINUTE, NEVER, Array, Ints, Mask, chunk_starts, hour_ending
from windows.catalogue import NUMBER
from windows.compiled import kernel
from windows.events import RETRACTED, Reject
from windows.limits import ENDED_KEPT_FOR, HELD_FOR, HELD_REACH, HELD_WITH, KEPT_DAYS, LONGEST_STAY, LOOKBACK
from windows.live.recompute import Recomputer
from windows.live.state_table import ARRIVAL_CODE, AWAITING, ENDED, MODEL_CODE, PARKED, StateTable, pick, put
from windows.log import Log, code_mask, new_records
from windows.plan import Plan
from windows.sepsis import SOFA_NEEDED_FOR
from windows.stays import last_event_time

_EVERY = 12 * HOUR
_KEPT_FOR = KEPT_DAYS * DAY
_LAST_MARKS = 4  # these always hold in an open stay, lest its last events be mistyped ones
_CHUNK_BYTES = 2 << 20  # of logs at a time: unpacked, they are ten times as large

_LOOKBACK = np.zeros(256, np.int64)
_LOOKBACK[[NUMBER[code] for code in LOOKBACK]] = list(LOOKBACK.values())
_LOOKBACK[[NUMBER[code] for code, others in HELD_WITH.items() if others != (code,)]] += HELD_FOR
_NEVER_FINAL = code_mask(["hospital_outcome"])
_NEVER_FINAL[ARRIVAL_CODE] = True


def last_turn(partition: int, now: int) -> int:
    """When the partition's housekeeping was last due. Each has its own hours, so none waits for all."""
    return now - (now - partition * HOUR) % _EVERY


def run(recomputer: Recomputer, slots: Ints, turn: int) -> tuple[list[Array], list[Reject]]:
    """Mark the new arrivals, and drop the old data. Return the marks, and the events that had no `admit`."""
    table, marks, rejects = recomputer.table, [], []
    slots = slots[~table.state["at_rest"][slots] & ~table.state["unpublished"][slots]]
    for chunk in np.split(slots, chunk_starts(table.size[slots] + 1024, _CHUNK_BYTES)) if len(slots) else ():
        marks.append(_mark_arrivals(table, chunk, turn))
        state, log = table.state[chunk], table.log(chunk)
        read = log.read(ARRIVAL_CODE)
        arrivals = read.offsets, read.time, read.value.astype(np.int64), read.until
        needed, first_mark, at_rest = _needed_from(arrivals, state, recomputer.on_wall(state), turn)
        table.state["at_rest"][chunk[at_rest]] = table.unsaved[chunk[at_rest]] = True
        table.saved_in[chunk[at_rest]] = -1  # so that the changelog shrinks too

        waiting = (state["status"] == AWAITING) & (needed > ALWAYS)
        if waiting.any():
            rejects += _expire_waiting(table, chunk[waiting], needed[waiting], first_mark[waiting])
        # The floor lies just after the last event that may go, so a gap in the data stays open.
        # It lies between two minutes, because a monitor's readings replace others of their minute.
        up_to = np.minimum((needed - 1) // MINUTE * MINUTE, state["admitted"] + LONGEST_STAY)
        floor = -(-last_event_time(log, up_to) // MINUTE) * MINUTE + 1
        if (rises := floor > np.maximum(state["floor"], state["admitted"])).any():
            _trim_stays(table, chunk[rises], floor[rises], first_mark[rises], recomputer.plan)
    return marks, rejects


def forgettable(table: StateTable, slots: Ints, now: int) -> Ints:
    """The stays that nothing more is expected for, or of which no event is left."""
    kept_for = np.full(ENDED + 1, NEVER)
    kept_for[[AWAITING, PARKED, ENDED]] = 0, LONGEST_STAY, ENDED_KEPT_FOR
    state = table.state[slots]
    return slots.compress(state["at_rest"] & (now - state["heard"] > kept_for[state["status"]]))


def _mark_arrivals(table: StateTable, slots: Ints, turn: int) -> Array:
    slots = slots[table.state["new_from"][slots] < NEVER]
    state = table.state[slots]
    # After a backlog, `turn` is much the later. So a message that is still being passed on loses no time.
    arrived = np.maximum(state["heard"], turn)
    marks = new_records(np.arange(len(slots)), ARRIVAL_CODE, arrived, state["new_from"])
    marks["until"] = state["new_to"]
    table.store(slots, table.log(slots).with_records(marks))
    state["new_from"], state["new_to"], state["earliest"] = NEVER, ALWAYS, state["admitted"]
    table.state[slots], table.unsaved[slots], marks["stay"] = state, True, slots
    return marks


@kernel
def _needed_from(marks: tuple[Array, ...], states: Array, on_wall: Mask, now: int) -> tuple[Ints, Ints, Mask]:
    """For each stay: from when its data must stay, its first mark that matters, and whether all are old."""
    offsets, arrived, earliest, latest = marks
    needed, first_mark = np.full(len(states), ALWAYS), np.full(len(states), ALWAYS)
    at_rest = np.zeros(len(states), np.bool_)
    for index in range(len(states)):
        stay, first, stop = states[index], offsets[index], offsets[index + 1]
        if first == stop:
            at_rest[index] = now - stay.heard >= _KEPT_FOR
            needed[index] = NEVER if at_rest[index] else ALWAYS
            continue
        recent = older = first  # the marks of the last 8 days begin at `recent`, and those of 16 at `older`
        for mark in range(first, stop):
            recent += arrived[mark] <= now - _KEPT_FOR
            older += arrived[mark] <= now - 2 * _KEPT_FOR
        at_rest[index] = recent == stop
        first_mark[index] = arrived[max(min(older - 1, stop - _LAST_MARKS), first)]
        if recent == first:
            continue
        if stay.status != ENDED and stay.status != AWAITING:
            recent = max(min(recent, stop - _LAST_MARKS), first)
        lowest = before = reached = NEVER
        for mark in range(max(min(older - 1, recent), first), stop):
            reached = min(reached, latest[mark])
            if mark >= recent:
                lowest = min(lowest, earliest[mark])
            elif mark >= older:
                before = min(before, earliest[mark])
        # A sender that keeps sending old times, as from a stopped clock, holds the data for 16 days at most.
        # On the event clock, old times that move on may be the true ones, so those do hold it.
        surely_old = on_wall[index] or lowest < stay.admitted - LONGEST_STAY < NEVER - LONGEST_STAY
        stuck = older > first and (before == lowest or (before < lowest and surely_old))
        needed[index] = max(lowest, reached) if stuck else lowest
    return needed, first_mark, at_rest


def _expire_waiting(table: StateTable, slots: Ints, needed: Ints, first_mark: Ints) -> list[Reject]:
    records = _without_old_marks(table.log(slots).records(), first_mark)
    expired = (records["time"] < needed[records["stay"]]) & (records["code"] < ARRIVAL_CODE)
    expired &= ~_NEVER_FINAL[records["code"]] | table.state["at_rest"][slots][records["stay"]]
    table.store(slots, Log.from_records(len(slots), records[~expired]))
    table.saved_in[slots] = -1
    counts = np.bincount(records["stay"][expired], minlength=len(slots)).tolist()
    return [
        Reject(-1, "no_admit", f"{count} events waited {KEPT_DAYS} days for an admit", stay_id)
        for stay_id, count in zip(table.ids_of(slots), counts, strict=True)
        if count
    ]


def _without_old_marks(records: Array, first_mark: Ints) -> Array:
    marks = np.flatnonzero(records["code"] == ARRIVAL_CODE)
    old = marks[records["time"][marks] < first_mark[records["stay"][marks]]]
    return records.take(np.delete(np.arange(len(records)), old)) if len(old) else records


def _trim_stays(table: StateTable, slots: Ints, floor: Ints, first_mark: Ints, plan: Plan) -> None:
    """Keep only what the last row needs, and the rows that an event from `floor` on can change."""
    state = table.state[slots]
    whole, last_end = state["floor"] == ALWAYS, state["last_end"]
    oldest_row = np.minimum(floor - 1, last_end)
    # Hour 0 is computed without carried state, so it needs every event.
    start = np.where(oldest_row > hour_ending(state["admitted"]), oldest_row - plan.longest_window_ms, ALWAYS)
    stop = np.where((state["status"] == ENDED) & (last_end < floor), last_end, NEVER)
    records = _without_old_marks(table.log(slots).records(), np.where(whole, ALWAYS, first_mark))
    log = Log.from_records(
        len(slots), _trim(records, start, oldest_row, stop, floor, _LOOKBACK, _NEVER_FINAL)
    )

    carried, never = Log.join(pick(table.memories, slots)).records(), np.full(len(slots), NEVER)
    carried = _trim(carried, start, start, never, never, np.full(256, SOFA_NEEDED_FOR), code_mask([]))
    memories = Log.empty(len(slots)).replaced_after(never, carried).split()

    # A stay that would lose nothing goes on accepting events of any time.
    changed = np.flatnonzero(~whole | (np.diff(log.offsets) < table.size[slots]))
    slots = slots[changed]
    table.store(slots, Log.join(pick(log.split(), changed)))
    put(table.memories, slots, pick(memories, changed))
    table.state["floor"][slots], table.state["infection_grace_ms"][slots] = floor[changed], 0
    table.unsaved[slots] = True


@kernel
def _trim(
    records: Array, start: Ints, oldest_row: Ints, stop: Ints, floor: Ints, lookback: Ints, never_final: Mask
) -> Array:
    """Of the records before `floor`, keep those that windows from `start` to `stop` read."""
    first = len(records)  # the records kept are moved to the end
    run, kept_time, kept_final, later_time, silence = -1, NEVER, False, NEVER, -1
    resumes_from = ALWAYS  # no earlier event can resume
    for index in range(len(records) - 1, -1, -1):
        record = records[index]
        stay, code, time = record.stay, record.code, record.time
        if stay * 256 + code != run:
            run, kept_time, kept_final, later_time, silence = stay * 256 + code, NEVER, False, NEVER, -1
            resumes_from = ALWAYS
        before = records[max(index - 1, 0)]
        alone = time != later_time and not (
            index and (before.stay, before.code, before.time) == (stay, code, time)
        )
        later_time = time
        final = time < floor[stay] and not never_final[code]  # it can no longer be replaced or retracted
        if final and (record.flags & RETRACTED or (time > stop[stay] and lookback[code] < NEVER)):
            continue
        if silence < 0 and final and time <= oldest_row[stay]:  # a held window may end here
            silence = oldest_row[stay] - time if oldest_row[stay] - time < HELD_REACH + HOUR else 0
        needed_from = start[stay] - lookback[code] - max(silence, 0)
        superseded = kept_final and kept_time < needed_from and time != kept_time
        if superseded and (time < resumes_from or record.until <= needed_from):
            continue
        if final and time < needed_from and record.until == NEVER:
            resumes_from = max(resumes_from, time)
        kept_time, kept_final = time, final
        if final and alone and code != MODEL_CODE:  # an id that tells no two events apart
            record.id = record.version = 0
        first -= 1
        records[first] = record
    return records[first:]
