"""The gateway's state, in one SQLite file that only its owner can read."""

import os
import secrets
import sqlite3
from hashlib import blake2b
from pathlib import Path
from typing import Any

from scorer.errors import UnusableInput

FORMAT = 1
_APPLICATION_ID = 0x6D536F47
# Pages are small because each result changes a page in several indexes, and SQLite writes whole pages.
_PRAGMAS = """
pragma page_size = 1024; pragma journal_mode = wal; pragma synchronous = full;
pragma wal_autocheckpoint = 65536; pragma cache_size = -65536; pragma temp_store = memory;
"""
_SCHEMA = """
create table facts (name text primary key, value) without rowid;
create table patients (id text primary key, record blob, open_stays integer, expires integer) without rowid;
create index patients_by_expiry on patients (expires);
create table identifiers (
    value text, authority text, patient text, is_record_number integer,
    primary key (value, authority, patient)) without rowid;
create index identifiers_by_patient on identifiers (patient);
create table beds (bed text, patient text, primary key (bed, patient)) without rowid;
create index beds_by_patient on beds (patient);
create table readings (
    patient text, code text, time integer, value, unit text, status integer, "order" text, item text,
    device integer, line text, until integer, lapses integer, issued integer, visit text,
    ward text, bed text, facility text, bed_key text, id text, stays text, expires integer);
create index readings_by_patient on readings (patient, code, time);
create index readings_by_order on readings ("order") where "order" != '';
create index readings_by_bed on readings (bed_key, time) where bed_key != '';
create index readings_by_expiry on readings (expires);
create table published (
    scope text, time integer, stay text, code text, id text, fields blob, expires integer,
    primary key (scope, time, stay, code)) without rowid;
create index published_by_expiry on published (expires) where expires is not null;
create table messages (digest text primary key, expires integer) without rowid;
create index messages_by_expiry on messages (expires);
create table definitions (reference text primary key, resource blob) without rowid;
create table outbox (messages blob);
"""
# What a file that 0.1.0 wrote lacks. That version ignores it, so the format stays the same.
_ADDED = """
create table if not exists unknowns (
    kind text, system text, code text, label text, unit text, rank integer, count integer,
    unique (kind, system, code, label, unit));
insert or ignore into facts select 'former names until', max(expires) from messages;
create table if not exists aliases (
    name text, row integer, id text, expires integer, primary key (name, row)) without rowid;
create index if not exists aliases_by_expiry on aliases (expires);
create table if not exists deletions (name text primary key, issued integer, expires integer) without rowid;
create index if not exists deletions_by_expiry on deletions (expires);
create table if not exists order_ends (
    name text, time integer, expires integer, primary key (name, time)) without rowid;
create index if not exists order_ends_by_expiry on order_ends (expires);
"""


def default_path(cluster: str, prefix: str) -> Path:
    """The state describes what a topic has been told, so each cluster and prefix has its own."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "msofa" / f"gateway-{prefix}-{blake2b(cluster.encode(), digest_size=6).hexdigest()}.sqlite"


def _private_file(path: Path) -> Path:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise UnusableInput(f"cannot keep the state in {path} (see --state): {error.strerror}") from None
    return path


class Store:
    """The SQLite connection. Without a path, the state is kept in memory.

    `key` replaces the file's own secret key, for a reader of files, whose digests must not vary between runs.
    """

    def __init__(self, path: Path | None, key: bytes | None = None) -> None:
        where = _private_file(path) if path else ":memory:"
        self._connection = sqlite3.connect(where, timeout=0, isolation_level=None, check_same_thread=False)
        self.execute, self.execute_many = self._connection.execute, self._connection.executemany
        try:
            self._open(path)
        except sqlite3.Error as error:
            self.close()
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise UnusableInput(f"{path}: {'another gateway is using it' if busy else error}") from None
        self._keyed = blake2b(key=self.fact("key") if key is None else key, digest_size=10)

    def _open(self, path: Path | None) -> None:
        self.execute("pragma locking_mode = exclusive")
        marks = self.one("pragma application_id"), self.one("pragma user_version")
        empty = not self.one("select count(*) from sqlite_master")
        if not empty and marks != (_APPLICATION_ID, FORMAT):
            self.close()
            raise UnusableInput(f"{path} is not a gateway's state of format {FORMAT}")
        self._connection.executescript(_PRAGMAS)
        if empty:
            self._connection.executescript(
                f"begin; {_SCHEMA} pragma application_id = {_APPLICATION_ID}; pragma user_version = {FORMAT};"
                f"insert into facts values ('key', x'{secrets.token_hex(32)}'), ('version', 0); commit"
            )
        self._connection.executescript(_ADDED)

    def one(self, query: str, *values: object) -> Any:
        row = self.execute(query, values).fetchone()
        return row[0] if row else None

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]

    def fact(self, name: str) -> Any:
        return self.one("select value from facts where name = ?", name)

    def digest(self, *parts: object) -> str:
        """A keyed hash of the `repr` of the parts. Without a key, trying all record numbers would undo it."""
        keyed = self._keyed.copy()
        keyed.update(repr(parts).encode())
        return keyed.hexdigest()

    @property
    def changes(self) -> int:
        return self._connection.total_changes

    def empty_outbox(self) -> None:
        """Does not wait for the disk. After a crash, events are sent twice and workers count them once."""
        self.execute("pragma synchronous = normal")
        try:
            self.execute("delete from outbox")
        finally:
            self.execute("pragma synchronous = full")

    def roll_back(self) -> None:
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()
