"""One stay's events beside what the engine's log kept of them, and the part that each plays for an organ."""

from collections import defaultdict
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from scorer.explanation.result import TracedReading
from scorer.explanation.wording import as_time, unit_of
from scorer.sources.origins import Origins, ReadingOrigin
from windows.arrays import MINUTE, NEVER, WINDOW
from windows.catalogue import BY_NUMBER, CATALOGUE, NUMBER, UNKNOWN_DOSE
from windows.events import OWN_UNIT, RETRACTED, Events
from windows.hours import Hours
from windows.log import to_records
from windows.series import Moments

_LOST = {
    "retracted": "retracted by its sender",
    "replaced": "replaced by a correction",
    "repeat": "a repeat, which counts once",
    "same_minute": "a later reading in the same minute counts instead",
}
_LATEST_TIME = 253_402_214_400_000  # of a `datetime` in any zone


class Entry(NamedTuple):
    position: int  # among the stay's events
    at: int | None  # its index in `Hours.charted`, or None if the log did not keep it
    reading: TracedReading


def moment(time: float) -> Moments:
    return Moments(np.zeros(1, np.int64), np.array([time], np.int64))


def _with_origin(reading: TracedReading, origin: ReadingOrigin | None) -> TracedReading:
    if origin is None:
        return reading
    item = origin.item and (f"item {origin.item} ({origin.label})" if origin.label else f"item {origin.item}")
    place = ", ".join(filter(None, (origin.table, origin.line or item)))
    return replace(reading, charted=f"{origin.value} {origin.unit}".strip() or None, origin=place)


class Chart:
    """`hours` has the one row that is explained."""

    def __init__(self, events: Events, hours: Hours, origins: Origins | None) -> None:
        self.hours, self.end = hours, int(hours.end[0])
        self.start = self.end - WINDOW
        self._events, self._origins = events, origins
        self._sent, self._logged = to_records(events, events.stay), hours.log.records()
        stay_id = events.stay_ids[0]
        self.left_out = [
            one
            for one in (origins.left_out(events) if origins else ())
            if one.origin.stay_id == stay_id or stay_id.startswith(f"{one.origin.stay_id}#")
        ]

    def entries(self, code: str, first: float, last: float) -> list[Entry]:
        """A code's events from `first` to `last`. Of a monitor's, only about one a minute."""
        sent, charted = self._sent, self.hours.charted(code)
        own = (sent["code"] == NUMBER[code]) & (sent["time"] >= first) & (sent["time"] <= last)
        logged = self._logged[self._logged["code"] == NUMBER[code]]
        logged = logged[(logged["time"] >= first) & (logged["time"] < last + MINUTE)]
        retractions = logged[logged["flags"] & RETRACTED > 0]
        minute, cleared = (sent["time"] - 1) // MINUTE, retractions["time"][retractions["id"] == 0]
        if CATALOGUE[code].monitor:
            own &= np.isin(sent["time"], charted.time) | np.isin(minute, (retractions["time"] - 1) // MINUTE)
        fields = ["time", "value", "flags", "until"]
        winners = {(one[0], one[4]): one[:4] for one in logged[[*fields, "id"]].tolist() if one[4]}
        places = defaultdict(list)
        for at in np.flatnonzero((charted.time >= first) & (charted.time <= last)).tolist():
            places[charted.time[at], charted.value[at], charted.own_unit[at], charted.until[at]].append(at)

        entries, seen = [], set()
        positions = np.flatnonzero(own & (sent["flags"] & RETRACTED == 0))
        for position in positions[np.argsort(sent["id"][positions] == 0, kind="stable")].tolist():
            content, event_id = sent[fields][position].item(), int(sent["id"][position])
            winner, index, lost = winners.get((content[0], event_id), content), None, None
            was_cleared = ((cleared >= content[0]) & ((cleared - 1) // MINUTE == minute[position])).any()
            if winner != content:
                lost = "retracted" if winner[2] & RETRACTED else "replaced"
            elif places.get(content) and (content, event_id) not in seen:
                index = places[content].pop()
            else:
                lost = "retracted" if was_cleared else "repeat" if content in places else "same_minute"
            seen.add((content, event_id))
            reading = replace(self._reading(position), reason=lost, note=_LOST.get(lost or "", ""))
            entries.append(Entry(position, index, reading))
        return entries

    def unused(self, codes: tuple[str, ...]) -> list[TracedReading]:
        """The window's readings of these codes that were refused, or that the source left out."""
        refused, readings = set(), []
        for position, at, reading in self.entries("refused", self.start + 1, self.end):
            refused.add(self._origin(position))
            if at is not None and reading.value in codes and self._origin(position) is None:
                note = "it was sent, but could not be used"
                readings.append(
                    TracedReading(str(reading.value), reading.time, None, reason="refused", note=note)
                )
        for origin, why in self.left_out:
            if origin.code in codes and self.start < origin.time <= self.end:
                reason = "refused" if origin in refused else "left_out"
                if (origin.code, reason) == ("ventilation", "left_out"):
                    continue  # a device and a mode that are charted together give one event
                reading = TracedReading(origin.code, as_time(origin.time), None, reason=reason, note=why)
                readings.append(_with_origin(reading, origin))
        return readings

    def _origin(self, position: int) -> ReadingOrigin | None:
        numbers = self._events.origin
        return None if self._origins is None or numbers is None else self._origins[int(numbers[position])]

    def _reading(self, position: int) -> TracedReading:
        record = self._sent[position]
        variable, value = BY_NUMBER[int(record["code"])], float(record["value"])
        shown = (variable.word_of | {UNKNOWN_DOSE: "dose unknown", -np.inf: None}).get(value, value)
        unit = unit_of(variable.name, bool(record["flags"] & OWN_UNIT)) if isinstance(shown, float) else ""
        until = None if record["until"] == NEVER else as_time(min(int(record["until"]), _LATEST_TIME))
        reading = TracedReading(variable.name, as_time(int(record["time"])), shown, unit, until)
        return _with_origin(reading, self._origin(position))


Part = Literal["deciding", "others", "ignored"]


class Worksheet:
    """Sorts one organ's readings by their part in its score. A reading keeps the first part it is given."""

    def __init__(self, chart: Chart) -> None:
        self.chart, self.hours = chart, chart.hours
        self.steps: list[str] = []
        self._parts: dict[int, tuple[Part, TracedReading]] = {}

    def decide(self, code: str, time: float, note: str = "", value: float | None = None) -> None:
        """The code's readings at that time, if it is not NaN. With `value`, the first that has it."""
        series = self.hours.charted(code)
        found = np.flatnonzero(series.time == time)
        if value is not None:
            found = found[series.value[found] == value][:1]
        self.mark("deciding", code, found.tolist(), note)

    def mark(
        self, part: Part, code: str, indices: list[int], note: str = "", reason: str | None = None
    ) -> None:
        """`indices` are into `Hours.charted`."""
        if indices:
            times, wanted = self.hours.charted(code).time[indices], set(indices)
            for position, at, reading in self.chart.entries(code, times.min(), times.max()):
                if at in wanted:
                    self._parts.setdefault(position, (part, replace(reading, reason=reason, note=note)))

    def ignore(self, code: str, indices: list[int], reason: str, note: str) -> None:
        self.mark("ignored", code, indices, note, reason)

    def in_window(self, code: str) -> list[int]:
        window = self.hours.charted(code).over(self.hours.ends)
        return list(range(window.start[0], window.stop[0]))

    def add_rest(self, *codes: str) -> None:
        """The window's readings that have no part yet count, and are no worse."""
        for code in codes:
            self.mark("others", code, self.in_window(code))

    def add_neighbours(self, code: str) -> None:
        """The last reading before the window, and the first after it."""
        times = self.hours.charted(code).time
        before, after = times[times <= self.chart.start], times[times > self.chart.end]
        nearest = np.flatnonzero(np.isin(times, [*before[-1:], *after[:1]]))
        for at in nearest.tolist():
            self.ignore(code, [at], "outside_window", "outside the window; the nearest are shown")

    def sorted(self, codes: tuple[str, ...]) -> dict[Part, list[TracedReading]]:
        """Every reading by part and time, with the window's readings of `codes` that never counted."""
        parts: dict[Part, list[TracedReading]] = {
            "deciding": [],
            "others": [],
            "ignored": self.chart.unused(codes),
        }
        for code in codes:
            entries = self.chart.entries(code, self.chart.start + 1, self.chart.end)
            parts["ignored"] += [entry.reading for entry in entries if entry.at is None]
        for part, reading in self._parts.values():
            parts[part].append(reading)
        return {part: sorted(readings, key=lambda one: one.time) for part, readings in parts.items()}
