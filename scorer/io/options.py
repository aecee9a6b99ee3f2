"""The options for reading a file. Nothing heavy is imported here, so help stays quick."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from scorer.errors import UnusableInput

Order = Literal["dmy", "mdy", "ymd"]  # of the parts of a date
RepeatedHour = Literal["first", "second", "reject"]
Mark = Literal["point", "comma"]  # before decimals
RETURN_HOURS, MAX_RETURN_HOURS = 12, 48  # a patient who is back in the ICU so soon continues the stay


def _no_progress(label: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source. docs/events.md explains the options that settle doubt in a file."""

    # The codes that will be used, or None for all. A database reader may leave out the others. It keeps one
    # measurement of each stay and clock hour, so that `stale` does not depend on the model.
    codes: frozenset[str] | None = None
    timezone: str = "UTC"
    date_order: Order | None = None
    repeated_hour: RepeatedHour | None = None
    midnight: bool = False  # a date alone is a time
    decimal: Mark | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    items: Path | None = None  # a site's additions to the item map
    icu_locations: str = ""  # of HL7 and FHIR, with commas
    return_hours: float = RETURN_HOURS
    entry_times: bool = False  # fill `Events.entered`, for a replay
    stays: frozenset[str] | None = None  # the ids of the stays to read, or None for all
    origins: bool = False  # fill `Events.origin` and `Source.origins`; meant for a few `stays`
    progress: Callable[[str, int, int], None] = _no_progress

    @property
    def return_ms(self) -> int:
        return round(self.return_hours * 3_600_000)

    @cached_property
    def charted_stays(self) -> frozenset[str] | None:
        """The ids that a reader must keep for `stays`: the readmission `A#2` is charted under `A`."""
        return self.stays and self.stays | {re.sub(r"#[0-9]+#*$", "", name) for name in self.stays}

    def __post_init__(self) -> None:
        time_zone(self.timezone)
        if not 0 <= self.return_hours <= MAX_RETURN_HOURS:
            raise UnusableInput(f"--return-hours is from 0 to {MAX_RETURN_HOURS}, not {self.return_hours:g}")
        for name, choices in (("date_order", Order), ("repeated_hour", RepeatedHour), ("decimal", Mark)):
            if (given := getattr(self, name)) not in (None, *get_args(choices)):
                raise UnusableInput(f"{name} is {' or '.join(get_args(choices))}, not {given!r}")
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise UnusableInput(
                f"unknown encoding {self.encoding!r}: use a name such as cp1252 or utf-16"
            ) from None


def time_zone(name: str) -> ZoneInfo:
    """The IANA zone of this name, in any letter case."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise UnusableInput(f"unknown time zone {name!r}: use an IANA name such as Europe/Berlin or UTC")
