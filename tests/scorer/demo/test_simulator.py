from datetime import UTC, datetime

import orjson
import pandas as pd
import pytest

import scorer
from scorer.demo.patient import HOUR
from scorer.demo.simulator import SimulatedWard
from scorer.events.messages import decode

START = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def events():
    return list(SimulatedWard(20, 1, START).events_until(START + 200 * HOUR))


def test_the_seed_alone_decides_the_events():
    def played(seed, step):
        ward = SimulatedWard(3, seed, START)
        return [one for hour in range(0, 121, step) for one in ward.events_until(START + hour * HOUR)]

    assert played(1, 1) == played(1, 60) != played(2, 60)


def test_every_event_is_usable_and_every_stay_opens_as_a_test(events):
    assert decode(list(map(orjson.dumps, events)), None).rejects == []
    firsts = {event["stay_id"]: event for event in reversed(events)}
    assert all(
        first["code"] == "admit" and first["test"] and "SYNTH" in name for name, first in firsts.items()
    )


def test_no_bed_holds_two_patients_and_labs_come_late(events):
    beds, newest, lateness = {}, {}, []
    for event in events:
        stay_id = event["stay_id"]
        if event["code"] == "admit":
            assert event["bed"] not in beds.values()
            beds[stay_id] = event["bed"]
        elif event["code"] == "discharge":
            del beds[stay_id]
        newest[stay_id] = max(newest.get(stay_id, event["time"]), event["time"])
        lateness.append(newest[stay_id] - event["time"])
    assert 6 * HOUR < max(lateness) < 48 * HOUR


@pytest.mark.filterwarnings("ignore:.*never yields epinephrine")
def test_the_courses_score_as_their_stories_say(events, tmp_path):
    (tmp_path / "ward.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    rows = scorer.score(tmp_path / "ward.jsonl")
    last = rows[rows.outcome.notna()].set_index("outcome")
    assert last.sofa["dead"].min() >= 15 > 6 >= last.sofa["alive"].max()
    assert last.risk["dead"].min() > last.risk["alive"].max()
    assert 0.03 < (last.index == "dead").mean() < 0.25
    assert (rows[["respiration", "cardiovascular", "renal", "liver"]].max() == 4).all()
    marks = pd.concat(
        [rows[["sepsis3", "stale", "cns_carried", "unscored_support"]], rows.sofa.isna()], axis=1
    )
    assert marks.any().all()
