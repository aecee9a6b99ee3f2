"""The explanation of one row. docs/explain.md describes its fields."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

import orjson

from scorer.io.json import dump_each


@dataclass(frozen=True)
class TracedReading:
    code: str
    time: datetime
    value: float | str | None  # as the engine has it; None if it could not be used
    unit: str = ""
    until: datetime | None = None
    charted: str | None = None  # the value and unit as the source has them
    origin: str | None = None
    reason: str | None = None  # one of a few fixed words, if it was ignored
    note: str = ""  # its part in the score, or why it was ignored


@dataclass(frozen=True)
class OrganExplanation:
    organ: str
    points: int | None
    summary: str
    by: str | None = None
    value: float | None = None
    unit: str = ""
    time: datetime | None = None
    rule: str = ""
    steps: list[str] = field(default_factory=list)
    deciding: list[TracedReading] = field(default_factory=list)
    others: list[TracedReading] = field(default_factory=list)  # they count, but are no worse
    ignored: list[TracedReading] = field(default_factory=list)


@dataclass(frozen=True)
class RiskTerm:
    variable: str
    log_odds: float
    values: dict[str, float | str | None]  # the columns that the model read for it
    held: bool = False


@dataclass(frozen=True)
class RiskExplanation:
    """`baseline` and the terms add up to `log_odds`."""

    risk: float
    risk_of: str
    model: str
    log_odds: float
    baseline: float
    terms: list[RiskTerm]


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why one stay's row of one hour has its SOFA and its risk. It prints as text for a clinician."""

    stay_id: str
    hour: int
    window_start: datetime
    window_end: datetime
    rules: str
    sofa: int | None
    notes: list[str]
    organs: list[OrganExplanation]
    risk: RiskExplanation | None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields: dict[str, Any] = orjson.loads(dump_each([self])[0])
        return fields

    def to_text(self, zone: tzinfo = UTC, every_reading: bool = False) -> str:
        """Times are given in `zone`. Without `every_reading`, long lists of readings are cut short."""
        from scorer.explanation.text import Writer

        return "\n".join(Writer(zone, every_reading).lines(self))

    def __repr__(self) -> str:
        return self.to_text()
