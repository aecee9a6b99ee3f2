"""Every stay that has rows on the risk topic. Times are in seconds, and the caller passes the clock in."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from scorer.alerts.history import History, Hour
from scorer.alerts.rules import CURRENT_HOURS
from scorer.rows.risk_row import RiskRow, read_row
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.summary import LEAST_URGENT, by_urgency, summarise
from scorer.ward.views import Summary
from windows.arrays import SECOND
from windows.limits import LONGEST_STAY

HOUR, DAY = 3600, 86400
GRACE_SECONDS = 300  # for a worker to close an hour
ENDED_IN_FULL = 500  # these can still be opened, and come back whole if the discharge is cancelled
ENDED_REMEMBERED = 50_000  # a late result for one of these does not put it back in the unit


@dataclass(slots=True)
class _Entry:
    """One stay on the board."""

    history: History = field(default_factory=History)
    summary: Summary | None = None
    due_at: float = inf  # when the next row should have come
    demoted_at: float = inf  # when a stay without data goes to the end of the list
    forgotten_at: float = inf


class _Alerted(NamedTuple):
    """A stay with a current alert."""

    summary: Summary
    since: float  # when the board first gave the alert this hour and level
    until: float  # when the alert is too old, if no further row comes


class Board:
    """The stays in the unit, and those that ended lately."""

    def __init__(self, marks: AlertLimits) -> None:
        self.marks = marks
        self.unreadable = 0
        self.newest_row = 0.0
        self.in_unit: dict[str, Summary] = {}
        self._stays: dict[str, _Entry] = {}
        self._alerted: dict[str, _Alerted] = {}
        self._touched: set[str] = set()
        self._ended_in_full: OrderedDict[str, None] = OrderedDict()
        self._ended_earlier: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, stay_id: str) -> bool:
        return stay_id in self._stays

    def read(self, records: Iterable[tuple[bytes, float]]) -> None:
        """Take records, each with the time at which it was published. They show after `refresh`."""
        for record, published in records:
            try:
                row, fields = read_row(record)
            except ValueError:
                self.unreadable += 1
                continue
            entry = self._stays.get(row.stay_id) or self._stays.setdefault(row.stay_id, _Entry())
            if fields.get("erased"):  # with no rows left, the next sweep forgets it
                self._stays[row.stay_id] = _Entry()
                self._touched.add(row.stay_id)
            elif entry.history.apply(row, fields, record, published):
                self._touched.add(row.stay_id)
                self.newest_row = max(self.newest_row, published)

    def refresh(self, now: float) -> set[str]:
        """Summarise the stays that have new rows, and return their ids."""
        touched, self._touched = self._touched, set()
        for stay_id in touched:
            self._summarise(stay_id, now)
        while len(self._ended_in_full) > ENDED_IN_FULL:
            stay_id, _ = self._ended_in_full.popitem(last=False)
            self._stays[stay_id].history.keep_last(1)
            self._stays[stay_id].summary = None
            self._ended_earlier[stay_id] = None
        while len(self._ended_earlier) > ENDED_REMEMBERED:
            self._forget(next(iter(self._ended_earlier)))
        return touched

    def sweep(self, now: float) -> set[str]:
        """Mark, demote or forget the stays that get no rows. Returns the ids of all stays that changed."""
        changed = self.refresh(now)
        for stay_id, entry in list(self._stays.items()):
            if now > entry.forgotten_at:
                self._forget(stay_id)
                changed.add(stay_id)
            elif now > entry.demoted_at and entry.summary:
                # Most such patients have left with no discharge sent. At the top, they would hide the rest.
                entry.summary.overdue, entry.summary.urgency, entry.demoted_at = True, LEAST_URGENT, inf
                entry.history.keep_last(1)
                changed.add(stay_id)
            elif now > entry.due_at and entry.summary and not entry.summary.overdue:
                entry.summary.overdue = True
                changed.add(stay_id)
        return changed

    def stays(self, ward: str | None = None) -> list[Summary]:
        return sorted((stay for stay in self.in_unit.values() if ward in (None, stay.ward)), key=by_urgency)

    def alerted(self, read_until: float, now: float) -> list[Summary]:
        """The real patients whose alert should page. All rows from before `read_until` have been read.

        Half of a correction can look like a worsening, so an alert must outlast the rows that came with it.
        """
        alerted = list(self._alerted.values())  # another thread may ask
        return [one.summary for one in alerted if one.since < read_until and now < one.until]

    def stay(self, stay_id: str, now: float) -> tuple[Summary, list[Hour]] | None:
        if stay_id in self._touched:  # its summary is out of date; `refresh` must still report the change
            self._summarise(stay_id, now)
        entry = self._stays.get(stay_id)
        return (entry.summary, entry.history.hours()) if entry and entry.summary else None

    def _note_alert(self, stay_id: str, now: float) -> None:
        entry = self._stays[stay_id]
        if not (summary := entry.summary) or not summary.alerts or summary.test:
            self._alerted.pop(stay_id, None)
            return
        alert, since = summary.alerts[0], now
        if known := self._alerted.get(stay_id):
            was = known.summary.alerts[0]
            since = known.since if (was.hour, was.level) == (alert.hour, alert.level) else now
        hours_left = alert.hour + CURRENT_HOURS - summary.hour
        self._alerted[stay_id] = _Alerted(summary, since, entry.history.published + hours_left * HOUR)

    def _summarise(self, stay_id: str, now: float) -> None:
        self._unlist(stay_id)
        entry = self._stays[stay_id]
        hours, published = entry.history.hours(), entry.history.published
        entry.summary, entry.due_at, entry.demoted_at, entry.forgotten_at = (
            None,
            inf,
            inf,
            published + 8 * DAY,
        )
        if hours:
            row, fields = read_row(hours[-1].record)
            entry.summary = summary = summarise(hours, row, fields, self.marks)
            entry.forgotten_at = published + _remembered_for(row)
            if not row.discharged:
                # A test stay has a clock of its own, which still closes an hour at least every real hour.
                closes = row.window_end.timestamp() if row.window_end and not row.test else published + HOUR
                entry.due_at = closes + GRACE_SECONDS
                entry.demoted_at = published + DAY if _has_no_data(row) else inf
                summary.overdue = now > entry.due_at
                self.in_unit[stay_id] = summary
        if stay_id not in self.in_unit:
            self._ended_in_full[stay_id] = None
        self._note_alert(stay_id, now)

    def _unlist(self, stay_id: str) -> None:
        self.in_unit.pop(stay_id, None)
        self._ended_in_full.pop(stay_id, None)
        self._ended_earlier.pop(stay_id, None)

    def _forget(self, stay_id: str) -> None:
        self._unlist(stay_id)
        self._alerted.pop(stay_id, None)
        del self._stays[stay_id]


def _has_no_data(row: RiskRow) -> bool:
    """True of the last row of a stay that a worker has parked."""
    return bool(row.stale) and row.sofa is None


def _remembered_for(newest: RiskRow) -> float:
    """How long a stay is kept after its last record."""
    if newest.test:  # a replay that was stopped discharges nobody
        return 3 * HOUR
    if newest.discharged:  # late results may still revise it
        return 8 * DAY
    if newest.closed and not _has_no_data(newest):  # a revised hour; the topic has lost the stay's last row
        return DAY
    return LONGEST_STAY / SECOND
