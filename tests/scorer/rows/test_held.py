"""A lost feed is no recovery, on every path by which a model reads a stay. All patients are synthetic."""

import json
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from coefficients.fitting.inputs import FULL
from coefficients.model.file import load_model
from coefficients.refit.stays import is_kept
from coefficients.statistics.study import MODEL
from scorer.io.json import encode
from scorer.io.options import ReadOptions
from scorer.io.output import write_tables
from scorer.learning.follower import Follower
from scorer.rows.scoring import plan_for, scored_rows
from scorer.studies.loading import load_study
from scorer.studies.request import StudyRequest
from scorer.studies.training import label_table
from scorer.worker.gauges import StayGauges
from tests.windows.building import checked, event, file_rows, row_at
from tests.windows.live.feeding import Feed
from windows.engine import rows_of
from windows.held import HELD_COLUMNS
from windows.plan import Plan

LOST = 30
SICK = {"pao2": 60, "fio2": 70, "platelets": 30, "bilirubin": 8, "creatinine": 4, "urine": 15, "gcs": 6}


def lost_feed(seed=0, hours=LOST + 100):
    """Noisy readings of a sick patient until `LOST`, and a steady MAP throughout."""
    rng = random.Random(seed)
    events = [event(0, "admit"), *(event(hour, "map", 62) for hour in range(hours + 1))]
    for code, value in (SICK | {"heart_rate": 120, "lactate": 5}).items():
        for hour in range(LOST, 0, -rng.choice([1, 2, 6])):
            unit = "mmol/L" if code == "lactate" else None
            events.append(event(hour - rng.random() / 2, code, round(value * rng.uniform(0.7, 1.3)), unit))
    return events


def scored(events, model):
    return pa.concat_tables(scored_rows(checked(events)[0], plan_for(model), model))


def as_read(row, name):
    held = row.get(f"{name}_held")
    return row[name] if held is None else held


@pytest.mark.parametrize("seed", range(3))
def test_with_only_the_monitor_left_no_input_changes_for_four_days(seed):
    rows = file_rows(lost_feed(seed), Plan(features=FULL))
    for hour in range(LOST, LOST + 96):
        for name in FULL:
            assert as_read(rows["A", hour], name) == as_read(rows["A", LOST], name), (hour, name)
    assert rows["A", LOST]["held"] == []
    assert {*SICK, "lactate", "heart_rate"} <= set(rows["A", LOST + 24]["held"])
    assert (rows["A", LOST + 24]["gcs"], rows["A", LOST + 24]["sofa"]) == (None, 1)
    assert (rows["A", LOST + 96]["held"], rows["A", LOST + 96]["gcs_last_48h"]) == ([], None)


@pytest.mark.parametrize("starter", ["msofa", "plus"])
def test_the_risk_is_that_of_the_patient_as_last_seen(starter):
    model = load_model(starter)
    rows = scored(lost_feed(hours=LOST + 95), model).to_pandas()[LOST:]
    last_seen = {name: np.full(len(rows), rows[name].iloc[0], float) for name in model.inputs}
    assert rows["risk"].tolist() == model.predict(last_seen | {"hour": rows["hour"]}).risk.tolist()
    assert rows["risk"].tolist() == model.predict(rows).risk.tolist()


def test_while_charting_goes_on_the_last_value_is_held_and_not_the_worst():
    labs = [event(1, "creatinine", 4), event(10, "creatinine", 3)]
    for code, value, later in (("gcs", 15, 3), ("map", 80, 4)):
        rows = file_rows([event(0, "admit"), *labs, *(event(hour, code, value) for hour in range(110))])
        read = [as_read(rows["A", hour], "creatinine") for hour in (0, 24, 25, 40, 105, 106)]
        assert read == [None, 4, later, later, later, None]
    assert row_at(50, *labs, event(50, "creatinine", 1))["held"] == []


@pytest.mark.parametrize("starter", ["msofa", "plus"])
@pytest.mark.parametrize(("dose", "held"), [(0.4, 0.4), ("unknown", -1)])
def test_a_lapsed_rate_is_held_as_if_it_still_ran(starter, dose, held):
    def rows(*drug):
        events = [event(0, "admit"), *(event(hour, "map", 75) for hour in range(100)), *drug]
        return scored(events, load_model(starter)).to_pandas()

    rate = event(1, "norepinephrine", dose)
    lapsed, running = rows(rate), rows(event(1, "norepinephrine", dose, until=200))
    assert lapsed["risk"][:97].tolist() == running["risk"][:97].tolist()
    assert lapsed["risk"][97:].tolist() == rows()["risk"][97:].tolist()
    row = lapsed.iloc[60]
    assert (row["norepinephrine"], row["norepinephrine_held"], row["cardiovascular"]) == (0, held, 0)
    assert list(row["held"]) == list(row["lapsed"]) == ["norepinephrine"]
    assert rows(rate, event(55, "norepinephrine", 0))["risk"][60] == rows()["risk"][60]


def test_a_developed_models_plan_holds_nothing():
    row = file_rows(lost_feed(), Plan(features=("gcs_last",), holds=False))["A", LOST + 24]
    assert (row["held"], row["gcs_held"], row["gcs_last"]) == ([], None, None)


def test_without_any_organ_there_is_no_sofa_and_no_risk():
    (row,) = scored([event(0, "admit"), event(0, "heart_rate", 80)], load_model()).to_pylist()
    assert (row["sofa"], row["risk"], row["stale"]) == (None, None, False)


def test_the_stream_holds_the_same_values_after_trimming():
    plan, feed_lost = Plan(features=FULL), 200
    events = [each | {"time": each["time"] + feed_lost * 3_600_000} for each in lost_feed(hours=330)[1:]]
    events = sorted([event(0, "admit"), event(1, "map", 70), *events], key=lambda each: each["time"])
    events[2:2] = [event(hour, "map", 70) for hour in range(20, feed_lost, 20)]
    feed = Feed(plan)
    for start in range(0, len(events), 12):
        hour = (events[start]["time"] - events[0]["time"]) / 3_600_000
        feed.send(*events[start : start + 12], arrived=hour)
        feed.advance(hour)
        if events[start]["time"] > event(feed_lost + LOST + 205, "map")["time"]:  # revises the oldest rows
            assert feed.send(event(hour - 190, "culture"), arrived=hour) == []
    assert feed.send(event(feed_lost, "culture"), arrived=hour) == ["too_late"]  # so it was trimmed
    assert feed.rows() == file_rows(feed.accepted, plan)


def test_training_the_learner_and_the_gauges_read_what_the_model_read():
    model, events = load_model(), [*lost_feed(hours=70), event(70, "discharge", "dead")]
    table = scored(events, model)
    rows = table.to_pylist()
    labelled = label_table(table.to_pandas(), "rows")
    assert labelled["gcs"].tolist()[LOST:] == [rows[LOST]["gcs"]] * (71 - LOST)

    follower, more = Follower(list(HELD_COLUMNS), learn_from_test=False), {"closed": True, "revision": 1}
    follower.read(json.dumps(json.loads(line) | more).encode() for line in encode(table))
    hour = next(hour for hour in range(LOST + 24, 70) if is_kept("A", hour))
    assert follower.stays["A"].inputs[hour] == struct.pack("<12f", *map(rows[LOST].get, HELD_COLUMNS))

    gauges, newest = StayGauges(), rows_of(checked(events)[0], Plan()).take(slice(70, None))
    newest.add("model_key", np.zeros(1))
    gauges.update(newest, [], {0: model})
    assert f'msofa_risk{{stay_id="A"}} {rows[70]["risk"]}'.encode() in gauges.render()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_saved_rows_give_another_model_the_held_values_too(suffix, tmp_path):
    events, other = [*lost_feed(hours=70), event(70, "discharge", "dead")], load_model().changed(kind="other")
    table, path = scored(events, load_model()), tmp_path / f"rows.{suffix}"
    write_tables([table], path)
    study = load_study(StudyRequest(path, ReadOptions(), model=other, outcome="icu")).study
    assert study.scores[MODEL].values == pytest.approx(table["risk"].to_numpy(), abs=1e-5)
