"""The messages in HL7 files, in the order in which they were sent."""

import codecs
import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scorer.errors import UnusableInput
from scorer.interop.clock import Clock, parse_time
from scorer.interop.hl7.message import read_header
from scorer.io.file_format import text_blocks
from scorer.io.options import ReadOptions, time_zone
from scorer.io.times import utc_offsets
from windows.arrays import MINUTE

_START, _END = b"\x0b", b"\x1c"
# A frame's marks, a batch's own segments, and the start of a header. Joined files may lack a line end.
_BOUNDARY = re.compile(
    rb"[\x0b\x1c]|[\r\n](?:[FB]HS|[FB]TS)(?:[^\w\s][^\r\n\x1c]*|(?=\s))|(?=MSH\|\^~\\&[|#])"
    rb"|[\r\n](?=MSH([^\w\s])[^\w\s]{4,5}\1)"
)
_BATCH_HEADER = re.compile(rb"[FB]HS[^\w\s][^\r\n]*")
_CHARACTER_SET = re.compile(rb"\A([^\r\n]*)8859/[0-9]+")
_BLOCK_CHARACTERS = 1 << 19
_OUT_OF_ORDER_MS = 5 * MINUTE  # of the messages in one file


class Sent(NamedTuple):
    time: int  # MSH-7, which stands for the time of arrival
    where: str
    data: bytes


def _pieces(path: Path, options: ReadOptions, errors: str) -> Iterator[bytes]:
    """What stands between the boundaries. A block ends with a line, so only that line's end can begin one."""
    blocks = text_blocks(path, options, _BLOCK_CHARACTERS, errors, newline="")
    piece, in_frame = bytearray(), False
    for text, _ in pairwise(chain(blocks, [""])):  # reading ahead closes a small file at once
        block = text.encode(errors=errors)
        if (start := block.rfind(_START)) != (end := block.rfind(_END)):
            in_frame = start > end
        continued, *others = _BOUNDARY.split(bytes(piece[-1:]) + block)[::2]
        piece[-1:] = continued
        for other in others:
            yield bytes(piece)
            piece[:] = other
    if in_frame:
        raise UnusableInput(f"{path.name} is truncated: its last MLLP frame has no end")
    yield bytes(piece)


def _split(path: Path, options: ReadOptions) -> Iterator[bytes]:
    # `--encoding` turns the messages into UTF-8. Without it they keep their bytes, and MSH-18 holds.
    recoded = codecs.lookup(options.encoding).name != "utf-8"
    for piece in _pieces(path, options, "strict" if recoded else "surrogateescape"):
        if (piece := piece.strip(b"\r\n\t \0\x1a")) and not _BATCH_HEADER.fullmatch(piece):
            yield _CHARACTER_SET.sub(rb"\1", piece) if recoded else piece


def _time_sent(data: bytes, zone: ZoneInfo, previous: int) -> int:
    """In the hour that the clocks repeat, MSH-7 is the earlier time, unless that breaks the file's order."""
    text = read_header(data).get(7)
    if (written := parse_time(text)) is None:
        return previous
    if (time := Clock(zone).if_clear(text)) is not None:
        return time
    first, second = (written.clock_ms - offset for offset in utc_offsets(zone, written.clock_ms))
    return first if first >= previous - _OUT_OF_ORDER_MS else second


def _messages(path: Path, options: ReadOptions) -> Iterator[Sent]:
    time, zone = 0, time_zone(options.timezone)
    for number, data in enumerate(_split(path, options), 1):
        time = _time_sent(data, zone, time)
        yield Sent(time, f"{path.name} message {number}", data)


def messages_in(name: str, files: Sequence[Path], options: ReadOptions) -> Iterator[Sent]:
    """Each file keeps its order. Files are merged by MSH-7, since a site often has one for each sender."""
    done, total = 0, sum(path.stat().st_size for path in files)

    def in_turn(path: Path) -> Iterator[Sent]:
        """Only the first message is held until the file's turn comes, as a folder may have thousands."""
        reached = 0

        def advance(_label: str, position: int, _size: int) -> None:
            nonlocal done, reached
            done, reached = done + position - reached, position
            options.progress(f"reading {name}", done, total)

        yield from list(islice(_messages(path, replace(options, progress=lambda *_: None)), 1))
        yield from islice(_messages(path, replace(options, progress=advance)), 1, None)

    return heapq.merge(*map(in_turn, files), key=lambda one: one.time)
