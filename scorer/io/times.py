"""Times as text, in ISO 8601 or as people write them, read as milliseconds since 1970 in UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, get_args
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.errors import UnusableInput
from scorer.io.options import Order, RepeatedHour
from windows.arrays import DAY, HOUR, MINUTE, NEVER, SECOND, Array, Ints

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
# Outside these years a time is a placeholder or a typing error. De-identified databases reach the 2200s.
EARLIEST, LATEST = ((datetime(year, 1, 1) - _EPOCH) // _MILLISECOND for year in (1900, 3000))

OFFSET = r"(?:(?P<utc>z)|(?P<sign>[-+])(?P<offset_hours>\d\d)(?::?(?P<offset_minutes>\d\d))?)"
_CLOCK = r"(?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
_ISO = re.compile(
    rf"(?P<year>\d{{4}})-?(?P<month>\d\d)-?(?P<day>\d\d)(?:[t ]{_CLOCK}{OFFSET}?)?", re.ASCII | re.IGNORECASE
)

REPEATED = "that hour is repeated when the clocks go back"
ORDERS: tuple[Order, ...] = get_args(Order)
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: at for at, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_DATE_AND_CLOCK = re.compile(
    r"(?P<date>.{5,40}?)(?:t|,?\s+(?:at\s+|-\s+)?)"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    rf"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<named_utc>utc|gmt)?\s*{OFFSET}?",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")


class Times(NamedTuple):
    """A column of times, with the reason for each that could not be read."""

    ms: Ints  # NEVER where there is none, or a problem
    problems: dict[int, str]  # by position

    def take(self, indices: Array) -> "Times":
        """Given the times of a column's distinct cells, return those of its rows."""
        failed = np.flatnonzero(np.isin(indices, list(self.problems))).tolist() if self.problems else []
        return Times(self.ms[indices], {at: self.problems[indices[at]] for at in failed})


class Written(NamedTuple):
    """A time as the local clock showed it, with its UTC offset if the text gave one."""

    clock_ms: int
    offset_ms: int | None


def written(year: int, month: int, day: int, hour: int, rest: re.Match[str]) -> Written:
    """Build a time from its parts. If there is no such time, the ValueError says why."""
    minute, second, digits = int(rest["minute"] or 0), int(rest["second"] or 0), rest["fraction"] or ""
    # Up, not down: 05:00:00.0004 lies after the window that ends at 05:00.
    fraction = int(digits[:3].ljust(3, "0")) + bool(digits[3:].strip("0"))
    clock = hour * HOUR + minute * MINUTE + second * SECOND + fraction
    offset_hours, offset_minutes = int(rest["offset_hours"] or 0), int(rest["offset_minutes"] or 0)
    try:
        days = date(year, month, day).toordinal() - _EPOCH.toordinal()
    except ValueError:
        raise ValueError("is not a date in the calendar") from None
    if clock > DAY or minute > 59 or second > 60 or offset_hours > 23 or offset_minutes > 59:
        raise ValueError("is not a time on the clock")
    offset = (offset_hours * HOUR + offset_minutes * MINUTE) * (-1 if rest["sign"] == "-" else 1)
    return Written(days * DAY + clock, offset if rest["utc"] or rest["sign"] else None)


def read_iso(text: str) -> Written:
    match = _ISO.fullmatch(text.strip())
    if not match:
        raise ValueError("is not an ISO 8601 time such as 2027-01-02T05:30:00Z")
    if match["hour"] is None:
        raise ValueError("has no time of day")
    return written(int(match["year"]), int(match["month"]), int(match["day"]), int(match["hour"]), match)


def utc_offsets(zone: ZoneInfo, clock_ms: int) -> tuple[int, int]:
    """The zone's offset before and after any change of the clocks that this local time falls in."""
    local = _EPOCH + min(max(clock_ms, EARLIEST), LATEST) * _MILLISECOND
    before, after = zone.utcoffset(local), zone.utcoffset(local.replace(fold=1))
    assert before is not None and after is not None
    return before // _MILLISECOND, after // _MILLISECOND


@lru_cache(maxsize=1 << 16)
def _steady_offset(zone: ZoneInfo, day: int) -> int:
    """The offset that holds all this day, or NEVER if the clocks change."""
    offsets = {*utc_offsets(zone, day * DAY), *utc_offsets(zone, (day + 1) * DAY)}
    return offsets.pop() if len(offsets) == 1 else NEVER


def from_local(clock_ms: Ints, zone: ZoneInfo, repeated: RepeatedHour = "reject") -> Times:
    """Convert local times to UTC. A time that the zone skips is a problem."""
    if zone.key == "UTC":
        return Times(clock_ms, {})
    days, day = np.unique(clock_ms // DAY, return_inverse=True)
    offset = np.array([_steady_offset(zone, number) for number in days.tolist()], np.int64)[day]
    problems = {}
    for at in np.flatnonzero(offset == NEVER).tolist():
        before, after = utc_offsets(zone, int(clock_ms[at]))
        if before < after:
            problems[at] = f"does not exist in --timezone {zone.key}, as the clocks go forward"
        elif before > after and repeated == "reject":
            problems[at] = f"is ambiguous in --timezone {zone.key}: {REPEATED}"
        else:
            offset[at] = after if repeated == "second" else before
    return Times(np.where((offset == NEVER) | (clock_ms == NEVER), NEVER, clock_ms - offset), problems)


def whole_milliseconds(times: pa.Array) -> Ints:
    """Timestamps of any unit, rounded up, with NEVER for null."""
    ticks = times.view(pa.int64())
    count: Ints = (ticks.fill_null(0) if ticks.null_count else ticks).to_numpy()
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.type.unit]
    ms = count * SECOND if per_second == 1 else -(-count // (per_second // SECOND))
    if ticks.null_count:
        ms[ticks.is_null().to_numpy(zero_copy_only=False)] = NEVER
    return ms


def _read_uniform(texts: pa.Array, zone: ZoneInfo | None, repeated: RepeatedHour) -> Times | None:
    """The usual case at Arrow's speed: all are plain ISO 8601, and all or none have an offset."""
    try:
        texts[:16].cast(pa.timestamp("us", "UTC"))  # failing on a whole column is slow
        return Times(whole_milliseconds(texts.cast(pa.timestamp("us", "UTC"))), {})
    except pa.ArrowInvalid:
        pass
    if zone is None or (pc.min(pc.binary_length(texts)).as_py() or 0) <= len("2027-01-02"):
        return None
    try:
        texts[:16].cast(pa.timestamp("us"))
        return from_local(whole_milliseconds(texts.cast(pa.timestamp("us"))), zone, repeated)
    except pa.ArrowInvalid:
        return None


def _read_each(
    texts: pa.Array, zone: ZoneInfo | None, repeated: RepeatedHour, read: Callable[[str], Written]
) -> Times:
    ms, local, problems = [], [], {}
    for at, text in enumerate(texts.to_pylist()):
        try:
            clock, offset = Written(NEVER, 0) if text is None else read(text)
            if offset is None and zone is None:
                raise ValueError("has no offset: send one, or set --timezone")
        except ValueError as error:
            problems[at], clock, offset = str(error), NEVER, 0
        if offset is None:
            local.append(at)
        ms.append(clock - (offset or 0))
    utc = np.array(ms, np.int64)
    if zone is not None and local:
        utc[local], unclear = from_local(utc[local], zone, repeated)
        problems.update({local[at]: cause for at, cause in unclear.items()})
    return Times(utc, problems)


def read_times(
    texts: pa.Array,
    zone: ZoneInfo | None,
    repeated: RepeatedHour = "reject",
    spelling: Callable[[], Callable[[str], Written]] = lambda: read_iso,
) -> Times:
    """A column's distinct texts. Without an offset they are in `zone`, or problems if there is none.

    `spelling` gives the reader of one text. It is only asked if not all are plain ISO 8601.
    """
    ms, problems = _read_uniform(texts, zone, repeated) or _read_each(texts, zone, repeated, spelling())
    return Times(ms, {at: f"{texts[at].as_py()[:60]!r} {cause}" for at, cause in problems.items()})


def refuse_repeated_hours(causes: Iterable[tuple[str, str]]) -> None:
    """Stop at the first time in a repeated hour, so that the user chooses. Takes (place, cause) pairs."""
    for where, cause in causes:
        if cause.endswith(REPEATED):
            raise UnusableInput(
                f"{where}: {cause}; write its offset, or set --repeated-hour first, second or reject"
            )


def _calendar(year: str, month: int, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
    try:
        return date(century + int(year), month, int(day))
    except ValueError:
        return None


@lru_cache(maxsize=1 << 16)
def _dates(text: str) -> dict[Order, date | None]:
    """The day that a text means under each order. `2027-01-13` and `13 Jan 2027` mean one day under all."""
    parts = re.findall(
        r"[0-9]+|[^\W0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text.lower()))
    )
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    months = [_MONTH[part] for part in parts if part in _MONTH]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return dict.fromkeys(ORDERS)
    if months:
        year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
        return dict.fromkeys(ORDERS, _calendar(year, months[0], day))
    first, second, third = numbers
    if len(first) == 4:
        return dict.fromkeys(ORDERS, _calendar(first, int(second), third))
    return {
        "dmy": _calendar(third, int(second), first),
        "mdy": _calendar(third, int(first), second),
        "ymd": _calendar(first, int(second), third),
    }


def split_dates(texts: Iterable[str | None]) -> dict[str, str]:
    """Each distinct date among these times whose meaning depends on the order, with one such time."""
    matches = filter(None, map(_DATE_AND_CLOCK.fullmatch, filter(None, texts)))
    found = {match["date"]: match.string for match in matches}
    return {day: text for day, text in found.items() if len(set(_dates(day).values())) > 1}


def possible_orders(days: Iterable[str]) -> list[Order]:
    """The orders under which all of these are dates, leaving out any that only repeats another's reading."""
    readings = {order: tuple(_dates(day)[order] for day in days) for order in ORDERS}
    distinct = {reading: order for order, reading in reversed(readings.items()) if all(reading)}
    return sorted(distinct.values())


def with_midnight(text: str | None) -> str | None:
    """R and some databases write midnight as the date alone."""
    return f"{text} 00:00" if text and _is_date(text) else text


def _is_date(text: str) -> bool:
    return ":" not in text and any(_dates(text[:60]).values())


def read_spelled(text: str, order: Order) -> Written:
    match = _DATE_AND_CLOCK.fullmatch(text)
    if not match:
        if _is_date(text):
            raise ValueError("has no time of day: set --midnight if it stands for 00:00")
        if re.fullmatch(r"[0-9]{1,7}([.,][0-9]+)?", text):
            raise ValueError("is a number: in a spreadsheet, format the column as date and time")
        return read_iso(text)
    day, hour = _dates(match["date"])[order], int(match["hour"])
    if day is None:
        under = f" under --date-order {order}" if any(_dates(match["date"]).values()) else ""
        raise ValueError(f"is not a date in the calendar{under}")
    if match["half"]:
        if hour > 12:
            raise ValueError("is not a time on the clock")
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    time = written(day.year, day.month, day.day, hour, match)
    return time._replace(offset_ms=time.offset_ms or 0) if match["named_utc"] else time
