"""What every part of one message is read with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scorer.interop.clock import Clock
from scorer.interop.hl7.message import ABSENT, Segment
from scorer.interop.messages import Findings
from scorer.vocabulary.codes import IGNORE, CodeMap, Coding, Meaning


@dataclass
class Reader:
    codes: CodeMap
    clock: Clock
    header: Segment
    findings: Findings = field(default_factory=Findings)

    def drug(self, codings: Sequence[Coding]) -> Meaning | None:
        """None for one that is of no use; one that the map lacks is noted."""
        meaning = self.codes.drug(codings)
        if meaning is None and codings:
            self.findings.unmapped.append(("drug", (codings[0].text or codings[0].code)[:60]))
        return None if meaning is None or meaning.code == IGNORE else meaning


@dataclass
class PatientGroup:
    """A PID and the segments up to the next."""

    segments: list[Segment]

    def first(self, name: str) -> Segment:
        return next((segment for segment in self.segments if segment.name == name), ABSENT)
