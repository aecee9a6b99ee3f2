"""Events as JSON objects, one in each Kafka message or line of a file.

Each message is parsed alone. If they were joined first, a broken message could read as two events.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from scorer.events.charted import as_charted
from scorer.events.fields import (
    MAX_MESSAGE_BYTES,
    Problems,
    check_readable,
    lapse_times,
    placement_rows,
    time_problems,
)
from scorer.events.schema import FIELDS, OPTIONAL, PLACEMENT, REQUIRED, field_named, placements, validated
from scorer.io.json import dump_each
from scorer.io.options import RepeatedHour, time_zone
from scorer.io.times import Times, read_times
from scorer.vocabulary.words import BUILT_IN, Words
from windows.arrays import Array, Floats
from windows.events import Events
from windows.intake import Checked, Labels, RawEvents, hash_ids

_AT_ONCE = 512  # few enough that their Python objects stay in the processor's cache
_REGISTRY_PREFIX_BYTES = 5  # a zero, and the number of a schema
_USUAL_KEYS = frozenset((*REQUIRED, "value", "unit"))
_MOST_FLAT_KEYS = 50

Columns = dict[str, list[Any]]


def _problem(text: bytes | None) -> tuple[str, str]:
    if not text:
        return "malformed", "the message is empty"
    if len(text) > MAX_MESSAGE_BYTES:
        return "too_large", f"{len(text):,} bytes is over the limit of 1 MB"
    if text[0] == 0 and len(text) > _REGISTRY_PREFIX_BYTES:
        return "malformed", "it starts with a schema registry's prefix: send plain JSON, without the registry"
    try:
        from_json(text)
    except ValueError as error:
        return "malformed", f"not JSON: {error}"
    return "malformed", "not a JSON object"


def _objects(texts: Sequence[Any]) -> list[dict[str, Any]] | None:
    """None unless each is a JSON object within the limit."""
    with suppress(ValueError, TypeError):
        if max(map(len, texts)) <= MAX_MESSAGE_BYTES:
            parsed = list(map(from_json, texts))
            if set(map(type, parsed)) == {dict}:
                return parsed
    return None


def _one_by_one(texts: Sequence[bytes | None], first: int, problems: Problems) -> list[dict[str, Any]]:
    objects = []
    for at, text in enumerate(texts, first):
        text = text and text.removeprefix(BOM_UTF8)
        if (alone := _objects([text])) is None:
            problems[at] = _problem(text)
        objects += alone or [{}]
    return objects


def _without_envelope(fields: dict[str, Any]) -> dict[str, Any]:
    """Kafka Connect's JSON converter wraps a record as `{"schema": …, "payload": …}`."""
    wrapped = fields.keys() == {"schema", "payload"} and isinstance(fields["payload"], dict)
    return fields["payload"] if wrapped else fields


def _rename_keys(
    objects: list[dict[str, Any]], names: dict[str, str], first: int, problems: Problems
) -> None:
    """A field may be given twice, as `unit` and `Unit`, if the two agree or one is null."""
    for at, fields in enumerate(objects, first):
        for key in [key for key in fields if key in names and fields[key] is not None]:
            if fields.get(names[key]) is None:
                fields[names[key]] = fields[key]
            elif fields[names[key]] != fields[key]:
                problems.setdefault(at, ("malformed", f"{names[key]} is given twice, with different values"))


def _columns_of_any(
    texts: Sequence[bytes | None], first: int, problems: Problems
) -> tuple[Columns, set[str]]:
    """The fields that any object names, and the keys that were met."""
    objects = _objects(texts) or _one_by_one(texts, first, problems)
    if "payload" in (keys := set().union(*objects)):
        objects = list(map(_without_envelope, objects))
        keys = set().union(*objects)
    if names := {key: name for key in keys - FIELDS.keys() if (name := field_named(key))}:
        _rename_keys(objects, names, first, problems)
    named = FIELDS.keys() & keys | {*names.values()}
    return {name: list(map(dict.get, objects, repeat(name))) for name in named}, keys - names.keys()


@lru_cache(64)
def _flat_parser(keys: frozenset[str]) -> tuple[Callable[[Any], Any], dict[str, Callable[[Any], Any]]]:
    """A parser of objects with no other keys and no nested values, and the getter of each field."""
    slots = {f"slot{at}": key for at, key in enumerate(keys)}
    fields = [(slot, str | int | float | bool | None, None) for slot in slots]
    flat = msgspec.defstruct("Flat", fields, rename=slots, forbid_unknown_fields=True, gc=False)
    getters = {key: attrgetter(slot) for slot, key in slots.items() if key in FIELDS}
    return msgspec.json.Decoder(flat).decode, dict(getters)


def _columns_of_flat(texts: Sequence[Any], keys: frozenset[str]) -> Columns | None:
    """The usual case, which needs no dicts. None unless `_flat_parser` takes every message."""
    with suppress(ValueError, TypeError):
        if len(keys) <= _MOST_FLAT_KEYS and max(map(len, texts)) <= MAX_MESSAGE_BYTES:
            parse, getters = _flat_parser(keys)
            objects = list(map(parse, texts))
            return {name: list(map(get, objects)) for name, get in getters.items()}
    return None


def as_columns(texts: Sequence[bytes | None], problems: Problems) -> Columns:
    """The required fields, and at least those that any object names; None where one is absent."""
    columns: Columns = {name: [None] * len(texts) for name in REQUIRED}
    keys = _USUAL_KEYS
    for first in range(0, len(texts), _AT_ONCE):
        some = texts[first : first + _AT_ONCE]
        if (found := _columns_of_flat(some, keys)) is None:
            found, met = _columns_of_any(some, first, problems)
            keys = keys | met if len(keys) <= _MOST_FLAT_KEYS else keys
        for name, column in found.items():
            if name not in columns:
                columns[name] = [None] * len(texts)
            columns[name][first : first + len(some)] = column
    return columns


def _distinct(texts: list[str | None]) -> tuple[Array, pa.Array]:
    encoded = pa.array(texts, pa.string()).dictionary_encode("encode")
    return encoded.indices.to_numpy(), encoded.dictionary


def _labels(texts: list[str | None]) -> Labels:
    """Texts that differ only in outer spaces are one."""
    indices, distinct = _distinct(texts)
    spelt = distinct.fill_null("").to_pylist()
    if (names := list(map(str.strip, spelt))) == spelt and not distinct.null_count:
        return Labels(indices, names)
    joined = Labels.of(names)
    return Labels(joined.indices[indices], joined.names)


def _values(given: list[Any]) -> tuple[Floats, Labels | None]:
    worded = [at for at, value in enumerate(given) if type(value) is str]
    if not worded:
        return np.array(given, float), None
    words = Labels.of(["", *(given[at] for at in worded)])
    indices = np.zeros(len(given), np.int32)
    indices[worded] = words.indices[1:]
    for at in worded:
        given[at] = None
    return np.array(given, float), words._replace(indices=indices)


def decode(
    values: Sequence[bytes | None],
    timezone: str | None,
    repeated: RepeatedHour = "reject",
    refusals: bool = False,
    words: Words = BUILT_IN,
) -> Checked:
    """Check each message alone. Times without an offset are in `timezone`, or rejected if that is None."""
    problems: Problems = {}
    given, zone = as_columns(values, problems), None if timezone is None else time_zone(timezone)
    fields = {name: validated(name, given[name], problems) for name in REQUIRED | OPTIONAL if name in given}

    def times(name: str) -> Times:
        indices, distinct = _distinct(fields[name])
        return read_times(pc.if_else(pc.equal(distinct, ""), None, distinct), zone, repeated).take(indices)

    time, until = times("time"), times("until") if "until" in fields else None
    code = _labels(fields["code"])
    number, text = _values(fields.get("value") or [None] * len(values))
    placed = placement_rows(code)
    given_fields = {name: [given[name][at] for at in placed] for name in PLACEMENT if name in given}
    raw = RawEvents(
        stay=_labels(fields["stay_id"]),
        time=time.ms,
        code=code,
        number=number,
        text=text,
        unit=_labels(fields["unit"]) if "unit" in fields else None,
        until=lapse_times(until),
        id=hash_ids(name.strip() if name else "" for name in fields["id"]) if "id" in fields else None,
        version=np.array([one or 0 for one in fields["version"]], np.int64) if "version" in fields else None,
        retract=np.array(fields["retract"], bool) if "retract" in fields else None,
        details=placements(placed, given_fields, problems),
    )
    return check_readable(raw, time_problems(time, until) | problems, refusals, words)


def encode(events: Events) -> list[bytes]:
    """Messages that `decode` to the same events. An id is replaced by its hash, as only that is kept."""
    charted = as_charted(events)
    required = (charted.pop(name).values for name in ("stay_id", "time", "code"))
    messages = [
        {"stay_id": stay_id, "time": time, "code": code}
        for stay_id, time, code in zip(*required, strict=True)
    ]
    for name, (positions, given) in charted.items():
        for at, value in zip(positions.tolist(), given, strict=True):
            messages[at][name] = value
    return dump_each(messages)
