import pandas as pd
import pytest

import scorer
from coefficients.model.file import load_model
from coefficients.model.published import Published
from scorer.rows.scoring import plan_for
from tests.scorer.events.sample import CLEAN
from windows import engine
from windows.rules import Rules

pytestmark = pytest.mark.filterwarnings("ignore:.*never yields")


@pytest.mark.parametrize("reading", [{}, {"parse_dates": ["time", "until"]}, {"dtype_backend": "pyarrow"}])
def test_a_data_frame_gives_the_rows_of_its_file(reading):
    frame = pd.read_csv(CLEAN, dtype={"stay_id": str, "bed": str}, **reading)
    before = frame.copy()
    pd.testing.assert_frame_equal(scorer.score(frame), scorer.score(str(CLEAN)))
    pd.testing.assert_frame_equal(frame, before)


def test_python_callers_are_warned_of_rejects_and_told_of_bad_input():
    frame = pd.DataFrame({"stay_id": 17, "time": "2027-01-02 05:30", "code": "map", "value": [60, 7]})
    with pytest.warns(UserWarning, match="rejected 1 of 2"):
        rows = scorer.score(frame, timezone="Asia/Tokyo")
    assert rows[["stay_id", "sofa", "window_end"]].values.tolist() == [
        ["17", 1, pd.Timestamp("2027-01-01 21:00Z")]
    ]
    for given, options, cause in (
        (frame[:0], {}, "no events"),
        (frame.drop(columns="code"), {}, "no column code"),
        (frame, {"decimal": ","}, "point or comma"),
        (CLEAN, {"encoding": "zip"}, "unknown encoding"),
    ):
        with pytest.raises(scorer.UnusableInput, match=cause):
            scorer.score(given, **options)


def test_chunks_keep_their_order(monkeypatch):
    frame = pd.DataFrame(
        {"stay_id": range(30, 0, -1), "time": "2027-01-02 05:30", "code": "map", "value": range(60, 90)}
    )
    monkeypatch.setattr(engine, "CHUNK_EVENTS", 2)
    rows = scorer.score(frame)
    assert (rows["stay_id"].tolist(), rows["map"].tolist()) == (
        list(map(str, frame["stay_id"])),
        list(range(60, 90)),
    )


def test_other_rules_are_refused_only_where_they_change_the_inputs():
    assert plan_for(load_model(), "mimic-code").rules == Rules.parse("mimic-code")
    on_sofa = load_model().changed(predictor=Published(score="sofa", reads="points"))
    with pytest.raises(scorer.UnusableInput, match=r"fitted under --rules standard.*inputs sofa"):
        plan_for(on_sofa, "mimic-code")
