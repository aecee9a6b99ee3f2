"""JSON objects as a column for each field. Each is parsed alone: joined, one could pose as two."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from pydantic_core import from_json

from scorer.events.fields import MAX_MESSAGE_BYTES, Problems
from scorer.events.schema import FIELDS, REQUIRED, field_named

_AT_ONCE = 512  # few enough that their Python objects stay in the processor's cache


def _problem(text: bytes | None) -> tuple[str, str]:
    if not text:
        return "malformed", "the message is empty"
    if len(text) > MAX_MESSAGE_BYTES:
        return "too_large", f"{len(text):,} bytes is over the limit of 1 MB"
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
        if (alone := _objects([text])) is None:
            problems[at] = _problem(text)
        objects += alone or [{}]
    return objects


def _respell(objects: list[dict[str, Any]], names: dict[str, str], first: int, problems: Problems) -> None:
    """A field may be given twice, as `unit` and `Unit`, if the two agree or one is null."""
    for at, fields in enumerate(objects, first):
        for key in [key for key in fields if key in names and fields[key] is not None]:
            if fields.get(names[key]) is None:
                fields[names[key]] = fields[key]
            elif fields[names[key]] != fields[key]:
                problems.setdefault(at, ("malformed", f"{names[key]} is given twice, with different values"))


def as_columns(texts: Sequence[bytes | None], problems: Problems) -> dict[str, list[Any]]:
    """The required fields, and the others that any object names; None where one is absent."""
    columns: dict[str, list[Any]] = {name: [None] * len(texts) for name in REQUIRED}
    for first in range(0, len(texts), _AT_ONCE):
        some = texts[first : first + _AT_ONCE]
        objects = _objects(some) or _one_by_one(some, first, problems)
        keys = set().union(*objects)
        names = {key: name for key in keys - FIELDS.keys() if (name := field_named(key))}
        if names:
            _respell(objects, names, first, problems)
        for name in FIELDS.keys() & keys | {*names.values()}:
            if name not in columns:
                columns[name] = [None] * len(texts)
            columns[name][first : first + len(some)] = map(dict.get, objects, repeat(name))
    return columns
