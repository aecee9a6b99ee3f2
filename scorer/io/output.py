"""Atomic output: a file is either written whole or left as it was."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from scorer.errors import UnusableInput

if TYPE_CHECKING:
    import pyarrow as pa

_ENDINGS = (".csv", ".jsonl", ".parquet", ".csv.gz", ".jsonl.gz")
_JSON_ROWS = 8192  # encoded at once


def format_of(path: Path) -> str:
    """`csv`, `jsonl` or `parquet`."""
    for ending in _ENDINGS:
        if path.name.lower().endswith(ending):
            return ending.split(".")[1]
    raise UnusableInput(f"cannot write {path}: its name must end in one of {', '.join(_ENDINGS)}")


def check_output(path: Path, *others: Path | None) -> None:
    """`check_writable`, for a table."""
    format_of(path)
    check_writable(path, *others)


def check_writable(path: Path, *others: Path | None) -> None:
    """Refuse, before any long work, a file that could not be written or would replace one of `others`."""
    target = path.resolve()
    if target.is_dir():
        raise UnusableInput(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise UnusableInput(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise UnusableInput(f"cannot write {path}: the folder {path.parent} is read-only")
    for other in filter(None, others):
        if target == other.resolve() or (target.exists() and other.exists() and target.samefile(other)):
            raise UnusableInput(f"cannot write {path}: this command also uses that file, as {other}")


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary file, which replaces `path` only if the block ends without an error."""
    target = path.resolve()
    partial = target.with_name(f".msofa-{os.urandom(6).hex()}.part")
    try:
        with partial.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise UnusableInput(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Either all of the files appear, or none."""
    with ExitStack() as files:
        for path, content in contents.items():
            check_writable(path)
            file = files.enter_context(atomic(path))
            file.write(content)
            file.flush()


@contextmanager
def _output(path: Path) -> Iterator[BinaryIO]:
    with atomic(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        from isal.igzip import IGzipFile

        with IGzipFile("", "wb", fileobj=file, mtime=0) as packed:  # type: ignore[no-untyped-call]
            yield cast(BinaryIO, packed)


def write_lines(batches: Iterable[list[bytes]], path: Path) -> None:
    with _output(path) as file:
        for lines in batches:
            file.write(b"\n".join([*lines, b""]))


def _write_behind(tables: Iterable["pa.Table"], writer: Any) -> None:
    """Arrow writes without the interpreter's lock, so the next table is computed meanwhile."""
    with writer, ThreadPoolExecutor(1) as thread:
        writing: Future[None] | None = None
        for table in tables:
            if writing:
                writing.result()
            writing = thread.submit(writer.write_table, table)
        if writing:
            writing.result()


def _parquet_writer(file: BinaryIO, schema: "pa.Schema") -> Any:
    from pyarrow.parquet import ParquetWriter

    # Rows stand by stay, so no other column's range lets a reader skip a group of them.
    # Without Arrow's schema, dictionaries read back as text.
    return ParquetWriter(file, schema, write_statistics=["stay_id"], store_schema=False)


def write_tables(tables: Iterable["pa.Table"], path: Path) -> None:
    """Write one or more tables of one schema as the format that the file's name gives."""
    form = format_of(path)
    if form == "jsonl":
        from scorer.io.json import encode

        parts = (table.slice(at, _JSON_ROWS) for table in tables for at in range(0, len(table), _JSON_ROWS))
        write_lines(map(encode, parts), path)
        return
    if form == "csv":
        from pyarrow.csv import CSVWriter as Writer

        from scorer.io.csv import as_cells

        tables = map(as_cells, tables)
    else:
        Writer = _parquet_writer
    rest = iter(tables)
    first = next(rest)
    with _output(path) as file:
        _write_behind(chain([first], rest), Writer(file, first.schema))
