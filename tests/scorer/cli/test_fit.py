import json
import subprocess
import sys

import pytest

import scorer
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.file import load_model
from coefficients.model.split import TEST
from scorer.errors import UnusableInput
from scorer.sources import read_source
from scorer.studies.training import label_table, labelled_rows
from tests.support.accuracy import STARTER_SOURCES, accuracy
from windows.plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # notes on the sources


def msofa(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "scorer", *map(str, arguments)], capture_output=True, text=True
    )


def stay(name, outcome="alive", age=60, leaves="03:00", measured="00:00", hospital=None):
    events = [
        ("00:00", "admit", None),
        ("00:00", "age", age),
        (measured, "map", 60),
        (leaves, "discharge", outcome),
    ]
    events += [("23:00", "hospital_outcome", hospital)] * bool(hospital)
    return [
        {"stay_id": name, "time": f"2027-01-01T{time}Z", "code": code, "value": value}
        for time, code, value in events
    ]


def source(path, *stays):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(event) + "\n" for events in stays for event in events))
    return read_source(path)


def test_only_adults_measured_windows_that_end_by_a_known_outcome_are_labelled(tmp_path):
    events = source(
        tmp_path / "e.jsonl",
        stay("on the hour", "dead"),
        stay("within the hour", leaves="02:30", measured="00:30"),
        stay("child", age=15),
        stay("unknown", outcome=None),
    )
    expected = [
        *(("on the hour", hour, True) for hour in range(4)),
        *(("within the hour", hour, False) for hour in (1, 2)),
    ]
    for table in (labelled_rows([events], Plan()), label_table(scorer.score(tmp_path / "e.jsonl"), "rows")):
        assert list(table[["stay_id", "hour", "died"]].itertuples(index=False, name=None)) == expected


def test_the_outcome_is_the_first_that_all_sources_record(tmp_path):
    both = source(tmp_path / "a" / "e.jsonl", stay("1", hospital="dead"))
    hospital_only = source(tmp_path / "b" / "e.jsonl", stay("1", outcome=None, hospital="alive"))

    def labels(*sources, **options):
        table = labelled_rows(sources, Plan(), **options)
        return table[["source", "died_in", "died"]].drop_duplicates().to_numpy().tolist()

    assert labels(both) == [["e.jsonl", "icu", False]]
    assert labels(both, hospital_only) == [["e.jsonl", "hospital", True], ["e.jsonl (2)", "hospital", False]]
    with pytest.raises(UnusableInput, match="records no icu outcome: use --outcome hospital"):
        labels(hospital_only, outcome="icu")
    with pytest.raises(UnusableInput, match="no adult stay meets Sepsis-3"):
        labels(both, cohort="sepsis3")


def test_a_death_in_the_icu_is_a_death_in_hospital_and_unknown_outcomes_are_counted(tmp_path):
    events = source(tmp_path / "e.jsonl", stay("1", "dead"), stay("2", hospital="alive"), stay("3"))
    notes = []
    table = labelled_rows([events], Plan(), outcome="hospital", note=notes.append)
    assert dict(zip(table["stay_id"], table["died"], strict=True)) == {"1": True, "2": False}
    assert notes == ["e.jsonl: 1 of 3 stays have no hospital outcome, and are left out"]


@pytest.mark.parametrize("icu_deaths_reported", [True, False])
def test_missing_hospital_outcomes_do_not_raise_the_mortality(tmp_path, icu_deaths_reported):
    """A fifth die, all in the ICU, and half of the stays have no hospital outcome."""
    stays = [
        *(
            stay(f"d{n}", "dead", hospital="dead" if n % 2 and icu_deaths_reported else None)
            for n in range(8)
        ),
        *(stay(f"s{n}", "alive", hospital="alive" if n % 2 else None) for n in range(32)),
    ]
    table = labelled_rows([source(tmp_path / "e.jsonl", *stays)], Plan(), outcome="hospital")
    assert table.drop_duplicates("stay_id")["died"].mean() == 0.2


def test_fit_names_its_cohort_rules_and_data_and_its_model_scores(data, tmp_path):
    mimic, out = data("mimic-iv-demo"), tmp_path / "m.json"
    done = msofa(
        "fit",
        mimic,
        "--out",
        out,
        "--cohort",
        "sepsis3",
        "--rules",
        "mimic-code",
        "--kind",
        "plus",
        "--stride",
        6,
    )
    assert done.returncode == 0, done.stderr
    assert "every row will be marked `extrapolated`" in done.stderr
    model = load_model(out)
    assert (model.kind, model.cohort, str(model.rules), model.outcome) == (
        "plus",
        "sepsis3",
        "mimic-code",
        "icu",
    )
    rows = scorer.score(mimic, model=out, rules="mimic-code")
    assert set(rows["model"]) == {model.version}
    septic = label_table(rows, "rows", cohort="sepsis3")
    assert septic["stay_id"].nunique() == rows.loc[rows["sepsis3"].fillna(False), "stay_id"].nunique() < 100
    assert model.data[0].stays == septic["stay_id"][model.split.parts(septic) != TEST].nunique()


def test_a_source_without_outcomes_gives_one_line_and_no_file(tmp_path):
    source(tmp_path / "e.jsonl", stay("1", outcome=None))
    done = msofa("fit", tmp_path / "e.jsonl", "--out", tmp_path / "m.json")
    assert done.returncode == 2
    assert "no stay has an outcome" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "m.json").exists()


def test_the_starter_is_what_its_command_gives(data, tmp_path):
    done = msofa("fit", *map(data, STARTER_SOURCES), "--outcome", "hospital", "--out", tmp_path / "m.json")
    assert done.returncode == 0, done.stderr
    rows = scorer.score(data("mimic-iv-demo"))
    refitted = load_model(tmp_path / "m.json").predict(rows.astype({"ventilated": float})).risk
    assert (rows["risk"] - refitted).abs().mean() < 0.002, "refit the starters: see docs/model-card.md"


@pytest.mark.parametrize(("kind", "at_24", "at_48"), [("msofa", 0.70, 0.78), ("plus", 0.805, 0.83)])
def test_fitted_on_set_a_it_beats_sofa_on_set_b(data, kind, at_24, at_48):
    plan = Plan(features=KINDS[kind].inputs)
    a, b = (read_source(data("challenge-2012") / f"set-{name}.zip") for name in "ab")
    model = fit_model(labelled_rows([a], plan, every=KINDS[kind].every), kind)
    figures = accuracy(model, labelled_rows([b], plan, every=6))
    assert figures.aurocs[24] >= at_24
    assert figures.aurocs[48] >= at_48
    assert all(gain.low > 0 for gain in figures.gains.values())
    assert 0.9 <= figures.slope.value <= 1.1
