"""A downloaded database, whose tables are streamed in batches and never loaded whole."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from io import BufferedIOBase
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.database import csv_prefilter
from scorer.sources.database.batch import Batch, Kind
from windows.arrays import Array, Mask

_MAX_HEADER_BYTES = 1 << 16
READ_BYTES = 1 << 21  # also the longest row
BATCH_BYTES = 1 << 22
_TABLES_AT_ONCE = 2  # each with a second thread that inflates ahead
_DAMAGE: tuple[Any, ...] = (EOFError, gzip.BadGzipFile, zlib.error, isal_zlib.error, csv.Error)
_MODULES = ("core", "hosp", "icu")  # the subfolders of MIMIC-IV


def find_tables(folder: Path) -> dict[str, Path]:
    """Files by lower-case table name. A `.csv.gz` wins over a `.csv`, because gzip shows truncation."""
    if not folder.is_dir():
        return {}
    places = [folder, *(entry for entry in folder.iterdir() if entry.name in _MODULES and entry.is_dir())]
    files = sorted(file for place in places for file in place.iterdir() if file.is_file())
    return {
        file.name.lower().removesuffix(suffix): file
        for suffix in (".csv", ".csv.gz")
        for file in files
        if file.name.lower().endswith(suffix)
    }


def _compressed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def _damaged(file: Path, cause: object) -> UnusableInput:
    return UnusableInput(f"{file} is truncated or damaged: {str(cause).splitlines()[0][:200]}")


def read_header(file: Path) -> list[str]:
    """A table's column names, in lower case."""
    try:
        with gzip.open(file) if _compressed(file) else file.open("rb") as stream:
            line = stream.readline(_MAX_HEADER_BYTES)
        if not line:
            raise _damaged(file, "it is empty")
        return [name.strip().lower() for name in next(csv.reader([line.decode("utf-8-sig", "replace")]))]
    except _DAMAGE as error:
        raise _damaged(file, error) from None


class Download:
    """The tables in a database's folder, by lower-case name."""

    def __init__(self, name: str, folder: Path, options: ReadOptions, required: Sequence[str]) -> None:
        self.name, self.options, self._files = name, options, find_tables(folder)
        self._abandoned = Event()
        if missing := [table for table in required if table not in self]:
            raise UnusableInput(f"{folder} lacks {name}'s table {', '.join(missing)} (.csv or .csv.gz)")

    def __contains__(self, table: object) -> bool:
        return table in self._files

    def notes(self, tables: Iterable[str]) -> list[str]:
        """What the user should know about which of these tables are read."""
        absent = [table for table in tables if table not in self]
        packed = filter(_compressed, self._files.values())
        passed_over = [file.stem for file in packed if file.with_suffix("").exists()]
        tables_by_note = {
            "missing tables, whose contents count as unrecorded": absent,
            "not read, as the .csv.gz beside each holds": passed_over,
        }
        return [f"{what}: {', '.join(names)}" for what, names in tables_by_note.items() if names]

    def scan(
        self,
        table: str,
        columns: Mapping[str, Kind],
        optional: Mapping[str, Kind] | None = None,
        *,
        key: str | None = None,
        items: Iterable[str] | None = None,
    ) -> Iterator[Batch]:
        """A table's rows. Those whose column `key` holds none of `items` may be left out."""
        file = self._files[table]
        header = read_header(file)
        if missing := [name for name in columns if name not in header]:
            raise UnusableInput(f"{file} has no column {', '.join(missing)}")
        wanted = csv_prefilter.buckets(items, numbered=columns.get(key or "") == "item")
        blocks = self._blocks(table, header.index(key) if key else 0, len(header), wanted)
        with ThreadPoolExecutor(1) as inflater:
            prefetched = inflater.submit(next, blocks, None)
            while (block := prefetched.result()) is not None:
                prefetched = inflater.submit(next, blocks, None)
                try:
                    batch = Batch(block, header, {**columns, **(optional or {})})
                except pa.ArrowInvalid as error:
                    raise _damaged(file, _naming_the_column(str(error), header)) from None
                if len(batch):
                    yield batch

    def whole(
        self, table: str, columns: Mapping[str, Kind], optional: Mapping[str, Kind] | None = None
    ) -> Batch:
        """A table with no more than a row for each stay; empty if the download lacks it."""
        return Batch.join(list(self.scan(table, columns, optional)) if table in self else [])

    def _blocks(self, table: str, key: int, fields: int, wanted: Mask) -> Iterator[Array]:
        file = self._files[table]
        size = file.stat().st_size
        try:
            with file.open("rb") as stored:
                stream = igzip.open(stored) if _compressed(file) else stored  # type: ignore[no-untyped-call]
                stream.readline(_MAX_HEADER_BYTES)
                for block in _filtered_blocks(stream, key, fields, wanted):
                    if self._abandoned.is_set():
                        raise CancelledError
                    self.options.progress(table, stored.tell(), size)
                    if len(block):
                        yield block
        except _DAMAGE as error:
            raise _damaged(file, error) from None

    def run(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Reads tables side by side. The first failure, or an interrupt, stops them all."""
        with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
            try:
                for job in wait([pool.submit(job) for job in jobs], return_when=FIRST_EXCEPTION).done:
                    job.result()
            except BaseException:
                self._abandoned.set()
                raise


def _filtered_blocks(stream: BufferedIOBase, key: int, fields: int, wanted: Mask) -> Iterator[Array]:
    """Yield once after each read: a block of wanted rows, or an empty one until enough are gathered."""
    text = np.zeros(READ_BYTES + 1 + csv_prefilter.STRIDE, np.uint8)
    out, filled, size = np.empty(BATCH_BYTES + len(text), np.uint8), 0, 0
    while True:
        fresh = stream.readinto(text.data[size:READ_BYTES])
        text[size + fresh] = ord("\n")  # ends a last row that has no line end
        size += fresh or size > 0
        done, filled = csv_prefilter.filter_rows(text, size, key, fields, wanted, out, filled)
        size -= done
        text[:size] = text[done : done + size]
        if size == READ_BYTES or (size and not fresh):
            raise EOFError("a quote is never closed, or a row is longer than 2 MB")
        if not fresh:
            yield out[:filled]
            return
        if filled < BATCH_BYTES:
            yield out[:0]
        else:
            yield out[:filled]
            out, filled = np.empty_like(out), 0


def _naming_the_column(message: str, header: Sequence[str]) -> str:
    """pyarrow's complaint with the column's name, and without a row number, which counts only kept rows."""
    message = re.sub(r"Row #\d+: ", "", message)
    return re.sub(r"^In CSV column #(\d+)", lambda match: f"column {header[int(match[1])]}", message)
