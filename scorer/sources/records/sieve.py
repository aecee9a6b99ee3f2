"""Drops the CSV rows of unneeded items before they are parsed, which is most rows of a large table.

The text is taken 64 bytes at a time, as one bit mask each for quotes, commas and line feeds. Quotes are
read as pyarrow reads them: one opens a field only at its start, and a doubled one inside stands for itself.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from windows.arrays import Array, Mask
from windows.compiled import kernel

STRIDE = 64  # buffers must be this much longer than their content
_BUCKETS = 1 << 18
_QUOTE, _COMMA, _LINE_FEED = b'",\n'


@intrinsic  # type: ignore[untyped-decorator]
def _positions(typing: Any, text: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `at` that equals `byte`, in one vector comparison."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), STRIDE)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        block = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1)
        equal = builder.icmp_unsigned("==", block, ir.Constant(vector, [byte.literal_value] * STRIDE))
        return builder.bitcast(equal, ir.IntType(STRIDE))

    return (types.int64(text, types.intp, byte), generate) if isinstance(byte, types.Literal) else None


@kernel
def _bucket(text: Array, start: int, stop: int) -> int:
    """A hash of a field that ignores quotes, blanks and letter case; equal names share a bucket."""
    value = 0
    for at in range(start, stop):
        byte = text[np.uint64(at)]
        if _QUOTE < byte < 128:
            value = value * 31 + (byte | 32)
    return value & (_BUCKETS - 1)


def buckets(names: Iterable[str] | None) -> Mask:
    """What `sift` needs to keep the rows of these items, or of all. A few others may pass too."""
    wanted = np.full(_BUCKETS, names is None)
    for name in names or ():
        text = np.frombuffer(bytearray(name.encode()), np.uint8)
        wanted[_bucket(text, 0, len(text))] = True
    return wanted


@kernel
def _quoted(quotes: int, separators: int, was_inside: int, may_open: int) -> tuple[int, int]:
    """The bytes inside quotes, and the quotes that close. `was_inside` is 0 or all ones."""
    while True:
        inside = quotes
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        inside ^= was_inside
        closing = quotes & ~inside
        stray = quotes & inside & ~((separators | closing) << 1 | may_open)
        if not stray:
            return inside, closing
        quotes ^= stray & -stray


@kernel
def sift(
    text: Array, size: int, key: int, fields: int, wanted: Mask, out: Array, filled: int
) -> tuple[int, int]:
    """Appends to `out` the whole rows of `text[:size]` whose field number `key` is wanted.

    A row without the right number of fields is kept, for the parser to refuse.
    Returns where the first unfinished row starts, and how much of `out` is filled.
    """
    row = field = key_start = key_stop = was_inside = 0
    may_open = 1
    for at in range(0, size, STRIDE):
        line_feeds = _positions(text, at, _LINE_FEED)
        ends = _positions(text, at, _COMMA) | line_feeds
        quotes, closing = _positions(text, at, _QUOTE), 0
        if quotes | was_inside:
            inside, closing = _quoted(quotes, ends, was_inside, may_open)
            ends &= ~inside
            was_inside = inside >> 63
        may_open = (ends | closing) >> 63 & 1
        if size - at < STRIDE:
            ends &= (1 << (size - at)) - 1
        while ends:
            bit = trailing_zeros(ends)
            ends &= ends - 1
            end = at + bit
            key_start = end + 1 if field == key - 1 else key_start
            key_stop = end if field == key else key_stop
            field += 1
            if line_feeds >> bit & 1:
                if field != fields or wanted[_bucket(text, key_start, key_stop)]:
                    for offset in range(np.uint64(end + 1 - row)):
                        out[np.uint64(filled) + offset] = text[np.uint64(row) + offset]
                    filled += end + 1 - row
                row = key_start = end + 1
                field = 0
    return row, filled
