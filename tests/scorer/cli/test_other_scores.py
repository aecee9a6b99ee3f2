"""The scores as users meet them: in commands, on the topic, as gauges and on the stay's page."""

import json
import time
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from scipy.special import expit

from coefficients.model.file import load_model
from coefficients.model.model import Model
from coefficients.model.published import Published
from scorer.events.messages import encode
from scorer.replay.pipeline import Pipeline
from scorer.replay.player import play
from scorer.replay.schedule import schedule
from scorer.ward.page import WardPage
from tests.support.browser import browser, tab  # noqa: F401
from tests.support.commands import figures, msofa, undrawn  # noqa: F401
from tests.support.model_files import save_model
from tests.support.waiting import until
from tests.windows.building import checked, event
from tests.windows.scores.bedside import charted
from tests.windows.scores.crowding import MADE_UP_TABLE
from tests.windows.scores.simulated_picu import INTERCEPT, SLOPE, simulated_picu
from tests.windows.scores.test_a2best2 import PATIENT
from tests.windows.scores.test_adults import WELL
from tests.windows.scores.test_children import PIM3_EXAMPLE
from windows.scores import NAMES

# ruff: noqa: F811


def two_stays():
    adult = WELL | PATIENT | {"age": 70, "ventilation": "invasive", "fio2": 60, "plateau_pressure": 28}
    stays = {"adult": adult, "child": PIM3_EXAMPLE}
    events = [
        each | {"stay": stay}
        for stay, values in stays.items()
        for each in (event(0, "admit"), *charted(**values), *charted(26, sbp=90))
    ]
    return checked(events).events


def test_the_paediatric_study_recovers_a_known_miscalibration(msofa, figures, undrawn):
    simulated_picu().to_csv("picu.csv", index=False)
    msofa("evaluate", "picu.csv", "--scores", "pim2,pim,prism,prism3", "--out", "report.html")
    assert "1,809 stays of this source are marked as tests" in Path("report.html").read_text()
    scores = figures()["at_hour"]["scores"]
    assert list(scores) == ["pim2", "pim", "prism", "prism3"]
    assert all(score["auroc"]["value"] > 0.7 for score in scores.values())
    assert scores["pim2"]["calibration"]["hosmer_lemeshow_bands"]["p"] < 0.001
    assert scores["prism3"]["calibration"] is None

    msofa("recalibrate", "picu.csv", "--scores", "pim2", "--out", "c-pim2.json")
    line = load_model("c-pim2.json").recalibration
    assert (line.intercept, line.slope) == (pytest.approx(INTERCEPT, abs=0.3), pytest.approx(SLOPE, abs=0.1))


def test_a_sites_points_table_comes_from_the_command_line(msofa):
    Path("events.jsonl").write_bytes(b"\n".join(encode(two_stays())))
    Path("Our Points.toml").write_text(MADE_UP_TABLE, "utf-8-sig", newline="\r\n")
    msofa("score", "events.jsonl", "--scores", "qsofa, A2BEST2=Our Points.toml", "--out", "rows.csv")
    row = pd.read_csv("rows.csv").set_index(["stay_id", "hour"]).loc["adult", 26]
    assert (row.a2best2, row.a2best2_risk, row.qsofa) == (9.5, 0.574, 1)
    for scores, cause in {
        "a2best2=absent.toml": "the points table 'absent.toml' cannot be read",
        "a2best2=events.jsonl": "the points table of a2best2",
        "saps2=Our Points.toml": "saps2 takes no points table",
    }.items():
        assert cause in msofa("score", "events.jsonl", "--scores", scores, "--out", "rows.csv", status=2).last


def test_a_worker_shows_every_score_as_the_file_has_it(msofa, tab):
    events = two_stays()
    Path("events.jsonl").write_bytes(b"\n".join(encode(events)))
    Path("points.toml").write_text(MADE_UP_TABLE)
    model = Model(kind="c-pim2", outcome="icu", predictor=Published(score="pim2", reads="risk"))
    save_model(model.changed(recalibration={"intercept": 1, "slope": 2}), "c-pim2.json")
    options = ["--scores", ",".join([*NAMES, "a2best2=points.toml"]), "--model", "c-pim2.json"]
    msofa("score", "events.jsonl", *options, "--out", "rows.jsonl")
    rows = [row for row in map(json.loads, Path("rows.jsonl").read_text().splitlines()) if row["hour"] == 26]
    expected = {
        (f"msofa_{column}", row["stay_id"]): row[column]
        for row in rows
        for column in ("risk", *NAMES, *(f"{name}_risk" for name in NAMES))
        if row.get(column) is not None
    }
    assert {f"msofa_{name}" for name in NAMES} <= {gauge for gauge, _ in expected}
    assert expected["msofa_risk", "child"] == pytest.approx(expit(1 + 2 * 0.39052), abs=1e-4)

    with Pipeline(["--frozen", *options], port=0) as pipeline, WardPage(pipeline.kafka, 0) as page:
        planned = schedule(events, int(time.time() * 1000), beds=200)
        play(planned, pipeline.producer.publish, speed=None, progress=lambda done, total: pipeline.check())

        def gauges():
            families = text_string_to_metric_families(pipeline.worker.get("/metrics")[1])
            samples = (sample for family in families for sample in family.samples)
            return {(sample.name, sample.labels.get("stay_id")): sample.value for sample in samples}

        until(lambda: expected.items() <= gauges().items(), seconds=20)
        assert ("msofa_saps2", "child") not in gauges()
        tab.goto(page.url)
        tab.locator("[data-stay=adult]").click()
        expect(tab.locator("#scores tbody tr")).to_have_count(len(NAMES))
        expect(tab.locator("#scores")).to_contain_text("severity moderate")
