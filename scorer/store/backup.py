"""Backups of the store, or of a gateway's state file.

A backup is a copy of the SQLite file as it was at one moment, followed by a mark and the copy's SHA-256.
SQLite ignores what follows its last page, so its own tools open a backup too.
"""

import hashlib
import os
import sqlite3
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scorer.errors import UnusableInput
from scorer.interop import store as gateway_state
from scorer.runtime.secrets import open_private
from scorer.store import database

_MARK = b"\nmsofa backup, SHA-256: "
_TRAILER_BYTES = len(_MARK) + hashlib.sha256().digest_size
_HEADER = struct.Struct(">60xI4xI")  # SQLite's user_version and application_id
_CHUNK_BYTES = 1 << 20


class FileKind(NamedTuple):
    name: str
    format: int
    application_id: int
    checksummed: Mapping[str, str]


STORE = FileKind("a store", database.FORMAT, database.APPLICATION_ID, database.CHECKSUMMED)
GATEWAY_STATE = FileKind("a gateway's state", gateway_state.FORMAT, gateway_state.APPLICATION_ID, {})


@contextmanager
def _private_draft(target: Path) -> Iterator[Path]:
    """A file that becomes `target`, durably, if the block ends without an error."""
    try:
        with TemporaryDirectory(prefix=".msofa-", dir=target.parent) as folder:
            descriptor = open_private(draft := Path(folder, "draft"))
            try:
                yield draft
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            draft.replace(target)
        database.sync_folder(target.parent)
    except OSError as error:
        raise UnusableInput(f"cannot write {target}: {error.strerror}") from None


def _check_kind(copy: Path, kind: FileKind, name: Path) -> None:
    with copy.open("rb") as file:
        version, application_id = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if application_id != kind.application_id:
        raise UnusableInput(f"{name} does not hold {kind.name} of msofa")
    if version != kind.format:
        raise UnusableInput(f"{name} has format {version}, and this msofa reads format {kind.format}")


def _damage(copy: sqlite3.Connection, kind: FileKind) -> str | None:
    if (verdict := copy.execute("pragma integrity_check(1)").fetchone()[0]) != "ok":
        return str(verdict)
    copy.create_function("checksum", -1, database.checksum)
    for table, columns in kind.checksummed.items():
        if copy.execute(f"select 1 from {table} where checksum({columns}) is not crc").fetchone():
            return f"a record in {table} does not match its checksum"
    return None


def back_up(path: Path, kind: FileKind, out: Path) -> None:
    """Others may go on writing to the file. A damaged file is refused, so it replaces no good backup."""
    if not path.is_file():
        raise UnusableInput(f"{path} does not exist")
    with _private_draft(out.resolve()) as draft:
        try:
            with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(draft)) as copy:
                live.backup(copy)  # in one step, which sees one moment
                _check_kind(draft, kind, path)
                damage = _damage(copy, kind)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise UnusableInput(f"cannot copy {path} to {out}: {error}") from None
        if damage:
            raise database.DamagedStore(path, damage)
        with draft.open("r+b") as file:
            file.write(_MARK + hashlib.file_digest(file, "sha256").digest())


def restore(backup: Path, kind: FileKind, path: Path) -> None:
    """Make the file at `path` from a backup. It never replaces a file, which may hold newer data."""
    # SQLite would apply an old journal to the new file.
    if taken := [name for name in (path, Path(f"{path}-wal")) if name.exists()]:
        raise UnusableInput(
            f"{taken[0]} exists: stop its server and move it away, or restore to another place"
        )
    with backup.open("rb") as source, _private_draft(path) as draft:
        left, digest = backup.stat().st_size - _TRAILER_BYTES, hashlib.sha256()
        with draft.open("wb") as copy:
            while left > 0 and (chunk := source.read(min(left, _CHUNK_BYTES))):
                left -= copy.write(chunk)
                digest.update(chunk)
        if source.read() != _MARK + digest.digest():
            raise UnusableInput(f"{backup} is damaged or cut short, or `msofa backup` did not write it")
        _check_kind(draft, kind, backup)
