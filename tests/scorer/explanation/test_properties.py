"""An explanation agrees with its row, and its deciding readings alone give the same points."""

import random
from dataclasses import fields, replace
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest

from coefficients.model.file import load_model
from coefficients.model.model import Model, Recalibration
from scorer.explanation import explain_stay
from scorer.explanation.explaining import NOT_ADDITIVE
from scorer.io.options import ReadOptions
from scorer.rows.risk_row import counted
from scorer.rows.scoring import plan_for, scored_rows
from scorer.sources import read_source
from scorer.sources.origins import Origins, ReadingOrigin
from scorer.sources.validation import of_stays
from tests.support.implied import assert_implies_its_subscores
from tests.support.stored_models import VERSIONS
from tests.windows.awkward import awkward_ward
from tests.windows.building import checked
from windows.catalogue import BY_NUMBER
from windows.engine import hours_of
from windows.log import code_mask
from windows.logistic import to_risk
from windows.plan import Plan
from windows.refusals import ORGAN_CODES
from windows.rules import Rules
from windows.series import Moments
from windows.sofa import FINDINGS, deciding

MODEL = load_model()
FRAME = code_mask(["admit", "age"])


def numbered(events):
    """The events, each with its position as its origin."""
    origins = Origins()
    numbers = origins.add([ReadingOrigin(str(position), "", "", "", "") for position in range(len(events))])
    return replace(events, origin=numbers), origins


def positions(readings):
    return [int(reading.origin) for reading in readings if reading.origin]


def finding_from(events, organ, plan, window_end):
    end = Moments(np.zeros(1, np.int64), np.array([round(window_end.timestamp() * 1000)]))
    found = deciding(FINDINGS[organ](hours_of(events, plan).asked_at(end)))
    return found.points[0], None if np.isnan(found.value[0]) else found.value[0]


def assert_explains(events, plan, row):
    events, origins = numbered(events)
    explained = explain_stay(events, plan, MODEL, row["hour"], origins)
    assert (explained.sofa, explained.window_end) == (row["sofa"], row["window_end"])
    assert (explained.risk and explained.risk.risk) == row["risk"]
    assert explained.to_dict()["hour"] == row["hour"] and "nan" not in explained.to_text().lower().split()
    end = explained.window_end.timestamp() * 1000
    in_window = (events.time > explained.window_start.timestamp() * 1000) & (events.time <= end)
    for organ in explained.organs:
        assert organ.points == row[organ.organ]
        found = counted(row, organ.organ)
        assert (organ.by, organ.value, organ.time) == (found[:3] if found else (None, None, None))
        if organ.points is None:
            continue
        listed = positions([*organ.deciding, *organ.others, *organ.ignored])
        assert len(listed) == len(set(listed))
        for position in np.flatnonzero(in_window & ~np.isnan(events.value)):
            code = BY_NUMBER[events.code[position]]
            if code.name in ORGAN_CODES[organ.organ] and code.name not in ("fio2", "oxygen_flow"):
                is_reading = code.kind == "measurement" and not code.monitor
                assert position in listed or not (
                    is_reading or (code.kind == "drug" and events.value[position])
                )
        # Parts of a GCS that are charted apart also form other assessments, once their neighbours are gone.
        times = {(one.note, one.time) for one in organ.deciding if one.code.startswith(("gcs", "ref"))}
        if found and len(times) == len(dict(times)):
            keep = FRAME[events.code]
            keep[positions(organ.deciding)] = True
            alone = finding_from(events.take(keep), organ.organ, plan, explained.window_end)
            assert alone == (organ.points, organ.value), explained.to_text()


def any_rules(rng):
    return Rules(**{setting.name: rng.choice(get_args(setting.type)) for setting in fields(Rules)})


@pytest.mark.parametrize("seed", range(16))
def test_synthetic_stays_under_any_rules(seed):
    rng = random.Random(seed)
    plan = Plan(any_rules(rng) if seed % 2 else Rules())
    sent = awkward_ward(seed, stays=1, hours=60, bursts=200)
    sent += [
        each | {"code": "spo2", "value": rng.choice([85, 92, 99])} for each in sent if each["code"] == "sbp"
    ]
    events = checked([each for each in sent if each["value"] != 15.9 or seed == 0])[0]
    rows = pa.concat_tables(scored_rows(events, plan, MODEL)).to_pylist()
    for row in rows:
        assert_implies_its_subscores(row)
    for row in rng.sample(rows, 4):
        assert_explains(events, plan, row)


@pytest.fixture(scope="module")
def demo(data):
    return read_source(data("mimic-iv-demo"), ReadOptions(codes=Plan().codes)).events


@pytest.mark.parametrize("rules", ["standard", "mimic-code"])
def test_real_stays(demo, rules):
    plan = Plan(Rules.parse(rules))
    rows = pa.concat_tables(scored_rows(demo, plan, MODEL)).to_pylist()
    for row in rows:
        assert_implies_its_subscores(row)
    no_better_before = [row for row in rows if (row["stay_id"], row["hour"]) == ("38430513", 14)]
    for row in random.Random(rules).sample(rows, 25) + no_better_before:
        assert_explains(of_stays(demo, frozenset([row["stay_id"]])), plan, row)


@pytest.mark.parametrize("name", ["msofa", "plus", *(path for path in VERSIONS if path.stem != "site-table")])
def test_the_terms_of_every_kind_of_model_add_up_to_the_risk(demo, name):
    events, stored = of_stays(demo, frozenset(["32587226"])), load_model(name)
    text = stored.model_dump_json().replace('"x0"', '"creatinine"').replace('"x1"', '"map"')
    stored = Model.model_validate_json(text)  # the developed ones are of a table with made-up columns
    later = Recalibration(intercept=0.3, slope=0.8, later={30: (-0.2, 1.1)})
    for model in (stored, stored.changed(recalibration=later)):
        if model.predictor.published_score == "pim2":  # which only a child has
            events = replace(events, value=np.where(code_mask(["age"])[events.code], 5, events.value))
        plan = plan_for(model)
        risks = pa.concat_tables(scored_rows(events, plan, model))["risk"].to_pylist()
        explained = explain_stay(events, plan, model, 37)
        risk = explained.risk
        total = risk.baseline + sum(term.log_odds for term in risk.terms)
        assert to_risk(np.array(total)) == pytest.approx(risks[37], abs=1e-6)
        rest = sum(term.log_odds for term in risk.terms if term.variable == NOT_ADDITIVE)
        assert abs(rest) <= {"ga-net": np.inf, "plus": 0.1, "full": 0.1}.get(model.kind, 0)
        assert f"{risk.risk:.1%}" in explained.to_text() or not 0.001 <= risk.risk <= 0.999
