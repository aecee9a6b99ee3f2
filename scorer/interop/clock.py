"""The times in one message, which may lack an offset."""

from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

from scorer.interop.messages import Unreadable
from scorer.io.times import EARLIEST, LATEST, Written, read_iso, utc_offsets
from windows.arrays import MINUTE

_CLOCK_SKEW_MS = 5 * MINUTE


@lru_cache(maxsize=4096)
def _read(text: str) -> Written | None:
    if text[:10].isdigit():  # HL7's form is ISO 8601's basic one without the T
        text = f"{text[:8]}T{text[8:]}"
    try:
        time = read_iso(text)
    except ValueError:
        return None
    return time if EARLIEST <= time.clock_ms < LATEST else None


def parse_time(text: str) -> Written | None:
    """Parse a date with a time of day. A bare date gives None: it could misplace a result by a day."""
    return _read(text) if 8 < len(text) < 50 else None


def date_of(text: str) -> int | None:
    """The start, in UTC, of the day that this names."""
    time = parse_time(text[:10].replace("-", "")[:8] + "00")
    return time.clock_ms if time else None


def birth_time(text: str) -> int | None:
    """A date of birth given only as a year or a month is taken at its middle."""
    digits = text[:10].replace("-", "")[:8]
    return date_of(digits + {4: "0701", 6: "15"}.get(len(digits), ""))


@dataclass(slots=True)
class Clock:
    """Converts one message's times to UTC milliseconds, and supplies the offset where a time has none."""

    zone: ZoneInfo | None
    now: int | None = None  # when the message came; None in a file
    header: Written | None = None  # MSH-7, whose offset is the default for the whole of an HL7 message

    def first(self, *texts: str) -> int | None:
        """The first of these that is a time."""
        for text in texts:
            if time := parse_time(text):
                clock_ms, offset_ms = time
                return clock_ms - (self._offset(clock_ms) if offset_ms is None else offset_ms)
        return None

    def if_clear(self, *texts: str) -> int | None:
        """Like `first`, but a time without a usable offset gives None and does not refuse the message."""
        try:
            return self.first(*texts)
        except Unreadable:
            return None

    def _offset(self, clock_ms: int) -> int:
        sent = self.now
        if self.header and self.header.offset_ms is not None:
            # Prefer a zone that agrees with the header: a sample may date from before the clocks changed.
            if self.zone is None or self.header.offset_ms not in utc_offsets(self.zone, self.header.clock_ms):
                return self.header.offset_ms
            sent = self.header.clock_ms - self.header.offset_ms
        if self.zone is None:
            raise Unreadable("a time has no UTC offset: send one, or start the gateway with --timezone")
        before, after = utc_offsets(self.zone, clock_ms)
        if before <= after:
            return before
        if sent is None:
            raise Unreadable(f"a time occurs twice in {self.zone.key}, so it needs an offset")
        # The hour occurs twice. Take the second pass, unless that time is later than the message.
        return after if clock_ms - after <= sent + _CLOCK_SKEW_MS else before
