"""Drops the CSV rows of unneeded items before they are parsed, which is most rows of a large table.

The text is taken 64 bytes at a time, as one bit mask each for quotes, commas and line feeds. Quotes are
read as pyarrow reads them: one opens a field only at its start, and a doubled one inside stands for itself.
"""

from collections.abc import Iterable

import numpy as np

from windows.arrays import Array, Mask
from windows.compiled import VECTOR_BYTES, count_bits, equal_bytes, kernel, trailing_zeros

STRIDE = VECTOR_BYTES  # buffers must be this much longer than their content
_BUCKETS = 1 << 18
_QUOTE, _COMMA, _LINE_FEED, _ZERO, _NINE = b'",\n09'


@kernel
def _bucket(text: Array, start: int, stop: int) -> int:
    """A hash of a field that ignores quotes, blanks and letter case; equal names share a bucket.

    Plain numbers, without a leading 0, have the even buckets.
    """
    value = odd = 0
    for at in range(start, stop):
        byte = text[np.uint64(at)]
        if _QUOTE < byte < 128:
            odd |= (byte < _ZERO + (value == 0)) | (byte > _NINE)
            value = value * 31 + (byte | 32)
    return (value << 1 | odd) & (_BUCKETS - 1)


def buckets(names: Iterable[str] | None, *, numbered: bool) -> Mask:
    """What `filter_rows` needs to keep the rows of these items, or of all. A few others may pass too.

    Where items are `numbered`, any other spelling is kept, for the parser to read or refuse.
    """
    wanted = np.full(_BUCKETS, names is None)
    wanted[1::2] |= numbered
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
def _set_bit(bits: int, number: int) -> int:
    """Where the set bit with this number is, counting from 0."""
    for _ in range(number):
        bits &= bits - 1
    return int(trailing_zeros(bits))


@kernel
def filter_rows(
    text: Array, size: int, key: int, fields: int, wanted: Mask, out: Array, filled: int
) -> tuple[int, int]:
    """Appends to `out` the whole rows of `text[:size]` whose field number `key` is wanted.

    A row without the right number of fields is kept, for the parser to refuse.
    Returns where the first unfinished row starts, and how much of `out` is filled.
    """
    row = at = field = key_start = key_stop = was_inside = 0
    may_open = 1
    while at < size:
        line_feeds = equal_bytes(text, at, _LINE_FEED)
        ends = equal_bytes(text, at, _COMMA) | line_feeds
        quotes, closing = equal_bytes(text, at, _QUOTE), 0
        if quotes | was_inside:
            inside, closing = _quoted(quotes, ends, was_inside, may_open)
            ends, line_feeds, was_inside = ends & ~inside, line_feeds & ~inside, inside >> 63
        may_open = (ends | closing) >> 63 & 1
        ends &= line_feeds ^ (line_feeds - 1)  # only those of this row
        before, field = field, field + count_bits(ends)
        if before < key <= field:
            key_start = at + _set_bit(ends, key - 1 - before) + 1
        if before <= key < field:
            key_stop = at + _set_bit(ends, key - before)
        if not line_feeds:
            at += STRIDE
            continue
        at += trailing_zeros(line_feeds) + 1
        if at > size:
            break
        if field != fields or wanted[_bucket(text, key_start, key_stop)]:
            for offset in range(np.uint64(at - row)):
                out[np.uint64(filled) + offset] = text[np.uint64(row) + offset]
            filled += at - row
        row = key_start = at
        field, was_inside, may_open = 0, 0, 1
    return row, filled
