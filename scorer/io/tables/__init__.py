"""Users' tables, as they save them: CSV, workbooks, Parquet, JSON Lines and data frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scorer.errors import UnusableInput
from scorer.io.file_format import form_of
from scorer.io.options import ReadOptions
from scorer.io.tables.delimited import read_delimited
from scorer.io.tables.table import Sheet, Table
from scorer.io.tables.typed import read_frame, read_json, read_parquet, read_workbook

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Table", "read_table"]


def _read_sheet(path: Path, options: ReadOptions, required: Sequence[str]) -> Sheet:
    match form_of(path, options):
        case "parquet":
            return read_parquet(path)
        case "json":
            return read_json(path, options)
        case "workbook":
            return read_workbook(path, options, required)
        case "delimited":
            return read_delimited(path, options, required)


def read_table(
    source: "Path | str | pd.DataFrame",
    options: ReadOptions | None = None,
    required: Sequence[str] = (),
    *,
    keep_damaged: bool = False,
) -> Table:
    """Read the table under the first row that names the `required` columns. Blank rows are dropped.

    A row with more cells than the header is an error. With `keep_damaged`, it is listed in `Table.damaged`.
    """
    options = options or ReadOptions()
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        table = Table(path.name, _read_sheet(path, options, required), options)
    else:
        table = Table("the data frame", read_frame(source), options)
    table.require(*required)
    if not keep_damaged:
        for row, cause in table.damaged.items():
            raise UnusableInput(f"{table.name}, {table.where(row)}: {cause}")
    return table
