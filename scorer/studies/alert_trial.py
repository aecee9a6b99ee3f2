"""The alert rules, tried on past stays."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from coefficients.reports.alert_tally import Tally, TradeOff
from scorer.alerts.history import Hour, columns_read, hour_of
from scorer.alerts.rules import Alert, alerts_of
from scorer.rows.risk_row import RiskRow
from scorer.vocabulary.alert_limits import RULES, AlertLimits, Rule

# Each rule's limit, and the values that the report tries beside the site's own.
_TRIED: dict[Rule, tuple[str, tuple[float, ...]]] = {
    "sofa_rise": ("sofa_rise", (2, 3, 4, 5, 6)),
    "risk_rise": ("rise", (0.05, 0.1, 0.15, 0.2, 0.3)),
    "high_risk": ("high_risk", (0.2, 0.3, 0.4, 0.5, 0.7)),
}
_ROW_FIELDS = {field.name for field in fields(RiskRow)} - {"window_end"}
LINE = pa.schema(
    {
        "stay_id": pa.string(),
        "hour": pa.int64(),
        "rule": pa.string(),
        "level": pa.int64(),
        "window_end": pa.timestamp("ms", "UTC"),
        "text": pa.string(),
    }
)


class PastStay(NamedTuple):
    stay_id: str
    first_row: int  # in its table
    hours: list[Hour]
    died: bool | None  # in the unit or later in hospital


def past_stays(rows: pa.Table) -> Iterator[PastStay]:
    """`rows` holds whole stays, each in order of hour."""
    names = rows.column_names
    own = [name for name in names if name in _ROW_FIELDS]
    needed = sorted({*own, *columns_read(names), "outcome", "hospital_outcome"})
    records = (row for batch in rows.select(needed).to_batches(4096) for row in batch.to_pylist())
    first_row = 0
    for stay_id, group in groupby(records, itemgetter("stay_id")):
        stay = list(group)
        hours = [hour_of(RiskRow(revision=0, **{name: row[name] for name in own}), row) for row in stay]
        outcomes = {stay[-1]["outcome"], stay[-1]["hospital_outcome"]} - {None}
        yield PastStay(stay_id, first_row, hours, "dead" in outcomes if outcomes else None)
        first_row += len(stay)


def count(tally: Tally, stay: PastStay, alerts: Sequence[Alert]) -> None:
    end = stay.hours[-1].hour
    steps = sum([alert.steps for alert in alerts])
    tally.add(end - stay.hours[0].hour, stay.died, [end - alert.hour for alert in alerts], steps)


class AlertTrial:
    """Takes a source's rows, table by table. With `trade_offs`, it also tries each rule at other limits."""

    def __init__(self, limits: AlertLimits, trade_offs: bool = False) -> None:
        self.limits = limits
        self.total = Tally()
        self.test_stays = 0
        self.by_rule: dict[str, Tally] = {rule: Tally() for rule in RULES}
        self._trade_offs: list[TradeOff] = []
        self._tried: dict[AlertLimits, Tally] = {}
        for rule, (name, usual) in _TRIED.items() if trade_offs else ():
            values = sorted({*usual, getattr(limits, name)})
            with_others = tuple(other for other in RULES if other == rule or other in limits.rules)
            alone, together = (
                {value: self._tally(rules=rules, **{name: value}) for value in values}
                for rules in ((rule,), with_others)
            )
            self._trade_offs.append(TradeOff(rule, getattr(limits, name), alone, together))

    def _tally(self, **changes: Any) -> Tally:
        return self._tried.setdefault(replace(self.limits, **changes), Tally())

    def take(self, rows: pa.Table) -> pa.Table:
        """A line for each alert of these stays."""
        lines = []
        for stay in past_stays(rows):
            if stay.hours[-1].test:
                self.test_stays += 1
                continue
            alerts = alerts_of(stay.hours, self.limits)
            count(self.total, stay, alerts)
            for rule, tally in self.by_rule.items():
                count(tally, stay, [alert for alert in alerts if alert.rule == rule])
            for limits, tally in self._tried.items():
                count(tally, stay, alerts_of(stay.hours, limits))
            for alert in alerts:
                window_end = rows["window_end"][stay.first_row + alert.hour - stay.hours[0].hour].as_py()
                lines.append({"stay_id": stay.stay_id, "window_end": window_end, **vars(alert)})
        return pa.Table.from_pylist(lines, LINE)

    def report(self, source: str, model: str) -> bytes:
        from coefficients.reports.alert_report import alert_page  # needs the `report` extra

        settings = asdict(self.limits) | {"rules": ", ".join(self.limits.rules)}
        return alert_page(source, model, settings, self.total, self.by_rule, self._trade_offs).html()
