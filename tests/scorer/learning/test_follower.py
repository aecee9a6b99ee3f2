"""The learner's reading of the risk topic, on rows that the real engine and encoder made."""

import json
import random
import struct
import time
from dataclasses import replace
from pathlib import Path

import pytest

from coefficients.model.file import load_model
from coefficients.refit.stays import FollowedStay, is_kept
from scorer.events.messages import decode
from scorer.io.json import encode
from scorer.learning.follower import Follower
from scorer.learning.lineage import Pin, Promotion, Started
from scorer.learning.store import Progress, StoredStay
from scorer.rows.scoring import scored_rows
from tests.support.workers import event
from windows.plan import Plan

INPUTS = ["icu_type", "map", "sex", "ventilated"]
DIED = {"icu": True, "hospital": True}  # though no hospital_outcome was sent


def rows(revision, leaves=30.5, outcome="dead", pressure=60, hospital=None, test=False):
    events = [event("A", 0, "admit", patient_id="P", test=test, unrecorded=["ventilation", "lactate"])]
    events += [event("A", 0, "sex", "male"), event("A", 0, "icu_type", "medical")]
    events += [event("A", hour, "map", pressure) for hour in (0, 20)]
    events += [event("A", leaves, "discharge" if outcome else "tick", outcome)]
    events += [event("A", 500, "hospital_outcome", hospital)] * bool(hospital)
    checked = decode([message.value for message in events], None).events
    (table,) = scored_rows(checked, Plan(features=("sex", "icu_type")), load_model())
    found = [json.loads(line) | {"closed": True, "revision": revision} for line in encode(table)]
    found[-1]["closed"] = bool(outcome)
    return found


def follow(*batches, learn_from_test=False, monitor_only=False):
    follower = Follower(INPUTS, learn_from_test, monitor_only)
    for batch in batches:
        follower.read(json.dumps(row).encode() for row in batch)
    assert not follower.unreadable
    return follower.stays.get("A")


def withdrawn(revision, *hours):
    return [{"stay_id": "A", "hour": hour, "revision": revision, "withdrawn": True} for hour in hours]


def test_a_stay_keeps_some_hours_that_end_by_its_discharge():
    for leaves in (28.5, 29.5, 30.5):
        stay = follow(first := rows(1, leaves))
        assert list(stay.inputs) == [hour for hour in range(int(leaves) + 1) if is_kept("A", hour)]
    assert (stay.patient_id, stay.died, stay.unrecorded) == ("P", DIED, ("ventilation",))
    assert stay.first_day_risk == (first[24]["risk"], "hospital")
    assert set(stay.inputs.values()) == {struct.pack("<4f", 3, 60, 1, 0)}


def test_the_highest_revision_wins_however_often_rows_are_read():
    old, new = rows(1), rows(2, pressure=50, outcome="alive")
    assert follow(old, new, old) == follow(new, old, new) == follow(new)


def test_a_late_discharge_and_a_cancelled_one():
    running, ended = rows(1, 40, outcome=None), rows(2, 30)
    gone = withdrawn(2, *range(31, 41))
    for stay in (follow(running, gone, ended[30:]), follow(running, ended[30:], gone)):
        assert (stay.hours, stay.died, stay.inputs) == (30, DIED, follow(ended).inputs)
    reopened = follow(ended, rows(3, 30, outcome=None)[30:])
    assert (reopened.discharged, reopened.died) == (False, {})
    assert follow(running, withdrawn(2, *range(41))) is None


def test_a_hospital_outcome_joins_later():
    assert follow(rows(1, outcome="alive"), rows(2, outcome="alive", hospital="dead")[-1:]).died == {
        "icu": False,
        "hospital": True,
    }


def test_test_stays_and_stays_met_midway_are_passed_over():
    assert follow(rows(1, test=True)) is None
    assert follow(rows(1, test=True), learn_from_test=True)
    assert follow(rows(1)[5:]) is None


@pytest.mark.filterwarnings("error")
def test_damaged_rows_never_stop_it_or_spoil_what_it_stores():
    chance, good, follower = random.Random(0), rows(1), Follower(INPUTS, False)
    for revision in range(4000):
        row = chance.choice([good[0], good[24], good[-1], *good]) | {"revision": revision}
        row[chance.choice(list(row))] = chance.choice([None, "x", -1, 1e300, 10**19, [], [1], {}, True, 0.5])
        value = json.dumps(row).encode()
        follower.read([chance.choice([value, value, value, value[:-9], None, b"[]"])])
        for stay in follower.stays.values():
            assert 0 <= stay.hours <= 24_001
            StoredStay.model_validate_json(StoredStay(stay=stay).model_dump_json())
    assert 2000 < follower.unreadable < 3500


def test_stored_records_of_format_1_read_back_the_same():
    stored = json.loads((Path(__file__).parent / "stored" / "records-1.json").read_text())
    for kind in (StoredStay, Progress, Started, Pin, Promotion):
        record = kind.model_validate_json(json.dumps(stored[kind.__name__]))
        assert record.model_dump(mode="json", exclude_unset=True) == stored[kind.__name__]
    stay = StoredStay.model_validate_json(json.dumps(stored["StoredStay"])).stay
    assert stay.inputs == follow(rows(1)).inputs


def test_monitoring_keeps_no_values_and_no_patient_but_spares_what_a_refit_has_used():
    whole, monitored = follow(rows(1)), follow(rows(1), monitor_only=True)
    assert monitored == replace(whole, patient_id="A", inputs={}) != whole
    used = replace(whole, stay_id="B", age=70, judged=True)
    follower = Follower(INPUTS, False, monitor_only=True)
    follower.resume({"A": replace(whole, age=70), "B": replace(used)})
    assert follower.stays == {"A": replace(monitored, age=18), "B": used}
    assert follower.changed == {"A"}


def test_old_stays_expire_but_not_because_a_row_is_dated_in_the_future():
    follower, now = Follower(INPUTS, False), int(time.time()) // 3600
    days_ago = {"old": 102, "long": 150, "new": 99}
    follower.resume({name: FollowedStay(name, name, now - 24 * days) for name, days in days_ago.items()})
    follower.stays["long"].hours, follower.now = 24 * 60, now + 24 * 36_500
    follower.expire(100)
    assert (list(follower.stays), follower.changed) == (["long", "new"], {"old"})
