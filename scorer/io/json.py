"""Rows as JSON, for `.jsonl` files and the risk topic alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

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


@lru_cache(64)
def _punctuation(names: tuple[str, ...]) -> pa.Array:
    """What stands before each value of an object, and after the last."""
    keys = [(b"," if place else b"{") + orjson.dumps(name) + b":" for place, name in enumerate(names)]
    return pa.array([*keys, b"}"], pa.binary())


def _objects(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
    """Columns of one type are written together, so that a few rows cost few calls."""
    by_type = defaultdict(list)
    for place, column in enumerate(columns):
        by_type[column.type].append(place)
    rows, width, texts = len(columns[0]), 2 * len(names) + 1, [_punctuation(tuple(names))]
    pieces = np.empty((width, rows), np.int32)  # of each object, as indices into `texts`
    pieces[::2] = np.arange(len(names) + 1)[:, None]
    for places in by_type.values():
        distinct, index = _indexed_texts(pa.concat_arrays([columns[place] for place in places]))
        pieces[1::2][places] = index.reshape(len(places), rows) + sum(map(len, texts))
        texts.append(distinct)
    _, offsets, data = pa.concat_arrays(texts).take(pieces.T.ravel()).buffers()
    starts = np.frombuffer(offsets, np.int32, pieces.size + 1)[::width].copy()
    return pa.Array.from_buffers(pa.binary(), rows, [None, pa.py_buffer(starts), data])


def _is_numeric(kind: pa.DataType) -> bool:
    return kind in (pa.float64(), pa.int64(), pa.bool_()) or pa.types.is_timestamp(kind)


def _indexed_texts(values: pa.Array) -> tuple[pa.Array, NDArray[np.integer]]:
    """JSON texts, and which of them each value has. A number, time or text that repeats is written once."""
    if _is_numeric(values.type) or pa.types.is_string(values.type):
        encoded = values.dictionary_encode()
        present, index = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy() + 1
    else:
        valid = values.is_valid().to_numpy(zero_copy_only=False)
        present, index = values.drop_null(), valid.cumsum() * valid
    null = pa.repeat(_literal(b"null"), 1)
    return pa.concat_arrays([null, _texts(present)]) if len(present) else null, index


def _texts(values: pa.Array) -> pa.Array:
    """The JSON of values that are not null. No Python object is made for a number or a time."""
    import pyarrow.compute as pc

    kind = values.type
    if _is_numeric(kind):
        listed = orjson.dumps(
            values.to_numpy(zero_copy_only=False), None, _OPTIONS | orjson.OPT_SERIALIZE_NUMPY
        )
        return pc.split_pattern(pa.array([listed[1:-2]], pa.binary()), ",").values
    if pa.types.is_list(kind):
        texts, index = _indexed_texts(values.values)
        joined = pc.binary_join(pa.ListArray.from_arrays(values.offsets, texts.take(index)), _literal(b","))
        return pc.binary_join_element_wise(_literal(b"["), joined, _literal(b"]"), _literal(b""))
    if pa.types.is_struct(kind):
        return _objects([field.name for field in kind], values.flatten())
    return pa.array(dump_each(values.to_pylist()), pa.binary())
