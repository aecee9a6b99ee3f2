"""Hourly rows of many stays, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa

from windows.arrays import Array
from windows.arrow import from_numpy, from_texts, offsets_of

_WHOLE_TYPES = {"integer": pa.int64(), "time": pa.timestamp("ms", "UTC")}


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

    def to_arrow(self) -> pa.Table:
        """The rows with their real types: text, lists of names, UTC times, integers and booleans."""
        return pa.table(self.arrow_columns())

    def arrow_columns(self, numbered: bool = False) -> dict[str, pa.Array]:
        """The columns of `to_arrow`. If `numbered`, all text is dictionary-encoded, as Parquet stores it."""
        with np.errstate(invalid="ignore"):  # a NaN may become any integer, since it is marked as null
            return {
                name: _to_arrow(values, self.kinds[name], numbered) for name, values in self.columns.items()
            }


def _to_arrow(values: Array, kind: ColumnKind, numbered: bool) -> pa.Array:
    null = np.isnan(values)
    if kind.form == "number":
        return from_numpy(values, null)
    if kind.form == "flag":
        return from_numpy(values > 0, null)
    whole = from_numpy(values.astype(np.int64), null, _WHOLE_TYPES.get(kind.form))
    if kind.form == "word":
        return text_array([name or "" for name in kind.names], numbered).take(whole)
    if kind.form == "list":
        return _lists(tuple(map(tuple, kind.lists)), numbered).take(whole)
    if kind.form == "set":
        encoded = whole.dictionary_encode()
        sets = tuple(_members(tuple(kind.names), bits) for bits in encoded.dictionary.to_pylist())
        return _lists(sets, numbered).take(encoded.indices)
    return whole


def text_array(texts: Sequence[str], numbered: bool) -> pa.Array:
    return from_texts(texts).dictionary_encode() if numbered else from_texts(texts)


@lru_cache(4096)
def _members(names: tuple[str, ...], bits: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(names) if bits >> bit & 1)


@lru_cache(256)
def _lists(lists: tuple[tuple[str, ...], ...], numbered: bool) -> pa.Array:
    names = text_array([name for names in lists for name in names], numbered)
    return pa.ListArray.from_arrays(from_numpy(offsets_of(lists)), names)
