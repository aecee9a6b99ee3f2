"""Events in everyday words, such as `noradrenaline`, `Stopped`, `2.4 H` or `82/44`."""

import math
import re
from dataclasses import fields, replace
from functools import lru_cache

import numpy as np

from scorer.io.numbers import message_number
from scorer.vocabulary.words import (
    BUILT_IN,
    IGNORE,
    SUPPORT_HOLDS_MS,
    UNKNOWN_INFUSION,
    Value,
    Words,
    as_events,
)
from windows.arrays import NEVER, Ints
from windows.catalogue import CATALOGUE, DRUGS
from windows.intake import BOUND, Checked, Labels, RawEvents, check
from windows.units import Conversion, conversion

# `1.200` and `1,200` are left out, as either may be 1200.
_NUMBER_AND_UNIT = re.compile(
    rf"({BOUND}?\s*(?![1-9]\d{{0,2}}[.,]\d{{3}}(?!\d))-?\d+(?:[.,]\d+)?)(?:\s+|(?![\d.,]))(.+)"
)


def rows_of(raw: RawEvents, rows: Ints) -> RawEvents:
    """The events at these positions, which are in order and include those that have details."""
    columns = {}
    for name in (field.name for field in fields(raw)):
        column = getattr(raw, name)
        if isinstance(column, Labels):
            columns[name] = column._replace(indices=column.indices[rows])
        elif isinstance(column, np.ndarray):
            columns[name] = column[rows]  # type: ignore[assignment]
    details = dict(zip(np.searchsorted(rows, list(raw.details)).tolist(), raw.details.values(), strict=True))
    return replace(raw, **columns, details=details)  # type: ignore[arg-type]


@lru_cache(4096)
def _in_plain_words(words: Words, name: str, text: str) -> list[tuple[str, Value]] | None:
    """The events that a code and a text stand for, or None. A value of None leaves the one that was sent."""
    code = name.strip().lower()
    value: Value = None
    if code not in CATALOGUE:
        meaning = words.label(name)
        if meaning is None or meaning.arterial:
            return None
        if meaning.code == IGNORE:
            return []
        if meaning.unit and conversion(meaning.code, meaning.unit) != Conversion():
            return None  # an event's unit is its own field
        code, value = meaning.code, meaning.value or None
    # A bare number was read already, by the rules of its file.
    if value is None and text and math.isnan(message_number(text)):
        value = words.value(code, [text])
    return None if value is None and code == name.strip().lower() else as_events(code, value)


def with_plain_codes(raw: RawEvents, words: Words) -> RawEvents:
    """The same events, with the catalogue's code in place of each label that has one.

    An unknown code at a drug's rate may be a vasopressor, and gets `UNKNOWN_INFUSION`.
    """
    meanings = [_in_plain_words(words, name[:200], "") or [(name, None)] for name in raw.code.names]
    code = raw.code._replace(names=[events[0][0] for events in meanings])
    unknown = [name.strip().lower() not in CATALOGUE for name in code.names]
    if raw.unit is not None and any(unknown):
        at_rate = np.array([is_dose_rate(words.unit(unit)) for unit in raw.unit.names])[raw.unit.indices]
        rows = np.flatnonzero(np.array(unknown)[code.indices] & at_rate & (raw.number != 0))
        rows = rows[np.array([words.may_be_vasoactive(code.at(at)[:200]) for at in rows.tolist()], bool)]
        code = _relabelled(code, rows, [UNKNOWN_INFUSION] * len(rows))
    return replace(raw, code=code)


def is_dose_rate(unit: str) -> bool:
    """A mass a minute or an hour. A volume may as well be a drain's, and a mass a day a laboratory's."""
    return conversion(DRUGS[0], unit[:60]) is not None and not unit.strip().lower().endswith(("d", "day"))


def _relabelled(labels: Labels, rows: Ints, names: list[str]) -> Labels:
    added, indices = Labels.of(names), labels.indices.astype(np.int32)
    indices[rows] = added.indices + len(labels.names)
    return Labels(indices, [*labels.names, *added.names])


@lru_cache(4096)
def _number_and_unit(words: Words, name: str, text: str, sent_unit: str) -> tuple[str, str] | None:
    """The two parts of a value such as `400 umol/L`, if the code has that unit and no other was sent."""
    code = (_in_plain_words(words, name, "") or [(name.strip().lower(), None)])[0][0]
    if code not in CATALOGUE or not (parts := _NUMBER_AND_UNIT.fullmatch(text.strip())):
        return None
    how = conversion(code, unit := words.unit(parts[2]))
    agrees = not sent_unit.strip() or conversion(code, sent_unit) == how
    return (parts[1].replace(",", "."), unit) if how is not None and agrees else None


def _with_units_apart(raw: RawEvents, rows: list[int], words: Words) -> RawEvents:
    """Where the value of one of these rows ends in its unit, move that to the unit's own field."""
    if raw.text is None:
        return raw
    unit = raw.unit or Labels.same("", len(raw.time))
    found = {
        at: parts
        for at in rows
        if (parts := _number_and_unit(words, raw.code.at(at)[:200], raw.text.at(at)[:200], unit.at(at)[:200]))
    }
    if not found:
        return raw
    at, (numbers, units) = np.array(list(found)), map(list, zip(*found.values(), strict=True))
    return replace(raw, text=_relabelled(raw.text, at, numbers), unit=_relabelled(unit, at, units))


def _unread(checked: Checked) -> list[int]:
    return [one.position for one in checked.rejects if one.reason in ("unknown_code", "bad_value")]


def check_everyday(raw: RawEvents, words: Words = BUILT_IN) -> Checked:
    """Run `intake.check`. The vocabulary is asked only about what that rejects, which costs no speed."""
    if raw.unit is not None:
        raw = replace(raw, unit=raw.unit._replace(names=list(map(words.unit, raw.unit.names))))
    checked = check(raw)
    if (apart := _with_units_apart(raw, _unread(checked), words)) is not raw:
        raw, checked = apart, check(apart)
    text = raw.text or Labels.same("", len(raw.time))
    plain = {
        at: events
        for at in _unread(checked)
        if (events := _in_plain_words(words, raw.code.at(at)[:200], text.at(at)[:200])) is not None
    }
    if not plain:
        return checked
    counts = np.ones(len(raw.time), np.int64)
    counts[list(plain)] = [len(events) for events in plain.values()]
    origin = np.repeat(np.arange(len(counts)), counts)
    raw, rows = rows_of(replace(raw, text=text), origin), np.flatnonzero(np.isin(origin, list(plain)))
    meant = [event for events in plain.values() for event in events]
    texts = [
        text.at(at) if value is None else str(value)
        for at, (_, value) in zip(origin[rows].tolist(), meant, strict=True)
    ]
    raw.number[rows[np.array([value is not None for _, value in meant], bool)]] = np.nan
    assert raw.text is not None
    code = _relabelled(raw.code, rows, [code for code, _ in meant])
    raw = replace(raw, code=code, text=_relabelled(raw.text, rows, texts))
    # The word `none` ends ventilation alone, so high flow needs an end of its own.
    if len(flows := rows[np.array([event == ("high_flow", "on") for event in meant], bool)]):
        until = np.full(len(origin), NEVER) if raw.until is None else raw.until
        until[flows] = np.where(until[flows] == NEVER, raw.time[flows] + SUPPORT_HOLDS_MS, until[flows])
        raw = replace(raw, until=until)
    usable, rejects, positions = check(raw)
    by_origin = {int(origin[one.position]): one for one in reversed(rejects)}
    return Checked(
        usable, [by_origin[at]._replace(position=at) for at in sorted(by_origin)], origin[positions]
    )
