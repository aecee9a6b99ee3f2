import pytest

import scorer
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.file import load_model
from coefficients.model.split import TEST
from scorer.sources import read_source
from scorer.studies.training import label_table, labelled_rows
from tests.support.accuracy import STARTER_SOURCES, accuracy
from tests.support.stored_models import OLD_STARTERS
from windows.plan import Plan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # notes on the sources


def test_fit_names_its_cohort_rules_and_data_and_its_model_scores(data, msofa, tmp_path):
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
    assert "not monotone" not in done.err
    assert "every row will be marked `extrapolated`" in done.err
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


def test_a_model_that_is_not_monotone_is_announced_when_it_is_fitted_and_recalibrated(data, msofa, tmp_path):
    mimic, free = data("mimic-iii-demo"), tmp_path / "free.json"
    assert "not monotone: a worse" in msofa("fit", mimic, "--out", free, "--unconstrained").err
    done = msofa("recalibrate", mimic, "--model", OLD_STARTERS["msofa"], "--out", tmp_path / "m.json")
    said = done.out + done.err
    assert (said.count("can get a lower risk"), said.count("not monotone")) == (1, 0)


def test_a_source_without_outcomes_gives_one_line_and_no_file(msofa, tmp_path):
    (tmp_path / "e.csv").write_text("stay_id,time,code,value\n1,2027-01-01T00:00Z,map,60\n")
    done = msofa("fit", tmp_path / "e.csv", "--out", tmp_path / "m.json", status=2)
    assert "no stay has an outcome" in done.last
    assert not (tmp_path / "m.json").exists()


def test_the_starter_is_what_its_command_gives(data, msofa, tmp_path):
    msofa("fit", *map(data, STARTER_SOURCES), "--outcome", "hospital", "--out", tmp_path / "m.json")
    rows = scorer.score(data("mimic-iv-demo"))
    refitted = load_model(tmp_path / "m.json").predict(rows.astype({"ventilated": float})).risk
    assert (rows["risk"] - refitted).abs().mean() < 0.002, "refit the starters: see docs/model-card.md"


@pytest.fixture(scope="module")
def challenge(data):
    return [read_source(data("challenge-2012") / f"set-{name}.zip") for name in "ab"]


@pytest.mark.parametrize(("kind", "at_24", "at_48"), [("msofa", 0.715, 0.785), ("plus", 0.80, 0.84)])
def test_fitted_on_set_a_it_beats_sofa_on_set_b(challenge, kind, at_24, at_48):
    plan = Plan(features=KINDS[kind].inputs)
    a, b = challenge
    model = fit_model(labelled_rows([a], plan, every=KINDS[kind].every), kind)
    figures = accuracy(model, labelled_rows([b], plan, every=6))
    assert figures.aurocs[24] >= at_24
    assert figures.aurocs[48] >= at_48
    assert all(gain.low > 0 for gain in figures.gains.values())
    assert 0.9 <= figures.slope.value <= 1.1
