"""What becomes of old events, and of stays that nothing more is heard of."""

import numpy as np

from windows.arrays import ALWAYS, HOUR, NEVER, Ints, chunk_starts
from windows.catalogue import NUMBER
from windows.events import Reject
from windows.limits import ADMIT_WAIT, INFECTION_LATENESS, LATENESS, LONGEST_STAY, OUTCOME_LATENESS
from windows.live import last_row
from windows.live.recompute import Recomputer
from windows.live.state_table import AWAITING, ENDED, PARKED, SEVERAL_ROUTES, StateTable, put
from windows.live.trimming import MODEL_CODE, trim
from windows.log import Log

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
        trim(table, chunk, INFECTION_LATENESS, recomputer.plan.longest_window)


def shrink(recomputer: Recomputer, slots: Ints, now: int) -> None:
    """After a week of silence, an ended stay keeps its last row, and a parked one what its return needs."""
    table = recomputer.table
    state = table.state[slots]
    silent = now - state["heard"] > INFECTION_LATENESS
    ended = slots[silent & (state["status"] == ENDED) & (state["floor"] < NEVER)]
    parked = slots[silent & (state["status"] == PARKED) & (state["floor"] < state["newest"] - LATENESS)]
    for chunk in _chunks(table, parked):
        trim(table, chunk, LATENESS, recomputer.plan.longest_window)
    table.state["floor"][parked] = table.state["newest"][parked] - LATENESS
    for chunk in _chunks(table, ended):
        put(table.last_rows, chunk, last_row.freeze(recomputer.last_rows(chunk)))
        records = table.log(chunk).records()
        table.store(
            chunk, Log.empty(len(chunk)).with_records(records[records["code"] == NUMBER["hospital_outcome"]])
        )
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
    table.store(slots, Log.empty(len(slots)).with_records(records[~too_old]))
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
