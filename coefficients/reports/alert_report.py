"""The report on alert rules that were tried on past stays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coefficients.reports.page import Block, Heading, HtmlTable, Page, Section

_HEADER = (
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
            _share(self.alerts_of_deaths, self.known_alerts),
            _share(self.flagged, self.known_stays),
            _share(len(self.lead_hours), self.flagged),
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


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "–"


def alert_page(
    lead: Sequence[Block], total: Tally, by_rule: Mapping[str, Tally], trade_offs: Sequence[TradeOff]
) -> Page:
    """`lead` names the source, the model and the limits."""
    rows = [[name, *tally.cells()] for name, tally in {"all rules": total, **by_rule}.items()]
    result: list[Block] = [
        f"{total.stays:,} stays, {total.hours / 24:,.0f} bed-days and {total.deaths:,} deaths. "
        f"{total.stays - total.known_stays:,} stays have no known outcome.",
        HtmlTable(("rule", *_HEADER), rows, "An alert that meets several rules counts under the first."),
        f"Alerts at random hours would have a PPV of {_share(total.hours_of_deaths, total.known_hours)}, and "
        f"stays flagged at random one of {_share(total.deaths, total.known_stays)}.",
        "These figures come from finished hours. Live, an hour can alert again as it gets worse. If every "
        f"step came apart from the others, there would be {total.rate(total.steps)} alerts a bed-day. "
        "A value that passes before its hour ends, or is corrected later, alerts only live and is not counted.",
    ]
    limits: list[Block] = []
    for tried in trade_offs:
        limits.append(Heading(tried.rule))
        for caption, tallies in (("Alone.", tried.alone), ("With the other rules.", tried.together)):
            rows = [
                [f"{limit:g} (chosen)" if limit == tried.limit else f"{limit:g}", *tally.cells()]
                for limit, tally in tallies.items()
            ]
            limits.append(HtmlTable(("limit", *_HEADER), rows, caption))
    meanings = [
        "A death is one in the unit, or later in hospital. A patient who left the unit alive and has no "
        "hospital outcome counts as a survivor.",
        "The PPV of an alert is the share of alerts that were for a patient who died. It understates their "
        "use: a patient who worsened and was saved counts as a false alert.",
        "A stay is flagged if it had an alert before its last hour. The lead time runs from the first alert "
        "to the end of the ICU stay. Live, a lab result alerts when it arrives, which is after its own time.",
    ]
    sections = [Section("Result", result), Section("Other limits", limits), Section("Terms", meanings)]
    return Page("Alerts on past stays", lead, sections)
