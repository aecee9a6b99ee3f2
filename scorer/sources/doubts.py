"""Notes on events that were accepted, but may not mean what their sender meant."""

import numpy as np

from windows.arrays import HOUR, NEVER
from windows.catalogue import INFUSIONS, NUMBER
from windows.events import Events
from windows.intervals import lapsing
from windows.limits import RATE_LAPSES
from windows.log import Log, code_mask
from windows.series import Moments

_INFUSIONS_AND_ENDS = code_mask([*INFUSIONS, "discharge"])


def lapse_notes(events: Events) -> list[str]:
    """A note for each infusion of which a rate lapsed before its stay ended."""
    log = Log.of(events.take(np.flatnonzero(_INFUSIONS_AND_ENDS[events.code])))
    stay_end = log.read(NUMBER["discharge"]).by_stay().first_time()
    if np.isnan(stay_end).any():
        last_event = np.full(log.stays, -NEVER)
        np.maximum.at(
            last_event, events.stay, np.where(events.code == NUMBER["hospital_outcome"], -NEVER, events.time)
        )
        stay_end = np.where(np.isnan(stay_end), last_event, stay_end)
    notes = []
    for code in INFUSIONS:
        charted = log.read(NUMBER[code])
        stay, time = charted.where(lapsing(charted, code)).moments
        renewed = charted.over(Moments(stay, time + RATE_LAPSES), RATE_LAPSES).count() > 0
        if len(stays := np.unique(stay[~renewed & (time + RATE_LAPSES < stay_end[stay])])):
            notes.append(
                f"a rate of {code} lapsed in {len(stays):,} of {log.stays:,} stays, first in "
                f"{events.stay_ids[stays[0]]}: it had no until, and was not charted again within "
                f"{RATE_LAPSES // HOUR} h (see the column lapsed)"
            )
    return notes


def equal_urine_notes(events: Events) -> list[str]:
    """Equal rows count once, which halves the output if they are two outlets."""
    urine = events.take(np.flatnonzero(events.code == NUMBER["urine"]))
    urine = urine.take((urine.column("id") == 0) & (urine.value > 0))
    urine = urine.take(np.lexsort((urine.value, urine.time, urine.stay)))
    repeats = np.flatnonzero(
        (np.diff(urine.stay) == 0) & (np.diff(urine.time) == 0) & (np.diff(urine.value) == 0)
    )
    if not len(repeats):
        return []
    stay_id, time = events.stay_ids[urine.stay[repeats[0]]], urine.time.astype("M8[ms]")[repeats[0]]
    return [
        f"{len(repeats):,} urine rows equal another in stay, time and volume, and count as repeats (first: "
        f"stay {stay_id} at {time.astype('M8[s]')}Z). If they are separate outlets, give each row an id"
    ]
