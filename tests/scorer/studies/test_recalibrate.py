import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from statsmodels.discrete.discrete_model import Logit

import scorer
from coefficients.fitting.cases import Cases
from coefficients.model.file import load_model
from coefficients.model.split import TEST
from coefficients.refit.refit import refit
from tests.support import synthetic_patients
from tests.support.model_files import save_model
from tests.support.paths import ROOT
from tests.support.stored_models import OLD_STARTERS
from windows.catalogue import RAW_VARIABLES

pytestmark = pytest.mark.usefixtures("undrawn")


def ratio(score):
    return score["calibration"]["smr"]


def test_the_paediatric_study_takes_one_evaluate_and_one_recalibrate(msofa, figures):
    synthetic_patients.child_events(3000, intercept=1.0, slope=0.8).to_csv("picu.csv", index=False)
    msofa("evaluate", "picu.csv", "--scores", "pim2,pim3", "--out", "report.html")
    found = figures()["at_hour"]
    assert (list(found["scores"]), found["tally"]["rows"]) == (["pim2", "pim3"], 3000)
    assert ratio(found["scores"]["pim2"])["low"] > 2
    assert found["scores"]["pim2"]["calibration"]["hosmer_lemeshow_bands"]["p"] < 0.001

    run = msofa(
        "recalibrate", "picu.csv", "--scores", "pim2", "--out", "c-pim2.json", "--report", "after.html"
    )
    line, after = load_model("c-pim2.json").recalibration, figures("after.json")["scores"]["After"]
    assert (line.intercept, line.slope) == (pytest.approx(1, abs=0.3), pytest.approx(0.8, abs=0.1))
    assert ratio(after)["low"] < 1 < ratio(after)["high"]
    assert f"{ratio(found['scores']['pim2'])['value']:.2f}" in run.out

    synthetic_patients.child_events(20, 0, 1).to_csv("new.csv", index=False)
    msofa("score", "new.csv", "--model", "c-pim2.json", "--out", "rows.csv")
    rows = pd.read_csv("rows.csv").query("hour == 2")
    assert rows.sofa.isna().all()
    assert rows.risk.to_numpy() == pytest.approx(expit(line.intercept + line.slope * rows.pim2), abs=1e-4)


def test_a_linear_predictor_gains_a_probability_fitted_as_statsmodels_would(msofa, figures):
    table = synthetic_patients.risk_table(intercept=-0.7, slope=0.6)
    table.assign(ards=logit(table.risk) + 5).drop(columns="risk").to_csv("site.csv", index=False)
    msofa("recalibrate", "site.csv", "--model", "ards", "--out", "ards.json", "--report", "report.html")
    model = load_model("ards.json")
    fitted = table[model.split.parts(table.assign(patient_id=table.stay_id)) != TEST]
    expected = (
        Logit(fitted.died, np.column_stack([np.ones(len(fitted)), logit(fitted.risk) + 5]))
        .fit(disp=False)
        .params
    )
    assert [model.recalibration.intercept, model.recalibration.slope] == pytest.approx(
        expected.tolist(), abs=1e-4
    )
    assert figures()["scores"]["Before"]["calibration"] is None
    msofa("evaluate", "site.csv", "--model", "ards.json", "--split", "all", "--out", "report.html")
    assert figures()["stays_trained_on"] == len(fitted) < 545


def test_a_miscalibrated_model_is_mended_however_it_was_recalibrated_before(msofa, ward):
    starter = load_model()
    save_model(skewed := starter.changed(recalibration={"intercept": 2, "slope": 3}), "skewed.json")
    msofa("recalibrate", ward, "--model", "skewed.json", "--out", "mended.json")
    msofa("recalibrate", ward, "--out", "direct.json")
    mended, direct = load_model("mended.json"), load_model("direct.json")
    lines = [np.array(model.recalibration.at(np.arange(30))) for model in (mended, direct)]
    assert lines[0] == pytest.approx(lines[1], abs=1e-2)
    assert (mended.parent, mended.predictor) == (skewed.version, starter.predictor)
    msofa("score", ward, "--model", "mended.json", "--out", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert rows.risk.mean() == pytest.approx((rows.outcome.dropna() == "dead").mean(), abs=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t[:20], "Too few deaths"),
        (lambda t: t.assign(pim2_risk=0.1), "same risk"),
        (lambda t: t.assign(pim2_risk=0.1 + t.died / 2), "separate deaths from survivors"),
        (lambda t: t.assign(pim2_risk=1 - t.pim2_risk), "do not go with more deaths"),
    ],
)
def test_no_line_is_written_where_none_is_sound(msofa, tmp_path, change, cause):
    change(synthetic_patients.risk_table().rename(columns={"risk": "pim2_risk"})).to_csv(
        "site.csv", index=False
    )
    assert cause in msofa("recalibrate", "site.csv", "--scores", "pim2", "--out", "m.json", status=2).last
    assert not (tmp_path / "m.json").exists()


def test_a_sites_column_of_probabilities_is_not_taken_for_the_scores_log_odds(msofa):
    table = synthetic_patients.risk_table().rename(columns={"risk": "PIM 2"})
    table.to_csv("site.csv", index=False)
    msofa("recalibrate", "site.csv", "--scores", "pim2", "--out", "m.json")
    assert load_model("m.json").inputs == ("pim2_risk",)
    table.assign(**{"PIM 2": table["PIM 2"] * 100}).to_csv("site.csv", index=False)
    assert (
        "not percentages"
        in msofa("recalibrate", "site.csv", "--scores", "pim2", "--out", "m.json", status=2).last
    )


@pytest.mark.filterwarnings("ignore:.*never yields")
def test_the_served_risks_are_right_at_every_hour_on_other_patients(msofa, ward):
    msofa("recalibrate", ward, "--out", "ours.json")
    synthetic_patients.adult_events(1500, seed=1).to_csv("later.csv", index=False)
    before, after = (scorer.score("later.csv", model=model) for model in ("msofa", "ours.json"))
    after = after.assign(old=before.risk, died=after.groupby("stay_id").outcome.transform("last") == "dead")
    for hour, rows in after.dropna(subset="risk").groupby("hour"):
        # The first day is kept steady, so its early hours may be off by the drift that it is denied.
        assert rows.died.sum() / rows.risk.sum() == pytest.approx(1, abs=0.3 if hour < 12 else 0.15), hour
        assert rows.sort_values(["old", "risk"]).risk.is_monotonic_increasing, hour


def test_eicu_is_mended_at_every_hour(msofa, figures, data):
    first = OLD_STARTERS["msofa"]  # its course over time does not fit
    run = msofa(
        "recalibrate", data("eicu-demo"), "--model", first, "--out", "ours.json", "--report", "report.html"
    )
    by_hour = [at["smr"] for at in figures()["by_hour"].values() if at["tally"]["deaths"] >= 30]
    before, after = (np.array([smr[side]["value"] for smr in by_hour]) for side in ("Before", "After"))
    assert (len(by_hour) > 120, before.min() < 0.7, before.max() > 1.5) == (True, True, True)
    assert after == pytest.approx(1, abs=0.1)
    assert "SMR at hour 72" in run.out
    assert figures()["scores"]["After"]["auroc"] == figures()["scores"]["Before"]["auroc"]


def test_an_hour_at_which_the_model_knows_nothing_is_not_turned_upside_down(msofa):
    first = OLD_STARTERS["msofa"]  # each of its hours has an equation of its own
    table, version = synthetic_patients.risk_table(6000), load_model(first).version
    hours = [table.assign(hour=0, risk=1 - table.risk), *(table.assign(hour=hour) for hour in (24, 48, 72))]
    pd.concat(hours).assign(model=version).to_csv("site.csv", index=False)
    msofa("recalibrate", "site.csv", "--model", first, "--out", "ours.json")
    slopes = load_model("ours.json").recalibration.at(np.array([0, 72]))[1]
    assert 0 < slopes[0] < 0.1 < 0.9 < slopes[1] < 1.1


def test_risks_that_were_rounded_to_nothing_do_not_set_the_slope(msofa, figures):
    log_odds = np.random.default_rng(0).normal(-4, 1.5, 20_000)
    died = np.random.default_rng(1).random(20_000) < expit(log_odds)
    pd.DataFrame({"pim2_risk": expit(log_odds).round(2), "died": died}).to_csv("site.csv", index=False)
    msofa("recalibrate", "site.csv", "--scores", "pim2", "--out", "m.json", "--report", "report.html")
    assert load_model("m.json").recalibration.slope == pytest.approx(1, abs=0.07)
    line = figures()["scores"]["Before"]["calibration"]["line"]
    assert line["slope"]["value"] == pytest.approx(1, abs=0.07)


def test_a_stored_models_lines_each_serve_from_their_hour():
    model = load_model(ROOT / "tests/coefficients/develop/stored" / "hourly-lines.json")
    rows = {"hour": np.array([0, 5, 6, 23, 24, 900]), "pim2_risk": np.full(6, expit(-2))}
    assert model.log_odds(rows) == pytest.approx([-3, -3, -2, -2, -2, -2])
    assert model.log_odds(rows | {"pim2_risk": np.full(6, 0.5)}) == pytest.approx([1, 1, 0, 0, -1, -1])
    assert model.predict(rows).extrapolated.tolist() == [True, False, False, False, False, True]


def test_a_live_refit_starts_from_each_hours_line():
    model = load_model().changed(
        recalibration={"intercept": 0, "slope": 1, "later": {37: (2, 1), 38: (0, 1)}}
    )
    random, hour = np.random.default_rng(0), np.resize([36.0, 37, 38], 9000)
    columns = {term.column: np.full(9000, term.normal) for term in model.predictor.terms}
    columns |= {"hour": hour, "creatinine": random.uniform(1, 5, 9000)}
    died, stay = (random.random(9000) < expit(model.log_odds(columns))) * 1.0, np.arange(9000)
    refitted = refit(model, Cases(columns, died, stay, stay, np.zeros(9000, int)))
    assert refitted.explain(columns).log_odds == pytest.approx(model.log_odds(columns), abs=0.3)


@pytest.mark.filterwarnings("ignore:.*never yields")
@pytest.mark.parametrize("hours", [[24], [6, 7, 8]])
def test_hours_that_a_recalibration_did_not_see_are_marked(msofa, ward, hours):
    rows = scorer.score(ward)
    rows = rows.assign(died=rows.groupby("stay_id").outcome.transform("last"))[rows.hour.isin(hours)]
    rows[["stay_id", *["hour"] * (len(hours) > 1), *RAW_VARIABLES, "died"]].to_csv("site.csv", index=False)
    run = msofa("recalibrate", "site.csv", "--out", "ours.json")
    served = scorer.score(ward, model="ours.json")
    assert served.hour[~served.extrapolated].unique().tolist() == hours
    assert "`extrapolated`" in run.err
    msofa("recalibrate", ward, "--model", "ours.json", "--out", "again.json")
    assert not scorer.score(ward, model="again.json").query("hour > 0").extrapolated.any()


def test_the_reports_figures_do_not_replace_the_model(msofa, ward):
    run = msofa("recalibrate", ward, "--out", "ours.json", "--report", "ours.html", status=2)
    assert "writes its figures to ours.json: give it another name" in run.last


def test_a_small_plus_model_is_not_made_rash_on_its_own_patients(msofa, figures, ward):
    msofa("fit", ward, "--kind", "plus", "--out", "plus.json")
    run = msofa("recalibrate", ward, "--model", "plus.json", "--out", "m.json", "--report", "report.html")
    trained = load_model("plus.json").data[0].stays
    assert f"trained on {trained} of these stays, which are left out" in run.err
    assert figures()["tally"]["rows"] == 500 - trained


def test_the_plus_starter_can_be_recalibrated_to_one_of_its_sources(msofa, data):
    run = msofa("recalibrate", data("mimic-iii-demo"), "--model", "plus", "--out", "m.json")
    assert "so both sets of figures flatter it" in run.err
