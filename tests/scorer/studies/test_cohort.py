"""A cohort and a split of one's own, on synthetic patients who have two stays each."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import scorer
from coefficients.model.file import load_model
from coefficients.model.split import TEST
from coefficients.statistics import cross_validation
from scorer.studies import thinning
from tests.support.synthetic_patients import adult_events, risk_table

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("undrawn")]

STAYS = [f"S0-{number}" for number in range(200)]


@pytest.fixture(scope="module")
def events():
    """Patient 7 has the stays 7 and 107. The higher number came a month earlier."""
    events = adult_events(len(STAYS)).reset_index(drop=True)
    number = events.stay_id.str.removeprefix("S0-").astype(int)
    time = pd.to_datetime(events.time) - pd.to_timedelta(30 * (number // 100), "D")
    return events.astype({"value": str}).assign(
        time=time, patient_id=("P" + (number % 100).astype(str)).where(events.code == "admit")
    )


@pytest.fixture(scope="module")
def rows(events):
    return scorer.score(events)


def test_first_stays_are_first_before_any_other_rule(events, rows):
    without_outcome = events[
        ~((events.stay_id == "S0-107") & events.code.isin(["discharge", "hospital_outcome"]))
    ]
    report = scorer.evaluate(without_outcome, first_stay=True, stays=STAYS[:190])
    assert set(report.cohort.stay_id) == set(STAYS[100:190]) - {"S0-107"}
    assert {reason: count for reason, count in report.result.about.flow.left_out.items() if count} == {
        "not in the list of stays": 10,
        "not the patient's first stay": 100,
        "no known outcome": 1,
    }
    assert set(scorer.evaluate(rows, first_stay=True).cohort.stay_id) == set(STAYS[100:])
    with pytest.raises(scorer.UnusableInput, match="has no patient_id"):
        scorer.fit(events.drop(columns="patient_id"), first_stay=True)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join([*STAYS[:60], *STAYS[100:160], "S9"]),
        "\ufeffStay ID;note\r\n" + "".join(f"{stay};x\r\n" for stay in [*STAYS[:60], *STAYS[100:160], "S9"]),
        "subject_id\n" + "\n".join([*(f"P{number}" for number in range(60)), "S9"]),
    ],
    ids=["plain", "spreadsheet", "patients"],
)
def test_a_list_names_stays_or_patients(events, msofa, tmp_path, text):
    events.to_parquet(tmp_path / "events.parquet")
    (tmp_path / "list.txt").write_text(text)
    run = msofa("fit", "events.parquet", "--stays", "list.txt", "--stride", 24, "--cv", 2, "--out", "m.json")
    assert load_model(tmp_path / "m.json").data[0].stays == 120
    assert "are not in events.parquet, such as 'S9'" in run.err
    assert run.out.startswith("Cross-validated by patient. Model at hour 24")


def test_an_id_that_was_saved_with_a_decimal_point_is_the_same_id():
    table = risk_table(100)
    saved = pd.DataFrame({"stay_id": [f"{number}.0" for number in range(80)], "site": ["a", "b"] * 40})
    groups = scorer.evaluate(table, stays=saved, join=saved, by="site").subgroups
    assert dict(zip(groups.group, groups.stays, strict=True)) == {"a": 40, "b": 40}


def test_lists_that_cannot_be_used_are_refused(events):
    for stays, cause in (
        ([1, 2], "its first is '1', and that of the data frame is 'S0-0'"),
        ([], "holds no ids"),
        (
            pd.DataFrame({"a": [1], "b": [2]}),
            "needs a column with an id of the data frame: stay_id, patient_id",
        ),
    ):
        with pytest.raises(scorer.UnusableInput, match=cause):
            scorer.fit(events, stays=stays)


def test_a_seed_gives_another_split_of_the_same_size_and_rows_fit_like_their_source(events, rows):
    models = [
        scorer.fit(source, stride=24, seed=seed) for source, seed in ((events, 0), (rows, 0), (events, 1))
    ]
    same, of_rows, other = (set(rows.patient_id[m.to_model().split.parts(rows) == TEST]) for m in models)
    assert same == of_rows != other and len(same) == len(other) > 5
    assert models[0].version == models[1].version


def test_cross_validation_judges_nobody_by_a_model_that_saw_them(events, monkeypatch):
    seen, risk_of = [], cross_validation.risk_of

    def judging(model, table):
        seen.append((model.stride, model.constrained, set(model.split.parts(table) >= TEST)))
        return risk_of(model, table)

    monkeypatch.setattr(cross_validation, "risk_of", judging)
    model = scorer.fit(events, stride=12, unconstrained=True, cv=3, seed=4)
    report = scorer.evaluate(events, model=model, cv=3, seed=4)
    assert seen == [(12, False, {True})] * 6
    assert report.cohort.groupby("patient_id").part.nunique().eq(1).all() and len(report.cohort) == 200
    pd.testing.assert_frame_equal(report.metrics, model.cross_validation, rtol=1e-4)
    assert report.result.study.model.version == model.version
    for options, cause in (
        ({"cv": KFold(shuffle=True)}, "always by patient"),
        ({"cv": 3, "split": "all"}, "--split"),
    ):
        with pytest.raises(scorer.UnusableInput, match=cause):
            scorer.evaluate(events, **options)


def test_joined_columns_give_subgroups(events, msofa, figures, tmp_path):
    events.to_parquet(tmp_path / "events.parquet")
    insurance = pd.DataFrame(
        {"subject_id": [f"P{number}" for number in range(90)], "payer": ["a", "b", "B"] * 30}
    )
    pd.concat([insurance, insurance]).to_csv(tmp_path / "payers.csv", index=False)
    command = ("evaluate", "events.parquet", "--join", "payers.csv", "--out", "report.html")
    assert "gives no payer for 20 of these 200 stays" in msofa(*command, "--by", "payer").err
    sizes = {word: group["tally"]["rows"] for word, group in figures()["subgroups"]["payer"].items()}
    assert sizes == {"a": 60, "b": 120, "not given": 20}
    assert "--join needs --by" in msofa(*command, status=2).last
    with pytest.raises(scorer.UnusableInput, match="several values of payer for subject_id P0"):
        scorer.evaluate(events, join=pd.concat([insurance, insurance.assign(payer="c")]), by="payer")


def test_a_fit_past_the_bound_on_memory_drops_hours_before_patients(events, monkeypatch):
    whole = scorer.fit(events)
    monkeypatch.setattr("windows.engine.CHUNK_EVENTS", 20_000)
    monkeypatch.setattr(thinning, "MOST_CELLS", 25_000)
    thin = scorer.fit(events)
    assert "every stay, with one row in 6 hours" in thin.notes[-1]
    assert thin.to_model().split == whole.to_model().split
    risks = [scorer.score(events, model=model).query("hour == 24").risk for model in (whole, thin)]
    assert np.abs(risks[0] - risks[1]).mean() < 0.03
    monkeypatch.setattr(thinning, "MOST_CELLS", 9_000)
    sampled = scorer.fit(events)
    assert any("% of the patients, with one row in 12 hours" in note for note in sampled.notes)
    assert 80 < sampled.to_model().data[0].stays <= 9_000 / 3 / 21


def test_a_list_of_ids_that_the_rows_lack_is_refused_by_name(rows):
    with pytest.raises(scorer.UnusableInput, match=r"needs a column with an id .* 'hadm_id'"):
        scorer.fit(rows, stays=pd.Series([1, 2], name="hadm_id"))


def test_an_evaluation_past_the_bound_on_memory_keeps_every_stay_and_its_main_hour(events, monkeypatch):
    whole = scorer.evaluate(events, hour=20)
    monkeypatch.setattr("windows.engine.CHUNK_EVENTS", 20_000)
    monkeypatch.setattr(thinning, "MOST_CELLS", 1_000)
    thin = scorer.evaluate(events, hour=20)
    assert any("one row in 24 hours" in note for note in thin.notes)
    assert len(thin.result.study.table) < len(whole.result.study.table) / 5
    pd.testing.assert_frame_equal(thin.metrics, whole.metrics)
    pd.testing.assert_frame_equal(thin.cohort, whole.cohort)
    assert {hour % 24 for hour in thin.result.figures.by_hour} == {0}
