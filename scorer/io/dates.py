"""Times as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import get_args

from scorer.io.options import Order
from scorer.io.times import OFFSET, Written, read_iso, written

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
    """The day that a text means under each order. Where the spelling fixes the order, they are all one."""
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
        under = f" under --date-order {order}" * any(_dates(match["date"]).values())
        raise ValueError(f"is not a date in the calendar{under}")
    if match["half"]:
        if hour > 12:
            raise ValueError("is not a time on the clock")
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    time = written(day.year, day.month, day.day, hour, match)
    return time._replace(offset_ms=time.offset_ms or 0) if match["named_utc"] else time
