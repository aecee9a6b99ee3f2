"""What a fetch gives, and whose turn it is when there is more than one batch can take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Protocol

import numpy as np

from scorer.worker.control import Headers
from windows.arrays import Ints

MAX_BATCH_RECORDS = 250_000
_SLIGHT_LAG = 1000


class Record(Protocol):
    offset: int
    timestamp: int
    value: bytes | None
    headers: Headers


@dataclass
class Fetched:
    """A partition's records from the offset asked for up to `position`, as columns."""

    position: int
    end: int = 0
    deleted: bool = False  # the broker no longer has the offset asked for
    values: list[bytes | None] = field(default_factory=list)
    offsets: list[Ints] = field(default_factory=list)  # in parts, as are the timestamps
    timestamps: list[Ints] = field(default_factory=list)
    headers: dict[int, Headers] = field(default_factory=dict)  # by index, of those that have any

    def add(self, records: Sequence[Record]) -> None:
        for at, record in enumerate(records, len(self.values)):
            if record.headers:
                self.headers[at] = record.headers
        self.values += [record.value for record in records]
        for name, column in (("offset", self.offsets), ("timestamp", self.timestamps)):
            column.append(np.fromiter(map(attrgetter(name), records), np.int64, len(records)))


class Backlog:
    """Scoring costs by the stay more than by the event, so a batch goes deep into a few partitions."""

    def __init__(self) -> None:
        self._last = -1

    def next_turn(self, fetched: Mapping[int, Fetched]) -> dict[int, int]:
        """The end offsets of the partitions to read on. Those that are only slightly behind never wait."""
        ends, room = {}, MAX_BATCH_RECORDS
        for partition in sorted(fetched, key=lambda partition: (partition <= self._last, partition)):
            lag = fetched[partition].end - fetched[partition].position
            if lag <= _SLIGHT_LAG:
                ends[partition] = fetched[partition].end
            elif lag <= room or room == MAX_BATCH_RECORDS:
                ends[partition], room, self._last = fetched[partition].end, room - lag, partition
            else:
                room = 0
        return ends
