"""The figures of alert rules that were tried on past stays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

HEADER = (
    "alerts",
    "a bed-day",
    "PPV of an alert",
    "stays flagged",
    "PPV of a flagged stay",
    "deaths flagged",
    "lead time in hours: median (quartiles)",
)


@dataclass
class Tally:
    """What one setting of the rules did. A stay of unknown outcome counts only in the alerts and hours."""

    stays: int = 0
    hours: int = 0
    alerts: int = 0
    steps: int = 0
    known_stays: int = 0
    known_hours: int = 0
    known_alerts: int = 0
    flagged: int = 0
    deaths: int = 0
    hours_of_deaths: int = 0
    alerts_of_deaths: int = 0
    lead_hours: list[int] = field(default_factory=list)  # one for each death that was flagged

    def add(self, hours: int, died: bool | None, hours_left: Sequence[int], steps: int) -> None:
        """Count a stay. `hours_left` are those from each alert to the stay's end, the first alert first."""
        self.stays += 1
        self.hours += hours
        self.alerts += len(hours_left)
        self.steps += steps
        if died is None:
            return
        in_time = [left for left in hours_left if left > 0]  # in the last hour, an alert may show the death
        self.known_stays += 1
        self.known_hours += hours
        self.known_alerts += len(hours_left)
        self.flagged += bool(in_time)
        if died:
            self.deaths += 1
            self.hours_of_deaths += hours
            self.alerts_of_deaths += len(in_time)
            self.lead_hours += in_time[:1]

    def rate(self, count: int) -> str:
        """For each bed-day."""
        return f"{24 * count / self.hours:.2f}" if self.hours else "–"

    def cells(self) -> list[str]:
        lead = "–"
        if self.lead_hours:
            low, median, high = np.percentile(self.lead_hours, [25, 50, 75])
            lead = f"{median:.0f} ({low:.0f}–{high:.0f})"
        return [
            f"{self.alerts:,}",
            self.rate(self.alerts),
            share(self.alerts_of_deaths, self.known_alerts),
            share(self.flagged, self.known_stays),
            share(len(self.lead_hours), self.flagged),
            f"{len(self.lead_hours):,} of {self.deaths:,}",
            lead,
        ]


@dataclass(frozen=True)
class TradeOff:
    """One rule at several limits: by itself, and with the other rules at their own limits."""

    rule: str
    limit: float
    alone: Mapping[float, Tally]
    together: Mapping[float, Tally]


def share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "–"
