import json
import os
import subprocess
import sys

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


@pytest.fixture
def msofa(tmp_path):
    def run(*arguments, python=(), **variables):
        command = [sys.executable, *python, "-m", "scorer", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )

    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_score_writes_rows_and_accounts_for_rejects(msofa, tmp_path):
    (tmp_path / "e.csv").write_bytes(CLEAN.read_bytes() + b"7,2027-02-03T13:00:00Z,map,7\n")
    result = msofa("score", "e.csv", "--out", "rows.jsonl", MSOFA_REJECTS="rejects.jsonl")
    assert (result.returncode, result.stdout) == (0, "")
    assert "rejected 1 of 21 events:\n  1 implausible (line 22: map 7" in result.stderr
    assert "never yields epinephrine, dopamine, dobutamine" in result.stderr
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
    assert msofa("events", CLEAN, "--out", name).returncode == 0
    pd.testing.assert_frame_equal(scorer.score(tmp_path / name), scorer.score(CLEAN), check_exact=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("folder", "name"), [("mimic-iv-demo", "e.csv.gz"), ("mimic-iii-demo", "e.jsonl")])
def test_a_database_as_events_gives_the_same_rows(msofa, tmp_path, data, folder, name):
    assert msofa("events", data(folder), "--out", name).returncode == 0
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
        (("score", "none.csv", "--out", "r.csv"), "does not exist"),
        (("events", ".", "--out", "r.csv"), "not an events file"),
    ],
)
def test_unusable_options_get_one_line_and_no_output(msofa, tmp_path, arguments, cause):
    result = msofa(*arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in line


def test_options_without_effect_are_named(msofa):
    options = ("--timezone", "UTC", "--timezone", "Asia/Tokyo", "--midnight")
    result = msofa("score", CLEAN, "--out", "r.csv", *options, MSOFA_SHEET="events")
    assert result.returncode == 0
    assert result.stderr.splitlines()[:2] == [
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
    assert played.returncode == 0
    assert "note: --frozen, --scores, --port have no effect with --broker" in played.stderr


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
    result = msofa("score", "e.csv", "--out", "r.csv", "--rejects", "bad.jsonl")
    assert result.returncode == 2
    assert "2 of 3 events were rejected: 2 missing_unit" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.jsonl", "e.csv"]


def test_help_and_score_load_no_more_than_they_need(msofa):
    helped = msofa("--help", python=("-X", "importtime"))
    assert "score" in helped.stdout
    assert "typer" in imported(helped)
    assert not imported(helped) & {"numpy", "pydantic", "pyarrow", "rich"}
    scored = msofa("score", CLEAN, "--out", "r.csv", python=("-X", "importtime"))
    assert scored.returncode == 0
    assert not imported(scored) & {"sklearn", "faust", "matplotlib"}
    assert msofa("--version").stdout.startswith("msofa 0.")
