"""Arrow arrays over numpy's buffers. `pyarrow.array` is slower with nulls, and imports pandas."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from windows.arrays import Array, Mask


def _bitmap(flags: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: Array, null: Mask | None = None, kind: pa.DataType | None = None) -> pa.Array:
    """Numbers or flags. A `kind` must have the width of the values, as a timestamp has that of int64."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    valid = None if null is None else _bitmap(~null)
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    buffers = [None, pa.py_buffer(offsets_of(encoded)), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def offsets_of(parts: Sequence[Sequence[object]]) -> Array:
    """Where each part starts when all are joined, and where the last one ends."""
    return np.array(list(accumulate(map(len, parts), initial=0)), np.int32)
