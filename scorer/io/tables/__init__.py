"""Users' tables, as they save them: CSV, workbooks, Parquet, JSON Lines and data frames."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.io.file_format import form_of
from scorer.io.options import ReadOptions
from scorer.io.tables.delimited import read_delimited
from scorer.io.tables.table import Conventions, Sheet, Table
from scorer.io.tables.typed import Frame, read_frame, read_json, read_parquet, read_workbook

__all__ = ["Frame", "Table", "read_table", "read_tables"]

BATCH_ROWS = 500_000


def _sheets(
    source: Path | Frame, options: ReadOptions, required: Sequence[str], batch_rows: float
) -> Iterator[Sheet]:
    if not isinstance(source, Path):
        return iter([read_frame(source)])
    match form_of(source, options):
        case "parquet":
            return read_parquet(source, batch_rows)
        case "json":
            return iter([read_json(source, options)])
        case "workbook":
            return iter([read_workbook(source, options, required)])
        case "delimited":
            return read_delimited(source, options, required, batch_rows)


def read_tables(
    source: Path | str | Frame,
    options: ReadOptions | None = None,
    required: Sequence[str] = (),
    *,
    keep_damaged: bool = False,
    batch_rows: float | None = None,
) -> Iterator[Table]:
    """Like `read_table`, in one or more batches of rows. Only CSV and Parquet files come in several."""
    options = options or ReadOptions()
    given = Path(source).expanduser() if isinstance(source, str | Path) else source
    name = given.name if isinstance(given, Path) else "the data frame"

    def sheets() -> Iterator[Sheet]:
        return _sheets(given, options, required, batch_rows or BATCH_ROWS)

    rest = sheets()
    ahead = list(islice(rest, 2))
    conventions = Conventions(lambda: (Table(name, one, options) for one in sheets()), options.date_order)
    shared = conventions if len(ahead) > 1 else None  # a single batch need not be read again
    while ahead:
        table = Table(name, ahead.pop(0), options, shared)
        table.require(*required)
        if not keep_damaged:
            for row, cause in table.damaged.items():
                raise UnusableInput(f"{table.name}, {table.where(row)}: {cause}")
        yield table
        ahead = ahead or list(islice(rest, 1))


def read_table(
    source: Path | str | Frame,
    options: ReadOptions | None = None,
    required: Sequence[str] = (),
    *,
    keep_damaged: bool = False,
) -> Table:
    """Read the table under the first row that names the `required` columns. Blank rows are dropped.

    A row with more cells than the header is an error. With `keep_damaged`, it is listed in `Table.damaged`.
    """
    return next(read_tables(source, options, required, keep_damaged=keep_damaged, batch_rows=math.inf))
