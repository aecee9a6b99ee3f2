"""What every reader of a source returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from windows.events import Events


class SourceReject(NamedTuple):
    """A part of the input that was left out, and why."""

    where: str  # such as "line 17" or "labevents"
    reason: str
    detail: str
    stay_id: str | None = None


@dataclass(frozen=True)
class Source:
    name: str  # for model files and reports, so never a path
    events: Events
    rejects: list[SourceReject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know about this reading
