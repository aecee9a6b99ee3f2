"""The one check that every event passes, from a file or the stream: code, value, unit and range."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from windows.arrays import MINUTE, NEVER, Array, Floats, Ints, Mask
from windows.catalogue import AT_A_RATE, BY_NUMBER, CATALOGUE, INFUSIONS, NUMBER, UNKNOWN_DOSE, Variable
from windows.events import NO_ID, OWN_UNIT, RETRACTED, Details, Events, Reject
from windows.units import conversion, is_amount

MAX_ID_LENGTH = 256
DECIMALS = 9  # conversions are rounded to this, so that 0.07 L and 70 mL are one value
LONGEST_PUSH = 5 * MINUTE  # an amount that is given over a longer time is an infusion
SHORTEST_RATE = 1 * MINUTE  # a rate that ends sooner is a pump's bolus

BOUND = r"(?:[<>]=?|[≤≥])"  # before a result that is beyond its assay's range
BEYOND = 1e-6  # how far `<20` is from 20, as a share of it
DOSE_BEYOND = 1.02
DECIMAL = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER_OR_BOUND = re.compile(rf"{BOUND}?\s*({DECIMAL})")


class Labels(NamedTuple):
    """A column of text with few distinct values. The empty name means none."""

    indices: Array
    names: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Labels":
        index = {name: at for at, name in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(index.__getitem__, texts), np.int32, len(texts)), list(index))

    @classmethod
    def same(cls, name: str, count: int) -> "Labels":
        return cls(np.zeros(count, np.int32), [name])

    def at(self, position: int) -> str:
        return self.names[int(self.indices[position])]


def hash_ids(ids: Iterable[str]) -> Array:
    """Event ids as 64 bits each, the same in every process; 0 for the empty id."""
    digests = b"".join([blake2b(name.encode(), digest_size=8).digest() if name else bytes(8) for name in ids])
    return np.frombuffer(digests, "<u8")


@dataclass(frozen=True)
class RawEvents:
    """Events as they were sent. A value is in `number`, or else (`number` is NaN) in `text`."""

    stay: Labels
    time: Ints
    code: Labels
    number: Floats
    text: Labels | None = None
    unit: Labels | None = None
    until: Ints | None = None  # NEVER for none
    id: Array | None = None  # from `hash_ids`
    version: Ints | None = None
    retract: Mask | None = None
    entered: Ints | None = None
    details: Mapping[int, Details] = field(default_factory=dict)  # by position
    origin: Ints | None = None


class Checked(NamedTuple):
    """The result of `check`."""

    events: Events
    rejects: list[Reject]
    positions: Ints  # where each of `events` stood among the raw ones


class _Reading(NamedTuple):
    """How to read the numbers of one code in one unit."""

    code: int = 0
    factor: float = 1.0
    offset: float = 0.0
    own_unit: bool = False
    low: float = np.inf  # the plausible range, after conversion
    high: float = -np.inf
    whole: bool = False
    fraction: bool = False
    drug: bool = False
    switch: bool = False  # any rate above 0 means "on"
    infusion: bool = False
    amount: bool = False  # an infusion's unit, with no time in it
    has_until: bool = False
    monitor: bool = False


def _truncated(name: str) -> str:
    """Cut an overlong code or unit. It stays unknown, and cannot slow the parser or fill the cache."""
    return name if len(name) <= MAX_ID_LENGTH else name[:MAX_ID_LENGTH] + "…"


@lru_cache(maxsize=4096)
def _reading(code: str, unit: str) -> _Reading:
    variable = CATALOGUE.get(code.strip().lower())
    if variable is None:
        return _Reading()
    reading = _Reading(
        variable.number,
        drug=variable.kind == "drug",
        infusion=variable.name in INFUSIONS and (variable.kind == "drug" or bool(unit.strip())),
        amount=variable.name in INFUSIONS and is_amount(unit),
        has_until=variable.kind in ("drug", "setting"),
        monitor=variable.monitor,
    )
    if "on" in variable.words:
        return reading._replace(low=0, high=np.finfo(float).max, switch=True)
    how = conversion(variable.name, unit)
    if how is None or not variable.range:
        return reading
    low, high = variable.range
    if how.own_unit and reading.drug:  # a rate per patient is checked again once the weight is known
        high *= CATALOGUE["weight"].range[1]
    elif how.own_unit:
        low, high = low / variable.own_unit_factor, high / variable.own_unit_factor
    return reading._replace(
        **how._asdict(),
        low=10.0**-DECIMALS if variable.positive else low,
        high=high,
        whole=variable.whole,
        fraction=variable.fraction and how.factor == 1,
    )


def beyond(comparator: str, number: float) -> float:
    """The number that stands for a bound. `comparator` is a text that starts with its sign, if it has one.

    >>> beyond("<", 20), beyond(">12", 12), beyond("<=", 20)
    (19.99998, 12.000012, 20)
    """
    sign = comparator.lstrip()[:2]
    if sign[:1] not in ("<", ">") or sign[1:] in ("=", ">"):
        return number
    step = (abs(number) or 1) * BEYOND
    return round(number + step if sign[0] == ">" else number - step, 12)


def _number_in(text: str) -> float:
    match = _NUMBER_OR_BOUND.fullmatch(text.strip().lower())
    return beyond(text, float(match[1])) if match else np.nan


def _word_value(variable: Variable, text: str, has_number: bool) -> float | None:
    """The value of an event that has no plausible number, or None if it has no meaning."""
    word = text.strip().lower()
    if variable.kind == "marker" and not variable.words:
        return np.nan
    if has_number:
        return None
    if variable.kind == "marker" and word in ("", "none"):
        return np.nan
    if variable.kind == "drug":
        return UNKNOWN_DOSE if word == "unknown" else None
    return variable.words.get(word, variable.words.get(re.sub(r"[-\s_]", "", word)))


def _rejection(code: str, number: float, text: str, unit: str) -> tuple[str, str]:
    """The reason and the message for an event whose code, value or unit cannot be used."""
    variable = CATALOGUE.get(code.strip().lower())
    if variable is None:
        return "unknown_code", f"unknown code {code[:60]!r}"
    name, unit = variable.name, _truncated(unit)
    if np.isnan(number) or not variable.range:
        takes = ["a number", *variable.words] if variable.range else list(variable.words)
        given = repr(text[:60]) if text else "no value" if np.isnan(number) else f"{number:g}"
        return "bad_value", f"{name} takes {' or '.join(takes)}, not {given}"
    if variable.kind != "drug" and conversion(name, unit) is None:
        units = ", ".join([variable.unit, *variable.units])
        if unit.strip():
            return "bad_unit", f"{name} is not measured in {unit[:60]!r}; its units are {units}"
        return "missing_unit", f"{name} needs a unit: {units}"
    low, high = variable.range
    bounds = f"must be above 0, up to {high:g}" if variable.positive else f"is outside {low:g} to {high:g}"
    if variable.whole:
        bounds += " in whole"
    return "implausible", f"{name} {number:g} {unit}".strip() + f" {bounds} {variable.unit}"


@lru_cache(maxsize=4096)
def rejection(code: str, value: float | str | None, unit: str) -> tuple[str, str] | None:
    """The reason and the message with which `check` rejects one value, or None if it takes it.

    >>> rejection("map", 900, "mmHg")
    ('implausible', 'map 900 mmHg is outside 20 to 250 mmHg')
    """
    how, number = _reading(code, unit), value if isinstance(value, int | float) else np.nan
    if not (how.whole or how.fraction) and how.low < (number + how.offset) * how.factor < how.high:
        return None  # `check` is slow for a single event
    text = value if isinstance(value, str) else ""
    stay, codes, texts, units = (Labels.same(name, 1) for name in ("stay", code, text, unit))
    raw = RawEvents(stay, np.zeros(1, np.int64), codes, np.array([number], float), texts, units)
    return next(((one.reason, one.detail) for one in check(raw).rejects), None)


def _pairs(first: Array, second: Array, second_count: int) -> tuple[list[tuple[int, int]], Ints]:
    """The distinct pairs of two columns of small numbers, and which pair each row has."""
    keys = first.astype(np.int64) * second_count + second
    if len(keys) and keys.max() < 8 * len(keys) + 4096:
        seen = np.bincount(keys) > 0
        distinct, which = np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]
    else:
        distinct, which = np.unique(keys, return_inverse=True)
    return [divmod(key, second_count) for key in distinct.tolist()], which


def check(raw: RawEvents) -> Checked:
    """Convert the usable events, and give the reason for rejecting each of the others."""
    count = len(raw.time)
    if not count:
        return Checked(Events.empty(raw.stay.names), [], np.empty(0, np.int64))
    text, unit = raw.text or Labels.same("", count), raw.unit or Labels.same("", count)
    number = raw.number
    if raw.text is not None:
        needed = np.bincount(text.indices[np.isnan(number)], minlength=len(text.names))
        in_text = np.full(len(needed), np.nan)
        in_text[needed > 0] = [_number_in(text.names[at]) for at in np.flatnonzero(needed).tolist()]
        number = np.where(np.isnan(number), in_text[text.indices], number)

    pairs, pair = _pairs(raw.code.indices, unit.indices, len(unit.names))
    readings = [
        _reading(_truncated(raw.code.names[code]), _truncated(unit.names[name])) for code, name in pairs
    ]
    tables = dict(zip(_Reading._fields, map(np.array, zip(*readings, strict=True)), strict=True))
    code = tables["code"].astype(np.uint8)[pair]
    value, usable = _convert(number, tables, pair)
    if raw.text is not None and tables["drug"].any():  # or the rounding of doses would undo the bound
        above = np.array([beyond(name, 1) > 1 for name in text.names])
        if above.any():
            value[above[text.indices] & tables["drug"][pair] & (value > 0)] *= DOSE_BEYOND
    flags = (tables["own_unit"].astype(np.uint8) * OWN_UNIT)[pair] * (value > 0)

    rest = np.flatnonzero(~usable & (code > 0))
    words, word = _pairs(text.indices[rest].astype(np.int64) * 2 + ~np.isnan(number[rest]), code[rest], 256)
    meanings = [_word_value(BY_NUMBER[of], text.names[key // 2], bool(key % 2)) for key, of in words]
    value[rest] = np.array(meanings, float)[word]
    usable[rest] = np.array([meaning is not None for meaning in meanings], bool)[word]
    flags[rest] = 0

    details = {}
    with_details = np.flatnonzero((code == NUMBER["admit"]) | (code == NUMBER["transfer"]))
    for position in with_details.tolist():
        entry = raw.details.get(position) or Details()
        value[position], details[entry.key] = entry.key, entry

    problems: dict[int, tuple[str, str]] = {}

    def refuse(which: Mask, reason: str, detail: str) -> None:
        problems.update(dict.fromkeys(np.flatnonzero(which).tolist(), (reason, detail)))
        usable[which] = False

    until = None if raw.until is None else np.where(tables["has_until"][pair], raw.until, NEVER)
    if until is not None:
        refuse(until < raw.time, "malformed", "until is before time")
    if tables["infusion"].any():
        refuse(_boluses(raw.time, until, number, tables, pair), "bolus", "a push or a bolus is no rate")
    ids = raw.id
    if raw.retract is not None:
        retract = raw.retract & (code > 0)
        usable[retract], value[retract], flags[retract] = True, np.nan, RETRACTED
        refuse(retract if ids is None else retract & (ids == 0), "malformed", "a retraction needs an id")
        if ids is not None:
            ids = np.where(retract & tables["monitor"][pair] & (ids == hash_ids([NO_ID])), 0, ids)
    bad_stay = np.array([not 0 < len(name) <= MAX_ID_LENGTH for name in raw.stay.names])
    if bad_stay.any():
        refuse(bad_stay[raw.stay.indices], "malformed", f"stay_id must have 1 to {MAX_ID_LENGTH} characters")

    rejects = []
    for at in np.flatnonzero(~usable).tolist():
        reason, detail = problems.get(at) or _rejection(raw.code.at(at), number[at], text.at(at), unit.at(at))
        rejects.append(Reject(at, reason, detail, raw.stay.at(at)[:MAX_ID_LENGTH]))
    stay = raw.stay.indices.astype(np.int32, copy=False)
    optional = until, ids, raw.version, raw.entered, details, raw.origin
    events = Events(raw.stay.names, stay, raw.time, code, value, flags, *optional)
    positions = np.flatnonzero(usable)
    return Checked(events.take(positions) if rejects else events, rejects, positions)


def _boluses(time: Ints, until: Ints | None, number: Floats, tables: Mapping[str, Array], pair: Ints) -> Mask:
    given = np.flatnonzero(tables["infusion"][pair] & (number > 0))
    ends = np.full(len(given), NEVER) if until is None else until[given]
    lasts = np.where(ends == NEVER, 0, ends - time[given])
    bolus = np.zeros(len(time), bool)
    bolus[given] = np.where(
        tables["amount"][pair[given]], lasts < LONGEST_PUSH, (lasts > 0) & (lasts < SHORTEST_RATE)
    )
    return bolus


def with_refusals(raw: RawEvents, checked: Checked) -> Checked:
    """Add a `refused` event for each rejected reading of an organ whose stay and time are known."""
    if not checked.rejects:
        return checked
    named = CATALOGUE["refused"].words
    code_numbers = np.array([named.get(name.strip().lower(), 0) for name in raw.code.names], float)
    at = np.array([reject.position for reject in checked.rejects if reject.reason != "bad_time"], np.int64)
    at = at[(code_numbers[raw.code.indices[at]] > 0) & (np.abs(raw.time[at]) < NEVER)]
    if raw.retract is not None:
        at = at[~raw.retract[at]]
    at = at[np.array([0 < len(raw.stay.at(position)) <= MAX_ID_LENGTH for position in at.tolist()], bool)]
    if not len(at):
        return checked
    refusals = Events(
        checked.events.stay_ids,
        raw.stay.indices[at].astype(np.int32),
        raw.time[at],
        np.full(len(at), NUMBER["refused"], np.uint8),
        code_numbers[raw.code.indices[at]],
        np.zeros(len(at), np.uint8),
        entered=None if raw.entered is None else raw.entered[at],
        origin=None if raw.origin is None else raw.origin[at],
    )
    positions = np.concatenate((checked.positions, at))
    order = np.argsort(positions, kind="stable")
    return Checked(Events.concat([checked.events, refusals]).take(order), checked.rejects, positions[order])


def _convert(number: Floats, tables: Mapping[str, Array], pair: Ints) -> tuple[Floats, Mask]:
    """Numbers in the catalogue's units, and which of them are plausible."""
    with np.errstate(all="ignore"):
        value = (number + tables["offset"][pair]) * tables["factor"][pair]
        value[tables["fraction"][pair] & (value <= 1)] *= 100
        value = np.round(value, DECIMALS) + 0.0  # and -0 is 0
        usable = _plausible(value, tables, pair)
        if len(rest := np.flatnonzero(~usable)):
            value[rest] = _nearest_to_bound(value[rest], tables, pair[rest])
            usable[rest] = _plausible(value[rest], tables, pair[rest])
    switch = np.flatnonzero(tables["switch"][pair])
    value[switch] = (number[switch] > 0) * np.where(tables["infusion"][pair[switch]], AT_A_RATE, 1)
    # A running drug is never dropped. If its rate is implausible or has no known unit, its dose is unknown.
    drug = np.flatnonzero(tables["drug"][pair] & np.isfinite(number))
    known = usable[drug] & (value[drug] > 0)
    value[drug] = np.where(number[drug] == 0, 0, np.where(known, value[drug], UNKNOWN_DOSE))
    usable[drug] = True
    return value, usable


def _plausible(value: Floats, tables: Mapping[str, Array], pair: Ints) -> Mask:
    within: Mask = (value >= tables["low"][pair]) & (value <= tables["high"][pair])
    within &= ~tables["whole"][pair] | (value == np.floor(value))
    return within


def _nearest_to_bound(value: Floats, tables: Mapping[str, Array], pair: Ints) -> Floats:
    """A GCS of `<8` is 7, and a MAP of `<20` is 20, where its range ends. Other values stay as they are."""

    def is_beyond(bound: Floats) -> Mask:
        return np.abs(np.abs(value / bound - 1) / BEYOND - 1) < 0.01

    whole, within = np.rint(value), np.clip(value, tables["low"][pair], tables["high"][pair])
    stepped = np.where(tables["whole"][pair] & is_beyond(whole), whole + np.sign(value - whole), value)
    return np.where(is_beyond(within), within, stepped)
