import json

import pytest

import scorer
from coefficients.fitting.inputs import FULL
from scorer.errors import UnusableInput
from scorer.sources import read_source
from scorer.studies.training import label_table, labelled_rows
from windows.plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # notes on the sources


def stay(name, outcome="alive", age=60, leaves="03:00", measured="00:00", hospital=None):
    events = [
        ("00:00", "admit", None),
        ("00:00", "age", age),
        (measured, "map", 60),
        (leaves, "discharge", outcome),
    ]
    if hospital:
        events.append(("23:00", "hospital_outcome", hospital))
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


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_wide_rows_are_labelled_and_extended_without_a_warning(tmp_path):
    table = labelled_rows([source(tmp_path / "e.jsonl", stay("one"))], Plan(features=FULL))
    assert set(FULL) < set(table.assign(risk=0.1))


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
