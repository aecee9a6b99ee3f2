"""Drops the events that no row depends on any more, and the stays that have long been silent."""

import numpy as np

from windows.arrays import ALWAYS, HOUR, NEVER, Array, Ints, chunk_starts, hour_ending
from windows.catalogue import NUMBER
from windows.compiled import kernel
from windows.events import RETRACTED, Reject
from windows.limits import (
    ADMIT_WAIT,
    HELD_FOR,
    HELD_WITH,
    INFECTION_LATENESS,
    LATENESS,
    LONGEST_STAY,
    LOOKBACK,
    OUTCOME_LATENESS,
)
from windows.live import last_row
from windows.live.lateness import ALLOWED_LATENESS
from windows.live.recompute import Recomputer
from windows.live.state_table import (
    AWAITING,
    ENDED,
    MODEL_CODE,
    PARKED,
    SEVERAL_ROUTES,
    StateTable,
    pick,
    put,
)
from windows.log import Log
from windows.sepsis import SOFA_NEEDED_FOR

TRIM_EVERY = 12 * HOUR
_CHUNK_BYTES = 2 << 20  # of logs at a time: unpacked, they are ten times as large


def _chunks(table: StateTable, slots: Ints) -> list[Ints]:
    return np.split(slots, chunk_starts(table.size[slots] + 1024, _CHUNK_BYTES)) if len(slots) else []


def follow_admissions(table: StateTable, slots: Ints) -> None:
    """If a retraction overtook its admit, only the log tells which stands. Settled hours stay settled."""
    slots = slots[table.state["route"][slots] == SEVERAL_ROUTES]
    state = table.state[slots]
    moved = (state["admit"] > ALWAYS) & (state["admit"] < state["admitted"]) & (state["admitted"] < NEVER)
    table.carry_over(slots[moved & (state["confirmed"] - state["admit"] <= LATENESS)], "admitted", "admit")


def trim_old_events(recomputer: Recomputer, slots: Ints) -> None:
    table = recomputer.table
    state = table.state[slots]
    newest = state["confirmed"]
    due = (newest - state["admitted"] > LATENESS) & (newest - state["trimmed"] >= TRIM_EVERY)
    for chunk in _chunks(table, slots[due & (state["floor"] < NEVER)]):
        _trim_stays(table, chunk, INFECTION_LATENESS, recomputer.plan.longest_window_ms)


def shrink(recomputer: Recomputer, slots: Ints, now: int) -> None:
    """After a week of silence, an ended stay keeps its last row, and a parked one what its return needs."""
    table = recomputer.table
    state = table.state[slots]
    silent = now - state["heard"] > INFECTION_LATENESS
    ended = slots[silent & (state["status"] == ENDED) & (state["floor"] < NEVER)]
    parked = slots[silent & (state["status"] == PARKED) & (state["floor"] < state["newest"] - LATENESS)]
    for chunk in _chunks(table, parked):
        _trim_stays(table, chunk, LATENESS, recomputer.plan.longest_window_ms)
    table.state["floor"][parked] = table.state["newest"][parked] - LATENESS
    for chunk in _chunks(table, ended):
        put(table.last_rows, chunk, last_row.freeze(recomputer.last_rows(chunk)))
        records = table.log(chunk).records()
        outcomes = records[records["code"] == NUMBER["hospital_outcome"]]
        table.store(chunk, Log.from_records(len(chunk), outcomes))
        put(table.memories, chunk, [b""] * len(chunk))
        put(table.details, chunk, [()] * len(chunk))
        table.state["floor"][chunk] = NEVER
    table.saved_in[ended] = table.saved_in[parked] = -1


def expire_waiting(table: StateTable, slots: Ints, now: int) -> list[Reject]:
    """Drop the events that have waited too long for an `admit`."""
    state = table.state[slots]
    slots = slots[(state["status"] == AWAITING) & (now - state["created"] > ADMIT_WAIT)]
    if not len(slots):
        return []
    state, records = table.state[slots], table.log(slots).records()
    silent = now - state["heard"] > ADMIT_WAIT
    too_old = records["time"] < np.where(silent, NEVER, state["newest"] - ADMIT_WAIT)[records["stay"]]
    too_old &= records["code"] != MODEL_CODE
    table.store(slots, Log.from_records(len(slots), records[~too_old]))
    table.saved_in[slots] = -1
    counts = np.bincount(records["stay"][too_old], minlength=len(slots)).tolist()
    return [
        Reject(-1, "no_admit", f"{count} events waited {ADMIT_WAIT // HOUR} h for an admit", stay_id)
        for stay_id, count in zip(table.ids_of(slots), counts, strict=True)
        if count
    ]


def forgettable(table: StateTable, slots: Ints, now: int) -> Ints:
    """The stays for which no event could be accepted any more, or of which none is left."""
    kept_for = np.full(ENDED + 1, -ALWAYS)
    kept_for[[AWAITING, PARKED, ENDED]] = ADMIT_WAIT, LONGEST_STAY, OUTCOME_LATENESS
    state = table.state[slots]
    return slots.compress(now - state["heard"] > kept_for[state["status"]])


_LOOKBACK = np.zeros(256, np.int64)
_LOOKBACK[[NUMBER[code] for code in LOOKBACK]] = list(LOOKBACK.values())
_LOOKBACK[[NUMBER[code] for code, others in HELD_WITH.items() if others != (code,)]] += HELD_FOR
_FINAL_AFTER = ALLOWED_LATENESS.copy()
_FINAL_AFTER[NUMBER["admit"]] = INFECTION_LATENESS  # as late as one may follow a retraction


def _trim_stays(table: StateTable, slots: Ints, revisable: int, longest_window_ms: int) -> None:
    """Keep only the events needed by rows at most `revisable` ms behind the newest confirmed event."""
    state = table.state[slots]
    newest, last_end = state["confirmed"].copy(), state["last_end"].copy()
    oldest_row = np.minimum(newest - revisable, last_end)
    admitted = np.maximum(state["admit"], state["admitted"])
    # Hour 0 is computed without memory, so it needs every event.
    start = np.where(oldest_row > hour_ending(admitted), oldest_row - longest_window_ms, ALWAYS)
    ended = np.where((state["status"] == ENDED) & (last_end < newest - LATENESS), last_end, NEVER)
    kept = _trim(
        table.log(slots).records(), start, oldest_row, _LOOKBACK, newest, _FINAL_AFTER, admitted, ended
    )
    table.store(slots, Log.from_records(len(slots), kept))
    carried, never = Log.join(pick(table.memories, slots)).records(), np.full(len(slots), NEVER)
    kept = _trim(carried, start, start, np.full(256, SOFA_NEEDED_FOR), never, _FINAL_AFTER, start, never)
    put(table.memories, slots, Log.empty(len(slots)).replaced_after(never, kept).split())
    table.state["trimmed"][slots], table.unsaved[slots] = newest, True
    table.state["oldest_row"][slots] = np.maximum(state["oldest_row"], oldest_row)


@kernel
def _trim(
    records: Array,
    start: Ints,
    oldest_row: Ints,
    lookback: Ints,
    newest: Ints,
    lateness: Ints,
    admitted: Ints,
    discharged: Ints,
) -> Array:
    first = len(records)  # the records kept are moved to the end
    run, kept_time, kept_final, later_time, silence = -1, NEVER, False, NEVER, -1
    for index in range(len(records) - 1, -1, -1):
        record = records[index]
        stay, code, time = record.stay, record.code, record.time
        if stay * 256 + code != run:
            run, kept_time, kept_final, later_time, silence = stay * 256 + code, NEVER, False, NEVER, -1
        before = records[max(index - 1, 0)]
        alone = time != later_time and not (
            index and (before.stay, before.code, before.time) == (stay, code, time)
        )
        later_time = time
        # A final event is too old to be replaced or retracted. One from before admission ages from then.
        final = max(time, admitted[stay]) < newest[stay] - lateness[code]
        if final and (record.flags & RETRACTED or (time > discharged[stay] and lookback[code] < NEVER)):
            continue
        if silence < 0 and final and time <= oldest_row[stay]:  # a held window may end here
            silence = oldest_row[stay] - time if oldest_row[stay] - time < HELD_FOR + HOUR else 0
        if kept_final and kept_time < start[stay] - lookback[code] - max(silence, 0) and time != kept_time:
            continue
        kept_time, kept_final = time, final
        if final and alone and code != MODEL_CODE:  # an id that tells no two events apart
            record.id = record.version = 0
        first -= 1
        records[first] = record
    return records[first:]
