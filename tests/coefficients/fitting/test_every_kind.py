"""What every model from `msofa fit` must do, besides the contract of a predictor."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from coefficients.fitting.boosting import export_trees
from coefficients.fitting.cases import Cases
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.fitting.network import fit_networks
from coefficients.model.file import from_json, load_model, to_json
from tests.support.cohorts import TRUTH, cohort, wild_rows, with_features
from windows.catalogue import DRUGS, RAW_VARIABLES
from windows.features import is_feature

HOURS = (0, 3, 6)
HELPFUL_DOPAMINE = TRUTH | {"dopamine": -3.0}


@cache
def fitted(name):
    if name.startswith("starter "):
        return load_model(name.removeprefix("starter "))
    sources = (
        cohort(1500, HOURS, truth=HELPFUL_DOPAMINE),
        cohort(300, HOURS, seed=1, source="other", level=-1, unrecorded=DRUGS),
    )
    return fit_model(with_features(pd.concat(sources, ignore_index=True)), name)


@pytest.fixture(params=[*KINDS, "starter msofa", "starter plus"])
def model(request):
    return fitted(request.param)


def test_a_row_is_the_same_to_the_bit_in_any_batch(model):
    columns = wild_rows(model, 4200)
    whole, log_odds = model.predict(columns), model.log_odds(columns)
    assert ((whole.risk > 0) & (whole.risk < 1)).all()
    for part in (
        *(slice(row, row + 1) for row in range(10)),
        slice(3, 20),
        slice(4090, 4200),
        slice(5, 900, 7),
    ):
        batch = {name: values[part] for name, values in columns.items()}
        assert np.array_equal(model.log_odds(batch), log_odds[part])
        for field, values in vars(model.predict(batch)).items():
            assert np.array_equal(values, getattr(whole, field)[part], equal_nan=True)


def test_no_rows_give_no_risks(model):
    assert model.predict(wild_rows(model, 0)).drivers.shape == (0, 3)


def test_its_file_gives_it_back_and_names_no_patient(model):
    content = to_json(model)
    copy = from_json(content)
    assert copy.version == model.version
    assert np.array_equal(copy.log_odds(wild_rows(model)), model.log_odds(wild_rows(model)))
    assert b"synthetic-0-" not in content


def test_the_engine_can_compute_its_inputs(model):
    assert all(name in RAW_VARIABLES or is_feature(name) for name in model.inputs)


@pytest.mark.parametrize("drug", DRUGS)
def test_a_higher_dose_never_lowers_the_risk(model, drug):
    columns = wild_rows(model, 100)
    risks = [
        model.predict(columns | {drug: np.full(100, dose)}).risk for dose in (0, 0.01, 0.1, 0.3, 0.5, 5, 100)
    ]
    assert (np.diff(risks, axis=0) >= 0).all()
    assert (model.predict(columns | {drug: np.full(100, np.nan)}).risk >= risks[0]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_it_finds_the_truth_and_names_the_cause(kind):
    model, rows = fitted(kind), with_features(cohort(3000, [3], seed=9, truth=HELPFUL_DOPAMINE))
    prediction = model.predict(rows)
    assert np.corrcoef(model.log_odds(rows), rows["true_log_odds"])[0, 1] > 0.8
    assert prediction.risk.mean() == pytest.approx(rows["died"].mean(), rel=0.12)
    first = np.array([*model.variables, None])[prediction.drivers[:, 0]]
    comatose = (rows["gcs"] < 5) & (rows["creatinine"] < 2) & (rows["norepinephrine"] == 0)
    assert (first[comatose] == "gcs").mean() > 0.95
    assert not (prediction.drivers[rows["bilirubin"].isna()] == model.variables.index("bilirubin")).any()
    assert np.nansum(prediction.shares, axis=1).max() <= 1.002


@pytest.mark.parametrize("kind", KINDS)
def test_a_handful_of_short_stays_gives_a_model_that_says_it_extrapolates(kind):
    table = with_features(cohort(12, [0]).assign(died=lambda rows: rows.index < 5))
    prediction = fit_model(table, kind).predict(table)
    assert prediction.extrapolated.all()
    assert 0.2 < prediction.risk.mean() < 0.7


def test_exported_trees_give_what_scikit_learn_gives():
    table = cohort(hours=[24])
    table["died"] |= table["bilirubin"].isna() & (table["age"] > 70)  # so that trees split on nulls
    names = [*RAW_VARIABLES, "age"]
    site = (table["map"] < 60).to_numpy(float)
    table.loc[site > 0, "died"] = True
    booster = HistGradientBoostingClassifier(max_iter=30).fit(np.c_[table[names], site], table["died"])
    rows = cohort(hours=[24], seed=1)
    rows.loc[::5, "gcs"] = np.nan
    ours = export_trees(booster, names).explain({name: rows[name].to_numpy() for name in names}).log_odds
    assert ours == pytest.approx(booster.decision_function(np.c_[rows[names], 0 * site]), abs=1e-4)


def test_a_networks_credits_add_up_to_its_forward_pass():
    cases = Cases.of(cohort(300, [24]), RAW_VARIABLES)
    network = fit_networks(cases)
    inputs = np.array([curve.at(cases.columns) for curve in network.curves])
    hidden = np.maximum(np.array(network.weights) / 4096 @ inputs + np.array(network.biases)[:, None], 0)
    forward = network.intercept + network.outputs @ hidden
    assert network.explain(cases.columns).log_odds == pytest.approx(forward, abs=2e-3)
