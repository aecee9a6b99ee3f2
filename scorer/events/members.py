"""JSON objects cut into their keys and values, so that a spelling that repeats is validated only once.

Nothing here knows a field or judges a value. Each object is cut within its own bytes, outside strings and
brackets, so a piece is one JSON value or no JSON at all, whatever other pieces stand beside it.
"""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from windows.arrays import Array, Ints
from windows.compiled import inlined, kernel

_QUOTE, _ESCAPE, _COLON, _COMMA, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\\:,{}[]'
_BLANKS = tuple(b" \t\r\n")
_WORD = 8  # bytes
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pieces(NamedTuple):
    """Keys or values, by their distinct spellings."""

    spelling: Array  # for each piece
    as_array: bytes  # the spellings as one JSON array
    cuts: Ints  # where its brackets and the commas between them stand

    def each_as_array(self) -> list[bytes]:
        return [b"[%b]" % self.as_array[start + 1 : stop] for start, stop in pairwise(self.cuts.tolist())]


class Members:
    """The members of many objects, in order. A text that is not shaped like an object has none."""

    def __init__(self, texts: Sequence[bytes], lengths: Ints) -> None:
        joined = b"".join([*texts, bytes(_WORD)])
        self._text = np.frombuffer(joined, np.uint8)
        self._word_at: Array = np.ndarray(len(joined) - _WORD + 1, "<u8", joined, strides=(1,))
        cuts = np.empty((4, np.count_nonzero(self._text == _COLON)), np.int64)
        count = _cut_all(self._text, lengths, cuts)
        self.owner, self._before, self._colon, self._after = (row[:count] for row in cuts)

    def keys(self) -> Pieces:
        return self._between(self._before, self._colon)

    def values(self, members: Ints) -> Pieces:
        return self._between(self._colon[members], self._after[members])

    def _between(self, before: Ints, after: Ints) -> Pieces:
        seed = np.uint64(int.from_bytes(os.urandom(_WORD)))  # so that no sender can aim at one slot
        spelling, firsts = _spellings(self._word_at, before, after, seed)
        as_array, cuts = _as_array(self._text, before[firsts], after[firsts])
        return Pieces(spelling, as_array.tobytes(), cuts)


@inlined
def _past_blanks(text: Array, at: int, end: int) -> int:
    while at < end and text[at] in _BLANKS:
        at += 1
    return at


@inlined
def _closing_quote(text: Array, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] != _QUOTE:
        if text[np.uint64(at)] == _ESCAPE:
            at += 1
        at += 1
    return at


@inlined
def _cut(text: Array, at: int, end: int, owner: int, cuts: Array, first: int) -> int:
    """Notes one object's members from number `first` on, and returns the next free number."""
    at = _past_blanks(text, at, end)
    if at == end or text[at] != _OPEN_OBJECT:
        return first
    member, before, colon, depth = first, at, 0, 1
    while (at := at + 1) < end:
        byte = text[np.uint64(at)]
        if byte == _QUOTE:
            at = _closing_quote(text, at + 1, end)
        elif depth == 1 and byte == _COLON:
            colon = at
        elif depth == 1 and byte in (_COMMA, _CLOSE_OBJECT):
            if colon < before + 1:
                break
            cuts[0, member], cuts[1, member], cuts[2, member], cuts[3, member] = owner, before, colon, at
            member, before = member + 1, at
            if byte == _CLOSE_OBJECT:
                return member if _past_blanks(text, at + 1, end) == end else first
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if not depth:
                break
    return first


@kernel
def _cut_all(text: Array, lengths: Ints, cuts: Array) -> int:
    start = count = 0
    for owner, length in enumerate(lengths):
        count = _cut(text, start, start + length, owner, cuts, count)
        start += length
    return count


@inlined
def _word(word_at: Array, at: int, stop: int) -> np.uint64:
    """Up to eight bytes from `at`, without those from `stop` on."""
    word: np.uint64 = word_at[np.uint64(at)] << np.uint64(8 * max(at + _WORD - stop, 0))
    return word


@inlined
def _are_equal(word_at: Array, start: int, stop: int, other: int, other_stop: int) -> bool:
    equal, shift = stop - start == other_stop - other, other - start
    while equal and start < stop:
        equal = _word(word_at, start, stop) == _word(word_at, start + shift, other_stop)
        start += _WORD
    return equal


@kernel
def _spellings(word_at: Array, before: Ints, after: Ints, seed: np.uint64) -> tuple[Array, Array]:
    """Numbers each piece's spelling in the order of first use, and gives the first piece of each."""
    bits = int(np.log2(len(before) + 1)) + 2
    slots, count = np.full(1 << bits, -1, np.int32), 0
    spelling, firsts = np.empty(len(before), np.int32), np.empty(len(before), np.int32)
    for piece in range(len(before)):
        start, stop, mixed = before[piece] + 1, after[piece], seed
        for at in range(start, stop, _WORD):
            mixed = (mixed ^ _word(word_at, at, stop)) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed * _MIXER >> np.uint64(64 - bits))
        first = slots[slot]
        while first >= 0 and not _are_equal(word_at, start, stop, before[first] + 1, after[first]):
            slot = (slot + 1) & (len(slots) - 1)
            first = slots[slot]
        if first < 0:
            slots[slot], firsts[count], spelling[piece] = piece, piece, count
            count += 1
        else:
            spelling[piece] = spelling[first]
    return spelling, firsts[:count]


@kernel
def _as_array(text: Array, before: Ints, after: Ints) -> tuple[Array, Ints]:
    cuts = np.zeros(len(before) + 1, np.int64)
    for piece in range(len(before)):
        cuts[piece + 1] = cuts[piece] + after[piece] - before[piece]
    joined = np.empty(max(cuts[-1], 1) + 1, np.uint8)
    for piece in range(len(before)):
        joined[cuts[piece]] = _COMMA
        for offset in range(1, after[piece] - before[piece]):
            joined[np.uint64(cuts[piece] + offset)] = text[np.uint64(before[piece] + offset)]
    joined[0], joined[-1] = _OPEN_ARRAY, _CLOSE_ARRAY
    return joined, cuts
