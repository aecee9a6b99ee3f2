"""An input partition that this worker owns, and the records fetched from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from scorer.kafka.aiokafka_private import FetchedRecord, Headers
from scorer.worker.changelog import ChangelogSegment
from scorer.worker.control import Control, ControlHeaders, MessageOrigin, UnreadableControl
from windows.arrays import Ints

_REPEAT = -1


@dataclass
class OwnedPartition:
    """How far this worker has come in one partition. The partition's stays are in the stream state."""

    partition: int
    epoch: int  # the offset of this worker's claim
    position: int  # the next offset to apply
    model: str
    rerouted: dict[int, int] = field(default_factory=dict)
    segments: list[ChangelogSegment] = field(default_factory=list)
    obsolete_keys: set[bytes] = field(default_factory=set)  # still on the changelog, but no longer needed
    saved: int | None = None  # the position of this owner's last manifest
    committed: int | None = None  # the last offset committed under this epoch
    end: int = 0  # the partition's end offset, when last seen
    blocked: tuple[int, float] | None = None  # where an open transaction holds it up, and since when
    clock_ms: int = 0  # the last time that a control record told
    awaited: int = 0  # the offset of the last control record that this worker wrote
    fenced: bool = False  # a later claim was met
    halt_reason: str | None = None  # why it cannot go on

    def note_end(self, fetched: "Fetched", now: float) -> None:
        self.end = max(self.end, fetched.end + fetched.blocked)
        if not fetched.blocked:
            self.blocked = None
        elif not self.blocked or self.blocked[0] != fetched.end:
            self.blocked = (fetched.end, now)

    @property
    def revision(self) -> int:
        """Rows are a function of the log up to here, so equal revisions mean equal rows."""
        return self.position - 1


@dataclass
class Fetched:
    """A partition's records from the offset asked for up to `position`, as columns."""

    position: int
    end: int = 0  # of the records that can be read
    blocked: int = 0  # how many more lie behind a producer's open transaction
    deleted: bool = False  # the broker no longer has the offset asked for
    values: list[bytes | None] = field(default_factory=list)
    offsets: list[Ints] = field(default_factory=list)  # in parts, as are the timestamps
    timestamps: list[Ints] = field(default_factory=list)
    headers: dict[int, Headers] = field(default_factory=dict)  # by index, of those that have any
    size: int = 0  # the bytes of the values and headers

    def add(self, records: Sequence[FetchedRecord]) -> None:
        """Each pass over a backlog's records is costly, so those that are seldom needed are left out."""
        if any(record_headers := [record.headers for record in records]):
            for at, headers in enumerate(record_headers, len(self.values)):
                if headers:
                    self.headers[at] = headers
                    self.size += sum(len(name) + len(value or b"") for name, value in headers)
        values = [record.value for record in records]
        self.values += values
        self.size += sum(map(len, filter(None, values)))
        if records and records[-1].offset - records[0].offset == len(records) - 1:
            self.offsets.append(np.arange(len(records)) + records[0].offset)
        else:
            self.offsets.append(np.array([record.offset for record in records], np.int64))
        self.timestamps.append(np.array([record.timestamp or -1 for record in records], np.int64))


class MessageRun(NamedTuple):
    """Messages in a row, and the control record after them, if any."""

    owned: OwnedPartition
    values: list[bytes | None]
    origins: Ints  # where each message first reached the broker: a row for each field of `MessageOrigin`
    position: int  # the offset after the messages, which is the control record's
    control: Control | None = None
    time_ms: int = 0  # the control record's timestamp


def demultiplex(
    owned: OwnedPartition, fetched: Fetched, control_headers: ControlHeaders
) -> Iterator[MessageRun]:
    """Split a fetch at its control records, and drop the messages that were rerouted twice.

    It stops at a later owner's claim or at an unreadable control record, and notes that in `owned`.
    """
    values, start = fetched.values, 0
    origins = np.full((len(MessageOrigin._fields), len(values)), owned.partition)
    partitions, offsets, timestamps = origins
    if values:
        offsets[:], timestamps[:] = np.concatenate(fetched.offsets), np.concatenate(fetched.timestamps)

    def messages_before(stop: int) -> tuple[list[bytes | None], Ints]:
        if (kept := partitions[start:stop] != _REPEAT).all():
            return values[start:stop], origins[:, start:stop]
        return list(compress(values[start:stop], kept)), origins[:, start:stop][:, kept]

    for at, headers in fetched.headers.items():
        if origin := control_headers.origin(headers):
            # Whoever reroutes does so in order, but starts again from its last checkpoint after a crash.
            if origin.offset > owned.rerouted.get(origin.partition, -1):
                owned.rerouted[origin.partition] = origin.offset
                partitions[at], offsets[at], timestamps[at] = origin
            else:
                partitions[at] = _REPEAT
            continue
        offset = int(offsets[at])
        try:
            control = control_headers.control(headers, values[at], owned.partition)
        except UnreadableControl as error:
            control, owned.halt_reason = None, f"{error} (offset {offset})"
        if control and control.control == "claim" and offset > owned.epoch:
            owned.fenced = True
        if owned.fenced or owned.halt_reason:
            yield MessageRun(owned, *messages_before(at), offset)
            return
        if control:
            yield MessageRun(owned, *messages_before(at), offset, control, int(timestamps[at]))
            if owned.halt_reason:  # the control record could not be applied
                return
            start = at + 1
    yield MessageRun(owned, *messages_before(len(values)), fetched.position)
