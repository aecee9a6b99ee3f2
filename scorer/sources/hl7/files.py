"""The messages in HL7 files, in the order in which they were sent."""

import codecs
import heapq
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scorer.errors import UnusableInput
from scorer.interop.clock import Clock, parse_time
from scorer.interop.hl7.message import read_header
from scorer.io.file_format import opened, text_blocks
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
_OUT_OF_ORDER_MS = 5 * MINUTE  # of the messages in one file


class Sent(NamedTuple):
    time: int  # MSH-7, which stands for the time of arrival
    where: str
    data: bytes


def _content(path: Path, options: ReadOptions) -> tuple[bytes, bool]:
    """The file's bytes, and whether `--encoding` has turned them into UTF-8. If not, MSH-18 holds."""
    if codecs.lookup(options.encoding).name != "utf-8":
        return "".join(text_blocks(path, options, 1 << 20)).encode(), True
    with opened(path) as (content, _):
        data = content.read()
    if b"\0" in data[:4]:
        raise UnusableInput(
            f"{path.name} is not UTF-8 text: name its encoding with --encoding (such as utf-16)"
        )
    return data.replace(codecs.BOM_UTF8, b""), False


def _split(path: Path, options: ReadOptions) -> Iterator[bytes]:
    data, recoded = _content(path, options)
    if data.rfind(_START) > data.rfind(_END):
        raise UnusableInput(f"{path.name} is truncated: its last MLLP frame has no end")
    for piece in _BOUNDARY.split(data)[::2]:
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


def messages_in(files: Sequence[Path], options: ReadOptions) -> list[Sent]:
    """Each file keeps its order. Files are merged by MSH-7, since a site often has one for each sender."""
    return list(heapq.merge(*(_messages(path, options) for path in files), key=lambda one: one.time))
