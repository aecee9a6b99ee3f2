"""What is kept of each live stay."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints
from windows.events import Details
from windows.log import Log

FREE, AWAITING, ACTIVE, PARKED, ENDED = range(5)
ARRIVAL_CODE = 254  # in a log, the code of the arrival marks: see `housekeeping`
MODEL_CODE = 255  # in a log, the code whose value is the key of the model in use from that time on
PUBLISHED_HOURS = 56  # the newest rows, which are remembered by digest so that they are not sent again

# Snapshots store these fields, so they are a format. Each has its type and a new stay's value.
_FIELDS = {
    # Set by `check_lateness`, one event at a time, so that they do not depend on batching.
    "heard": ("<i8", ALWAYS),  # when the last event arrived
    "new_from": ("<i8", NEVER),  # the earliest event since the last arrival mark,
    "new_to": ("<i8", ALWAYS),  # the latest,
    "earliest": ("<i8", NEVER),  # and the earliest start that the stay has had since then
    "test_admit_seen": ("?", False),
    # Set by `housekeeping`.
    "floor": ("<i8", ALWAYS),  # the data before this time is gone; NEVER if format 1 kept only the last row
    "at_rest": ("?", False),  # all its data is old, and no more of it can go
    # Set when a snapshot of format 1 is read.
    "infection_grace_ms": ("<i4", 0),  # how far before `floor` it still takes antibiotics and cultures
    "unpublished": ("?", False),  # its rows now end at another hour, and the change has yet to be sent
    # As of the last recomputation.
    "test": ("?", False),
    "status": ("u1", AWAITING),
    "first_model": ("<i4", 0),  # the index of its first model in the partition's `model_keys`
    "admitted": ("<i8", NEVER),
    "last_end": ("<i8", ALWAYS),
}
STATE = np.dtype([(name, kind) for name, (kind, _) in _FIELDS.items()])
NEW_STATE = np.array(tuple(value for _, value in _FIELDS.values()), STATE)

# Beside the state: each array's value for a new stay.
_ARRAYS: dict[str, Any] = {
    "state": NEW_STATE,
    "partition": np.int64(-1),
    "touched_from": np.int64(NEVER),  # the earliest change that rows do not yet show
    "touched": np.False_,
    "resend": np.False_,  # the next flush gives its unchanged rows too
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
    resend: Array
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
        self.memories: list[bytes] = []  # the carried state, or the last row where `floor` is NEVER
        self.details: list[tuple[Details, ...]] = []
        self.more_published: dict[int, tuple[int, Ints]] = {}  # the first hour and digests of a long update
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
            self.logs[slot] = self.memories[slot] = b""
            self.more_published.pop(slot, None)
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

    def _grow(self, count: int) -> None:
        size = len(self.ids)
        for name, new in _ARRAYS.items():
            setattr(self, name, np.concatenate((getattr(self, name), np.full((count, *np.shape(new)), new))))
        self.state["status"][size:] = FREE
        self.ids += [""] * count
        self.details += [()] * count
        for column in (self.logs, self.memories):
            column += [b""] * count
        self._free[:0] = range(size + count - 1, size - 1, -1)


def oldest_row(state: Array) -> Ints:
    """The rows that end at this time or later can still be computed."""
    oldest: Ints = state["floor"] - state["infection_grace_ms"] - 1
    return oldest


def pick(column: list[Any], slots: Ints) -> list[Any]:
    return list(map(column.__getitem__, slots.tolist()))


def put(column: list[Any], slots: Ints, values: Iterable[Any]) -> None:
    for slot, value in zip(slots.tolist(), values, strict=True):
        column[slot] = value
