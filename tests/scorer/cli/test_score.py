import json
import subprocess
import sys

import numba
import pandas as pd
import pytest

import scorer
from coefficients.model.file import load_model
from scorer.io.options import ReadOptions
from scorer.kafka.embedded import EmbeddedBroker
from scorer.sources import read_source
from tests.scorer.events.sample import CLEAN, HEADER
from tests.scorer.events.test_saved_files import json_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*never yields")


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def imported(*arguments):
    """The modules that a command imports, in a process of its own."""
    command = [sys.executable, "-X", "importtime", "-m", "scorer", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_score_writes_rows_and_accounts_for_rejects(msofa, tmp_path, monkeypatch):
    monkeypatch.setenv("MSOFA_REJECTS", "rejects.jsonl")
    (tmp_path / "e.csv").write_bytes(CLEAN.read_bytes() + b"7,2027-02-03T13:00:00Z,map,7\n")
    result = msofa("score", "e.csv", "--out", "rows.jsonl")
    assert result.out == ""
    assert "rejected 1 of 21 events:\n  1 implausible (line 22: map 7" in result.err
    assert "never yields epinephrine, dopamine, dobutamine" in result.err
    assert [(r["where"], r["stay_id"]) for r in lines_of(tmp_path / "rejects.jsonl")] == [("line 22", "7")]
    rows = lines_of(tmp_path / "rows.jsonl")
    assert [(row["stay_id"], row["sofa"]) for row in rows] == [
        *[("007", sofa) for sofa in (4, 10, 10, 10, 10)],
        *[("7", sofa) for sofa in (None, 4, 6, 6)],
    ]
    assert (rows[0]["window_end"], rows[0]["model"]) == ("2027-01-13T23:00:00Z", load_model().version)
    assert 0 < rows[1]["risk"] < 1
    assert rows[1]["drivers"][0].keys() == {"variable", "share"}
    assert rows[5]["risk"] is rows[5]["drivers"] is None


@pytest.mark.parametrize("name", ["e.jsonl", "e.csv", "e.parquet"])
def test_events_read_back_to_the_same_rows(msofa, tmp_path, name):
    msofa("events", CLEAN, "--out", name)
    pd.testing.assert_frame_equal(scorer.score(tmp_path / name), scorer.score(CLEAN), check_exact=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("folder", "name"), [("mimic-iv-demo", "e.csv.gz"), ("mimic-iii-demo", "e.jsonl")])
def test_a_database_as_events_gives_the_same_rows(msofa, tmp_path, data, folder, name):
    msofa("events", data(folder), "--out", name)
    pd.testing.assert_frame_equal(scorer.score(tmp_path / name), scorer.score(data(folder)), check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("scor",), "No such command"),
        (("score", CLEAN), "--out"),
        (("score", CLEAN, "--out", "r.csv", "--date-order", "dym"), "--date-order"),
        (("score", CLEAN, "--out", "r.csv", "--timezone", "Berlin"), "unknown time zone"),
        (("score", CLEAN, "--out", "r.csv", "--encoding", "zip"), "unknown encoding"),
        (("score", CLEAN, "--out", "r.csv", "--model", "none.json"), "none.json"),
        (("score", CLEAN, "--out", "r.csv", "--rules", "mine"), "unknown rule"),
        (("score", CLEAN, "--out", "r.csv", "--scores", "mine"), "mine"),
        (("score", CLEAN, "--out", "r.csv", "--scores", "mews", "--scores=qsofa"), "--scores is given twice"),
        (("score", CLEAN, "--out", "r.csv", "--columns", "lactate_top"), "cannot supply lactate_top"),
        (("score", "none.csv", "--out", "r.csv"), "does not exist"),
        (("events", ".", "--out", "r.csv"), "not an events file"),
    ],
)
def test_unusable_options_get_one_line_and_no_output(msofa, tmp_path, arguments, cause):
    result = msofa(*arguments, status=2)
    (line,) = result.err.splitlines()
    assert list(tmp_path.iterdir()) == []
    assert cause in line


def test_options_without_effect_are_named(msofa, monkeypatch):
    monkeypatch.setenv("MSOFA_SHEET", "events")
    options = ("--timezone", "UTC", "--timezone", "Asia/Tokyo", "--midnight")
    result = msofa("score", CLEAN, "--out", "r.csv", *options)
    assert [line for line in result.err.splitlines() if "compiling" not in line][:2] == [
        "note: --timezone is given twice, and the last holds",
        "note: --sheet has no effect on a CSV file",
    ]
    with EmbeddedBroker() as broker:
        options = (
            "--broker",
            broker.address,
            "--speed",
            "max",
            "--frozen",
            "--scores",
            "mews",
            "--port",
            "0",
        )
        played = msofa("replay", CLEAN, *options)
    assert "note: --frozen, --scores, --port have no effect with --broker" in played.err


def test_each_kind_of_source_names_the_options_that_it_does_not_heed(tmp_path):
    def notes(path, **options):
        return [note for note in read_source(path, ReadOptions(**options)).notes if "no effect" in note]

    (events := tmp_path / "e.jsonl").write_bytes(json_lines())
    assert notes(events, timezone="Asia/Tokyo", repeated_hour="first", encoding="utf-8-sig") == []
    assert notes(events, decimal="comma", repeated_hour="first") == [
        "--decimal has no effect on events in JSON",
        "--repeated-hour has no effect without --timezone",
    ]
    (records := tmp_path / "set-a").mkdir()
    (records / "1.txt").write_text("Time,Parameter,Value\n00:00,Age,54\n")
    (items := tmp_path / "site.toml").write_text('[[eicu.lab]]\ncode = "ph"\nitems = ["acidity"]')
    assert notes(records, timezone="Asia/Tokyo", items=items) == [
        "--timezone has no effect on Challenge 2012",
        "--items has no effect on Challenge 2012, as it has no entry under [[challenge2012.TABLE]]",
    ]
    items.write_text('[[challenge2012.records]]\ncode = "ph"\nitems = ["acidity"]')
    assert notes(records, items=items) == []


def test_a_run_with_most_events_rejected_fails_but_lists_them(msofa, tmp_path):
    rows = "A,2027-01-02 05:30,map,70,\n" + "A,2027-01-02 05:30,creatinine,1,\n" * 2
    (tmp_path / "e.csv").write_text(HEADER + rows)
    result = msofa("score", "e.csv", "--out", "r.csv", "--rejects", "bad.jsonl", status=2)
    assert "2 of 3 events were rejected: 2 missing_unit" in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.jsonl", "e.csv"]


def test_help_and_score_load_no_more_than_they_need(msofa, tmp_path):
    helped = imported("--help")
    assert "typer" in helped
    assert not helped & {"numpy", "pydantic", "pyarrow", "rich"}
    scored = imported("score", CLEAN, "--out", tmp_path / "r.csv")
    assert not scored & {"sklearn", "faust", "matplotlib", "scipy.stats"}
    assert "score" in msofa("--help").out
    assert msofa("--version").out.startswith("msofa 0.")


def test_a_database_is_scored_to_parquet_without_pandas(data, tmp_path):
    assert "pandas" not in imported("score", data("mimic-iv-demo"), "--out", tmp_path / "r.parquet")


@pytest.mark.parametrize("command", ["score", "stays"])
def test_a_command_says_once_that_it_compiles(command, msofa, monkeypatch):
    def compile_and_read(*arguments):
        assert [numba.njit(lambda: 1)(), numba.njit(lambda: 2)()] == [1, 2]
        return read_source(*arguments)

    msofa(command, CLEAN, "--out", "r.csv")
    assert "compiling" not in msofa(command, CLEAN, "--out", "r.csv").err
    monkeypatch.setattr("scorer.sources.read_source", compile_and_read)
    assert msofa(command, CLEAN, "--out", "r.csv").err.count("note: compiling") == 1


def test_columns_add_statistics_and_change_nothing_else(msofa, tmp_path):
    rows = ["05:30,lactate,4,mmol/L", "06:30,lactate,2,mmol/L", "06:40,heart_rate,90,", "06:50,map,60,"]
    (tmp_path / "e.csv").write_text(HEADER + "".join(f"A,2027-01-02 {row}\n" for row in rows))
    msofa("score", "e.csv", "--out", "plain.jsonl")
    msofa(
        "score",
        "e.csv",
        "--out",
        "more.jsonl",
        "--columns",
        "lactate_max, Heart_Rate_last,sofa,lactate_max_1h",
    )
    more = lines_of(tmp_path / "more.jsonl")
    added = [[row.pop(name) for name in ("lactate_max", "heart_rate_last", "lactate_max_1h")] for row in more]
    assert added == [[4, None, 4], [4, 90, 2]]
    assert more == lines_of(tmp_path / "plain.jsonl")
