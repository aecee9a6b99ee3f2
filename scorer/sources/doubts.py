"""Notes on events that were accepted, but may not mean what their sender meant."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from windows.arrays import HOUR, NEVER
from windows.catalogue import INFUSIONS, NUMBER
from windows.events import Events
from windows.intervals import lapsing
from windows.limits import RATE_LAPSES
from windows.log import Log, code_mask
from windows.series import Moments

_INFUSIONS_AND_ENDS = code_mask([*INFUSIONS, "discharge"])


class Doubts:
    """Looks at each part of a source, and then gives its notes."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()  # by code
        self._first: dict[str, str] = {}
        self._stays = 0

    def look_at(self, events: Events) -> None:
        self._stays += len(events.stay_ids)
        for code, count, first in (*_lapses(events), *_equal_urine(events)):
            self._counts[code] += count
            self._first.setdefault(code, first)

    def notes(self) -> list[str]:
        notes = [
            f"a rate of {code} lapsed in {self._counts[code]:,} of {self._stays:,} stays, first in "
            f"{self._first[code]}: it had no until, and was not charted again within "
            f"{RATE_LAPSES // HOUR} h (see the column lapsed)"
            for code in INFUSIONS
            if code in self._counts
        ]
        if repeats := self._counts["urine"]:
            notes.append(
                f"{repeats:,} urine rows equal another in stay, time and volume, and count as repeats "
                f"(first: {self._first['urine']}). If they are separate outlets, give each row an id"
            )
        return notes


def _lapses(events: Events) -> Iterator[tuple[str, int, str]]:
    """Each infusion of which a rate lapsed before its stay ended, in how many stays, and the first."""
    log = Log.of(events.take(np.flatnonzero(_INFUSIONS_AND_ENDS[events.code])))
    stay_end = log.read(NUMBER["discharge"]).by_stay().first_time()
    if np.isnan(stay_end).any():
        last_event = np.full(log.stays, -NEVER)
        np.maximum.at(
            last_event, events.stay, np.where(events.code == NUMBER["hospital_outcome"], -NEVER, events.time)
        )
        stay_end = np.where(np.isnan(stay_end), last_event, stay_end)
    for code in INFUSIONS:
        charted = log.read(NUMBER[code])
        stay, time = charted.where(lapsing(charted, code)).moments
        renewed = charted.over(Moments(stay, time + RATE_LAPSES), RATE_LAPSES).count() > 0
        if len(stays := np.unique(stay[~renewed & (time + RATE_LAPSES < stay_end[stay])])):
            yield code, len(stays), events.stay_ids[stays[0]]


def _equal_urine(events: Events) -> Iterator[tuple[str, int, str]]:
    """Equal rows count once, which halves the output if they are two outlets."""
    urine = events.take(np.flatnonzero(events.code == NUMBER["urine"]))
    urine = urine.take((urine.column("id") == 0) & (urine.value > 0))
    urine = urine.take(np.lexsort((urine.value, urine.time, urine.stay)))
    repeats = np.flatnonzero(
        (np.diff(urine.stay) == 0) & (np.diff(urine.time) == 0) & (np.diff(urine.value) == 0)
    )
    if len(repeats):
        stay_id, time = events.stay_ids[urine.stay[repeats[0]]], urine.time.astype("M8[ms]")[repeats[0]]
        yield "urine", len(repeats), f"stay {stay_id} at {time.astype('M8[s]')}Z"
