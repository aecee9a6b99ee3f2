"""What every reader of a source returns."""

from dataclasses import dataclass, field

from scorer.io.rejects import SourceReject
from windows.events import Events


@dataclass(frozen=True)
class Source:
    name: str  # for model files and reports, so never a path
    events: Events
    rejects: list[SourceReject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know about this reading
