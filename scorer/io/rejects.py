"""A part of an input file that was left out."""

from typing import NamedTuple


class SourceReject(NamedTuple):
    where: str  # such as "line 17" or "labevents"
    reason: str
    detail: str
    stay_id: str | None = None
