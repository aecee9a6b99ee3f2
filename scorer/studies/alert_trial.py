"""The alert rules, tried on past stays."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coefficients.reports.alert_tally import Tally, TradeOff
from scorer.alerts.history import Hour, hour_of, inputs_of_rows
from scorer.alerts.rules import Alert, alerts_of
from scorer.rows.risk_row import RiskRow
from scorer.vocabulary.alert_limits import RULES, AlertLimits, Rule
from windows.arrays import Mask
from windows.catalogue import DRUGS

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


def _changes(column: pa.Array) -> Mask:
    """Which rows differ from the one before. The first does."""
    cells = pc.binary_join(column, ";") if pa.types.is_list(column.type) else column
    changes: Mask = np.diff(cells.dictionary_encode("encode").indices.to_numpy(), prepend=-1) != 0
    return changes


def _hours(rows: pa.Table) -> Iterator[Hour]:
    """Most rows repeat the one before, except in hour, risk and inputs. Only the others are read whole."""
    own = [name for name in rows.column_names if name in _ROW_FIELDS]
    steady = [name for name in (*own, *DRUGS) if name not in ("hour", "risk")]
    new = np.any([_changes(rows[name].combine_chunks()) for name in steady], axis=0)
    whole = [
        hour_of(RiskRow(revision=0, **{name: row[name] for name in own}), row)
        for row in rows.select([*own, *DRUGS]).filter(new).to_pylist()
    ]
    inputs = inputs_of_rows(rows.column_names, lambda name: rows[name].cast(pa.float64()).to_numpy())
    for at, hour, risk, values in zip(
        (np.cumsum(new) - 1).tolist(), rows["hour"].to_pylist(), rows["risk"].to_pylist(), inputs, strict=True
    ):
        yield whole[at]._replace(hour=hour, risk=risk, inputs=values)


def past_stays(rows: pa.Table) -> Iterator[PastStay]:
    """`rows` holds whole stays, each in order of hour."""
    if not len(rows):
        return
    hours, firsts = _hours(rows), np.flatnonzero(_changes(rows["stay_id"].combine_chunks()))
    stops = np.append(firsts[1:], len(rows))
    lasts = rows.select(["stay_id", "outcome", "hospital_outcome"]).take(stops - 1).to_pylist()
    for first, stop, last in zip(firsts.tolist(), stops.tolist(), lasts, strict=True):
        outcomes = {last["outcome"], last["hospital_outcome"]} - {None}
        died = "dead" in outcomes if outcomes else None
        yield PastStay(last["stay_id"], first, list(islice(hours, stop - first)), died)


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
