"""Tables whose cells have types and whose columns have names: Parquet, JSON and data frames."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
import pyarrow as pa

from scorer.errors import UnusableInput
from scorer.io.file_format import json_records, opened
from scorer.io.options import ReadOptions
from scorer.io.tables.column import Column
from scorer.io.tables.table import Sheet

if TYPE_CHECKING:
    import pandas as pd

_TEXT = (pa.string(), pa.large_string())


def read_parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile, read_schema

    with opened(path) as (content, _):
        data = pa.py_buffer(content.read())

    def damaged(error: Exception) -> UnusableInput:
        return UnusableInput(f"{path.name} is no Parquet file, or a truncated or damaged one: {error}")

    try:
        schema = read_schema(data)
        names, texts = schema.names, [field.name for field in schema if field.type in _TEXT]
        file = ParquetFile(data, read_dictionary=texts, page_checksum_verification=True)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise damaged(error) from None

    def column(at: int) -> Column:
        try:
            cells = file.read([names[at]]).column(0)
            cells.validate(full=True)
            if len(cells) != file.metadata.num_rows:
                raise ValueError(f"column {names[at]} has lost rows")
            return Column.of_arrow(cells)
        except (pa.ArrowException, OSError, ValueError, IndexError) as error:
            raise damaged(error) from None

    return Sheet(names, column, "row", np.arange(1, file.metadata.num_rows + 1))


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


def read_frame(frame: "pd.DataFrame") -> Sheet:
    """Rows are counted from 0, as `iloc` counts them."""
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
