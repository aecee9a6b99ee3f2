"""Checked events turned back into the fields that a sender would write."""

from typing import Any, NamedTuple

import numpy as np

from windows.arrays import NEVER, Array, Ints, Mask
from windows.catalogue import CATALOGUE, NUMBER, UNKNOWN_DOSE
from windows.events import NO_ID, OWN_UNIT, RETRACTED, Events

_CODES = np.full(256, "", object)
_UNITS = np.full((256, 2), "", object)  # by code, and by whether the value is in its own unit
_WORDS: dict[int, dict[float, str]] = {}
for _variable in CATALOGUE.values():
    _drug = _variable.kind == "drug"
    _CODES[_variable.number] = _variable.name
    _UNITS[_variable.number] = _variable.unit, "ug/min" if _drug else _variable.own_unit
    _WORDS[_variable.number] = _variable.word_of
    if _drug:
        _WORDS[_variable.number][UNKNOWN_DOSE] = "unknown"


class FieldValues(NamedTuple):
    """One field of many events."""

    positions: Ints  # of the events that have this field
    values: list[Any]


def _where(present: Mask, values: Array) -> FieldValues:
    return FieldValues(np.flatnonzero(present), values[present].tolist())


def as_charted(events: Events) -> dict[str, FieldValues]:
    """Every field of the format, in its order. Times are datetimes in UTC, without a zone."""
    everywhere = np.arange(len(events))
    retracted = events.flags & RETRACTED > 0
    is_placement = ((events.code == NUMBER["admit"]) | (events.code == NUMBER["transfer"])) & ~retracted
    valued = ~np.isnan(events.value) & ~is_placement
    value, unit = events.value.astype(object), _UNITS[events.code, events.flags & OWN_UNIT]
    numeric = valued.copy()
    for code in np.flatnonzero(np.bincount(events.code)).tolist():
        for number, word in _WORDS[code].items():
            worded = (events.code == code) & (events.value == number)
            value[worded], numeric[worded] = word, False
    until, ids, version = (events.column(name) for name in ("until", "id", "version"))
    named = np.flatnonzero((ids != 0) | retracted)
    fields = {
        "stay_id": FieldValues(everywhere, list(map(events.stay_ids.__getitem__, events.stay.tolist()))),
        "time": FieldValues(everywhere, events.time.astype("M8[ms]").tolist()),
        "code": FieldValues(everywhere, _CODES[events.code].tolist()),
        "value": _where(valued, value),
        "unit": _where(numeric, unit),
        "until": _where(until != NEVER, until.astype("M8[ms]")),
        # The letter keeps spreadsheets and data frames from taking it for a number.
        "id": FieldValues(named, [f"h{digest:016x}" if digest else NO_ID for digest in ids[named].tolist()]),
        "version": _where(version != 0, version),
        "retract": _where(retracted, retracted),
    }
    placed = np.flatnonzero(is_placement)
    details = [events.details[key] for key in events.value[placed].tolist()]
    for name in ("ward", "bed", "patient_id", "test", "unrecorded"):
        entries = [getattr(entry, name) for entry in details]
        fields[name] = FieldValues(
            placed[np.array([bool(given) for given in entries], bool)], list(filter(None, entries))
        )
    return fields
