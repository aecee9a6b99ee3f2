from zoneinfo import ZoneInfo, available_timezones

from scorer.errors import UnusableInput


def time_zone(name: str) -> ZoneInfo:
    """The IANA zone of this name, in any letter case."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise UnusableInput(f"unknown time zone {name!r}: use an IANA name such as Europe/Berlin or UTC")
