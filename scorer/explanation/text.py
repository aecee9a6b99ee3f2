"""An explanation as lines of text."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np

from scorer.explanation.result import Explanation, OrganExplanation, RiskExplanation, RiskTerm, TracedReading
from scorer.explanation.wording import amount, counted_as, criterion_unit, name_of
from scorer.runtime.text import aligned, printable
from windows.catalogue import DRUGS
from windows.logistic import to_risk

_WIDTH = 110
_MOST_LISTED = 3  # of the readings that were ignored for one reason
_SLIGHTEST_TERM = 0.005


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2))


def _percent(risk: float) -> str:
    return "under 0.1%" if risk < 0.001 else "over 99.9%" if risk > 0.999 else f"{risk:.1%}"


@dataclass(frozen=True)
class Writer:
    zone: tzinfo
    every_reading: bool

    def lines(self, explanation: Explanation) -> Iterator[str]:
        return map(printable, self._lines(explanation))

    def _lines(self, explained: Explanation) -> Iterator[str]:
        start, end = (
            f"{time.astimezone(self.zone):%Y-%m-%d %H:%M}"
            for time in (explained.window_start, explained.window_end)
        )
        yield f"Stay {explained.stay_id}, hour {explained.hour}: after {start}, up to {end} ({self.zone})"
        if explained.sofa is not None:
            points = " + ".join(str(organ.points) for organ in explained.organs)
            yield f"SOFA {explained.sofa} = {points}, each organ at its worst ({explained.rules} rules)"
        for note in explained.notes:
            yield from _wrapped(f"Note: {note}", 0)
        for organ in explained.organs:
            if organ.points is not None:
                yield ""
                yield from self._organ(organ)
        if explained.risk:
            yield ""
            yield from _risk(explained.risk)

    def _organ(self, organ: OrganExplanation) -> Iterator[str]:
        yield f"{name_of(organ.organ)}, {counted_as(organ.points or 0, 'point')}: {organ.summary}"
        for sentence in filter(None, (organ.rule, *organ.steps)):
            yield from _wrapped(sentence, 2)
        if organ.deciding:
            yield "  Decided by:"
            yield from self._table(organ.deciding, with_notes=True)
        if organ.others and self.every_reading:
            yield "  Counted, and no worse:"
            yield from self._table(organ.others, with_notes=True)
        elif organ.others:
            yield f"  Counted, and no worse: {counted_as(len(organ.others), 'other reading')}."
        by_note = defaultdict(list)
        for reading in organ.ignored:
            by_note[reading.note].append(reading)
        for note, readings in by_note.items():
            yield from _wrapped(f"Ignored ({note}):", 2)
            listed = readings if self.every_reading else readings[-_MOST_LISTED:]
            if earlier := len(readings) - len(listed):
                yield f"    {earlier:,} earlier, and"
            yield from self._table(listed, with_notes=False)

    def _time(self, time: datetime) -> str:
        local = time.astimezone(self.zone)
        return f"{local:%b %d %H:%M:%S}" if local.second else f"{local:%b %d %H:%M}"

    def _table(self, readings: list[TracedReading], with_notes: bool) -> Iterator[str]:
        rows = [
            (
                self._time(one.time),
                self._what(one),
                one.origin or "",
                f"<- {one.note}" if with_notes and one.note else "",
            )
            for one in readings
        ]
        return (f"    {line}" for line in aligned(rows))

    def _what(self, reading: TracedReading) -> str:
        value = amount(reading.value, reading.unit)
        text = f"{name_of(reading.code)} {value}".strip()
        if reading.until:
            text += f" until {self._time(reading.until)}"
        as_charted = (reading.charted or value).lower().replace(" ", "")
        same = as_charted in (value.lower().replace(" ", ""), amount(reading.value))
        return text if same else f'{text}, charted "{reading.charted}"'


def _risk(risk: RiskExplanation) -> Iterator[str]:
    where = "the ICU" if risk.risk_of == "icu" else "hospital"
    yield f"Risk of death in {where}: {_percent(risk.risk)}, by model {risk.model}"
    yield "  Each term adds to the log-odds, and so multiplies the odds. It is an association, not a cause."
    yield "  log-odds    odds"
    baseline = _percent(float(to_risk(np.array(risk.baseline))))
    yield f"  {risk.baseline:+8.2f}          baseline at this hour, a risk of {baseline}"
    for term in risk.terms:
        if abs(term.log_odds) >= _SLIGHTEST_TERM:
            yield f"  {term.log_odds:+8.2f}  {f'x{math.exp(min(term.log_odds, 20)):.2f}':>6}  {_term(term)}"
    yield f"  {risk.log_odds:+8.2f}          in all, a risk of {_percent(risk.risk)}"
    if slight := [term for term in risk.terms if abs(term.log_odds) < _SLIGHTEST_TERM]:
        yield from _wrapped(f"Adding nothing: {'; '.join(_term(term, brief=True) for term in slight)}.", 2)
    if any(term.held for term in risk.terms):
        yield "  Held: the readings have stopped, so the model takes an earlier window that still had them."


def _term(term: RiskTerm, brief: bool = False) -> str:
    name = name_of(term.variable)
    known = {column: value for column, value in term.values.items() if value is not None}
    if not known:
        return (
            f"{name} {'at an unknown dose' if term.variable in DRUGS else 'not measured'}"
            if term.values
            else name
        )
    if [*known] == [term.variable]:
        value = known[term.variable]
        shown = (
            ("yes" if value else "no")
            if term.variable == "ventilated"
            else amount(value, criterion_unit(term.variable))
        )
        name = f"{name} {shown}"
    elif not brief:
        labels = (
            "worst" if c == term.variable else name_of(c.removeprefix(f"{term.variable}_")) for c in known
        )
        values = map("{} {}".format, labels, map(amount, known.values()))
        name = f"{name}: {', '.join(values)}"
    return f"{name} (held)" if term.held else name
