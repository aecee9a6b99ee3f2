"""Reads new rows, and decides what a destination must be told."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from math import inf
from typing import Any, NamedTuple

import orjson

from scorer.alerts.history import History, Hour
from scorer.alerts.rules import CURRENT_HOURS, current_alert, is_news
from scorer.rows.risk_row import RiskRow, read_row, supersedes
from scorer.sending.outbox import KEPT_SECONDS, Outbox, SentHour, SentStay
from scorer.sending.results import Result, end_of, stated
from scorer.store.log import StoredRecord
from scorer.store.store import Store
from scorer.vocabulary.alert_limits import AlertLimits

_ALERT_SECONDS = CURRENT_HOURS * 3600
_BATCH = 2000


class Planner:
    """`current_at` gives the last `time.monotonic()` at which the store lacked no row."""

    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        limits: AlertLimits,
        current_at: Callable[[], float],
        *,
        takes_hours: bool,
        takes_test: bool,
    ) -> None:
        self._store, self._outbox, self._limits, self._current_at = store, outbox, limits, current_at
        self._takes_hours, self._takes_test = takes_hours, takes_test
        self.unreadable = 0
        self.checked_at = -inf  # every row from before this `time.monotonic()` has been looked at
        self.start_again()

    def start_again(self) -> None:
        """The last process may have stopped between reading a row and looking for its alert."""
        recent = (time.time() - _ALERT_SECONDS) * 1000
        stay_ids = [stay_id for stay_id, newest in self._store.risk.newest_times().items() if newest > recent]
        self._histories: dict[str, History] = {}
        self._without_alert: set[str] = set()
        self._changed = dict.fromkeys(stay_ids, time.monotonic())  # since when each awaits the alert rules

    def step(self) -> bool:
        """Take a batch of rows. Returns whether there was none, so that the outbox is up to date."""
        current_at = self._current_at()
        records, position = self._store.risk.read(self._outbox.position, _BATCH)
        self._take(records)
        self._outbox.position = position
        if position < self._store.risk.end():
            return False
        # Halfway through a backlog, a stay looks as it did hours ago.
        for stay_id in [stay_id for stay_id, since in self._changed.items() if since <= current_at]:
            self._look_for_alert(stay_id)
            del self._changed[stay_id]
        self.checked_at = current_at
        return True

    def _take(self, records: list[StoredRecord]) -> None:
        closed = defaultdict(list)
        for record in records:
            try:
                row, fields = read_row(record.value)
            except ValueError:
                self.unreadable += 1
                continue
            if fields.get("erased"):
                continue
            self._changed.setdefault(row.stay_id, time.monotonic())
            if history := self._histories.get(row.stay_id):
                _apply(history, row, fields, record)
            if self._takes_hours and (row.closed or row.withdrawn):
                closed[row.stay_id].append((row, fields, record))
        for stay_id, rows in closed.items():
            stay = self._outbox.stay(stay_id)
            # Of the revisions that came together, only the highest is worth sending.
            newest = {one[0].hour: one for one in sorted(rows, key=lambda one: one[0].revision)}
            for hour in sorted(newest):
                self._take_hour(stay, *newest[hour])
            if stay.hours:
                self._outbox.set_stay(stay_id, stay)

    def _take_hour(
        self, stay: SentStay, row: RiskRow, fields: Mapping[str, Any], record: StoredRecord
    ) -> None:
        sent, end = stay.hours.get(row.hour, SentHour(0)), end_of(row, fields)
        if not supersedes(row.revision, sent.revision):
            return
        if end is None or row.withdrawn or (row.test and not self._takes_test):
            if sent.digest and sent.window_end:
                self._outbox.add(
                    Result(row.stay_id, row.hour, sent.window_end, sent.test, "deleted", row.revision)
                )
            if row.withdrawn or row.hour in stay.hours:
                stay.hours[row.hour] = sent._replace(revision=row.revision, digest=sent.digest and "")
            return
        if sent.digest is None and not self._is_recent(record.time_ms, end, KEPT_SECONDS):
            return
        digest, test = sha256(orjson.dumps(stated(row, fields))).hexdigest()[:16], bool(row.test)
        stay.hours[row.hour] = SentHour(row.revision, digest, end, test)
        if digest != sent.digest:
            result = Result(row.stay_id, row.hour, end, test, "final", row.revision, record.value.decode())
            if sent.digest is not None:
                result.status = "corrected"
            self._outbox.add(result)

    def _is_recent(self, published_ms: int, end: datetime, for_seconds: float) -> bool:
        """At go-live, a patient who was admitted weeks ago gets a new row for each hour since."""
        first_ms = self._outbox.first_start_ms
        oldest = max(first_ms / 1000 - _ALERT_SECONDS, time.time() - for_seconds)
        return published_ms >= first_ms and end.timestamp() > oldest

    def _history(self, stay_id: str) -> History:
        if stay_id not in self._histories:
            history = History()
            for record in self._store.risk.of_stay(stay_id):
                with suppress(ValueError):
                    _apply(history, *read_row(record.value), record)
            self._histories[stay_id] = history
        return self._histories[stay_id]

    def _look_for_alert(self, stay_id: str) -> None:
        hours = self._history(stay_id).hours()
        alert = current_alert(hours, self._limits) if hours and not hours[-1].test else None
        if alert is None and stay_id in self._without_alert:  # which saves reading what was sent
            return
        stay = self._outbox.stay(stay_id)
        if alert is None:
            self._without_alert.add(stay_id)
        else:
            self._without_alert.discard(stay_id)
        if alert and is_news(alert, stay.alert):
            kept = _kept(next(hour for hour in hours if hour.hour == alert.hour))
            if not self._is_recent(kept.published_ms, kept.window_end, _ALERT_SECONDS):
                return
            stay.alerts += 1
            self._outbox.add(
                Result(stay_id, alert.hour, kept.window_end, False, revision=stay.alerts, alert=alert)
            )
        if alert != stay.alert:
            stay.alert = alert
            self._outbox.set_stay(stay_id, stay)

    def update_alert(self, result: Result) -> bool:
        """Give it the patient's present bed. Returns False if they have left, or it has waited too long."""
        hours = self._history(result.stay_id).hours()
        if not hours or hours[-1].discharged:
            return False
        newest = _kept(hours[-1])
        result.ward, result.bed = newest.ward, newest.bed
        return result.window_end.timestamp() > time.time() - _ALERT_SECONDS

    def forget_old(self, now: float) -> None:
        kept = self._histories.items()
        self._histories = {stay_id: one for stay_id, one in kept if one.published > now - _ALERT_SECONDS}
        self._without_alert &= self._histories.keys()


class _Kept(NamedTuple):
    """What an hour of a `History` keeps in place of its whole record."""

    published_ms: int
    window_end: datetime
    ward: str | None
    bed: str | None


def _apply(history: History, row: RiskRow, fields: Mapping[str, Any], record: StoredRecord) -> None:
    kept = orjson.dumps([record.time_ms, row.window_end, row.ward, row.bed])
    history.apply(row, fields, kept, record.time_ms / 1000)


def _kept(hour: Hour) -> _Kept:
    published_ms, end, ward, bed = orjson.loads(hour.record)
    return _Kept(published_ms, datetime.fromisoformat(end), ward, bed)
