"""Forgetting the events that no row which can still change depends on."""

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints, hour_ending
from windows.catalogue import NUMBER
from windows.compiled import kernel
from windows.events import RETRACTED
from windows.limits import INFECTION_LATENESS, LATENESS
from windows.live.lateness import ALLOWED_LATENESS
from windows.live.state_table import ENDED, StateTable, pick, put
from windows.log import Log
from windows.lookbacks import LOOKBACK
from windows.sepsis import SOFA_NEEDED_FOR

MODEL_CODE = 255  # a code of the log's own: the model that holds from that hour on

_LOOKBACK = np.zeros(256, np.int64)
_LOOKBACK[[NUMBER[code] for code in LOOKBACK]] = list(LOOKBACK.values())
_FINAL_AFTER = ALLOWED_LATENESS.copy()
_FINAL_AFTER[NUMBER["admit"]] = INFECTION_LATENESS  # as late as one may follow a retraction


def trim(table: StateTable, slots: Ints, revisable: int, longest_window: int) -> None:
    """Keep only what is needed by rows at most `revisable` behind each stay's newest confirmed event."""
    state = table.state[slots]
    newest, last_end = state["confirmed"].copy(), state["last_end"].copy()
    oldest_row = np.minimum(newest - revisable, last_end)
    admitted = np.maximum(state["admit"], state["admitted"])
    # Hour 0 is computed without memory, so it needs every event.
    start = np.where(oldest_row > hour_ending(admitted), oldest_row - longest_window, ALWAYS)
    ended = np.where((state["status"] == ENDED) & (last_end < newest - LATENESS), last_end, NEVER)
    table.store(slots, _trim_log(table.log(slots), start, newest, admitted, ended))
    put(table.memories, slots, _trim_memory(Log.join(pick(table.memories, slots)), start).split())
    table.state["trimmed"][slots], table.unsaved[slots] = newest, True
    table.state["oldest_row"][slots] = np.maximum(state["oldest_row"], oldest_row)


def _trim_log(log: Log, window_start: Ints, newest: Ints, admitted: Ints, discharged: Ints) -> Log:
    """What windows from `window_start` on need, up to `discharged`, while late events may yet arrive."""
    kept = _trim(log.records(), window_start, _LOOKBACK, newest, _FINAL_AFTER, admitted, discharged)
    return Log.empty(log.stays).with_records(kept)


def _trim_memory(memory: Log, window_start: Ints) -> Log:
    never, lookback = np.full(memory.stays, NEVER), np.full(256, SOFA_NEEDED_FOR)
    kept = _trim(memory.records(), window_start, lookback, never, _FINAL_AFTER, window_start, never)
    return Log.empty(memory.stays).replaced_after(never, kept)


@kernel
def _trim(
    records: Array,
    start: Ints,
    lookback: Ints,
    newest: Ints,
    lateness: Ints,
    admitted: Ints,
    discharged: Ints,
) -> Array:
    first = len(records)  # the records kept are moved to the end
    run, kept_time, kept_final, later_time = -1, NEVER, False, NEVER
    for index in range(len(records) - 1, -1, -1):
        record = records[index]
        stay, code, time = record.stay, record.code, record.time
        if stay * 256 + code != run:
            run, kept_time, kept_final, later_time = stay * 256 + code, NEVER, False, NEVER
        before = records[max(index - 1, 0)]
        alone = time != later_time and not (
            index and (before.stay, before.code, before.time) == (stay, code, time)
        )
        later_time = time
        # Nothing can replace or retract it any more. One from before admission is as late as the admission.
        final = max(time, admitted[stay]) < newest[stay] - lateness[code]
        if final and (record.flags & RETRACTED or (time > discharged[stay] and lookback[code] < NEVER)):
            continue
        if kept_final and kept_time < start[stay] - lookback[code] and time != kept_time:
            continue
        kept_time, kept_final = time, final
        if final and alone and code != MODEL_CODE:  # an id that tells no two events apart
            record.id = record.version = 0
        first -= 1
        records[first] = record
    return records[first:]
