import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from coefficients.model.file import load_model
from tests.support import synthetic_patients
from tests.support.browser import browser  # noqa: F401

OUT = ("--out", "report.html")


def headline(found, name="model"):
    return found["at_hour"]["scores"][name]


@pytest.mark.usefixtures("undrawn")
class TestFigures:
    def test_a_source_and_its_rows_give_the_figures_that_the_rows_show(self, msofa, figures, ward):
        msofa("evaluate", ward, *OUT)
        from_source = figures()
        for name in ("rows.csv", "rows.parquet"):
            msofa("score", ward, "--out", name)
            msofa("evaluate", name, *OUT)
            assert headline(figures())["auroc"] == pytest.approx(headline(from_source)["auroc"], abs=1e-4)
            assert figures()["all_hours"]["tally"] == from_source["all_hours"]["tally"]
            assert figures()["subgroups"]["age"].keys() == from_source["subgroups"]["age"].keys()
        rows = pd.read_csv("rows.csv")
        day = rows[rows.hour == 24]
        died = rows.groupby("stay_id").outcome.last()[day.stay_id] == "dead"
        assert headline(from_source)["auroc"]["value"] == pytest.approx(
            roc_auc_score(died, day.risk), abs=1e-4
        )
        assert from_source["by_hour"]["24"]["auroc"]["sofa"]["value"] == pytest.approx(
            roc_auc_score(died, day.sofa)
        )
        assert (from_source["stays"], from_source["deaths"], from_source["warnings"]) == (500, died.sum(), [])
        assert pd.read_csv("cohort.csv").set_index("stay_id").risk[day.stay_id].tolist() == day.risk.tolist()
        cohort = pd.read_csv("cohort.csv").sort_values("died", ascending=False)
        assert len(figures()["same_sofa"]["examples"]) == 3
        for number, pair in enumerate(figures()["same_sofa"]["examples"], 1):
            ids = cohort.stay_id[cohort.pair == number].tolist()
            assert cohort.risk[cohort.pair == number].tolist() == [
                pair["died"]["risk"],
                pair["survived"]["risk"],
            ]
            assert died[ids].tolist() == [True, False]
            assert day.set_index("stay_id").sofa[ids].tolist() == [pair["sofa"]] * 2

    def test_the_rows_of_eicu_are_read_despite_their_long_lists(self, msofa, figures, data):
        msofa("score", data("eicu-demo"), "--out", "rows.csv")
        msofa("evaluate", "rows.csv", *OUT)
        assert (figures()["model"], figures()["split"]) == (load_model().version, "test")

    def test_training_stays_are_left_out_or_announced(self, msofa, figures, ward, tmp_path):
        msofa("fit", ward, "--out", "model.json")
        msofa("evaluate", ward, "--model", "model.json", *OUT)
        trained = load_model("model.json").data[0].stays
        assert (figures()["split"], figures()["stays"], figures()["stays_trained_on"]) == (
            "test",
            500 - trained,
            0,
        )
        msofa("score", ward, "--model", "model.json", "--out", "rows.csv")
        run = msofa("evaluate", "rows.csv", "--model", "model.json", "--split", "all", *OUT)
        warning = f"trained on {trained} of these 500 stays"
        assert warning in run.err
        assert f'role="alert">The model was {warning}' in (tmp_path / "report.html").read_text()
        window = load_model("model.json").predictor.windows[0]
        listed = pd.read_csv("coefficients.csv").query("hour == @window.hour")
        assert listed.coefficient.tolist() == pytest.approx([window.intercept, *window.coefficients])
        msofa("evaluate", "rows.csv", *OUT)
        assert "not known whether" in figures()["warnings"][0]

    def test_a_sites_own_table(self, msofa, figures):
        table = synthetic_patients.risk_table().assign(unit=np.resize(["east", "west"], 600))
        table.assign(died=table.died.map({0: "Survived", 1: "Expired"})).to_excel("site.xlsx", index=False)
        msofa("evaluate", "site.xlsx", "--by", "unit", *OUT)
        assert headline(figures())["calibration"]["brier"]["value"] == pytest.approx(
            brier_score_loss(table.died, table.risk)
        )
        east = figures()["subgroups"]["unit"]["east"]["auroc"]["model"]["value"]
        assert east == pytest.approx(roc_auc_score(table.died[::2], table.risk[::2]))

    @pytest.mark.parametrize(
        ("header", "for_death"),
        [("survived", 0), ("hospital_survival", 0), ("Discharged alive", 0), ("Non-survivor", 1)],
    )
    def test_a_column_of_survival_is_not_read_as_death(self, msofa, figures, header, for_death):
        table = synthetic_patients.risk_table()
        table.assign(**{header: table.died == for_death}).drop(columns="died").to_csv("site.csv", index=False)
        msofa("evaluate", "site.csv", "--outcome", header, *OUT)
        assert figures()["deaths"] == table.died.sum()

    def test_only_the_highest_revision_of_a_row_counts(self, msofa, figures):
        rows = synthetic_patients.risk_table().assign(hour=24, revision=2)
        pd.concat([rows, rows.assign(risk=0.5, revision=1)]).to_csv("topic.csv", index=False)
        msofa("evaluate", "topic.csv", *OUT)
        assert headline(figures())["auroc"]["value"] == pytest.approx(roc_auc_score(rows.died, rows.risk))

    def test_too_few_deaths_give_a_statement(self, msofa, figures, tmp_path):
        synthetic_patients.adult_events(12).to_csv("few.csv", index=False)
        msofa("evaluate", "few.csv", *OUT)
        assert list(headline(figures())) == ["statement"]
        assert (figures()["by_hour"], figures()["same_sofa"]) == ({}, None)
        assert "Too few deaths" in (tmp_path / "report.html").read_text()

    def test_the_models_inputs_are_read_in_their_own_units_or_refused(self, msofa, figures, ward):
        msofa("score", ward, "--out", "rows.csv")
        rows = pd.read_csv("rows.csv")
        day = rows[rows.hour == 24].set_index("stay_id")
        died = rows.groupby("stay_id").outcome.last()[day.index] == "dead"
        site = day[list(load_model().inputs)].assign(creatinine=day.creatinine * 88.4, died=died)
        site.to_csv("site.csv")
        assert (
            "creatinine (its values are not plausible in mg/dL)"
            in msofa("evaluate", "site.csv", *OUT, status=2).last
        )
        site.rename(columns={"creatinine": "Creatinine (µmol/L)"}).to_csv("site.csv")
        msofa("evaluate", "site.csv", *OUT)
        assert pd.read_csv("cohort.csv").risk.to_numpy() == pytest.approx(day.risk.to_numpy(), abs=1e-6)

    def test_only_the_cohort_file_names_a_stay(self, msofa, ward, tmp_path):
        msofa("evaluate", ward, *OUT)
        assert [path.name for path in tmp_path.rglob("*.*") if "S0-" in path.read_text()] == ["cohort.csv"]

    def test_the_verdict_names_other_hours_at_which_the_risks_are_off(self, msofa):
        table = synthetic_patients.risk_table()
        pd.concat([table.assign(hour=24), table.assign(hour=48, risk=table.risk / 2)]).to_csv("site.csv")
        verdict = msofa("evaluate", "site.csv", *OUT).out
        assert "agree only on average" in verdict
        assert f"clearly off: {2 * table.died.sum() / table.risk.sum():.2f} at hour 48." in verdict

    def test_shifts_are_not_denied_where_they_cannot_be_tested(self, msofa, figures, ward):
        msofa("evaluate", ward, "--model", "plus", *OUT)
        assert "no standard errors" in figures()["transitions"]["statement"]

    def test_the_coefficients_file_alone_gives_the_served_risks(self, msofa, ward):
        msofa("recalibrate", ward, "--out", "ours.json")
        msofa("evaluate", ward, "--model", "ours.json", *OUT)
        model, listed = load_model("ours.json"), pd.read_csv("coefficients.csv", index_col="variable")
        for hour in (3, 24):
            terms = listed[listed.hour == hour]
            values = terms.reference.to_dict() | {"hour": hour, "gcs": 9, "creatinine": 2}
            added = (terms.coefficient * (pd.Series(values) - terms.reference)).sum()
            served = model.log_odds({name: np.array([value]) for name, value in values.items()})
            assert served == pytest.approx(terms.coefficient["constant"] + added)

    def test_hosmer_lemeshow_takes_each_patients_first_stay(self, msofa, figures):
        first = synthetic_patients.risk_table().assign(
            patient_id=range(600), window_end="2027-01-02T00:00:00Z"
        )
        again = first[first.died == 0].assign(stay_id=lambda t: -1 - t.stay_id, died=1)
        rows = pd.concat([again.assign(window_end="2027-03-02T00:00:00Z"), first])
        rows.rename(columns={"died": "outcome"}).assign(hour=24).to_csv("rows.csv", index=False)
        msofa("evaluate", "rows.csv", *OUT)
        groups = headline(figures())["calibration"]["hosmer_lemeshow_deciles"]["groups"]
        assert sum(group["observed"] for group in groups) == first.died.sum()

    def test_stays_that_are_not_judged_are_counted(self, msofa, figures):
        events = synthetic_patients.adult_events(100)
        unknown = (events.code == "hospital_outcome") & (events.stay_id.str.len() == 4)
        events[~unknown].assign(test=True).to_csv("ward.csv", index=False)
        msofa("score", "ward.csv", "--out", "rows.csv")
        for name in ("ward.csv", "rows.csv"):
            run = msofa("evaluate", name, *OUT)
            left_out = "10 of 100 stays are left out"  # with their 3 deaths, or the mortality would rise
            for note in (left_out, "100 stays of this source are marked as tests"):
                assert run.err.count(note) == " ".join(figures()["notes"]).count(note) == 1

    @pytest.mark.parametrize("hourly", [{}, {"hour": 24}])
    def test_inputs_that_count_as_missing_are_announced(self, msofa, hourly):
        site = synthetic_patients.risk_table().drop(columns="risk")
        site = site.assign(**dict.fromkeys(load_model().inputs, np.nan) | hourly)
        site.assign(gcs=np.resize([-1, *range(3, 16), *[15] * 16], 600)).to_csv("site.csv", index=False)
        assert "gcs: 20 cells hold no plausible number" in msofa("evaluate", "site.csv", *OUT).err

    def test_the_mimic_demo_with_published_scores(self, msofa, figures, data):
        msofa(
            "evaluate",
            data("mimic-iv-demo"),
            "--scores",
            "saps2",
            "--outcome",
            "hospital",
            "--split",
            "all",
            *OUT,
        )
        first_day, at_hour = figures()["first_day"], figures()["at_hour"]
        assert first_day["tally"]["patients"] < first_day["tally"]["rows"] > at_hour["tally"]["rows"]
        assert first_day["scores"]["saps2"]["auroc"]["low"] > 0.5


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t.assign(risk=t.risk * 100), (), "must be a probability from 0 to 1"),
        (lambda t: t.assign(died=t.died + 1), (), "must be 1 or 0"),
        (lambda t: t.drop(columns="died"), (), "name it with --outcome"),
        (lambda t: t[["stay_id", "died"]], (), "cannot supply these inputs"),
        (lambda t: t.assign(stay_id=t.stay_id // 2), (), "several rows for one stay_id"),
        (lambda t: t.assign(survival_status=t.died), ("--outcome", "survival_status"), "could mean death or"),
        (lambda t: t[:0], (), "no rows"),
        (lambda t: t, ("--scores", "pim2"), "no column pim2"),
        (lambda t: t, ("--split", "test"), "--split test needs"),
        (lambda t: t, ("--by", "stay_id"), "600 subgroups"),
        (lambda t: t, ("--cohort", "sepsis3"), "no column sepsis3"),
    ],
)
def test_an_unusable_table_gets_one_line_and_no_files(msofa, tmp_path, change, options, cause):
    change(synthetic_patients.risk_table()).to_csv("site.csv", index=False)
    run = msofa("evaluate", "site.csv", *options, *OUT, status=2)
    assert cause in run.err
    assert run.err.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["site.csv"]


def test_an_input_called_cohort_csv_is_not_overwritten(msofa):
    synthetic_patients.risk_table().to_csv("cohort.csv", index=False)
    assert "also uses that file" in msofa("evaluate", "cohort.csv", *OUT, status=2).last


@pytest.mark.parametrize("command", [("evaluate",), ("recalibrate",), ("develop", "--method", "tree")])
def test_a_missing_extra_says_what_to_install(msofa, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert msofa(*command, "any.csv", *OUT, status=2).err.endswith("-m pip install 'msofa[report]'\n")


def test_the_report_renders_alone_and_keeps_users_text_as_text(msofa, browser, tmp_path):  # noqa: F811
    events = synthetic_patients.adult_events(150)
    events.assign(stay_id="=1+" + events.stay_id).to_csv("<img src=x>ward.csv", index=False)
    msofa("evaluate", "<img src=x>ward.csv", *OUT)
    with browser.new_page(viewport={"width": 1000, "height": 800}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert len([url for url in requests if not url.startswith("data:")]) == 1
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 6
        assert page.evaluate("document.documentElement.scrollWidth") <= 1000
        assert "<img src=x>ward.csv" in page.inner_text("main")
    assert pd.read_csv("cohort.csv").stay_id.str.startswith("'=").all()
