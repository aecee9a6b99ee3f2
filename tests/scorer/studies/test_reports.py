"""What keeps a report from misleading: its verdict, denominators, flow, thresholds and files."""

import re
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from coefficients.model.file import load_model
from tests.support import synthetic_patients

pytestmark = pytest.mark.usefixtures("undrawn")
OUT = ("--out", "report.html")
DEVELOP = ("develop", "site.csv", "--out", "out", "--splits", 1)


def test_gaps_that_cancel_out_are_named_even_with_few_deaths(msofa, figures):
    table = pd.DataFrame(
        {
            "stay_id": range(600),
            "risk": np.resize([0.15, 0.25], 600),
            "unit": np.repeat(["cardiac", "medical", "mixed"], 200),
            "died": np.concatenate([np.arange(200) < deaths for deaths in (0, 80, 40)]),
        }
    )
    table.to_csv("site.csv", index=False)
    run = msofa("evaluate", "site.csv", "--by", "unit", *OUT)
    assert "agree within chance" not in run.out
    assert "unit: cardiac, 0.00 (0 of 200 died); unit: medical, 2.00 (80 of 200 died)." in run.out
    assert figures()["verdict"]["gaps"][0] in run.out
    assert "agree within chance" in msofa("evaluate", "site.csv", *OUT).out


def test_a_gap_is_named_at_any_hour(msofa):
    table = synthetic_patients.risk_table()
    hours = [table.assign(hour=h, risk=table.risk / (2 if h in (25, 26, 31) else 1)) for h in range(24, 33)]
    pd.concat(hours).to_csv("site.csv", index=False)
    ratio = f"{2 * table.died.sum() / table.risk.sum():.2f}"
    assert f"{ratio} at hours 25 to 26; {ratio} at hour 31." in msofa("evaluate", "site.csv", *OUT).out


def test_every_command_names_a_variable_that_rewards_getting_worse(msofa, figures):
    random = np.random.default_rng(0)
    gcs, age = random.integers(3, 16, 600), random.integers(20, 90, 600)
    died = random.random(600) < expit(0.3 * (gcs - 12) + 2 * (age >= 80))
    pd.DataFrame({"gcs": gcs, "age": age, "died": died}).to_csv("site.csv", index=False)
    model = ("site.csv", "--model", "out/model.json")
    runs = {
        "out/report.json": msofa(*DEVELOP, "--method", "lasso", "--predictors", "gcs"),
        "report.json": msofa("evaluate", *model, *OUT),
        "after.json": msofa("recalibrate", *model, "--out", "new/m.json", "--report", "after.html"),
    }
    for name, run in runs.items():
        assert "can get a lower risk: GCS." in run.out
        found = figures(name)
        assert (found["verdict"]["safer_when_worse"], found["flow"]["stays"]) == (["gcs"], 600)
        assert found["software"] == f"msofa {version('msofa')}"
        assert "80 and over" in found["subgroups"]["age"]


def test_shares_are_of_stays_and_say_so(msofa, figures, tmp_path):
    table = synthetic_patients.risk_table().assign(patient_id=np.arange(600) // 2)
    table.to_csv("site.csv", index=False)
    msofa("evaluate", "site.csv", *OUT)
    page, deaths = (tmp_path / "report.html").read_text(), table.died.sum()
    assert f"600 stays of 300 patients; {deaths} stays ended in death" in page
    assert f"<td>{deaths / 600:.1%} ({deaths} of 600)</td>" in page
    for name, column in (("model", table.risk), ("sofa", table.sofa)):
        listed = figures()["at_hour"]["scores"][name]["thresholds"]
        assert len(listed) >= 5
        for at in listed:
            flagged = table.died[column >= at["threshold"]]
            assert at["sensitivity"]["share"]["value"] == pytest.approx(flagged.sum() / deaths)
            assert (at["ppv"]["count"], at["ppv"]["of"]) == (flagged.sum(), len(flagged))
    by_sofa = sm.Logit(table.died, sm.add_constant(table.sofa)).fit(disp=0).predict()
    for level in figures()["by_sofa"]:
        rows = table.sofa.between(level["lowest"], level["highest"])
        assert level["predicted_by_sofa"] == pytest.approx(by_sofa[rows].mean(), abs=1e-4)


def test_the_flow_counts_each_exclusion(msofa, figures):
    events = synthetic_patients.adult_events(80)
    number = events.stay_id.str[3:].astype(int)
    events.loc[(events.code == "age") & (number < 3), "value"] = 9
    early = number.between(3, 7) & (events.code == "discharge")
    events.loc[early, "time"] = (synthetic_patients.START + pd.Timedelta("12h")).strftime(
        "%Y-%m-%dT%H:%M:%SZ"
    )
    events[~(number.between(8, 14) & events.code.isin(["discharge", "hospital_outcome"]))].to_csv("ward.csv")
    msofa("evaluate", "ward.csv", *OUT)
    assert figures()["rules"] == "standard"
    msofa("develop", "ward.csv", "--method", "tree", "--predictors", "gcs", "--splits", 1, "--out", "out")
    left_out = figures()["flow"]["left_out"]
    counts = {" ".join(why.split()[:3]): stays for why, stays in left_out.items() if stays}
    assert counts == {"younger than 16": 3, "no known outcome": 7, "no row at": 5}
    developed = figures("out/report.json")
    assert (sum(developed["flow"]["left_out"].values()), developed["stays"]) == (15, 65)
    assert (figures()["flow"]["stays"], figures()["at_hour"]["tally"]["rows"]) == (80, 65)


def test_a_second_report_changes_no_file_of_the_first(msofa, figures, tmp_path):
    def files():
        return {
            path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.glob("a/**/*.*")
        }

    synthetic_patients.risk_table().to_csv("site.csv", index=False)
    synthetic_patients.risk_table(300).to_csv("other.csv", index=False)
    msofa("evaluate", "site.csv", "--out", "a/b/report.html")
    first = files()
    assert {
        "a/b/report.json",
        "a/b/cohort.csv",
        "a/b/figures/predictions-against-mortality.svg",
    } < first.keys()
    assert first["a/b/report.html"].count(b"<img") == sum(name.endswith(".svg") for name in first)
    msofa("evaluate", "other.csv", "--out", "a/b/other.html")
    refused = msofa("develop", "site.csv", "--method", "tree", "--out", "a/b", status=2)
    assert "another command" in refused.last
    assert first.items() < files().items()
    assert (len(files()), figures("a/b/other-report.json")["stays"]) == (2 * len(first), 300)

    synthetic_patients.risk_table().drop(columns="sofa").to_csv("site.csv", index=False)
    msofa("evaluate", "site.csv", "--out", "a/b/report.html")
    assert "a/b/figures/predictions-against-mortality.svg" not in files()
    assert (
        "site.csv is not a folder"
        in msofa("evaluate", "other.csv", "--out", "site.csv/x/r.html", status=2).last
    )


def test_each_further_split_is_the_run_of_the_next_seed(msofa, figures):
    synthetic_patients.planted_table(300, 2).to_csv("site.csv", index=False)
    assert "Over 3 splits" in msofa(*DEVELOP, "--method", "tree", "--splits", 3).out
    splits = figures("out/report.json")["splits"]["tree"]
    assert len({split["auroc"] for split in splits}) == 3
    assert "rest on one split" in msofa(*DEVELOP, "--method", "tree", "--seed", 2).out
    assert figures("out/report.json")["held_out"]["scores"]["tree"]["auroc"]["value"] == splits[2]["auroc"]


@pytest.mark.parametrize("method", ["lasso", "ga-net"])
def test_the_printed_equation_gives_the_models_risk(msofa, figures, method):
    synthetic_patients.planted_table(300, 2).to_csv("site.csv", index=False)
    printed = msofa(*DEVELOP, "--method", method, "--evolutions", 5).out
    text = figures("out/report.json")["models"][method]["equation"]
    assert text in printed
    values = {"x0": 0.7, "x1": -0.4, "exp": np.exp, "tanh": np.tanh, "asinh": np.arcsinh}
    exec(re.sub(r"[][]|\n    ", "", text).replace("log-odds", "log_odds"), values)
    columns = {"hour": np.array([24]), "table:x0": np.array([0.7]), "table:x1": np.array([-0.4])}
    assert values["risk"] == pytest.approx(load_model("out/model.json").predict(columns).risk[0], abs=1e-4)


def test_a_named_predictor_stands_however_sparse_unless_it_leaks(msofa, figures):
    table = synthetic_patients.planted_table(400, 2)
    table = table.assign(x0=table.x0.where(table.index % 2 == 0), never=np.nan)
    table.assign(walk=table.x0.where(table.died == 0)).to_csv("site.csv", index=False)
    msofa(*DEVELOP, "--method", "lasso")
    assert figures("out/report.json")["left_out"]["x0"] == "over 30% missing"
    run = msofa(*DEVELOP, "--method", "lasso", "--predictors", "x0,x1")
    assert "x0 is used because you named it" in run.err
    assert load_model("out/model.json").variables == ("x0", "x1")
    for name, cause in (("walk", "only the survivors"), ("never", "never measured")):
        assert cause in msofa(*DEVELOP, "--method", "lasso", "--predictors", f"x1,{name}", status=2).last
