"""`msofa develop`, from what users give it to what they get."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from coefficients.model.developed import TableLayout
from coefficients.model.file import load_model
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import read_table
from scorer.studies.candidates import table_candidates
from scorer.studies.develop_options import parse_condition, parse_cuts
from scorer.studies.headers import Unmapped, map_column, parse_header
from scorer.studies.site_table import SiteTable
from tests.support import synthetic_patients
from tests.support.paths import ROOT

pytestmark = pytest.mark.usefixtures("undrawn")
QUICK = ("--splits", 1, "--bootstrap", 10, "--evolutions", 10, "--out", "out")


def predictions():
    return pd.read_csv("out/predictions.csv", dtype={"stay_id": str}).set_index("stay_id")


@pytest.mark.parametrize("method", ["lasso", "points", "tree", "ga-net"])
def test_a_model_from_a_source_is_scored_evaluated_and_recalibrated(msofa, figures, ward, method):
    msofa("develop", ward, "--outcome", "icu", "--method", method, "--summary", "max,first", *QUICK)
    reported = figures("out/report.json")["held_out"]["scores"]
    assert {"sofa", "msofa"} < reported.keys()
    assert reported[method]["auroc"]["value"] > 0.7
    msofa("score", ward, "--model", "out/model.json", "--out", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert rows.extrapolated.tolist() == (rows.hour != 24).tolist()
    rows = rows.query("hour == 24").set_index("stay_id")
    assert rows.risk.to_numpy() == pytest.approx(predictions()[method][rows.index].to_numpy(), abs=1e-6)
    msofa("evaluate", ward, "--model", "out/model.json", "--out", "report.html")
    assert figures()["at_hour"]["scores"]["model"]["auroc"] == pytest.approx(reported[method]["auroc"])
    run = msofa("recalibrate", ward, "--model", "out/model.json", "--out", "m.json", "--report", "after.html")
    trained = (predictions().part == "train").sum()
    assert f"trained on {trained} of these stays, which are left out" in run.err
    assert figures("after.json")["tally"]["rows"] == 500 - trained


def test_scored_rows_are_summarised_at_the_hour_and_filtered(msofa, figures, ward):
    msofa("score", ward, "--out", "rows.csv")
    msofa("develop", "rows.csv", "--method", "lasso", "--hour", 6, "--where", "age>=40", *QUICK)
    found, rows = figures("out/report.json"), pd.read_csv("rows.csv").query("hour == 6 and age >= 40")
    assert (found["stays"], set(found["candidates"])) == (len(rows), {"age", "creatinine", "gcs", "map"})
    msofa("evaluate", ward, "--model", "out/model.json", "--out", "report.html")
    assert (figures()["hour"], figures()["stays"]) == (6, found["held_out"]["tally"]["rows"])


@pytest.mark.parametrize("kind", ["events", "table"])
def test_a_model_for_some_stays_is_judged_and_recalibrated_on_such_stays(msofa, figures, kind):
    for name, seed in (("ours.csv", 0), ("theirs.csv", 1)):
        events = synthetic_patients.adult_events(400, seed)
        stays = events.drop_duplicates(["stay_id", "code"]).pivot(index="stay_id", columns="code")["value"]
        (events if kind == "events" else stays[["age", "gcs", "hospital_outcome"]]).to_csv(name)
    msofa("develop", "ours.csv", "--method", "lasso", "--predictors", "gcs", "--where", "age>=60", *QUICK)
    msofa("evaluate", "theirs.csv", "--model", "out/model.json", "--out", "report.html")
    msofa(
        "recalibrate", "theirs.csv", "--model", "out/model.json", "--out", "m.json", "--report", "after.html"
    )
    assert figures()["stays"] == figures("after.json")["tally"]["rows"] == (stays.age >= 60).sum()
    stays[["gcs", "hospital_outcome"]].to_csv("ageless.csv")
    run = msofa("recalibrate", "ageless.csv", "--model", "out/model.json", "--out", "m.json")
    assert "warning: The model is for stays with age >= 60" in run.err


@pytest.mark.parametrize(
    ("data", "where", "served"),
    [
        ("events", "age>=60", "age >= 60"),
        ("events", "lactate_max>1.5", "lactate_max > 1.5"),
        ("table", "age>=60", "age >= 60"),
        ("table", "Creatinine (umol/L)>100", "creatinine * 88.4 > 100"),
        ("table", "frailty>1", "hour < 0"),  # events cannot tell
    ],
)
def test_a_model_for_some_stays_marks_the_rows_of_others(msofa, figures, ward, data, where, served):
    events = pd.read_csv(ward)
    stays = events.drop_duplicates(["stay_id", "code"]).pivot(index="stay_id", columns="code")["value"]
    own = {"Creatinine (umol/L)": stays.creatinine.astype(float) * 88.4, "frailty": np.arange(500) % 5}
    stays[["age", "gcs", "hospital_outcome"]].assign(**own).to_csv("site.csv")
    source = ward if data == "events" else "site.csv"
    msofa("develop", source, "--method", "lasso", "--predictors", "gcs", "--where", where, *QUICK)
    msofa("score", ward, "--model", "out/model.json", "--out", "rows.csv")
    rows = pd.read_csv("rows.csv").query("hour == 24")
    assert rows.risk.notna().all()
    assert rows.extrapolated.tolist() == (~rows.eval(served)).tolist()
    msofa("evaluate", source, "--model", "out/model.json", "--split", "all", "--out", "report.html")
    assert (figures()["stays"], len(figures()["warnings"])) == (figures("out/report.json")["stays"], 1)


def test_a_table_in_other_units_is_served_in_the_catalogues(msofa, ward):
    msofa("score", ward, "--out", "rows.csv")
    rows = pd.read_csv("rows.csv")
    day = rows[rows.hour == 24].set_index("stay_id")
    site = pd.DataFrame({"Kreatinin": day.creatinine * 88.4, "MAP (kPa)": day["map"] / 7.50061683})
    site.assign(fate=rows.groupby("stay_id").outcome.last()).to_csv("site.csv")
    arguments = ("develop", "site.csv", "--outcome", "fate", "--method", "lasso", *QUICK)
    assert "events cannot supply Kreatinin." in msofa(*arguments).err
    assert "Kreatinin" in msofa("score", ward, "--model", "out/model.json", "--out", "x.csv", status=2).last
    msofa(*arguments, "--servable")
    assert load_model("out/model.json").inputs == ("map",)
    msofa(*arguments, "--map", "Kreatinin=creatinine:umol/L")
    msofa("score", ward, "--model", "out/model.json", "--out", "rows.csv")
    served = pd.read_csv("rows.csv").query("hour == 24").set_index("stay_id").risk
    assert served.to_numpy() == pytest.approx(predictions().lasso[served.index].to_numpy(), abs=1e-6)
    site.assign(Kreatinin=day.creatinine, fate=np.resize([0, 1], 500)).to_csv("other.csv")
    assert (
        "another unit"
        in msofa("evaluate", "other.csv", "--model", "out/model.json", "--out", "r.html", status=2).last
    )


def test_training_patients_are_known_again_when_their_age_has_another_header(msofa, figures):
    synthetic_patients.planted_table(300, 2).assign(id=range(300), Alter=50).to_csv("site.csv", index=False)
    msofa("develop", "site.csv", "--method", "lasso", "--map", "Alter=age", *QUICK)
    msofa("evaluate", "site.csv", "--model", "out/model.json", "--out", "report.html")
    assert figures()["stays"] == (predictions().part == "test").sum()


def test_the_covid_workbook_as_it_is(msofa, figures, data, tmp_path):
    (workbook,) = data("covid-tongji").glob("*.xlsx")
    run = msofa("develop", workbook, "--outcome", "outcome", "--method", "points", *QUICK)
    found = figures("out/report.json")
    assert (found["stays"], found["deaths"]) == (375, 174)
    assert "Left out Discharge time" in run.err
    assert "Lactate dehydrogenase" in (tmp_path / "out/card.html").read_text()
    # In umol/L, g/L and mmol/L, which the workbook does not say.
    assert {
        "Total bilirubin",
        "creatinine (as in the table)",
        "albumin (as in the table)",
        "Total cholesterol",
    } < found["unmapped"].keys()
    assert {"platelets_first", "basophil count(#)"} < set(found["candidates"])
    msofa("evaluate", workbook, "--model", "out/model.json", "--out", "report.html")
    assert figures()["at_hour"]["scores"]["model"]["auroc"] == found["held_out"]["scores"]["points"]["auroc"]


def test_ids_and_columns_that_give_the_outcome_away_are_named(msofa, figures):
    table = synthetic_patients.planted_table(300, 3)
    generator = np.random.default_rng(0)
    table = table.assign(
        chart_no=generator.permutation(10**6)[:300],
        line=np.arange(300),
        name=[f"Patient {number}" for number in range(300)],
        left=pd.date_range("2027-01-01", periods=300).astype(str),
        ICULos=generator.random(300),
        bill=table.died * 10 + generator.random(300),
        cause=np.where(table.died, 3, np.nan),
        site=1,
        copy=table.x0,
        shock_index=generator.random(300),
    )
    table.to_csv("site.csv", index=False)
    run = msofa("develop", "site.csv", "--outcome", "died", "--method", "tree", *QUICK)
    found = figures("out/report.json")
    assert found["candidates"] == ["x0", "x1", "x2", "shock_index"]
    assert all(name in run.err for name in found["left_out"])
    assert found["left_out"]["site"] == "constant"
    assert all("gives the outcome away" in found["left_out"][name] for name in ("ICULos", "bill", "cause"))


def test_a_column_that_gives_the_outcome_away_piecemeal_goes_whole(msofa, figures):
    table, generator = synthetic_patients.planted_table(600, 2), np.random.default_rng(0)
    went_to = np.where(table.died, 1, generator.choice([0, 2, 3], 600))
    table.assign(
        went_to=np.array(["home", "morgue", "rehab", "ward"])[went_to],
        destination=went_to,
        walk_test=np.where(table.died == 0, generator.random(600), np.nan),
    ).to_csv("site.csv", index=False)
    msofa("develop", "site.csv", "--method", "tree", *QUICK)
    assert figures("out/report.json")["candidates"] == ["x0", "x1"]


def test_a_column_that_most_survivors_have_and_no_death_goes(msofa, figures):
    table = synthetic_patients.planted_table(900, 2)
    table = table[(table.died == 0) | (table.index % 5 == 0)]
    walked = np.where((table.died == 0) & (table.index % 10 > 0), table.index % 47, np.nan)
    table.assign(walk_test=walked).to_csv("site.csv", index=False)
    msofa("develop", "site.csv", "--method", "tree", *QUICK)
    assert "only the survivors" in figures("out/report.json")["left_out"]["walk_test"]


def test_a_word_that_few_patients_have_is_written_nowhere(msofa, figures, tmp_path):
    diagnosis = np.resize(["sepsis", "sepsis", "trauma"], 300).astype(object)
    diagnosis[:4] = "kuru"
    synthetic_patients.planted_table(300, 2).assign(diagnosis=diagnosis).to_csv("site.csv", index=False)
    msofa("develop", "site.csv", "--method", "lasso", *QUICK)
    assert figures("out/report.json")["candidates"] == ["x0", "x1", "diagnosis=trauma"]
    assert not any(b"kuru" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.parametrize("hourly", [{}, {"hour": 24}])
def test_a_models_word_is_read_in_another_table_or_missed_aloud(msofa, figures, hourly):
    table = synthetic_patients.planted_table(300, 2).assign(id=range(300), **hourly)
    table = table.assign(cause=np.where(table.x0 > 0.3, "Trauma", "sepsis")).drop(columns="x0")
    table.to_csv("site.csv", index=False)
    msofa("develop", "site.csv", "--method", "lasso", *QUICK)
    reported = figures("out/report.json")["held_out"]["scores"]["lasso"]["auroc"]["value"]
    arguments = ("evaluate", "site.csv", "--model", "out/model.json", "--out", "report.html")
    assert "spelling" not in msofa(*arguments).err
    assert figures()["at_hour"]["scores"]["model"]["auroc"]["value"] == pytest.approx(reported)
    table.replace("Trauma", "injury").to_csv("site.csv", index=False)
    assert "cause is never 'trauma' here" in msofa(*arguments).err


def test_a_run_replaces_the_files_of_the_last_and_no_others(msofa, tmp_path):
    synthetic_patients.planted_table(300, 2).to_csv("site.csv", index=False)
    run = msofa("develop", "site.csv", "--method", "points", "--cuts", "x0=0,88", "--where", "x1<2", *QUICK)
    assert (
        "death in hospital, and is only for stays with x1 &lt; 2." in (tmp_path / "out/card.html").read_text()
    )
    assert "The cut of x0 at 88 is not used" in run.err
    (tmp_path / "out/model-kept.json").write_bytes((tmp_path / "out/model.json").read_bytes())
    run = msofa("develop", "site.csv", "--method", "tree", *QUICK)
    assert "--bootstrap, --evolutions have no effect with --method tree" in run.err
    assert not (tmp_path / "out/card.html").exists()
    assert load_model("out/model-kept.json").kind == "points"


def test_separation_in_a_category_is_announced(msofa):
    table = synthetic_patients.planted_table(300, 2)
    table.assign(arrest=(table.died == 1) & (table.index % 3 == 0)).to_csv("site.csv", index=False)
    assert "warning: Separation" in msofa("develop", "site.csv", "--method", "lasso", *QUICK).err
    assert "arrest" in load_model("out/model.json").variables


def test_without_a_signal_the_model_says_so_and_still_scores(msofa, ward):
    pd.DataFrame({"age": np.repeat([30, 60], 100), "died": np.resize([0, 1], 200)}).to_csv("site.csv")
    for method in ("lasso", "points", "tree"):
        assert "found no variable" in msofa("develop", "site.csv", "--method", method, *QUICK).err
    msofa("score", ward, "--model", "out/model.json", "--out", "rows.csv")
    assert set(pd.read_csv("rows.csv").risk.dropna()) == {0.5}


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (25, (), "too few deaths"),
        (300, ("--predictors", "x0,died"), "died cannot be used: the outcome"),
        (300, ("--predictors", "x0,x9"), "no such variable"),
        (300, ("--exclude", "x0,x1"), "no variable is left"),
        (300, ("--cuts", "x0=low"), "not a number"),
        (300, ("--map", "x0=creatinine:mg/dL"), "not plausible"),
        (300, ("--where", "x0>99"), "no stay is left"),
        (300, ("--summary", "median"), "--summary takes"),
    ],
)
def test_what_cannot_be_developed_gets_a_cause_and_no_folder(msofa, tmp_path, rows, options, cause):
    synthetic_patients.planted_table(rows, 2).to_csv("site.csv", index=False)
    assert cause in msofa("develop", "site.csv", "--method", "points", *options, *QUICK, status=2).last
    assert not (tmp_path / "out").exists()


def test_a_run_repeats_exactly(msofa, tmp_path):
    synthetic_patients.planted_table(200, 4).to_csv("site.csv", index=False)
    runs = []
    for _ in range(2):
        msofa("develop", "site.csv", "--method", "ga-net", *QUICK)
        runs.append({path.name: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")})
    assert runs[0] == runs[1]


@pytest.mark.parametrize(
    "taken",
    [
        [f"2027-01-{day}:00" for day in ("13 20", "13 08", "14 07", "15 08", "20 10", "20 11")],
        [46400.83, 46400.33, 46401.29, 46402.33, 46407.42, 46407.46],
    ],
    ids=["dates", "a spreadsheet's day numbers"],
)
def test_a_series_is_summarised_in_order_of_time_within_the_first_day(taken, monkeypatch):
    monkeypatch.setattr("scorer.studies.candidates.FEWEST_STAYS_WITH_A_WORD", 1)
    series = pd.DataFrame(
        {
            "Patient": ["007", None, None, None, "8", None],
            "taken": taken,
            "age": [64, 64, 65, 65, 30, 30],
            "sex": ["male", "MALE", "male", None, "f", "F"],
            "ldh": [18.0, 9.0, 27.0, 90.0, -1.0, 36.0],
            "ward": ["a", "a", "a", "a", "B", "b"],
            "died": [None, None, None, 1, 0, 0],
        }
    )
    site = SiteTable(read_table(series), TableLayout(outcome="died"), 24, "icu")
    offered = table_candidates(site, ("first", "last", "max"), (), {})
    assert (site.labels.stay_id.tolist(), site.labels.died.tolist()) == (["007", "8"], [True, False])
    assert {name: values.tolist() for name, values in offered.columns.items()} == {
        "age": [64, 30],
        "sex": [1, 0],
        "table:ldh (first)": [9, -1],
        "table:ldh (last)": [27, 36],
        "table:ldh (max)": [27, 36],
        "table:ward=b": [0, 1],
    }
    with pytest.raises(UnusableInput, match="--time"):
        SiteTable(read_table(series.drop(columns="taken")), TableLayout(outcome="died"), 24, "icu")


def test_hours_since_admission_end_at_the_hour_however_late_the_first_row():
    series = pd.DataFrame(
        {"id": [1, 1, 2, 2, 3, 4], "hour": [-30, 20, 10, 30, 40, 2], "ldh": [1, 2, 3, 4, 5, 6], "died": 0}
    )
    site = SiteTable(read_table(series), TableLayout(outcome="died"), 24, "icu")
    (last,) = table_candidates(site, ("last",), (), {}).columns.values()
    assert last == pytest.approx([2, 3, np.nan, 6], nan_ok=True)


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("Temperature (°F)", [98.6], ("temperature_first", -32, 5 / 9)),
        ("FiO2", [0.4, 1.0], ("fio2", 0, 100)),
        ("lactate_max", [2.0], ("lactate_max", 0, 1)),
        ("bilirubin", [9.0, 14.0], "may not be in mg/dL"),
        ("pao2", [11.0, 13.0], "may not be in mmHg"),
        ("pf_ratio", [30.0, 45.0], "may not be in"),
        ("weight", [150.0, 190.0], "may not be in kg"),
        ("height", [64.0, 70.0], "may not be in cm"),
        ("troponin_i", [0.1], "names no unit"),
        ("norepinephrine", [0.0, 1.0], "not a dose"),
        ("norepinephrine (ug/min)", [0.0, 5.0], "cannot be converted"),
        ("hospital_outcome", [0.0, 1.0], "no such variable"),
    ],
)
def test_a_header_maps_only_when_its_unit_is_sure(header, values, expected):
    arguments = *parse_header(header), np.array(values), "first", False
    if isinstance(expected, str):
        with pytest.raises(Unmapped, match=expected):
            map_column(*arguments)
    else:
        assert map_column(*arguments) == expected


def test_fuzzed_tables_and_options_are_read_or_refused(tmp_path):
    generator = random.Random(0)
    headers = [
        "id",
        "stay_id",
        "hour",
        "time",
        "age",
        "sex",
        "lactate (x)",
        "urine",
        "icu_type",
        "(",
        "a no",
        "risk",
    ]
    cells = [
        "",
        "0",
        "1",
        "1",
        "2.5",
        "-1",
        "1e999",
        "male",
        "yes",
        "NA",
        "2027-01-02",
        "2027-01-03 04:00",
        "=1",
        "é",
    ]
    read = 0
    for _ in range(250):
        names = generator.sample(headers, 4)
        kinds = [generator.sample(cells, generator.choice([1, 2, 5])) for _ in names]
        rows = [
            [*map(generator.choice, kinds), generator.choice(["1", "1", "1", ""])]
            for _ in range(generator.randint(1, 6))
        ]
        pd.DataFrame(rows, columns=[*names, "died"]).to_csv(tmp_path / "t.csv", index=False)
        try:
            site = SiteTable(
                read_table(tmp_path / "t.csv", ReadOptions(), ["died"]),
                TableLayout(outcome="died"),
                24,
                "icu",
            )
            columns = table_candidates(site, ("first", "mean"), (), {}).columns
        except UnusableInput:
            continue
        assert all(
            len(values) == len(site.labels) and not np.isinf(values).any() for values in columns.values()
        )
        read += 1
    assert read > 60
    for text in ("".join(generator.choices("a<>=!,.1e- ", k=generator.randint(0, 6))) for _ in range(3000)):
        try:
            assert np.isfinite([parse_condition(text).value, *parse_cuts([text]).popitem()[1]]).all()
        except UnusableInput:
            continue


def test_predicting_needs_none_of_the_development_libraries():
    absent = ("coefficients.develop", "sklearn", "scipy", "pandas", "statsmodels", "matplotlib", "jinja2")
    script = (
        f"import sys, pathlib, numpy; sys.modules.update(dict.fromkeys({absent}))\n"
        "from coefficients.model.file import load_model; import scorer.cli.main\n"
        "for path in pathlib.Path(sys.argv[1]).glob('*.json'):\n"
        "    model = load_model(path); model.predict(dict.fromkeys(('hour', *model.inputs), numpy.ones(1)))\n"
        "print(*sys.modules)"
    )
    stored = str(ROOT / "tests/coefficients/develop/stored")
    done = subprocess.run([sys.executable, "-c", script, stored], capture_output=True, text=True)
    assert "coefficients.model.developed" in done.stdout.split(), done.stderr
