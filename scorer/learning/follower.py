"""Gathers the risk topic's rows into stays to learn from."""

import math
import struct
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from coefficients.fitting.cases import codes_behind
from coefficients.model.model import FIRST_DAY, LABEL_COLUMNS, SEPSIS_COHORT_AGE
from coefficients.refit.review import SETTLED_STAYS_KEPT
from coefficients.refit.stays import FollowedStay, is_kept
from scorer.rows.risk_row import RiskRow, read_row, supersedes
from windows.arrays import DAY, HOUR, SECOND
from windows.catalogue import CATALOGUE, UNKNOWN_DOSE
from windows.held import HELD_COLUMNS
from windows.limits import LONGEST_STAY

MOST_STAYS = SETTLED_STAYS_KEPT + 20_000  # above this, new stays are skipped until some have settled


class Follower:
    """Builds a `FollowedStay` from each stay's rows.

    It skips a stay whose hour 0 it has not seen: such stays are mostly long, and would bias the model.
    With `monitor_only`, it keeps no clinical values, no patient's id and no adult's age.
    """

    def __init__(self, inputs: Sequence[str], learn_from_test: bool, monitor_only: bool = False) -> None:
        self.stays: dict[str, FollowedStay] = {}
        self.changed: set[str] = set()  # since the caller last cleared it
        self.now = 0  # the end of the latest row, in hours since 1970
        self.outcomes = 0  # how many outcomes were read
        self.erasures = 0  # how many stays were erased
        self.unreadable = 0
        self._inputs, self._learn_from_test = inputs, learn_from_test
        self._monitor_only = monitor_only
        self._codes = {code for name in inputs for code in codes_behind(name)}
        self._pack = struct.Struct(f"<{len(inputs)}f").pack

    def resume(self, stays: dict[str, FollowedStay]) -> None:
        self.stays = stays
        for stay in stays.values():
            if self._strip(stay):
                self.changed.add(stay.stay_id)

    def read(self, records: Iterable[bytes | None]) -> None:
        """Take the topic's values. A repeated record, or one of an older revision, changes nothing."""
        for record in records:
            try:
                self._take(*read_row(record or b""))
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError, struct.error):
                self.unreadable += 1

    def forget(self, stays: Iterable[FollowedStay]) -> None:
        for stay in stays:
            del self.stays[stay.stay_id]
            self.changed.add(stay.stay_id)

    def expire(self, days: int) -> None:
        """Forget the stays whose last row is over `days` old. A row dated in the future ages no stay."""
        now = min(self.now, int(time.time()) * SECOND // HOUR)
        oldest = now - days * DAY // HOUR
        self.forget([stay for stay in self.stays.values() if stay.admitted + stay.hours < oldest])

    def _strip(self, stay: FollowedStay) -> bool:
        """Drop what monitoring does not need, and return whether the stay changed.

        A stay that a refit has used stays whole, so that freezing for a week does not undo years of learning.
        """
        if not self._monitor_only or stay.judged:
            return False
        before = stay.patient_id, stay.age, stay.inputs
        stay.patient_id, stay.inputs = stay.stay_id, {}
        stay.age = stay.age and min(stay.age, SEPSIS_COHORT_AGE)
        return before != (stay.patient_id, stay.age, stay.inputs)

    def _take(self, row: RiskRow, fields: dict[str, Any]) -> None:
        stay_id, hour, revision = row.stay_id, row.hour, row.revision
        if hour > LONGEST_STAY // HOUR + 1:
            raise ValueError("no stay has this hour")
        stay = self.stays.get(stay_id)
        if fields.get("erased"):
            self.erasures += 1
            self.forget([stay] if stay else [])
            return
        if not (row.closed or row.discharged or row.withdrawn or (stay and stay.discharged)):
            return  # an open hour matters only if it takes back a discharge
        if stay is None:
            if hour or row.withdrawn or (row.test and not self._learn_from_test):
                return
            if len(self.stays) >= MOST_STAYS:
                self.now = max(self.now, _end_hour(row))
                return
            stay = self.stays[stay_id] = FollowedStay(stay_id, stay_id, admitted=_end_hour(row))
        if supersedes(revision, stay.revision):
            if row.withdrawn and not hour:
                self.forget([stay])
                return
            if hour >= stay.hours or row.discharged:
                self._update_stay(stay, row, fields)
                stay.revision = revision
                self.changed.add(stay_id)
        if (hour == FIRST_DAY or is_kept(stay_id, hour)) and supersedes(
            revision, stay.revisions.get(hour, 0)
        ):
            self._keep_hour(stay, row, fields)
            stay.revisions[hour] = revision
            self.changed.add(stay_id)
        self._strip(stay)

    def _update_stay(self, stay: FollowedStay, row: RiskRow, fields: dict[str, Any]) -> None:
        """Copy the patient's details and the outcome from the stay's newest row."""
        if row.withdrawn:
            if row.hour == stay.hours:
                stay.discharged, stay.died = False, {}
            return
        end = _end_hour(row)
        self.now = max(self.now, end)
        stay.admitted, stay.hours = end - row.hour, row.hour
        stay.patient_id = str(fields["patient_id"] or stay.stay_id)
        stay.age = None if fields["age"] is None else int(fields["age"])
        stay.septic = bool(row.sepsis3)
        stay.unrecorded = tuple(sorted(self._codes.intersection(fields["unrecorded"] or ())))
        died = {outcome: fields[name] == "dead" for outcome, name in LABEL_COLUMNS.items() if fields[name]}
        if died.get("icu"):  # a site may send no hospital outcome for a death in the ICU
            died.setdefault("hospital", True)
        if row.discharged and (died != stay.died or not stay.discharged):
            self.outcomes += 1
            if "hospital" in died and not (stay.discharged and "hospital" in stay.died):
                stay.hospital_outcome_after = (self.now if stay.discharged else end) - stay.admitted
        if "hospital" not in died:
            stay.hospital_outcome_after = 0
        stay.discharged, stay.died = bool(row.discharged), died

    def _keep_hour(self, stay: FollowedStay, row: RiskRow, fields: dict[str, Any]) -> None:
        """Keep the inputs of an hour that has a risk and that ended while the patient was in the unit."""
        hour = row.hour
        usable = row.risk is not None and (
            row.window_end and datetime.fromisoformat(fields["discharge_time"]) >= row.window_end
            if row.discharged
            else row.closed
        )
        if hour == FIRST_DAY:
            monitored = usable and row.risk not in (0, 1) and row.risk_of in LABEL_COLUMNS
            stay.first_day_risk = (float(fields["risk"]), fields["risk_of"]) if monitored else None
        stay.inputs.pop(hour, None)
        # Rows from before a change of `--model` may lack an input.
        if usable and is_kept(stay.stay_id, hour) and all(name in fields for name in self._inputs):
            stay.inputs[hour] = self._pack(*[_input(fields, name) for name in self._inputs])


def _input(row: dict[str, Any], name: str) -> float:
    """The value that the model read."""
    held = row.get(HELD_COLUMNS[name]) if name in HELD_COLUMNS else None
    value: float | str | None = row[name] if held is None else held
    if isinstance(value, str):
        return CATALOGUE[name].words[value]
    return math.nan if value is None or held == UNKNOWN_DOSE else value


def _end_hour(row: RiskRow) -> int:
    """The end of the row's window, in hours since 1970."""
    assert row.window_end
    return int(row.window_end.timestamp()) * SECOND // HOUR
