"""Everything that `msofa run` keeps, as the topics that Kafka would keep it in."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

from scorer.errors import UnusableInput
from scorer.store.database import Database, checksum, database_path, locked
from scorer.store.log import NO_STAY, StoredLog, check_crc
from windows.arrays import DAY

DEFAULT_KEEP_DAYS = 365
MODEL_KEY = "model/"  # and the version, in the coefficients topic
_EVENTS_PER_PACK, _ROWS_PER_PACK = 50_000, 5_000  # about 8 MB


def now_ms() -> int:
    return int(time.time() * 1000)


class CompactedTable:
    """A topic that keeps only the newest value of each key."""

    def __init__(self, database: Database, topic: str) -> None:
        self._database, self._topic = database, topic
        self._read: tuple[object, dict[str, bytes]] = (None, {})

    def latest_values(self) -> dict[str, bytes]:
        """In the order of writing. Asking again costs little while nothing has changed."""
        database = self._database
        with database.snapshot():
            state = database.all("select max(id), count(*) from compacted where topic = ?", self._topic)
            if state != self._read[0]:
                rows = database.all("select * from compacted where topic = ?", self._topic)
                check_crc(database, (row[1:] for row in rows))
                self._read = (state, {key: value for _, _, key, value, _ in sorted(rows)})
        return dict(self._read[1])

    def write(self, records: Iterable[tuple[str, bytes | None]]) -> None:
        """None deletes the key."""
        with self._database.transaction() as connection:
            for key, value in records:
                if value is None:
                    connection.execute(
                        "delete from compacted where topic = ? and key = ?", (self._topic, key)
                    )
                else:
                    row = (self._topic, key, value, checksum(self._topic, key, value))
                    connection.execute("replace into compacted values (null, ?, ?, ?, ?)", row)

    def close(self) -> None:
        """The store owns the connections."""


class Store(AbstractContextManager["Store"]):
    """The store in a directory. Threads may share it, and it may be opened while `msofa run` fills it."""

    def __init__(self, directory: Path, create: bool = False) -> None:
        self.directory = directory
        self.database = Database(database_path(directory), create)
        self.events = StoredLog(self.database, "events", _EVENTS_PER_PACK)
        self.risk = StoredLog(self.database, "risk", _ROWS_PER_PACK)
        self.rejects = StoredLog(self.database, "rejects", _ROWS_PER_PACK)
        self._logs = (self.events, self.risk, self.rejects)

    def table(self, topic: str) -> CompactedTable:
        return CompactedTable(self.database, topic)

    def position(self, reader: str) -> int | None:
        """Where a reader of a log has come to, if it has saved that."""
        position: int | None = self.database.one(
            "select position from positions where name = ?", f"@{reader}"
        )
        return position

    def save_position(self, reader: str, position: int) -> None:
        with self.database.transaction() as connection:
            connection.execute("replace into positions values (?, ?)", (f"@{reader}", position))

    def setting(self, name: str) -> Any:
        return self.database.one("select value from settings where name = ?", name)

    def save_settings(self, **settings: str | int | None) -> None:
        if changed := [(name, value) for name, value in settings.items() if self.setting(name) != value]:
            with self.database.transaction() as connection:
                connection.executemany("replace into settings values (?, ?)", changed)

    def copy_only_from(self, origin: str) -> None:
        """A row's revision is an offset of one events topic. Those of two topics cannot be compared."""
        if self.setting("origin") not in (None, origin):
            raise UnusableInput(f"{self.directory} was filled from other topics than these: use a new --data")
        self.save_settings(origin=origin)

    def pack(self) -> bool:
        """Compress some of the newest records, if enough have gathered. Returns whether it did."""
        return any(log.pack(now_ms()) for log in self._logs)

    def expire(self, now: int) -> Iterator[None]:
        """Delete the stays that have had no record for `keep_days`, one at each step.

        A stay goes whole, because the rest of its events would give wrong rows.
        """
        oldest = now - (self.setting("keep_days") or DEFAULT_KEEP_DAYS) * DAY
        times = [log.newest_times() for log in self._logs]
        for stay_id in set().union(*times):
            if all(newest.get(stay_id, 0) < oldest for newest in times):
                self.delete([stay_id], oldest)
                yield
        self.rejects.delete(NO_STAY, oldest)

    def delete(self, stay_ids: Collection[str], until_ms: int = 2**62) -> None:
        """Delete the events, rows and rejects of these stays."""
        with self.database.transaction():
            for log in self._logs:
                for stay_id in stay_ids:
                    log.delete(stay_id, until_ms)

    def request_erasure(self, stay_ids: Iterable[str]) -> None:
        """Only the worker can take a stay out of its checkpoints, so it does the erasing."""
        with self.database.transaction() as connection:
            connection.executemany("replace into erasures values (?)", zip(stay_ids))

    def requested_erasures(self) -> list[str]:
        return [stay_id for (stay_id,) in self.database.all("select stay_id from erasures")]

    def erase(self, stay_ids: Collection[str]) -> None:
        """`delete`, and also delete each key `STAY` or `ANYTHING/STAY` from the tables that hold stays."""
        by_stay = "topic not in ('changelog', 'coefficients', 'patients')"
        of_stay = "key = ?1 or substr(key, instr(key, '/') + 1) = ?1"
        with self.database.transaction() as connection:
            self.delete(stay_ids)
            connection.executemany(f"delete from compacted where {by_stay} and ({of_stay})", zip(stay_ids))
            connection.executemany("delete from erasures where stay_id = ?", zip(stay_ids))
            # Readers see this count change, and forget what they hold.
            self.save_settings(erasures=(self.setting("erasures") or 0) + 1)

    def close(self) -> None:
        self.database.close()

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def filling(
    directory: Path, command: Literal["run", "ward", "send"], keep_days: int | None
) -> Iterator[Store]:
    """Open or make a store, as the one process that fills it. Without `keep_days`, the last one holds."""
    with locked(directory), Store(directory, create=True) as store:
        # The store and the topics number revisions differently, so the newest row would not be the highest.
        if (earlier := store.setting("filled_by")) not in (None, command):
            raise UnusableInput(f"`msofa {earlier}` fills {directory}: give `msofa {command}` its own --data")
        days = keep_days or store.setting("keep_days") or DEFAULT_KEEP_DAYS
        store.save_settings(filled_by=command, keep_days=days)
        yield store
