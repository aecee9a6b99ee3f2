"""What is kept of each live stay."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints
from windows.events import Details
from windows.log import Log

FREE, AWAITING, ACTIVE, PARKED, ENDED = range(5)
NO_ROUTE, SEVERAL_ROUTES = -1, -2
MODEL_CODE = 255  # in a log, the code whose value is the key of the model in use from that time on
PUBLISHED_HOURS = 56  # rows remembered by digest: enough for any late result but an antibiotic or culture

# Snapshots store these fields, so they are a format. Each has its type and a new stay's value.
_FIELDS = {
    # Set by `check_lateness`, one event at a time, so that they do not depend on batching.
    "admit": ("<i8", ALWAYS),  # the admission that lateness is measured from
    "next_admit": ("<i8", NEVER),  # a later one, which holds if that is retracted
    "earliest": ("<i8", NEVER),  # the earliest start that the stay has ever had
    "newest": ("<i8", ALWAYS),  # the newest event, other than an admit or a tick
    "clock": ("<i8", ALWAYS),
    "held": ("<i8", ALWAYS),  # a lone event far ahead, which a second one would confirm
    "furthest": ("<i8", ALWAYS),  # the latest event, lone or not
    "heard": ("<i8", ALWAYS),  # when the last event arrived
    "created": ("<i8", ALWAYS),  # when the first did
    "floor": ("<i8", ALWAYS),  # older events are refused, as the stay has shrunk; NEVER once to its last row
    "route": ("<i4", NO_ROUTE),  # the one that all its events have come by
    "held_code": ("u1", 0),
    "admit_wanted": ("?", True),  # none has come, or it was retracted since
    "test": ("?", False),
    # Kept by the clock records. Nothing is forgotten on the strength of a newer event than `confirmed`.
    "noted": ("<i8", ALWAYS),  # `newest` at the last clock record
    "confirmed": ("<i8", ALWAYS),  # and at the last one that no earlier event can still be behind
    "trimmed": ("<i8", ALWAYS),  # `confirmed` when the log was last trimmed
    "oldest_row": ("<i8", ALWAYS),  # that can still be computed since then
    # As of the last recomputation.
    "status": ("u1", AWAITING),
    "first_era": ("<i4", 0),  # the index of its first model in the partition's `model_keys`
    "admitted": ("<i8", NEVER),
    "last_end": ("<i8", ALWAYS),
}
STATE = np.dtype([(name, kind) for name, (kind, _) in _FIELDS.items()])
_NEW_STATE = np.array(tuple(value for _, value in _FIELDS.values()), STATE)

# Beside the state: each array's value for a new stay.
_ARRAYS: dict[str, Any] = {
    "state": _NEW_STATE,
    "partition": np.int64(-1),
    "touched_from": np.int64(NEVER),  # the earliest change that rows do not yet show
    "touched": np.False_,
    "unsaved_from": np.int64(NEVER),  # the earliest change that no segment yet has
    "unsaved": np.False_,
    "saved_in": np.int64(-1),  # the segment that last held the whole stay; -1 if the next one must
    "size": np.int64(0),  # of the log
    "published": np.zeros(PUBLISHED_HOURS, np.int64),
}


class StateTable:
    """The state of every live stay. Each array and list is indexed by the stay's slot."""

    state: Array
    partition: Ints
    touched_from: Ints
    touched: Array
    unsaved_from: Ints
    unsaved: Array
    saved_in: Ints
    size: Ints
    published: Ints

    def __init__(self) -> None:
        for name, new in _ARRAYS.items():
            setattr(self, name, np.empty((0, *np.shape(new)), new.dtype))
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.logs: list[bytes] = []
        self.memories: list[bytes] = []
        self.details: list[tuple[Details, ...]] = []
        self.last_rows: list[bytes] = []
        self._free: list[int] = []

    def open(self, stay_ids: Sequence[str], partition: int | Ints) -> Ints:
        """Slots for stays that have none."""
        if len(stay_ids) > len(self._free):
            self._grow(max(len(stay_ids), len(self.ids) // 4, 256))
        slots = np.array([self._free.pop() for _ in stay_ids], np.int64)
        for name, new in _ARRAYS.items():
            getattr(self, name)[slots] = new
        self.partition[slots] = partition
        for stay_id, slot in zip(stay_ids, slots.tolist(), strict=True):
            self.slots[stay_id], self.ids[slot] = slot, stay_id
        return slots

    def close(self, slots: Ints) -> list[str]:
        """Forget these stays, and give their ids."""
        stay_ids = self.ids_of(slots)
        for slot in slots.tolist():
            del self.slots[self.ids[slot]]
            self.ids[slot], self.details[slot] = "", ()
            self.logs[slot] = self.memories[slot] = self.last_rows[slot] = b""
            self._free.append(slot)
        self.partition[slots], self.state["status"][slots] = -1, FREE
        self.touched[slots] = self.unsaved[slots] = False
        return stay_ids

    def of_partition(self, partition: int) -> Ints:
        return np.flatnonzero(self.partition == partition)

    def ids_of(self, slots: Ints) -> list[str]:
        return pick(self.ids, slots)

    def log(self, slots: Ints) -> Log:
        return Log.join(pick(self.logs, slots))

    def store(self, slots: Ints, log: Log) -> None:
        put(self.logs, slots, log.split())
        self.size[slots] = np.diff(log.offsets)

    def touch(self, slots: Ints, since: Ints | int = NEVER) -> None:
        """Have the next flush recompute these stays, from `since` if that is before their newest row."""
        self.touched[slots] = True
        np.minimum.at(self.touched_from, slots, since)

    def carry_over(self, slots: Ints, source: str, target: str) -> None:
        """Copy one field of the state to another, for the next segment to save."""
        slots = slots[self.state[source][slots] != self.state[target][slots]]
        self.state[target][slots], self.unsaved[slots] = self.state[source][slots], True

    def _grow(self, count: int) -> None:
        size = len(self.ids)
        for name, new in _ARRAYS.items():
            setattr(self, name, np.concatenate((getattr(self, name), np.full((count, *np.shape(new)), new))))
        self.state["status"][size:] = FREE
        self.ids += [""] * count
        self.details += [()] * count
        for column in (self.logs, self.memories, self.last_rows):
            column += [b""] * count
        self._free[:0] = range(size + count - 1, size - 1, -1)


def pick(column: list[Any], slots: Ints) -> list[Any]:
    return list(map(column.__getitem__, slots.tolist()))


def put(column: list[Any], slots: Ints, values: Iterable[Any]) -> None:
    for slot, value in zip(slots.tolist(), values, strict=True):
        column[slot] = value
