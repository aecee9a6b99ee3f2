"""A first look at an export: which files are one table, and what each column holds."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from scorer.errors import UnusableInput
from scorer.io.file_format import form_of
from scorer.io.options import ReadOptions
from scorer.io.tables import Table
from scorer.io.tables.column import CellNumbers
from scorer.io.times import ORDERS, read_spelled, with_midnight
from scorer.sources.tables.files import Export, stem
from windows.arrays import Floats

Kind = Literal["time", "date", "clock", "number", "text", "empty"]

_TABLE = re.compile(r"\.(csv|tsv|psv|tab|parquet|pq|xls[xmb]?|ods|jsonl|ndjson|(txt|json|dat))(\.gz)?$", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_CELLS_TRIED = 40


def _is_time(text: str | None) -> bool:
    for order in ORDERS:
        try:
            return bool(read_spelled(text or "", order))
        except ValueError:
            continue
    return False


@dataclass
class TableSample:
    """A table's files, and its first rows."""

    name: str
    files: list[str]
    patterns: list[str]  # which match just these files
    options: ReadOptions
    table: Table
    sheet: str = ""
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.names = [name for name in self.table.names if self.table.names.count(name) == 1]
        self.cells, self.kind = cache(self._cells), cache(self._kind)

    def _cells(self, name: str) -> Counter[str]:
        """The column's filled cells, with their counts."""
        column, counts = self.table.column(name), Counter[str]()
        for text, count in zip(
            column.filled_texts.to_pylist(), np.bincount(column.indices).tolist(), strict=False
        ):
            counts[text] += count
        del counts[""]
        return counts

    def numbers(self, name: str) -> Floats:
        column = self.table.column(name)
        numbers: Floats = CellNumbers.of(column).under(self.options.decimal or "point")[column.indices]
        return numbers

    def _kind(self, name: str) -> Kind:
        column = self.table.column(name)
        texts = [text for text in column.filled_texts[: _CELLS_TRIED + 5].to_pylist() if text]
        if not texts:
            return "empty"
        if pa.types.is_timestamp(column.distinct.type):
            return "date" if all(re.search(r" 00:00[0:.]*$", text) for text in texts) else "time"

        def most(found: Iterator[object]) -> bool:
            return 2 * sum(map(bool, found)) > len(texts)

        if most(_is_time(with_midnight(text)) for text in texts):
            return "time" if any(map(_is_time, texts)) else "date"
        if most(map(_CLOCK.fullmatch, texts)):
            return "clock"
        return (
            "number" if 2 * np.isfinite(self.numbers(name)).sum() > self.table.filled(name).sum() else "text"
        )


def _shared_start(texts: list[str]) -> str:
    pairs = zip(min(texts), max(texts), strict=False)
    return "".join(one for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _patterns(export: Export, files: list[str]) -> list[str]:
    if len(files) > 2:
        start = _shared_start(files).rstrip("0123456789")
        end = _shared_start([file[len(start) :][::-1] for file in files])[::-1].lstrip("0123456789")
        for pattern in (f"{start}*{end}", f"{start.rpartition('/')[0]}/**/*{end}".lstrip("/")):
            if set(export.matching([pattern])) == set(files):
                return [pattern]
    return files


def _sheets(export: Export, file: str, options: ReadOptions) -> list[str]:
    """The sheets of a workbook that has several, or else one with no name."""
    with export.source(file) as source:
        if options.sheet or not isinstance(source, Path) or form_of(source, options) != "workbook":
            return [""]
        try:
            with source.open("rb") as content:
                book = CalamineWorkbook.from_filelike(content)
            names = [
                name
                for name in book.sheet_names
                if book.get_sheet_by_name(name, load_merged_cells=False).height > 1
            ]
        except CalamineError:
            return [""]  # the reader of tables names the damage
    return names if len(book.sheet_names) > 1 else [""]


def _first_rows(export: Export, files: list[str], options: ReadOptions) -> Table:
    return next(export.batches(files, options, ())).table


def _alike(export: Export, options: ReadOptions, skipped: list[str]) -> list[tuple[list[str], str]]:
    """Each table's files and sheet. Files with the same columns are one table if their names are alike."""
    by_line: dict[object, list[str]] = {}
    for file in export.files:
        if _TABLE.search(file) or file in export.frames or len(export.files) == 1:
            line = export.first_line(file).strip()
            by_line.setdefault(line if re.search(rb"\w\W?[,;\t|]", line) else file, []).append(file)
    groups: dict[tuple[str, tuple[str, ...], str], list[str]] = {}
    for files in by_line.values():
        try:
            for sheet in _sheets(export, files[0], options):
                names = _first_rows(export, files[:1], replace(options, sheet=sheet or options.sheet)).names
                for file in files:
                    shape = re.sub(r"[0-9a-f-]{32,}|\d+", "", file)
                    groups.setdefault((sheet, tuple(names), shape if len(files) < 20 else ""), []).append(
                        file
                    )
        except UnusableInput as error:
            if not ((ending := _TABLE.search(files[0])) and ending[2]):  # which may well be no table
                raise
            skipped.append(str(error))
    return [(files, sheet) for (sheet, _, _), files in groups.items()]


def samples_of(export: Export, options: ReadOptions, skipped: list[str]) -> list[TableSample]:
    samples: list[TableSample] = []
    for files, sheet in _alike(export, options, skipped):
        own, patterns = replace(options, sheet=sheet or options.sheet), _patterns(export, files)
        called = sheet or re.sub(r"[\d*]", "", stem(patterns[0]) if len(files) > 1 else "") or stem(files[0])
        name = re.sub(r"[^a-z0-9]+", "_", called.lower()).strip("_") or "table"
        while any(sample.name == name for sample in samples):
            name += "_2"
        samples.append(TableSample(name, files, patterns, own, _first_rows(export, files, own), sheet))
    return samples
