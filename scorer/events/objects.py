"""A batch of JSON objects as a validated column for each field of the schema."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from scorer.events.fields import MAX_MESSAGE_BYTES, Problems
from scorer.events.members import Members, Pieces
from scorer.events.schema import FIELDS, REQUIRED, field_named, list_validator, unfit
from windows.arrays import Array, Ints

_KEYS = TypeAdapter(list[str])
_ANYTHING = TypeAdapter(list[Any])
_OBJECT = TypeAdapter(dict[str, Any])
_UNKNOWN = ""  # stands for all other fields


class Cells(NamedTuple):
    """One field of each object."""

    indices: Array  # into `distinct`
    distinct: list[Any]  # None for null, absent or refused
    problems: Problems

    def at(self, position: int) -> Any:
        return self.distinct[self.indices[position]]


def _validated(pieces: Pieces, validator: TypeAdapter[list[Any]]) -> tuple[list[Any], dict[int, bytes]]:
    """The value of each spelling, with None for those that are refused; and those, each as an array."""
    try:
        values = validator.validate_json(pieces.as_array)
        if len(values) == len(pieces.cuts) - 1:  # a lone, empty piece makes an empty array
            return values, {}
    except ValidationError:
        pass
    values, refused = [], {}
    for at, piece in enumerate(pieces.each_as_array()):
        try:
            (value,) = validator.validate_json(piece)
        except ValueError:
            value, refused[at] = None, piece
        values.append(value)
    return values, refused


def _problem_of_the_whole(text: bytes, length: int) -> tuple[str, str]:
    if length > MAX_MESSAGE_BYTES:
        return "too_large", f"{length:,} bytes is over the limit of 1 MB"
    if not length:
        return "malformed", "the message is empty"
    try:
        _OBJECT.validate_json(text)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        if first["type"] == "dict_type":
            return "malformed", "not a JSON object"
        return "malformed", "not JSON: " + first["msg"].removeprefix("Invalid JSON: ")
    return "malformed", "the object is empty"


class Objects:
    """`columns` has the required fields, and the others that any object names."""

    def __init__(self, given: Sequence[bytes | None]) -> None:
        texts = [text or b"" for text in given]
        self._count, lengths = len(texts), np.fromiter(map(len, texts), np.int64, len(texts))
        for at in np.flatnonzero(lengths > MAX_MESSAGE_BYTES).tolist():
            texts[at] = b""
        self._members = Members(texts, lengths * (lengths <= MAX_MESSAGE_BYTES))
        self._broken = np.bincount(self._members.owner, minlength=len(texts)) == 0
        self.columns = self._columns()
        self.problems: Problems = {  # of those that are no JSON object
            at: _problem_of_the_whole(texts[at], lengths[at]) for at in np.flatnonzero(self._broken).tolist()
        }

    def _columns(self) -> dict[str, Cells]:
        pieces = self._members.keys()
        keys, refused = _validated(pieces, _KEYS)
        if refused:
            self._broken[self._members.owner[np.isin(pieces.spelling, list(refused))]] = True
        names = [field_named(key or "") or _UNKNOWN for key in keys]
        used = [name for name in (*FIELDS, _UNKNOWN) if name in REQUIRED or name in names]
        field = np.array([used.index(name) for name in names], np.uint8)[pieces.spelling]
        columns = {name: self._cells(name, np.flatnonzero(field == at)) for at, name in enumerate(used)}
        columns.pop(_UNKNOWN, None)
        return columns

    def _cells(self, name: str, members: Ints) -> Cells:
        pieces, owner = self._members.values(members), self._members.owner[members]
        distinct, refused = _validated(pieces, _ANYTHING if name == _UNKNOWN else list_validator(name))
        cells = Cells(np.full(self._count, len(distinct), np.int32), distinct, {})
        cells.indices[owner] = pieces.spelling
        if name != _UNKNOWN and (owner[1:] == owner[:-1]).any():
            _settle_repeats(cells, name, owner, pieces.spelling)
        if refused:
            causes = {spelling: _why_refused(name, piece) for spelling, piece in refused.items()}
            wrong = np.isin(pieces.spelling, list(refused))
            for at, spelling in zip(owner[wrong].tolist(), pieces.spelling[wrong].tolist(), strict=True):
                if cause := causes[spelling]:
                    cells.problems[at] = cause
                else:
                    self._broken[at] = True
        if (absent := cells.indices == len(distinct)).any():
            distinct.append(None)
            if name in REQUIRED:
                missing = "malformed", f"{name} is missing"
                cells.problems.update(dict.fromkeys(np.flatnonzero(absent).tolist(), missing))
        return cells


def _why_refused(name: str, piece: bytes) -> tuple[str, str] | None:
    """None if it is not even JSON."""
    try:
        (given,) = _ANYTHING.validate_json(piece)
    except ValueError:
        return None
    return unfit(name, given)


def _settle_repeats(cells: Cells, name: str, owner: Ints, spelling: Array) -> None:
    """A field may be given twice, as `unit` and `Unit`, if the two agree or one is null."""
    repeated = np.bincount(owner)[owner] > 1
    members = zip(owner[repeated].tolist(), spelling[repeated].tolist(), strict=True)
    for at, own in groupby(members, lambda member: member[0]):
        said = {cells.distinct[index]: index for _, index in own if cells.distinct[index] is not None}
        if len(said) > 1:
            cells.problems[at] = "malformed", f"{name} is given twice, with different values"
        elif said:
            (cells.indices[at],) = said.values()
