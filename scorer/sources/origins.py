"""Where each event of a source was charted, and which readings the reader left out."""

from collections.abc import Callable, Container
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from windows.arrays import NEVER, Array, Ints
from windows.catalogue import BY_NUMBER, NUMBER
from windows.events import NO_ORIGIN, Events
from windows.intake import Checked


class ReadingOrigin(NamedTuple):
    """One reading as it was charted. A text that the source does not give is empty."""

    table: str  # a database's table, or a file's name
    line: str  # in a file, such as "line 17" or "row 4"
    item: str  # the source's own id or name of what was measured, such as "226559"
    value: str
    unit: str
    label: str = ""  # the source's name for an item that is a number, such as "Foley"
    stay_id: str = ""
    time: int = NEVER  # NEVER if it is not known
    code: str = ""  # what the reading was taken for, if that is known


class LeftOut(NamedTuple):
    origin: ReadingOrigin
    why: str


class Origins:
    """The charted readings of a source, by the numbers in `Events.origin`. Any thread may add to them."""

    def __init__(self) -> None:
        self._readings: list[ReadingOrigin] = []
        self._reasons: dict[int, str] = {}
        self._lock = Lock()

    def __getitem__(self, number: int) -> ReadingOrigin | None:
        """None for an event that the reader added by itself, such as the absence of sedation."""
        return None if number == NO_ORIGIN else self._readings[number]

    def add(self, readings: list[ReadingOrigin]) -> Ints:
        """Returns their numbers."""
        with self._lock:
            self._readings += readings
            return np.arange(len(self._readings) - len(readings), len(self._readings))

    def leave_out(self, numbers: Array, why: str) -> None:
        """The first reason that is given for a reading holds."""
        for number in numbers[numbers != NO_ORIGIN].tolist():
            self._reasons.setdefault(number, why)

    def trace(
        self,
        checked: Checked,
        charted: Callable[[int], ReadingOrigin],
        stay_ids: Container[str] | None = None,
    ) -> Events:
        """The checked events with their origins, for these stays or for all. The rejects are left out.

        `charted` describes the event at a position. Its stay, time and code are filled in here.
        """
        events, numbers, readings = checked.events, dict[int, int](), list[ReadingOrigin]()
        wanted = np.array([stay_ids is None or name in stay_ids for name in events.stay_ids], bool)
        rows = np.flatnonzero(wanted[events.stay])
        for row, position in zip(rows.tolist(), checked.positions[rows].tolist(), strict=True):
            numbers[position] = len(readings)
            code = int(events.value[row] if events.code[row] == NUMBER["refused"] else events.code[row])
            stay_id, time = events.stay_ids[events.stay[row]], int(events.time[row])
            readings.append(charted(position)._replace(stay_id=stay_id, time=time, code=BY_NUMBER[code].name))
        rejects = [one for one in checked.rejects if stay_ids is None or one.stay_id in stay_ids]
        for reject in rejects:
            if numbers.setdefault(reject.position, len(readings)) == len(readings):
                readings.append(charted(reject.position)._replace(stay_id=reject.stay_id or ""))
        added, origin = self.add(readings), np.full(len(events), NO_ORIGIN)
        origin[rows] = added[: len(rows)]
        for reject in rejects:
            self.leave_out(added[[numbers[reject.position]]], reject.detail)
        return replace(events, origin=origin)

    def left_out(self, events: Events) -> list[LeftOut]:
        """The readings that none of these events stands for, by time."""
        unused = np.ones(len(self._readings), bool)
        used = events.column("origin")[events.code != NUMBER["refused"]]
        unused[used[used != NO_ORIGIN]] = False
        found = [
            LeftOut(self._readings[number], self._reasons.get(number, "other entries decide at that time"))
            for number in np.flatnonzero(unused).tolist()
        ]
        return sorted(found, key=lambda one: (one.origin.time, one))
