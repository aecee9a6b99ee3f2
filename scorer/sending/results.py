"""What is sent, in one form for every destination."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from scorer.alerts.rules import Alert
from scorer.rows.fhir import cautions, method_of, outcome_of, resource_id
from scorer.rows.risk_row import RiskRow


class Code(NamedTuple):
    code: str
    name: str
    is_loinc: bool = True


# The gateway ignores all of these (vocabulary/codes.toml), since a hospital may send its results back to it.
# LOINC is copyright Regenstrief Institute, Inc.
SOFA = Code("96790-1", "SOFA Total Score")
SUBSCORES = (  # in the order of ORGANS
    Code("96823-0", "Respiration [Score] SOFA"),
    Code("96824-8", "Coagulation [Score] SOFA"),
    Code("96825-5", "Liver [Score] SOFA"),
    Code("96826-3", "Cardiovascular [Score] SOFA"),
    Code("96827-1", "Central nervous system [Score] SOFA"),
    Code("96828-9", "Renal [Score] SOFA"),
)
RISK = Code("msofa-risk", "Risk of death", is_loinc=False)
ALERT = Code("msofa-alert", "msofa alert", is_loinc=False)


@dataclass
class Result:
    """One version of a closed hour, or one alert. It is stored as JSON, with these field names."""

    stay_id: str
    hour: int
    window_end: datetime  # or the discharge, in a stay's last hour
    test: bool
    status: Literal["final", "corrected", "deleted"] = "final"
    revision: int = 0  # of an alert, its number among the stay's
    record: str = ""  # the hour's row, unless it is deleted
    alert: Alert | None = None
    ward: str | None = None
    bed: str | None = None
    queued_at: float = 0
    refusal: str | None = None  # why it is set aside. The receiver's words may name the patient.

    @property
    def id(self) -> str:
        """The same for all versions of an hour."""
        return resource_id(self.stay_id, f"alert {self.hour} {self.revision}" if self.alert else self.hour)

    @property
    def message_id(self) -> str:
        """The same for each try, so that a receiver can drop a repeat. It fits MSH-10."""
        return resource_id(self.id, f"{self.revision} {self.status}")[:20]

    @property
    def observed_at(self) -> datetime:
        """An alert comes while its hour is open, and a record takes no time that lies ahead."""
        queued = datetime.fromtimestamp(int(self.queued_at), UTC)
        return min(self.window_end, queued) if self.alert else self.window_end


def end_of(row: RiskRow, fields: Mapping[str, Any]) -> datetime | None:
    """A stay's last hour closes at the discharge, while its end still lies ahead."""
    with suppress(TypeError, ValueError):
        if row.discharged and row.window_end:
            return min(row.window_end, datetime.fromisoformat(fields.get("discharge_time", "")))
    return row.window_end


def percent(row: RiskRow) -> float | None:
    return None if row.risk is None else round(row.risk * 100, 1)


def stated(row: RiskRow, fields: Mapping[str, Any]) -> list[object]:
    """All that a result says of an hour. A revision that changes none of it is not sent."""
    scores = row.sofa, row.subscores(), percent(row)
    return [
        end_of(row, fields),
        bool(row.test),
        scores,
        outcome_of(row),
        method_of(row),
        cautions(row, fields),
    ]
