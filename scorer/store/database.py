"""The store's SQLite file: its format, its connections and its transactions."""

import fcntl
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scorer.errors import UnusableInput
from scorer.runtime.secrets import open_private

FORMAT = 1
APPLICATION_ID = 0x6D536F53
LOGS = ("events", "risk", "rejects")
CHECKSUMMED = {  # each table with a `crc`, and the columns that it is of
    "compacted": "topic, key, value",
    **dict.fromkeys(LOGS, "position, stay_id, time_ms, value"),
    **{f"{log}_packed": "stay_id, pack_end, newest_ms, records" for log in LOGS},
}
_TABLES = ("positions", "settings", "erasures", *CHECKSUMMED)
BUSY_SECONDS = 5

_PRAGMAS = """
pragma synchronous = full; pragma secure_delete = on; pragma cache_size = -16384;
pragma wal_autocheckpoint = 4096; pragma journal_size_limit = 67108864;
"""
_LOG_SCHEMA = """
create table {log} (position integer primary key, stay_id text, time_ms integer, value blob, crc integer);
create table {log}_packed (
    id integer primary key, stay_id text, pack_end integer, newest_ms integer, records blob, crc integer);
create index {log}_by_stay on {log}_packed (stay_id, pack_end, newest_ms);
create index {log}_by_pack on {log}_packed (pack_end);
"""
_SCHEMA = """
create table compacted (
    id integer primary key autoincrement, topic text, key text, value blob, crc integer, unique (topic, key));
create table positions (name text primary key, position integer) without rowid;
create table settings (name text primary key, value) without rowid;
create table erasures (stay_id text primary key) without rowid;
""" + "".join(_LOG_SCHEMA.format(log=log) for log in LOGS)


class DamagedStore(UnusableInput):
    """The file does not hold what was written to it."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged ({cause}): use `msofa restore` with a backup")


class StoreUnavailable(UnusableInput):
    """The file cannot be used for now, as on a full disk. The transaction has left nothing behind."""


class StoreInUse(UnusableInput):
    """Another process fills the store."""


def checksum(*columns: Any) -> int:
    """Of a record's keys and then its value. SQLite has no checksums, and would give a damaged record."""
    return zlib.crc32(columns[-1], zlib.crc32(" ".join(map(str, columns[:-1])).encode()))


def database_path(directory: Path) -> Path:
    return directory / "msofa.sqlite"


def make_private_folder(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UnusableInput(f"cannot make the folder {directory}: {error.strerror}") from None


def sync_folder(directory: Path) -> None:
    """A new file survives a power cut only after its folder has been synced."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Be the one process that fills the store. The lock ends with the process, also after `kill -9`."""
    make_private_folder(directory)
    descriptor = open_private(directory / "lock")
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreInUse(f"another msofa is running on {directory}") from None
        yield
    finally:
        os.close(descriptor)


class Database:
    """Threads may share it: each gets a connection of its own. Other processes may use the file too."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        # SQLite makes a second writer poll, so a busy one would starve it. This lock wakes it at once.
        self.write_lock = threading.Lock()
        self._own = threading.local()
        self._connections: list[sqlite3.Connection] = []
        if create and not path.exists():
            os.close(open_private(path))  # SQLite gives its other files the same mode
        elif not path.is_file():
            raise UnusableInput(f"{path.parent} holds no store: it has no {path.name}")
        try:
            self._check_format(create)
        except BaseException:
            self.close()
            raise

    def _check_format(self, create: bool) -> None:
        marks = self.one("pragma application_id"), self.one("pragma user_version")
        if create and marks == (0, 0) and not self.one("select count(*) from sqlite_master"):
            marking = f"pragma application_id = {APPLICATION_ID}; pragma user_version = {FORMAT};"
            with self.translating_errors():
                self._connection.executescript(
                    f"pragma journal_mode = wal; begin; {_SCHEMA} {marking} commit"
                )
            sync_folder(self.path.parent)
            sync_folder(self.path.resolve().parent.parent)
        elif marks[0] != APPLICATION_ID:
            raise UnusableInput(f"{self.path} is not a store of msofa")
        elif marks[1] != FORMAT:
            raise UnusableInput(f"{self.path} has format {marks[1]}, and this msofa reads format {FORMAT}")
        for table in _TABLES:  # a damaged page can hide a record, and then nobody reads its checksum
            if self.one(f"pragma integrity_check({table})") != "ok":
                raise DamagedStore(self.path, f"its table {table} is not whole")

    def connect(self) -> sqlite3.Connection:
        """A further connection, which `close` closes too."""
        with self.translating_errors():
            connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connections.append(connection)
            connection.executescript(_PRAGMAS)
        return connection

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._own, "connection"):
            self._own.connection = self.connect()
        connection: sqlite3.Connection = self._own.connection
        return connection

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR:
                raise DamagedStore(self.path, error) from None  # such as a missing table
            raise StoreUnavailable(f"cannot use {self.path}: {error}") from None
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if isinstance(error, sqlite3.ProgrammingError):
                raise
            raise DamagedStore(self.path, error) from None

    def all(self, query: str, *values: object) -> list[Any]:
        with self.translating_errors():
            return self._connection.execute(query, values).fetchall()

    def one(self, query: str, *values: object) -> Any:
        rows = self.all(query, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within the block, this thread sees the file as it was at the block's first query."""
        if self._connection.in_transaction:
            yield
            return
        self.all("begin")
        try:
            yield
        finally:
            self._connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All that the block writes is on the disk when it ends, or none of it. Blocks may be nested."""
        connection = self._connection
        if getattr(self._own, "writing", False):
            yield connection
            return
        with self.write_lock, self.translating_errors():
            connection.execute("begin immediate")
            self._own.writing = True
            try:
                yield connection
                connection.commit()
            finally:
                self._own.writing = False
                connection.rollback()

    def scrub(self) -> None:
        """Write the file anew. SQLite leaves copies of deleted data in spare room and in its journal."""
        self.all("vacuum")
        if self.one("pragma wal_checkpoint(truncate)"):
            raise StoreUnavailable(f"cannot empty the journal of {self.path} while another program reads it")

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
