"""The gateway's state, in one SQLite file that only its owner can read."""

import fcntl
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

from scorer.errors import UnusableInput
from scorer.runtime.secrets import open_private

FORMAT = 1
_BUSY_SECONDS = 5
APPLICATION_ID = 0x6D536F47
_IN_USE = "another gateway is using it"
_WHO_IS_WHO = "facts", "patients", "identifiers", "beds"  # the readings are too many to check at each start
# Pages are small because each result changes a page in several indexes, and SQLite writes whole pages.
_PRAGMAS = """
pragma page_size = 1024; pragma journal_mode = wal; pragma synchronous = full;
pragma wal_autocheckpoint = 65536; pragma cache_size = -65536; pragma temp_store = memory;
pragma secure_delete = on;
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
create table if not exists dropped (
    stay text, code text, first integer, last integer, primary key (stay, code)) without rowid;
create table if not exists lost (stay text primary key) without rowid;
create table if not exists persons (patient text primary key, record blob) without rowid;
create table if not exists identities (stay text primary key, patient text, identity blob) without rowid;
create index if not exists identities_by_patient on identities (patient);
"""


def default_path(cluster: str, prefix: str) -> Path:
    """The state describes what a topic has been told, so each cluster and prefix has its own."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "msofa" / f"gateway-{prefix}-{blake2b(cluster.encode(), digest_size=6).hexdigest()}.sqlite"


def is_damage(error: BaseException) -> bool:
    """SQLite reports a corrupt file with this very class, and every other fault with a subclass."""
    return type(error) is sqlite3.DatabaseError


@contextmanager
def naming_errors(where: object) -> Iterator[None]:
    """Turns an error of the state file into one line for the user."""
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's own message may quote the damage
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_NOTADB or not (is_damage(error) or isinstance(error, UnicodeDecodeError)):
            raise UnusableInput(f"{where}: {_IN_USE if code == sqlite3.SQLITE_BUSY else error}") from None
        raise UnusableInput(f"{where} is damaged ({error}): use `msofa restore` with a backup") from None


def has_state(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("select 1 from sqlite_master where name = 'facts'").fetchall())


def _open_state_file(path: Path) -> int:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open_private(path)
    except OSError as error:
        raise UnusableInput(f"cannot keep the state in {path} (see --state): {error.strerror}") from None


def _connect(path: Path | None, opened: ExitStack) -> sqlite3.Connection:
    if path and not path.is_file():  # closing a file drops the locks that this process holds on it
        os.close(_open_state_file(path))
    where = path or ""  # a temporary file with no name, which is written only once the cache is full
    connection = sqlite3.connect(where, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    opened.callback(connection.close)
    return connection


def _lock(path: Path, opened: ExitStack) -> None:
    """SQLite's own exclusive lock would also keep out a backup, and the readers of identities."""
    descriptor = _open_state_file(Path(f"{path.resolve()}.lock"))
    opened.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UnusableInput(f"{path}: {_IN_USE}") from None


class GatewayState:
    """The SQLite connection: to a file of its own, a temporary one (`None`), or the caller's.

    The caller's connection must be in autocommit mode. Its file keeps its settings and its other tables.
    `key` replaces the file's own secret key, for a reader of files, whose digests must not vary between runs.
    A second gateway cannot open the file, but a `visitor` can, such as the command that erases a patient.
    """

    def __init__(
        self, where: Path | sqlite3.Connection | None, key: bytes | None = None, visitor: bool = False
    ) -> None:
        is_lent = isinstance(where, sqlite3.Connection)
        with ExitStack() as opened, naming_errors("the store" if is_lent else where):
            self.connection = where if isinstance(where, sqlite3.Connection) else _connect(where, opened)
            self.execute, self.execute_many = self.connection.execute, self.connection.executemany
            if isinstance(where, Path) and not visitor:
                _lock(where, opened)
            self._create("" if is_lent else self._prepare(str(where)))
            for table in _WHO_IS_WHO:
                if self.one(f"pragma integrity_check({table})") != "ok":
                    raise sqlite3.DatabaseError(f"its table {table} is not whole")
            if (type(self.fact("key")), type(self.fact("version"))) != (bytes, int):
                raise sqlite3.DatabaseError("its key or its version is missing")
            self._keyed = blake2b(key=self.fact("key") if key is None else key, digest_size=10)
            self.close = opened.pop_all().close

    def _prepare(self, name: str) -> str:
        """Check and set up a file of the gateway's own. Returns the statements that mark a new one."""
        marks = self.one("pragma application_id"), self.one("pragma user_version")
        if self.one("select count(*) from sqlite_master") and marks != (APPLICATION_ID, FORMAT):
            raise UnusableInput(f"{name} is not a gateway's state of format {FORMAT}")
        self.connection.executescript(_PRAGMAS)
        return f"pragma application_id = {APPLICATION_ID}; pragma user_version = {FORMAT};"

    def _create(self, marks: str) -> None:
        if not has_state(self.connection):
            self.connection.executescript(
                f"begin immediate; {_SCHEMA} {marks}"
                f"insert into facts values ('key', x'{secrets.token_hex(32)}'), ('version', 0); commit"
            )
        self.connection.executescript(f"begin immediate; {_ADDED} commit")

    def one(self, query: str, *values: object) -> Any:
        row = self.execute(query, values).fetchone()
        return row[0] if row else None

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]

    def fact(self, name: str) -> Any:
        return self.one("select value from facts where name = ?", name)

    def set_fact(self, name: str, value: object) -> None:
        self.execute("replace into facts values (?, ?)", (name, value))

    def digest(self, *parts: object) -> str:
        """A keyed hash of the `repr` of the parts. Without a key, trying all record numbers would undo it."""
        keyed = self._keyed.copy()
        keyed.update(repr(parts).encode())
        return keyed.hexdigest()

    @property
    def changes(self) -> int:
        return self.connection.total_changes

    def begin(self) -> None:
        self.execute("begin immediate")

    def commit(self) -> None:
        self.execute("commit")

    def roll_back(self) -> None:
        self.connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self.begin()
            yield
            self.commit()
        except BaseException:
            self.roll_back()
            raise

    def scrub(self) -> None:
        """Write the file anew, so that neither it nor its journal keeps the bytes of deleted rows."""
        self.execute("vacuum")
        if self.one("pragma wal_checkpoint(truncate)"):
            raise sqlite3.OperationalError("a reader, such as a backup, keeps the old pages in use")


@contextmanager
def scratch_state() -> Iterator[GatewayState]:
    """A state for reading files. It is gone after the block."""
    with closing(GatewayState(None, key=b"")) as store:
        store.begin()
        try:
            yield store
        except (sqlite3.OperationalError, OSError) as error:
            raise UnusableInput(
                f"cannot keep this large source on disk: {error}. Set TMPDIR to a folder with more room"
            ) from None
