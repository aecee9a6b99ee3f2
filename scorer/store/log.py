"""A topic that keeps every record in order: events, rows or rejects.

A new record is a row of the log's own table, the *tail*, which is quick to add to. `pack` moves the tail's
oldest records into one compressed *block* for each stay. The blocks of one such move are a *pack*.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from cramjam import zstd

from scorer.store.database import DamagedStore, Database, checksum

NO_STAY = ""  # the stay id of control records, and of rejects that name no stay
_INSERTED_AT_ONCE = 100
_TAIL_MS = 86_400_000  # a quiet log is packed after a day


class StoredRecord(NamedTuple):
    position: int  # in its log; it rises with each record, and is never used again
    stay_id: str
    time_ms: int  # when an event arrived, or a row was published
    value: bytes


def _encode(records: Sequence[StoredRecord]) -> bytes:
    """A block: the count, the steps between positions and between times, the lengths, and the values."""
    positions, _, times, values = zip(*records, strict=True)
    steps = np.diff([positions, times], prepend=0)
    numbers = np.concatenate([[len(values)], *steps, list(map(len, values))]).astype("<i8")
    return bytes(zstd.compress(b"".join([numbers.tobytes(), *values]), level=3))


def _decode(stay_id: str, block: bytes) -> Iterator[StoredRecord]:
    data = bytes(zstd.decompress(block))
    size = int.from_bytes(data[:8], "little")
    numbers = np.frombuffer(data, "<i8", 3 * size, 8).reshape(3, size)
    positions, times = numbers[:2].cumsum(axis=1).tolist()
    edges = accumulate(numbers[2].tolist(), initial=8 + numbers.nbytes)
    values = (data[start:stop] for start, stop in pairwise(edges))
    return map(StoredRecord._make, zip(positions, repeat(stay_id), times, values))


def check_crc(database: Database, rows: Iterable[Sequence[Any]]) -> None:
    """Each row has the columns that `CHECKSUMMED` names, and then their CRC."""
    if not all(type(row[-2]) is bytes and checksum(*row[:-1]) == row[-1] for row in rows):
        raise DamagedStore(database.path, "a record does not match its checksum")


class StoredLog:
    """`pack_size` is how many records a pack takes."""

    def __init__(self, database: Database, name: str, pack_size: int) -> None:
        self._database, self._name, self.pack_size = database, name, pack_size

    def end(self) -> int:
        """The position that the next record gets."""
        return int(self._database.one("select position from positions where name = ?", self._name) or 0)

    def append(
        self,
        stay_ids: Iterable[str],
        values: Sequence[bytes],
        times_ms: Iterable[int],
        connection: sqlite3.Connection | None = None,
    ) -> int:
        """Add records, within the open transaction of `connection` if one is given. Returns the new end."""
        if connection is None:
            with self._database.transaction() as own:
                return self.append(stay_ids, values, times_ms, own)
        advance = "insert into positions values (?1, ?2) on conflict do update set position = position + ?2"
        end: int = connection.execute(f"{advance} returning position", (self._name, len(values))).fetchone()[
            0
        ]
        rows = ((*row, checksum(*row)) for row in zip(count(end - len(values)), stay_ids, times_ms, values))
        # `executemany` gives up the interpreter's lock for each row, and then waits for any busy thread.
        while cells := list(chain.from_iterable(islice(rows, _INSERTED_AT_ONCE))):
            marks = ", ".join(["(?, ?, ?, ?, ?)"] * (len(cells) // 5))
            connection.execute(f"insert into {self._name} values {marks}", cells)
        return end

    def read(self, position: int, most: int = 10_000) -> tuple[list[StoredRecord], int]:
        """The next records from `position` on, in order, and the position from which to read on.

        Expired and erased records leave gaps. At the log's end, the list is empty.
        """
        database, name = self._database, self._name
        with database.snapshot():
            records: list[StoredRecord] = []
            after, next_pack = position, f"select min(pack_end) from {name}_packed where pack_end > ?"
            while not records and (after := database.one(next_pack, after)):
                packed = self._packed("pack_end = ?", after)
                records = sorted(record for record in packed if record.position >= position)[:most]
            records = records or self._tail("position >= ? order by position limit ?", position, most)
            return records, records[-1].position + 1 if records else max(position, self.end())

    def values(self) -> Iterator[list[bytes]]:
        """Every record's value, in order and in batches."""
        records, position = self.read(0)
        while records:
            yield [record.value for record in records]
            records, position = self.read(position)

    def of_stays(self, stay_ids: Collection[str]) -> Iterator[list[StoredRecord]]:
        """For each of these stays, all its records in order."""
        with self._database.snapshot():
            alone = len(stay_ids) == 1
            newest = _by_stay(self._tail("stay_id = ?", *stay_ids) if alone else self._tail("true"))
            for stay_id in stay_ids:
                yield [*self._packed("stay_id = ? order by pack_end", stay_id), *newest[stay_id]]

    def of_stay(self, stay_id: str) -> list[StoredRecord]:
        (records,) = self.of_stays([stay_id])
        return records

    def newest_times(self) -> dict[str, int]:
        """Each stay, and the time of its newest record."""
        query = f"""select stay_id, max(time_ms) from (
            select stay_id, max(newest_ms) as time_ms from {self._name}_packed group by stay_id
            union all select stay_id, time_ms from {self._name}) where stay_id != ? group by stay_id"""
        times = dict(self._database.all(query, NO_STAY))
        if not all(type(stay_id) is str and type(time) is int for stay_id, time in times.items()):
            raise DamagedStore(self._database.path, "a record has no stay or no time")
        return times

    def pack(self, now_ms: int) -> bool:
        """Move one pack out of the tail, if it is long or old enough. Returns whether it did."""
        name = self._name
        first = next(iter(self._tail("true order by position limit 1")), None)
        if not first or (self.end() - first.position < self.pack_size and now_ms - first.time_ms < _TAIL_MS):
            return False
        records = self._tail("true order by position limit ?", self.pack_size)
        end, blocks = records[-1].position + 1, []
        for stay_id, own in _by_stay(records).items():
            block = stay_id, end, max(record.time_ms for record in own), _encode(own)
            blocks.append((*block, checksum(*block)))
        with self._database.transaction() as connection:
            # A stay that was erased meanwhile must not come back.
            if self._database.one(f"select count(*) from {name} where position < ?", end) == len(records):
                connection.executemany(f"insert into {name}_packed values (null, ?, ?, ?, ?, ?)", blocks)
                connection.execute(f"delete from {name} where position < ?", (end,))
        return True

    def delete(self, stay_id: str, until_ms: int = 2**62) -> None:
        """Delete a stay's records, or its blocks that end by a time."""
        with self._database.transaction() as connection:
            for table, time in ((self._name, "time_ms"), (f"{self._name}_packed", "newest_ms")):
                connection.execute(
                    f"delete from {table} where stay_id = ? and {time} <= ?", (stay_id, until_ms)
                )

    def _tail(self, condition: str, *values: object) -> list[StoredRecord]:
        rows = self._database.all(f"select * from {self._name} where {condition}", *values)
        check_crc(self._database, rows)
        return [StoredRecord._make(row[:-1]) for row in rows]

    def _packed(self, condition: str, *values: object) -> list[StoredRecord]:
        query = (
            f"select stay_id, pack_end, newest_ms, records, crc from {self._name}_packed where {condition}"
        )
        check_crc(self._database, rows := self._database.all(query, *values))
        return [record for stay_id, _, _, block, _ in rows for record in _decode(stay_id, block)]


def _by_stay(records: Iterable[StoredRecord]) -> defaultdict[str, list[StoredRecord]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record.stay_id].append(record)
    return grouped
