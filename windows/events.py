"""Checked events of many stays, as columns. `windows.intake` makes them from what was sent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from windows.arrays import NEVER, Array, Floats, Ints

# Bits of `Events.flags`.
OWN_UNIT = 1  # a lab in its `own_unit`, or a drug rate per patient (ug/min)
RETRACTED = 2
NO_ID = "*"  # in a retraction, the id of a monitor's readings that were sent without one
NO_ORIGIN = -1

# The columns that are None while no event uses them: the value that means "absent", and the type.
OPTIONAL_COLUMNS: dict[str, tuple[int, type]] = {
    "until": (NEVER, np.int64),
    "id": (0, np.uint64),
    "version": (0, np.int64),
    "entered": (NEVER, np.int64),
    "origin": (NO_ORIGIN, np.int64),
}
COLUMNS = ("stay", "time", "code", "value", "flags", *OPTIONAL_COLUMNS)


@lru_cache(256)
def _sorted_json(codes: tuple[str, ...]) -> str:
    """Thousands of a database's stays share one long list."""
    return json.dumps(sorted(codes))


@dataclass(frozen=True)
class Details:
    """What an `admit` or a `transfer` says besides its time."""

    ward: str | None = None
    bed: str | None = None
    patient_id: str | None = None
    test: bool = False
    unrecorded: tuple[str, ...] = ()

    def to_json(self) -> str:
        own = json.dumps([self.ward, self.bed, self.patient_id, self.test])
        return f"{own.removesuffix(']')}, {_sorted_json(self.unrecorded)}]"

    @classmethod
    def from_json(cls, text: str) -> "Details":
        ward, bed, patient_id, test, unrecorded = json.loads(text)
        return cls(ward, bed, patient_id, test, tuple(unrecorded))

    @cached_property
    def key(self) -> float:
        """The event's value: equal for equal details in any process, and larger for fuller ones."""
        filled = sum(map(bool, (self.ward, self.bed, self.patient_id, self.test, self.unrecorded)))
        digest = int.from_bytes(blake2b(self.to_json().encode(), digest_size=8).digest()) >> 14
        return float(filled << 50 | digest) if filled else 0.0


class Reject(NamedTuple):
    """An event that was not taken."""

    position: int  # its index among the events given, or -1 for a stay's events as a whole
    reason: str  # one of a few fixed words, fit for a metric's label
    detail: str
    stay_id: str | None = None


@dataclass(frozen=True)
class Events:
    """Events in arrival order, with values in the catalogue's units and words as its numbers."""

    stay_ids: Sequence[str]
    stay: Array  # int32: index into `stay_ids`
    time: Ints
    code: Array  # uint8: the catalogue's number
    value: Floats  # NaN for none; for `admit` and `transfer`, a key of `details`
    flags: Array  # uint8
    until: Ints | None = None
    id: Array | None = None  # uint64: `intake.hash_ids` of the sender's id
    version: Ints | None = None
    entered: Ints | None = None  # when it became known, if the source says: only replays use it
    details: dict[float, Details] = field(default_factory=dict)
    origin: Ints | None = None  # the number of the charted reading, if the source was asked for that

    def __len__(self) -> int:
        return len(self.time)

    def column(self, name: str) -> Array:
        """A column, with an absent one filled in."""
        values: Array | None = getattr(self, name)
        return np.full(len(self), *OPTIONAL_COLUMNS[name]) if values is None else values

    def take(self, which: Array | slice) -> "Events":
        """The events at these indices, or under this mask."""
        present = (name for name in COLUMNS if getattr(self, name) is not None)
        return replace(self, **{name: getattr(self, name)[which] for name in present})

    @classmethod
    def empty(cls, stay_ids: Sequence[str] = ()) -> "Events":
        stay, time, code, value, flags = (np.empty(0, kind) for kind in ("i4", "i8", "u1", "f8", "u1"))
        return cls(stay_ids, stay, time, code, value, flags)

    @classmethod
    def concat(cls, parts: Sequence["Events"]) -> "Events":
        """One part after the other. Parts that share one `stay_ids` object keep their indices."""
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        stay_ids, stays = parts[0].stay_ids, [part.stay for part in parts]
        if any(part.stay_ids is not stay_ids for part in parts):
            index: dict[str, int] = {}
            stays = [
                np.array([index.setdefault(name, len(index)) for name in part.stay_ids], "i4")[part.stay]
                for part in parts
            ]
            stay_ids = list(index)
        columns = {
            name: np.concatenate([part.column(name) for part in parts])
            for name in COLUMNS[1:]
            if any(getattr(part, name) is not None for part in parts)
        }
        details = parts[0].details
        if any(part.details is not details for part in parts):
            details = {key: entry for part in parts for key, entry in part.details.items()}
        return cls(stay_ids, np.concatenate(stays), details=details, **columns)
