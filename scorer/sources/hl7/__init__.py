"""HL7 v2 messages in a file or a folder, with or without MLLP frames. The gateway's router reads them."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from scorer.errors import UnusableInput
from scorer.io.file_format import opened
from scorer.io.options import ReadOptions
from scorer.sources.source import Source

_OPENING = re.compile(r"[\s\ufeff\x00\x1c]*(MSH|FHS|BHS)[^\w\s][^\w\s,]{4}")


def _holds_messages(path: Path) -> bool:
    if path.name.lower().removesuffix(".gz").endswith(".hl7"):
        return True
    try:
        with opened(path) as (content, _):
            start = content.read(256)
    except UnusableInput:
        return False
    # Dropping all but ASCII also finds UTF-16, so that the reader can ask for --encoding.
    return bool(_OPENING.match(start.replace(b"\0", b"").decode("ascii", "ignore")))


def _files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [one for one in found if one.is_file() and (one == path or not one.name.startswith("."))]


def recognises(path: Path) -> bool:
    return any(map(_holds_messages, _files(path)))


def form(path: Path, options: ReadOptions) -> str:
    return "hl7"


def survey(path: Path, options: ReadOptions) -> tuple[list[dict[str, Any]], Counter[str]]:
    """The list of unknowns, and the wards seen."""
    from scorer.sources.hl7.feed import survey_feed

    return survey_feed(path.resolve().name, list(filter(_holds_messages, _files(path))), options)


def read(path: Path, options: ReadOptions) -> Source:
    from scorer.sources.hl7.feed import read_feed  # the router's pydantic models are slow to build

    held = {one: _holds_messages(one) for one in _files(path)}
    source = read_feed(path.resolve().name, [one for one in held if held[one]], options)
    if others := [one.name for one in held if not held[one]]:
        source.notes.append(
            f"files that do not begin with an MSH were not read: {len(others):,}, such as {others[0]}"
        )
    return source
