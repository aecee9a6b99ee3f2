"""Every path that yields a model keeps the constraints, on synthetic data that contradict them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, minimize

from coefficients import MSofa
from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import LEAST_RISE
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.file import load_model
from coefficients.model.model import Model
from coefficients.model.monotone import daily_share, safer_when_worse
from coefficients.model.severity import SEVERITY
from coefficients.refit.refit import refit
from coefficients.statistics.assessment import ScoreValues
from coefficients.statistics.recalibration import recalibrate
from coefficients.statistics.study import MODEL, Study
from tests.support.cohorts import TRUTH, cohort
from tests.support.stored_models import OLD_STARTERS
from windows.catalogue import DRUGS, RAW_VARIABLES
from windows.features import feature_of

PERVERSE = TRUTH | {"platelets": 0.006, "pao2": 0.02, "ventilated": -1, "epinephrine": -3.0}


@cache
def perverse(seed):
    table = cohort(1200, (0, 6, 12, 24, 36, 48), seed, level=-2, truth=PERVERSE)
    table["pf_ratio"] = 100 * table["pao2"] / table["fio2"]
    columns = (column for column in KINDS["plus"].inputs if column not in table)
    return table.assign(**{c: table[feature_of(c).variable] * daily_share(c) for c in columns})


def refitted(model):
    return model.changed(predictor=refit(model, Cases.of(perverse(1), model.inputs)), recalibration=None)


def recalibrated(model):
    table = perverse(1).astype({"stay_id": "category", "patient_id": "category"})
    table = table[table["died"] | (table["hour"] > 0) | (table["age"] % 4 == 0)]  # a steep course to resist
    study = Study(table, {MODEL: ScoreValues(model.predict(table).risk, True)}, model)
    return recalibrate(model, study, 24, "all").model


@cache
def made(path):
    start, _, step = path.rpartition(", ")
    if start:
        return {"refit": refitted, "recalibration": recalibrated}[step](made(start))
    if path == "estimator":
        return Model(
            kind="msofa", outcome="icu", predictor=MSofa().fit(perverse(0), perverse(0)["died"]).predictor_
        )
    if path == "first starter":
        return load_model(OLD_STARTERS["msofa"])
    return fit_model(perverse(0), path.removeprefix("free "), constrained=path in KINDS)


FITS = ["estimator", "msofa", "plus"]
REFITS = [
    "msofa, refit",
    "plus, refit",
    "msofa, recalibration, refit",
    "first starter, refit",
    "free msofa, refit",
    "plus, recalibration, refit",
    "msofa, refit, refit",
]
RECALIBRATIONS = [
    f"{path}, recalibration" for path in ("msofa", "plus", "msofa, refit", "msofa, recalibration")
]


def any_patients(model, count=1500):
    """Each column on its own is anywhere from far on the healthy side to extreme, or null."""
    random, columns = np.random.default_rng(0), {}
    for column in model.inputs:
        scale = SEVERITY.get(feature_of(column).variable)
        ends = (2 * scale.normal - scale.extreme, scale.extreme) if scale else (18, 95)
        values = np.interp(random.random(count), (0, 1), ends).clip(0) * daily_share(column)
        columns[column] = np.where(random.random(count) < 0.2, np.nan, values)
    return columns | {"hour": random.integers(0, 250, count) // random.choice([1, 5], count)}


@pytest.mark.parametrize("path", [*FITS, *REFITS, *RECALIBRATIONS])
def test_no_input_lowers_the_risk_by_getting_worse(path):
    model = made(path)
    assert safer_when_worse(model) == []
    columns, random = any_patients(model), np.random.default_rng(1)
    before = model.log_odds(columns)
    for column in set(model.inputs) - {"age"}:
        scale, unit = SEVERITY[feature_of(column).variable], daily_share(column)
        start = (
            columns[column] if column in DRUGS else np.nan_to_num(columns[column], nan=scale.normal * unit)
        )
        worse = start + random.random(len(start)) * (scale.extreme - scale.normal) * unit
        assert (model.log_odds(columns | {column: worse}) - before).min() > -1e-4, column


@pytest.mark.parametrize("path", [*FITS, *REFITS, *RECALIBRATIONS])
def test_no_patients_odds_move_by_half_in_the_first_day(path):
    model = made(path)
    columns = any_patients(model, 200)
    by_hour = [model.log_odds(columns | {"hour": np.full(200, hour)}) for hour in range(25)]
    assert np.ptp(by_hour, axis=0).max() < np.log(1.5)


@pytest.mark.parametrize("path", ["free msofa", "free plus", "free msofa, recalibration"])
def test_a_free_fit_follows_the_data_and_is_found_out(path):
    assert {"platelets", "ventilated"} <= set(safer_when_worse(made(path)))


@pytest.mark.parametrize("path", ["msofa", "msofa, refit"])
def test_organs_keep_their_floor_and_doses_their_equivalents(path):
    by_name = dict(zip(RAW_VARIABLES, made(path).predictor.table[1:], strict=True))
    assert (-80 * by_name["platelets"]).min() == pytest.approx(LEAST_RISE, rel=1e-3)
    assert by_name["epinephrine"] == pytest.approx(by_name["norepinephrine"], rel=1e-4)
    assert 100 * by_name["dobutamine"] == pytest.approx(by_name["norepinephrine"], rel=1e-4)


def test_a_drug_that_the_data_never_show_leans_on_sofa():
    model = fit_model(cohort(hours=[24], truth={"gcs": -0.2, "creatinine": 0.4}, unrecorded=DRUGS))
    assert 0.1 * model.predictor.table[1 + RAW_VARIABLES.index("epinephrine"), 0] >= np.log(1.25)


def test_the_course_comes_from_the_source_that_keeps_its_short_stays():
    hours = (6, 24, 48, 72)
    everyone = cohort(4000, hours, source="all comers", level=-4.5)
    # Half of the survivors leave early, so those who remain at hour 48 have twice the odds.
    leaves = ~everyone["died"] & (everyone["age"] % 2 == 0)
    everyone = everyone[~leaves | (everyone["hour"] <= np.where(everyone["age"] < 30, 6, 24))]
    long_stays = cohort(8000, hours[:3], seed=1, source="long stays", level=-4.5 + np.log(2))
    model = fit_model(pd.concat([everyone, long_stays], ignore_index=True))
    by_hour = everyone.assign(risk=model.predict(everyone).risk).groupby("hour")[["died", "risk"]].sum()
    assert (by_hour["died"] / by_hour["risk"]).tolist() == pytest.approx([1] * 4, abs=0.1)


def test_a_regression_under_inequalities_is_that_of_a_general_solver():
    random = np.random.default_rng(0)
    design, matrix = random.normal(size=(4, 400)), random.normal(size=(3, 4))
    died = (random.logistic(size=400) < [1, -2, 0.5, 1] @ design).astype(float)
    sample, none = newton.Sample(design, died, np.ones(400), np.arange(400)), np.zeros(4)
    prior = newton.Prior(none[None], np.eye(4), none, none > 0)
    free = newton.solve([sample], prior)[0]
    least = matrix @ free + [0.5, 1, -1]
    theirs = minimize(
        lambda x: newton.log_losses(x @ design, died).sum() + x @ x / 2,
        free,
        constraints=LinearConstraint(matrix, least),
    )
    assert newton.solve_within(sample, prior, free, matrix, least) == pytest.approx(theirs.x, abs=5e-3)
