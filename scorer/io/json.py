"""Rows as JSON, for `.jsonl` files and the risk topic alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import orjson
import pyarrow as pa

_ROWS_AT_ONCE = 2048  # few enough that their text stays in the processor's cache
_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


def dump_each(values: Iterable[Any]) -> list[bytes]:
    """Compact JSON, in which a datetime without a zone is UTC."""
    # orjson's result keeps its whole buffer of kilobytes. Cutting the newline off makes a tight copy.
    return [orjson.dumps(value, None, _OPTIONS)[:-1] for value in values]


def encode(table: pa.Table) -> list[bytes]:
    """One JSON object a row. Times are ISO 8601 in UTC, and NaN is null."""
    batches = table.to_batches(_ROWS_AT_ONCE)
    return [row for batch in batches for row in _objects(table.schema.names, batch.columns).to_pylist()]


@cache
def _literal(text: bytes) -> pa.Scalar:
    return pa.scalar(text, pa.binary())


def _objects(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
    """Columns of one type are written together, so that a few rows cost few calls."""
    import pyarrow.compute as pc

    by_type, texts, rows = defaultdict(list), dict[int, pa.Array](), len(columns[0])
    for place, column in enumerate(columns):
        by_type[column.type].append(place)
    for places in by_type.values():
        together = _texts(pa.concat_arrays([columns[place] for place in places]))
        texts |= {place: together.slice(at * rows, rows) for at, place in enumerate(places)}
    pieces = []
    for place, name in enumerate(names):
        pieces += [_literal((b"," if place else b"{") + orjson.dumps(name) + b":"), texts[place]]
    return pc.binary_join_element_wise(
        *pieces, _literal(b"}"), _literal(b""), null_handling="replace", null_replacement="null"
    )


def _texts(values: pa.Array) -> pa.Array:
    """Each value's JSON, or a null. No Python object is made for a number, a time or a repeated text."""
    import pyarrow.compute as pc

    kind, present = values.type, values.drop_null()
    if not len(present):
        return pa.nulls(len(values), pa.binary())
    if kind in (pa.float64(), pa.int64(), pa.bool_()) or pa.types.is_timestamp(kind):
        listed = orjson.dumps(
            present.to_numpy(zero_copy_only=False), None, _OPTIONS | orjson.OPT_SERIALIZE_NUMPY
        )
        texts = pc.split_pattern(pa.array([listed[1:-2]]), ",").values
    elif pa.types.is_string(kind):
        distinct = present.dictionary_encode()
        texts = pa.array(dump_each(distinct.dictionary.to_pylist())).take(distinct.indices)
    elif pa.types.is_list(kind):
        entries = _texts(present.values).fill_null(_literal(b"null"))
        joined = pc.binary_join(pa.ListArray.from_arrays(present.offsets, entries), _literal(b","))
        texts = pc.binary_join_element_wise(_literal(b"["), joined, _literal(b"]"), _literal(b""))
    elif pa.types.is_struct(kind):
        texts = _objects([field.name for field in kind], present.flatten())
    else:
        texts = pa.array(dump_each(present.to_pylist()))
    if not values.null_count:
        return texts
    valid = values.is_valid().to_numpy(zero_copy_only=False)
    return texts.take(pa.array(valid.cumsum() - 1, mask=~valid))
