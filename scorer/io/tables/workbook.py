"""Excel workbooks."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from scorer.errors import UnusableInput
from scorer.io.file_format import opened
from scorer.io.options import ReadOptions
from scorer.io.tables.column import Column
from scorer.io.tables.header import ROWS_SEARCHED, find_header
from scorer.io.tables.table import Sheet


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
