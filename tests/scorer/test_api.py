import inspect
import pkgutil
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer

import scorer
from coefficients.model.file import load_model
from coefficients.model.published import Published
from scorer.api.call import ReadKeywords, as_frame
from scorer.cli.main import app
from scorer.rows.scoring import plan_for
from tests.scorer.events.sample import CLEAN
from tests.support.commands import few_refits, msofa, undrawn  # noqa: F401
from tests.support.paths import ROOT
from tests.support.synthetic_patients import adult_events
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


def test_importing_the_package_loads_no_library_and_hides_no_call():
    check = "import scorer, sys; assert not {'numpy', 'pandas', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True, cwd=ROOT)
    assert not set(scorer.__all__) & {module.name for module in pkgutil.iter_modules(scorer.__path__)}


@pytest.mark.parametrize("name", ["score", "stays", "events", "fit", "evaluate"])
def test_a_call_takes_the_options_of_its_command(name):
    call = getattr(scorer, "read_events" if name == "events" else name)
    options = {option.name for option in typer.main.get_command(app).commands[name].params}
    keywords = {*inspect.signature(call).parameters, *ReadKeywords.__annotations__}
    assert options - keywords <= {"out", "rejects", "sources", "data"}


@pytest.mark.parametrize(("command", "call"), [("stays", "stays"), ("events", "read_events")])
def test_a_call_gives_the_table_of_its_command_from_any_kind_of_table(msofa, tmp_path, command, call):  # noqa: F811
    msofa(command, CLEAN, "--out", "out.parquet")
    written = as_frame(pq.read_table(tmp_path / "out.parquet"))
    events = scorer.read_events(CLEAN)

    class Stream:  # as polars and others offer it
        __arrow_c_stream__ = staticmethod(pa.table(events).__arrow_c_stream__)

    for source in (CLEAN, events, pa.table(events), Stream()):
        same = written.columns.difference(["id"])  # an event's id is written as a digest of the given one
        pd.testing.assert_frame_equal(getattr(scorer, call)(source)[same], written[same])


def test_rejects_come_back_as_a_frame_that_is_in_nobodys_way(tmp_path):
    frame = pd.DataFrame({"stay_id": 17, "time": "2027-01-02 05:30", "code": "map", "value": [60, 7, 8]})
    with pytest.warns(UserWarning) as caught:
        rows = scorer.score(frame[:2], columns="map_count")
    assert {warning.filename for warning in caught} == {__file__}
    assert rows.rejects[["where", "reason", "stay_id"]].values.tolist() == [["row 1", "implausible", "17"]]
    assert (rows.map_count.tolist(), rows.notes) == ([1], [str(warning.message) for warning in caught])
    pd.concat([rows, rows]).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(scorer.UnusableInput) as refused:
        scorer.stays(frame)
    assert refused.value.rejects["where"].tolist() == ["row 1", "row 2"]


def test_wrong_arguments_are_named():
    for call, source, options, cause in (
        (scorer.score, [{"stay_id": 1}], {}, "not a list"),
        (scorer.score, CLEAN, {"model": 3}, "model is a name, a path"),
        (scorer.fit, CLEAN, {"kind": "best"}, "msofa or plus or full, not 'best'"),
        (scorer.fit, CLEAN, {"cohort": "sepsis"}, "all or sepsis3"),
        (scorer.evaluate, CLEAN, {"split": "train"}, "test or all"),
        (scorer.plot, scorer.score(CLEAN), {"stay": "nobody"}, "no row of stay nobody"),
    ):
        with pytest.raises(scorer.UnusableInput, match=cause):
            call(source, **options)
    with pytest.raises(TypeError, match="'time_zone'; reading takes timezone"):
        scorer.stays(CLEAN, time_zone="UTC")


@pytest.mark.parametrize("count", [0, 5])
def test_rows_with_equal_lists_cannot_change_each_other(count):
    lists = pa.chunked_array([[["liver", "cns"], [], None], [["cns"], ["cns"]]], pa.list_(pa.string()))
    table = pa.table({"risk": [0.1] * 5, "unmeasured": lists, "age": [60.0] * 5}).slice(0, count)
    frame = as_frame(table)
    pd.testing.assert_frame_equal(frame, table.to_pandas())
    assert not any(names.flags.writeable for names in frame["unmeasured"].dropna())


def test_a_plot_shows_the_rows_and_leaves_unmeasured_organs_empty():
    times = ["2027-01-02 05:30", "2027-01-02 07:15"]
    frame = pd.DataFrame({"stay_id": "$a_$", "time": times, "code": "platelets", "value": [120, 45]})
    rows = pa.table(scorer.score(pd.concat([frame.assign(stay_id="0"), frame])))
    views = {pa.large_string(): pa.string_view(), pa.list_(pa.string()): pa.large_list(pa.string_view())}
    as_polars_has_them = rows.cast(
        pa.schema({one.name: views.get(one.type, one.type) for one in rows.schema})
    )
    for source in (frame, as_polars_has_them):
        figure = scorer.plot(source, "$a_$")
        _, sofa, organs = figure.axes
        assert sofa.patches[0].get_data().values.tolist() == [1, 1, 3]
        assert organs.collections[0].get_array().tolist()[:2] == [[None] * 3, [1, 1, 3]]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_notebook_shows_the_verdict_and_keeps_users_text_as_text(undrawn, tmp_path):  # noqa: F811
    adult_events(150).to_csv(path := tmp_path / "<b>.csv", index=False)
    model = scorer.fit(path, stride=24, cv=2)
    report = scorer.evaluate(path, model=model)
    for result, said in ((model, "Cross-validated by patient"), (report, "flatter it")):
        view = result._repr_html_()
        assert said in view and said in repr(result)
        assert "&lt;b&gt;.csv" in view and "<b>" not in view
    assert f"{report.metrics.auroc['model']:.2f} (" in report._repr_html_()


@pytest.mark.filterwarnings("ignore:.*wide table")
def test_a_stream_that_can_be_read_once_and_an_hour_from_a_frame():
    times = pd.to_datetime(["2027-01-02 05:30", "2027-01-02 07:30"], utc=True)
    wide = pa.table({"stay_id": ["A", "A"], "charttime": times, "gcs": [15, 8]})
    rows = scorer.score(wide.to_reader())
    assert scorer.explain(wide, "A", rows.hour.to_numpy("int64")[-1]).to_dict()["sofa"] == 3
