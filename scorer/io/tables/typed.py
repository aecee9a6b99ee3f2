"""Tables whose cells have types: Parquet, JSON, data frames and Excel workbooks."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import numpy as np
import orjson
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from scorer.errors import UnusableInput
from scorer.io.file_format import json_records, opened
from scorer.io.options import ReadOptions
from scorer.io.tables.column import Column
from scorer.io.tables.header import ROWS_SEARCHED, find_header
from scorer.io.tables.table import Sheet

if TYPE_CHECKING:
    import pandas as pd

_TEXT = (pa.string(), pa.large_string())


@runtime_checkable
class Frame(Protocol):
    """A table in memory: pandas, polars, Arrow, or another that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def read_parquet(path: Path, batch_rows: float) -> Iterator[Sheet]:
    """Each sheet holds whole row groups."""
    from pyarrow.parquet import ParquetFile, read_schema

    with opened(path) as (content, stored):
        data = pa.OSFile(os.fsencode(path)) if content is stored else pa.py_buffer(content.read())

    def damaged(error: Exception) -> UnusableInput:
        return UnusableInput(f"{path.name} is no Parquet file, or a truncated or damaged one: {error}")

    try:
        schema = read_schema(data)
        names, texts = schema.names, [field.name for field in schema if field.type in _TEXT]
        file = ParquetFile(data, read_dictionary=texts, page_checksum_verification=True)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        if sum(sizes) != file.metadata.num_rows or min(sizes, default=0) < 0:
            raise ValueError("it has lost rows")
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise damaged(error) from None

    def column(groups: list[int], rows: int, at: int) -> Column:
        try:
            cells = file.read_row_groups(groups, [names[at]]).column(0)
            cells.validate(full=True)
            if len(cells) != rows:
                raise ValueError(f"column {names[at]} has lost rows")
            return Column.of_arrow(cells)
        except (pa.ArrowException, OSError, ValueError, IndexError) as error:
            raise damaged(error) from None

    first = done = 0
    for stop in range(min(len(sizes), 1), len(sizes) + 1):
        if (rows := sum(sizes[first:stop])) >= batch_rows or stop == len(sizes):
            groups = list(range(first, stop))
            yield Sheet(names, partial(column, groups, rows), "row", np.arange(done, done + rows) + 1)
            first, done = stop, done + rows


def read_json(path: Path, options: ReadOptions) -> Sheet:
    records: list[dict[str, Any]] = []
    place, numbers = "line", []
    for place, batch_numbers, texts in json_records(path, options):
        numbers += batch_numbers
        for number, text in zip(batch_numbers, texts, strict=True):
            try:
                records.append({**orjson.loads(text)})
            except (ValueError, TypeError):
                raise UnusableInput(f"{path.name}, {place} {number}: not a JSON object") from None
    names = list(dict.fromkeys(name for record in records for name in record))

    def column(at: int) -> Column:
        return Column.of_cells([record.get(names[at]) for record in records])

    return Sheet(names, column, place, np.array(numbers, np.int64))


def read_frame(frame: Frame) -> Sheet:
    """Rows are counted from 0, as `iloc` counts them."""
    if hasattr(frame, "iloc"):
        return _read_pandas(cast("pd.DataFrame", frame))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise UnusableInput(f"a {type(frame).__name__} is no path, nor a pandas, polars or Arrow table")
    table = pa.table(frame)

    def column(at: int) -> Column:
        cells = table.column(at)
        if getattr(cells.type, "value_type", cells.type) == pa.string_view():  # as polars holds text
            with suppress(pa.ArrowNotImplementedError):
                cells = cells.cast(pa.large_string())
        return Column.of_arrow(cells)

    return Sheet(table.column_names, column, "row", np.arange(len(table)))


def _read_pandas(frame: "pd.DataFrame") -> Sheet:
    indexed = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if indexed:
        frame = frame.reset_index(indexed)

    def column(at: int) -> Column:
        cells = frame.iloc[:, at]
        try:
            # Arrow would give mixed objects one type, and so take a local time for UTC.
            array = pa.array(cells, pa.string() if cells.dtype == object else None, from_pandas=True)
            return Column.of_arrow(array)
        except (pa.ArrowException, TypeError, OverflowError):
            return Column.of_cells(cells.astype(object).where(cells.notna(), None).tolist())

    return Sheet(list(map(str, frame.columns)), column, "row", np.arange(len(frame)))


def _first_rows(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(str, row)) for row in sheet.to_python(skip_empty_area=False, nrows=ROWS_SEARCHED)]


def _choose(book: CalamineWorkbook, name: str, wanted: str | None, required: Sequence[str]) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=True)
    if wanted is not None:
        for title in book.sheet_names:
            if title.casefold() == wanted.casefold():
                return load(title)
        raise UnusableInput(f"{name} has no sheet {wanted!r}; its sheets are {', '.join(book.sheet_names)}")
    shown = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(load, shown) if sheet.height]
    if not sheets:
        raise UnusableInput(f"{name} is empty")
    found = [find_header(_first_rows(sheet), required).names_found for sheet in sheets]
    fitting = [sheet.name for sheet, count in zip(sheets, found, strict=True) if count == len(set(required))]
    if len(fitting) > 1:
        raise UnusableInput(f"{name} has tables on the sheets {', '.join(fitting)}: choose one with --sheet")
    return sheets[found.index(max(found))]


def _with_midnights(cells: list[Any]) -> list[Any]:
    """Among times, a cell that holds only a date is at midnight."""
    if datetime not in set(map(type, cells)):
        return cells
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]


def read_workbook(path: Path, options: ReadOptions, required: Sequence[str]) -> Sheet:
    with opened(path) as (content, _):
        file = io.BytesIO(content.read())
    try:
        sheet = _choose(CalamineWorkbook.from_filelike(file), path.name, options.sheet, required)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise UnusableInput(f"{path.name} is truncated, locked or no usable workbook: {error}") from None
    first_rows = _first_rows(sheet)
    if not first_rows:
        raise UnusableInput(f"{path.name}: the sheet {sheet.name} is empty")
    header = find_header(first_rows, required).row
    for (top, left), (bottom, _right) in sheet.merged_cell_ranges or ():
        if top > header and left < len(rows[0]):  # a cell merged downwards holds for each of its rows
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    body = rows[header + 1 :]

    def column(at: int) -> Column:
        return Column.of_cells(_with_midnights([row[at] for row in body]))

    numbers = np.arange(len(body)) + header + 2
    return Sheet(first_rows[header], column, "row", numbers, decimal_commas_are_usual=True)
