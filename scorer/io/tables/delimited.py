"""CSV, with any of the usual delimiters."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from scorer.errors import UnusableInput
from scorer.io.csv import unguard_formulas
from scorer.io.file_format import text_blocks
from scorer.io.options import ReadOptions
from scorer.io.tables.column import Column
from scorer.io.tables.header import ROWS_SEARCHED, find_header, usual_width
from scorer.io.tables.table import Sheet

BLOCK_CHARACTERS = 1 << 22
_TEXT = pa.dictionary(pa.int32(), pa.string())
_MAX_COLUMNS = 20_000


def _first_rows(block: str, delimiter: str) -> list[list[str]]:
    """Split each line alone, so that a stray quote in a title cannot hide the header."""
    lines = block[: 1 << 20].split("\n", ROWS_SEARCHED)[:ROWS_SEARCHED]
    limit = csv.field_size_limit()
    return [
        next(csv.reader([line[:limit]], delimiter=delimiter, skipinitialspace=True), []) for line in lines
    ]


def _fit(rows: list[list[str]], required: Sequence[str]) -> tuple[int, bool, int]:
    """Rank a delimiter. Equal row widths beat more columns, as a cell such as `a;b;c` has many parts."""
    header, widths = find_header(rows, required), {len(row) for row in rows if any(row)}
    return header.names_found, header.columns > 1 and len(widths) == 1, header.columns


def _compact(chunk: pa.Array) -> pa.Array:
    """Most columns have few distinct cells, so a byte a row will do."""
    return chunk.cast(pa.dictionary(pa.int8(), pa.string())) if len(chunk.dictionary) < 128 else chunk


class _Body:
    """The rows under the header, gathered a block at a time."""

    def __init__(self, name: str, delimiter: str, width: int, first_line: int) -> None:
        self.name, self.delimiter, self.width = name, delimiter, width
        self.next_line = first_line
        self._clear()

    def _clear(self) -> None:
        self.chunks: list[list[pa.Array]] = [[] for _ in range(self.width)]
        self.lines = [np.empty(0, np.int64)]
        self.damaged: dict[int, str] = {}  # by line

    def gather(self, blocks: Iterator[str]) -> Iterator[int]:
        """Adds the blocks. After each step, it yields how many rows were added."""
        for block in blocks:
            if self._add_regular(block):
                yield len(self.lines[-1])
            else:
                yield from self._add_irregular(chain([block], blocks))

    def take_sheet(self, names: Sequence[str]) -> Sheet:
        """The rows that were gathered since the last call."""
        gathered, lines, damaged = self.chunks, np.concatenate(self.lines), self.damaged
        self._clear()

        def column(at: int) -> Column:
            chunks, gathered[at] = gathered[at], []  # each column is asked for once
            cells = Column.of_arrow(pa.chunked_array([chunk.cast(_TEXT) for chunk in chunks], _TEXT))
            return Column(cells.indices, unguard_formulas(_without_excel_quotes(cells.distinct)))

        for beyond in map(column, range(len(names), self.width)):
            spilt = lines[~beyond.blank[beyond.indices]].tolist()
            damaged.update(dict.fromkeys(spilt, _misaligned(self.width, len(names))))
        return Sheet(names, column, "line", lines, damaged, decimal_commas_are_usual=self.delimiter != ",")

    def _add_regular(self, block: str) -> bool:
        """Arrow is quick, but takes only lines that are each one row of full width."""
        names = list(map(str, range(self.width)))
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer((block if block.endswith("\n") else block + "\n").encode()),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, _TEXT), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return False
        cells = (chunk.dictionary for column in table.columns for chunk in column.chunks)
        if '"' in block and any(pc.match_substring_regex(texts, '\n|^ +"').true_count for texts in cells):
            return False
        for chunks, column in zip(self.chunks, table.columns, strict=True):
            chunks += map(_compact, column.chunks)
        self.lines.append(np.arange(self.next_line, self.next_line + len(table)))
        self.next_line += len(table)
        return True

    def _add_irregular(self, blocks: Iterable[str]) -> Iterator[int]:
        """All the rest, where rows are ragged or cells span lines."""
        rows = self._rows(blocks)
        while batch := list(islice(rows, 4096)):
            lines, cells = zip(*batch, strict=True)
            self.lines.append(np.array(lines))
            for chunks, column in zip(self.chunks, zip(*cells, strict=True), strict=True):
                chunks.append(pa.array(column, pa.string()).dictionary_encode())
            yield len(lines)

    def _rows(self, blocks: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        ends_well = True

        def lines() -> Iterator[str]:
            nonlocal ends_well
            for block in blocks:
                ends_well = block.endswith("\n")
                yield from io.StringIO(block)

        reader = csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line, short_rows, last_is_short = self.next_line, 0, False
        try:
            for cells in reader:
                last_is_short = 0 < len(cells) < self.width
                if last_is_short:
                    short_rows += len(cells) > 1
                elif len(cells) > self.width and any(cells):
                    self.damaged[line] = _misaligned(len(cells), self.width)
                yield line, cells if len(cells) == self.width else (cells + [""] * self.width)[: self.width]
                line = self.next_line + reader.line_num
        except csv.Error as error:
            raise UnusableInput(
                f"{self.name}, line {line}: a quote is not closed, or the file is truncated ({error})"
            ) from None
        # A single short row at the very end is a cut. A writer that omits empty cells does so often.
        if last_is_short and not ends_well and short_rows <= 1:
            raise UnusableInput(
                f"{self.name} is truncated: it ends in the middle of line {line - 1} "
                "(if that line is whole, end it with a line break)"
            )


def _without_excel_quotes(texts: pa.Array) -> pa.Array:
    """Exports write `="007"` so that Excel keeps the zeros."""
    if not pc.starts_with(texts, "=").true_count:
        return texts
    return pc.replace_substring_regex(texts, '^="([^"]*)"$', r"\1")


def _misaligned(cells: int, columns: int) -> str:
    return f"{cells} cells under {columns} columns: is a comma or other delimiter in a cell not quoted?"


def read_delimited(
    path: Path, options: ReadOptions, required: Sequence[str], batch_rows: float
) -> Iterator[Sheet]:
    blocks = text_blocks(path, options, BLOCK_CHARACTERS)
    first = next(blocks, "")
    tries = {delimiter: _first_rows(first, delimiter) for delimiter in ",;\t|"}
    delimiter = max(tries, key=lambda delimiter: _fit(tries[delimiter], required))
    rows = tries[delimiter]
    header = find_header(rows, required).row
    names = rows[header]
    if not any(names):
        raise UnusableInput(f"{path.name} has no header in its first {ROWS_SEARCHED} lines")
    if len(names) > _MAX_COLUMNS:
        raise UnusableInput(f"{path.name} has over {_MAX_COLUMNS:,} columns")
    # Some programs end every row but the header with a delimiter, and some only the header.
    while not names[-1].strip() and len(names) > usual_width(rows[header + 1 :]):
        names = names[:-1]
    padded = [row for row in rows[header + 1 :] if not any(row[len(names) :])]
    body = _Body(path.name, delimiter, max(len(names), usual_width(padded)), header + 2)

    blocks = filter(None, chain(first.split("\n", header + 1)[header + 1 :], blocks))
    count, sheets = 0, 0
    for added in body.gather(blocks):
        if (count := count + added) >= batch_rows:
            count, sheets = 0, sheets + 1
            yield body.take_sheet(names)
    if count or not sheets:
        yield body.take_sheet(names)
