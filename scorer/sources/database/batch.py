"""CSV text as typed columns."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import csv

from windows.arrays import NEVER, Array, Floats, Ints
from windows.intake import Labels

Kind = Literal["int", "number", "time", "label", "item", "text"]
_TYPES = {
    "int": pa.int64(),
    "number": pa.float64(),
    "time": pa.timestamp("ms"),
    "label": pa.dictionary(pa.int32(), pa.binary()),
    "item": pa.dictionary(pa.int32(), pa.binary()),  # a label that is a whole number
    "text": pa.binary(),  # for long texts of which few are looked at
}
_ITEM_NUMBER = re.compile(r"0*(\d*|\d{1,3}(?:,\d{3})+)(?:\.00?)?")


def _plain_items(labels: Labels, column: str) -> Labels:
    """Item numbers as the maps have them, since one in another spelling would match nothing, unseen."""
    plain: dict[str, int] = {}
    indices = []
    for name in labels.names:
        if not (number := len(name) < 32 and _ITEM_NUMBER.fullmatch(name.strip())):
            raise pa.ArrowInvalid(f"column {column}: {name!r} is not a whole number")
        indices.append(plain.setdefault(number[1].replace(",", ""), len(plain)))
    return Labels(np.array(indices, np.int32)[labels.indices], list(plain))


def _parse(
    text: Any, header: Sequence[str], columns: Mapping[str, Kind], types: Mapping[str, Any]
) -> pa.Table:
    return csv.read_csv(
        pa.BufferReader(pa.py_buffer(text)),
        csv.ReadOptions(column_names=header, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types={name: types[kind] for name, kind in columns.items()},
            include_columns=[name for name in columns if name in header],
        ),
    )


class Batch:
    """Some rows of a table. A column that the table lacks reads as empty cells."""

    def __init__(self, text: Any, header: Sequence[str], columns: Mapping[str, Kind]) -> None:
        """Parses `text`, any buffer of whole rows. Raises `pyarrow.ArrowInvalid` if one does not fit."""
        try:
            self._table = _parse(text, header, columns, _TYPES)
        except pa.ArrowInvalid:  # pandas saves a column of ids that has gaps as 279554.0
            self._table = _parse(text, header, columns, _TYPES | {"int": pa.float64()})
        self._items: dict[str, Labels] = {}
        for name in (name for name, kind in columns.items() if kind == "item"):
            self._items[name] = _plain_items(self.labels(name), name)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        joined = cls(b"\n", ["none"], {})
        if batches:
            joined._table = pa.concat_tables(
                [batch._table for batch in batches], promote_options="permissive"
            )
        return joined

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def _column(self, name: str) -> Any:
        if name not in self._table.column_names or not len(self):
            return None
        column = self._table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def _values(self, column: Any, kind: type, empty: float) -> Array:
        # Straight from the buffers, as pyarrow's own conversion imports pandas.
        if column is None:
            return np.full(len(self), empty, kind)
        filled, data = column.buffers()
        values: Array = np.frombuffer(data, kind, len(column))
        if not column.null_count:
            return values
        bits = np.unpackbits(np.frombuffer(filled, np.uint8), count=len(column), bitorder="little")
        return np.where(bits.view(bool), values, empty)

    def ints(self, name: str) -> Ints:
        """Whole numbers or times, with NEVER for an empty cell."""
        column = self._column(name)
        if column is None or column.type != pa.float64():
            return self._values(column, np.int64, NEVER)
        numbers = self.numbers(name)
        return np.where(np.abs(numbers) < NEVER, numbers, NEVER).astype(np.int64)

    def numbers(self, name: str) -> Floats:
        return self._values(self._column(name), np.float64, np.nan)

    def texts(self, name: str, rows: Ints) -> list[str]:
        column = self._column(name)
        if column is None:
            return [""] * len(rows)
        return [column[row].as_py().decode(errors="replace") for row in rows.tolist()]

    def labels(self, name: str) -> Labels:
        if name in self._items:
            return self._items[name]
        column = self._column(name)
        if column is None:
            return Labels.same("", len(self))
        names = [text.decode(errors="replace") for text in column.dictionary.to_pylist()]
        return Labels(self._values(column.indices, np.int32, 0), names)
