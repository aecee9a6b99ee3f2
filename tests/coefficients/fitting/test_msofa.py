import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from coefficients import MSofa
from coefficients.errors import ModelError
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.fitting.fit import fit_model
from coefficients.fitting.msofa import NORMAL, term_for
from coefficients.fitting.windowed import WindowedFit, schedule_for
from coefficients.model.split import TEST, TRAIN, UNSEEN, VALIDATION
from tests.support.cohorts import TRUTH, cohort
from windows.catalogue import DRUGS, RAW_VARIABLES

RAW = list(RAW_VARIABLES)


def coefficient(model, name, hour=24):
    window = next(window for window in reversed(model.predictor.windows) if window.hour <= hour)
    return window.coefficients[RAW.index(name)]


def drifting(table):
    """Makes the windows differ from each other, and the late ones smaller."""
    noise = np.random.default_rng(1).normal(0, 1, len(table))
    table = table.assign(map=table["map"] + noise * table["hour"], gcs=table["gcs"] + noise)
    return table[(table["hour"] < 48) | (table["age"] > 50)]


def test_unsmoothed_it_is_one_scikit_learn_regression_for_each_window():
    table = drifting(cohort())
    ours = MSofa(smoothing=0, C=np.inf, tail=0, monotone_doses=False).fit(table, table["died"])
    assert list(ours.hours_) == [0, 24, 48]
    for window, (_, rows) in enumerate(table.groupby("hour")):
        inputs = rows[RAW].fillna(NORMAL)
        theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(inputs, rows["died"])
        assert ours.coef_[window] == pytest.approx(theirs.coef_[0], rel=1e-4)
        assert ours.intercept_[window] == pytest.approx(theirs.intercept_[0], abs=1e-4)
        assert ours.predict_proba(rows) == pytest.approx(theirs.predict_proba(inputs), abs=1e-5)


def test_an_unconstrained_fit_is_the_free_estimator_on_the_training_patients():
    table = drifting(cohort(truth=TRUTH | {"platelets": 0.005, "dopamine": -3.0}))
    model = fit_model(table, constrained=False)
    rows = table[model.split.parts(table) != TEST]
    free = MSofa(smoothing=0, tail=0, monotone_doses=False).fit(rows, rows["died"])
    assert model.log_odds(table) == pytest.approx(free.decision_function(table), abs=1e-3)
    assert coefficient(model, "platelets") > 0 > coefficient(model, "dopamine")


def test_standard_errors_are_those_of_statsmodels_clustered_by_patient():
    table = drifting(cohort(stays=2500)).assign(hour=0.0)
    cases = Cases.of(table, RAW)
    terms = [term_for(name, cases.columns[name], tail=0) for name in RAW]
    fit = WindowedFit(cases, terms, schedule_for(cases, 1), Constraints.none(terms))
    (window,) = fit.solve(ridge=0, smoothing=0, with_errors=True).windows
    theirs = sm.Logit(table["died"], sm.add_constant(table[RAW].fillna(NORMAL) - pd.Series(NORMAL)[RAW])).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": cases.patient, "use_correction": False}
    )
    assert [window.intercept_error, *window.standard_errors] == pytest.approx(list(theirs.bse), rel=2e-3)


def test_full_smoothing_is_one_regression_on_all_windows():
    table = drifting(cohort()).query("hour < 48")
    tied = MSofa(smoothing=1e13, C=np.inf).fit(table, table["died"])
    single = MSofa(C=np.inf).fit(table[RAW], table["died"])
    assert tied.coef_ == pytest.approx(np.repeat(single.coef_, 2, axis=0), rel=1e-3, abs=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_own_checks():
    assert sum(result["status"] == "passed" for result in check_estimator(MSofa())) > 40


def test_an_array_of_13_columns_holds_the_raw_variables():
    table = cohort(hours=[24])
    named, unnamed = MSofa().fit(table[RAW], table["died"]), MSofa().fit(table[RAW].to_numpy(), table["died"])
    assert np.array_equal(named.coef_, unnamed.coef_)


def test_scoring_loads_no_fitting_library():
    script = "import sys, coefficients.model.file as m; m.load_model('plus'); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"sklearn", "scipy", "pandas"} & set(modules.split())


def test_a_stride_keeps_hour_24_and_late_hours_share_a_window():
    table = cohort(stays=400, hours=range(61))
    table = table[(table["hour"] <= 40) | (table["age"] > 86)]
    model = fit_model(table, stride=10)
    assert [(window.hour, window.pooled) for window in model.predictor.windows] == [
        *((hour, False) for hour in (4, 14, 24, 34)),
        (41, True),
    ]
    row = table.iloc[[0] * 6].assign(hour=[0, 4, 13, 40, 41, 900])
    prediction = model.predict(row)
    assert prediction.extrapolated.tolist() == [False] * 4 + [True] * 2
    assert len(set(prediction.risk[:3])) == len(set(prediction.risk[4:])) == 1
    assert len(set(prediction.risk)) == 3


def test_unmeasured_is_normal_and_an_unknown_dose_is_typical():
    table = cohort()
    model = fit_model(table)
    normal = pd.DataFrame([NORMAL | {"hour": 24}])
    unmeasured = normal.assign(**{name: np.nan for name in RAW if name not in DRUGS})
    assert model.predict(unmeasured).risk == model.predict(normal).risk
    assert model.predict(normal).drivers.tolist() == [[-1, -1, -1]]
    doses = table["norepinephrine"]
    typical = model.predict(normal.assign(norepinephrine=doses[doses > 0].median())).risk
    assert model.predict(normal.assign(norepinephrine=np.nan)).risk == pytest.approx(typical, rel=0.03)
    assert typical > 1.5 * model.predict(normal).risk


def test_polyuria_is_no_better_than_a_normal_or_unknown_output():
    table = cohort(truth=TRUTH | {"urine": -0.0005})
    rows = pd.DataFrame([NORMAL | {"hour": 24, "urine": urine} for urine in (500, 2000, np.nan, 12_000)])
    oliguria, normal, unknown, polyuria = fit_model(table).predict(rows).risk
    assert oliguria > normal == unknown == polyuria


def test_drivers_are_the_largest_parts_of_the_rise_above_normal():
    model = fit_model(cohort())
    prediction = model.predict(pd.DataFrame([NORMAL | {"hour": 24, "gcs": 5, "creatinine": 2.9, "map": 90}]))
    rises = np.array([-10 * coefficient(model, "gcs"), 2 * coefficient(model, "creatinine")])
    assert prediction.drivers.tolist() == [[RAW.index("gcs"), RAW.index("creatinine"), -1]]
    assert prediction.shares[0, :2] == pytest.approx(rises / rises.sum(), abs=1e-3)


def test_a_source_without_drugs_and_with_more_deaths_leaves_the_dose_effect_alone():
    recorded = cohort(stays=20_000, hours=[24], seed=1, source="with drugs", level=-4.5)
    unrecorded = cohort(stays=20_000, hours=[24], seed=2, source="without", level=-2, unrecorded=DRUGS)
    model = fit_model(pd.concat([recorded, unrecorded.assign(died_in="hospital")], ignore_index=True))
    assert coefficient(model, "norepinephrine") == pytest.approx(TRUTH["norepinephrine"], abs=0.25)
    # The base rate and the outcome are those of the source with the most deaths.
    assert model.outcome == "hospital"
    assert model.predict(unrecorded).risk.mean() == pytest.approx(unrecorded["died"].mean(), rel=0.02)


def test_patients_are_split_8_1_1_whatever_the_order_and_the_test_tenth_is_not_fitted_on():
    table = cohort(stays=2000)
    table["patient_id"] = [f"patient-{number // 6}" for number in range(len(table))]  # two stays each
    model = fit_model(table)
    parts = model.split.parts(table)
    assert np.bincount(parts)[[TRAIN, VALIDATION, TEST]] / len(table) == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.003
    )
    assert table.assign(part=parts).groupby("patient_id")["part"].nunique().max() == 1
    assert fit_model(table[::-1]).split == model.split
    assert fit_model(table.assign(gcs=np.where(parts == TEST, 3, table["gcs"]))).version == model.version
    # Another hospital's patients of the same numbers.
    assert (model.split.parts(table.assign(age=table["age"] + 100)) == UNSEEN).all()


def test_too_few_deaths_are_refused():
    table = cohort(stays=100).assign(died=lambda rows: rows.index < 12)
    with pytest.raises(ModelError, match="4 died and 96 survived"):
        fit_model(table)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stride", 0),
        ("stride", 1.5),
        ("smoothing", np.inf),
        ("C", 0),
        ("tail", np.nan),
        ("monotone_doses", 1),
    ],
)
def test_a_parameter_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        MSofa(**{name: value}).fit([[1], [2]], [0, 1])
