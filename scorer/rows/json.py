"""Rows as JSON, for `.jsonl` files and the risk topic alike."""

from collections.abc import Callable, Iterable
from dataclasses import make_dataclass
from functools import lru_cache
from keyword import iskeyword
from typing import Any

import orjson
import pyarrow as pa

_ROWS_AT_ONCE = 512  # few enough that their Python objects stay in the processor's cache

_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


def dump_each(values: Iterable[Any]) -> list[bytes]:
    """Compact JSON, in which a datetime without a zone is UTC."""
    # orjson's result keeps its whole buffer of kilobytes. Cutting the newline off makes a tight copy.
    return [orjson.dumps(value, None, _OPTIONS)[:-1] for value in values]


@lru_cache(maxsize=32)
def _row_type(names: tuple[str, ...]) -> Callable[..., Any]:
    """What makes a row from its values. A dataclass is much quicker to fill than a dict."""
    if all(name.isidentifier() and not iskeyword(name) and name[0] != "_" for name in names):
        return make_dataclass("Row", names, repr=False, eq=False)
    return lambda *values: dict(zip(names, values, strict=True))


def _values(column: pa.Array) -> list[Any]:
    if isinstance(column, pa.TimestampArray):
        return column.to_numpy(zero_copy_only=False).astype("M8[us]").tolist()  # type: ignore[no-any-return]
    return column.to_pylist()  # type: ignore[no-any-return]


def encode(table: pa.Table) -> list[bytes]:
    """One JSON object a row. Times are ISO 8601 in UTC, and NaN is null."""
    row = _row_type(tuple(table.schema.names))
    objects: list[bytes] = []
    for batch in table.to_batches(_ROWS_AT_ONCE):
        objects += dump_each(map(row, *map(_values, batch.columns)))
    return objects
