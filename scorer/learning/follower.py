"""Gathers the risk topic's rows into stays to learn from."""

import math
import struct
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import orjson

from coefficients.fitting.cases import codes_behind
from coefficients.model.model import FIRST_DAY, LABEL_COLUMNS
from coefficients.refit.review import SETTLED_STAYS_KEPT
from coefficients.refit.stays import FollowedStay, is_kept
from windows.arrays import HOUR, SECOND
from windows.catalogue import CATALOGUE
from windows.limits import LONGEST_STAY

MOST_STAYS = SETTLED_STAYS_KEPT + 20_000  # beyond it, new stays are passed over until some have settled


class Follower:
    """A stay is followed only if seen from its hour 0, since those met midway are mostly long ones."""

    def __init__(self, inputs: Sequence[str], learn_from_test: bool) -> None:
        self.stays: dict[str, FollowedStay] = {}
        self.changed: set[str] = set()  # since the caller last cleared it
        self.now = 0  # the end of the latest row, in hours since 1970
        self.outcomes = 0  # how many were read
        self.unreadable = 0
        self._inputs, self._learn_from_test = inputs, learn_from_test
        self._codes = {code for name in inputs for code in codes_behind(name)}
        self._pack = struct.Struct(f"<{len(inputs)}f").pack

    def read(self, records: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Takes keys and values. Reading one again, or an older revision, changes nothing."""
        for key, value in records:
            if value and b'"closed":false' in value and b'"discharged":false' in value:
                # Most rows are of open hours. They matter only if they take back a discharge.
                stay = self.stays.get((key or b"").decode(errors="replace"))
                if stay is None or not stay.discharged:
                    continue
            try:
                self._take(orjson.loads(value or b""))
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError, struct.error):
                self.unreadable += 1

    def forget(self, stays: Iterable[FollowedStay]) -> None:
        for stay in stays:
            del self.stays[stay.stay_id]
            self.changed.add(stay.stay_id)

    def _take(self, row: dict[str, Any]) -> None:
        stay_id, hour, revision = str(row["stay_id"]), int(row["hour"]), int(row["revision"])
        if not 0 <= hour <= LONGEST_STAY // HOUR + 1:
            raise ValueError("no stay has this hour")
        stay = self.stays.get(stay_id)
        if stay is None:
            if hour or row.get("withdrawn") or (row["test"] and not self._learn_from_test):
                return
            if len(self.stays) >= MOST_STAYS:
                self.now = max(self.now, _end(row))
                return
            stay = self.stays[stay_id] = FollowedStay(stay_id, stay_id, admitted=_end(row))
        if row.get("withdrawn") and not hour and revision >= stay.revision:
            self.forget([stay])
            return
        if revision >= stay.revision and (hour >= stay.hours or row.get("discharged")):
            self._move_on(stay, hour, row)
            stay.revision = revision
            self.changed.add(stay_id)
        if (hour == FIRST_DAY or is_kept(stay_id, hour)) and revision >= stay.revisions.get(hour, 0):
            self._keep(stay, hour, row)
            stay.revisions[hour] = revision
            self.changed.add(stay_id)

    def _move_on(self, stay: FollowedStay, hour: int, row: dict[str, Any]) -> None:
        """Takes in what the stay's newest row says of the stay."""
        if row.get("withdrawn"):
            if hour == stay.hours:
                stay.discharged, stay.died = False, {}
            return
        end = _end(row)
        self.now = max(self.now, end)
        stay.admitted, stay.hours = end - hour, hour
        stay.patient_id = str(row["patient_id"] or stay.stay_id)
        stay.age = None if row["age"] is None else int(row["age"])
        stay.septic = bool(row["sepsis3"])
        stay.unrecorded = tuple(sorted(self._codes.intersection(row["unrecorded"] or ())))
        died = {outcome: row[name] == "dead" for outcome, name in LABEL_COLUMNS.items() if row[name]}
        if died.get("icu"):  # a site may report hospital outcomes only of its wards
            died.setdefault("hospital", True)
        if row["discharged"] and (died != stay.died or not stay.discharged):
            self.outcomes += 1
            if "hospital" in died and not (stay.discharged and "hospital" in stay.died):
                stay.hospital_outcome_after = (self.now if stay.discharged else end) - stay.admitted
        if "hospital" not in died:
            stay.hospital_outcome_after = 0
        stay.discharged, stay.died = bool(row["discharged"]), died

    def _keep(self, stay: FollowedStay, hour: int, row: dict[str, Any]) -> None:
        usable = row.get("risk") is not None and (
            datetime.fromisoformat(row["discharge_time"]) >= datetime.fromisoformat(row["window_end"])
            if row["discharged"]
            else row["closed"]
        )
        if hour == FIRST_DAY:
            judged = usable and 0 < row["risk"] < 1 and row["risk_of"] in LABEL_COLUMNS
            stay.first_day_risk = (float(row["risk"]), row["risk_of"]) if judged else None
        stay.inputs.pop(hour, None)
        # Rows from before a change of `--model` may lack an input.
        if usable and is_kept(stay.stay_id, hour) and all(name in row for name in self._inputs):
            values = (row[name] for name in self._inputs)
            stay.inputs[hour] = self._pack(
                *(_number(name, value) for name, value in zip(self._inputs, values, strict=True))
            )


def _number(name: str, value: float | str | None) -> float:
    if isinstance(value, str):
        return CATALOGUE[name].words[value]
    return math.nan if value is None else value


def _end(row: dict[str, Any]) -> int:
    return int(datetime.fromisoformat(row["window_end"]).timestamp()) * SECOND // HOUR
