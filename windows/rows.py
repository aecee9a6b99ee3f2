"""Hourly rows of many stays, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from windows.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ColumnKind:
    """What a column's numbers stand for. NaN is null in every kind.

    `time` is milliseconds, `word` an index into `names`, `set` has one bit for each of `names`, and
    `list` is an index into `lists`.
    """

    form: Literal["number", "integer", "flag", "time", "word", "set", "list"] = "number"
    names: Sequence[str | None] = ()
    lists: Sequence[Sequence[str]] = ()


NUMBER, INTEGER = ColumnKind("number"), ColumnKind("integer")
FLAG, TIME = ColumnKind("flag"), ColumnKind("time")


@dataclass(frozen=True)
class Rows:
    """Each stay's rows stand together, by hour. Every column is float64."""

    columns: dict[str, Array] = field(default_factory=dict)
    kinds: dict[str, ColumnKind] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def add(self, name: str, values: Array, kind: ColumnKind = NUMBER) -> None:
        self.columns[name], self.kinds[name] = values.astype(np.float64, copy=False), kind

    def take(self, which: Array | slice) -> "Rows":
        columns = {name: values[which] for name, values in self.columns.items()}
        return replace(self, columns=columns, kinds=dict(self.kinds))

    def to_arrow(self, numbered_lists: bool = False) -> "pa.Table":
        """The rows with their real types: text, lists of names, UTC times, integers and booleans.

        With `numbered_lists`, the names in lists are dictionary-encoded, as Parquet stores them.
        """
        import pyarrow as pa

        return pa.table(self.arrow_columns(numbered_lists))

    def arrow_columns(self, numbered_lists: bool = False) -> dict[str, "pa.Array"]:
        """The columns of `to_arrow`."""
        return {
            name: _to_arrow(values, self.kinds[name], numbered_lists) for name, values in self.columns.items()
        }


def _to_arrow(values: Array, kind: ColumnKind, numbered_lists: bool) -> "pa.Array":
    import pyarrow as pa

    def lists(distinct: Sequence[Sequence[str | None]]) -> "pa.Array":
        plain = pa.array(distinct, pa.list_(pa.string()))
        if not numbered_lists:
            return plain
        return pa.ListArray.from_arrays(plain.offsets, plain.values.dictionary_encode())

    null = np.isnan(values)
    if kind.form == "number":
        return pa.array(values, mask=null)
    whole = np.where(null, 0, values).astype(np.int64)
    if kind.form == "word":
        return pa.array(kind.names, pa.string()).take(pa.array(whole, mask=null))
    if kind.form == "list":
        return lists(kind.lists).take(pa.array(whole, mask=null))
    if kind.form == "set":
        encoded = pa.array(whole, mask=null).dictionary_encode()
        sets = [
            [name for bit, name in enumerate(kind.names) if bits >> bit & 1]
            for bits in encoded.dictionary.to_pylist()
        ]
        return lists(sets).take(encoded.indices)
    if kind.form == "flag":
        return pa.array(whole > 0, mask=null)
    return pa.array(whole, pa.timestamp("ms", "UTC") if kind.form == "time" else pa.int64(), mask=null)
