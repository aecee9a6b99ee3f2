"""Rows as JSON, for `.jsonl` files and the risk topic alike."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import pyarrow as pa

_ROWS_AT_ONCE = 256  # few enough that their Python objects stay in the processor's cache
_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


def dump_each(values: Iterable[Any]) -> list[bytes]:
    """Compact JSON, in which a datetime without a zone is UTC."""
    # orjson's result keeps its whole buffer of kilobytes. Cutting the newline off makes a tight copy.
    return [orjson.dumps(value, None, _OPTIONS)[:-1] for value in values]


def _values(column: pa.Array) -> list[Any]:
    if isinstance(column, pa.TimestampArray):
        return column.to_numpy(zero_copy_only=False).astype("M8[us]").tolist()  # type: ignore[no-any-return]
    return column.to_pylist()  # type: ignore[no-any-return]


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    """One dict, refilled for each row, which is quicker than making new ones."""
    names = table.schema.names
    row = dict.fromkeys(names)
    for batch in table.to_batches(_ROWS_AT_ONCE):
        for values in zip(*map(_values, batch.columns), strict=True):
            row.update(zip(names, values))  # noqa: B905 (equal by construction, in the hot loop)
            yield row


def encode(table: pa.Table) -> list[bytes]:
    """One JSON object a row. Times are ISO 8601 in UTC, and NaN is null."""
    return dump_each(_rows(table))
