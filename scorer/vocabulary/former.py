"""The fingerprint that 0.1.0 gave to a site's code map. Its state files know resent messages by it."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

# The length and the checksum of the `repr` of that version's built-in map.
_LENGTH, _CHECKSUM = 8858, 2428603617
_ADDED_AT_UPGRADE = re.compile(
    r"^(production_senders|alive_dispositions|icu_locations) *= *\[[^\]]*\].*\n", re.MULTILINE
)


def _fingerprint(site_text: str | None, icu_locations: Sequence[str]) -> int:
    names = [*icu_locations, *tomllib.loads(site_text or "").get("icu_locations", [])]
    patterns = [text.casefold().replace("[", "[[]") for name in names if (text := str(name).strip())]
    before, zeros = "([" if site_text is None else f"([{site_text!r}, ", bytes(_LENGTH)
    # A CRC is linear, so the checksum of the built-in map can stand for its text.
    with_map = _CHECKSUM ^ crc32(zeros) ^ crc32(zeros, crc32(before.encode()))
    return crc32(f"], {patterns!r})".encode(), with_map)


def former_fingerprints(site: Path | None, icu_locations: Sequence[str]) -> tuple[int, ...]:
    """With and without what an upgrade makes a site add: `--icu-locations`, some keys, or the whole file."""
    text = site.read_text("utf-8-sig") if site else None
    found = set()
    for site_text in {None, text, text and _ADDED_AT_UPGRADE.sub("", text)}:
        with suppress(tomllib.TOMLDecodeError):  # a name with a bracket ended the list too soon
            found |= {_fingerprint(site_text, icu_locations), _fingerprint(site_text, ())}
    return tuple(found)
