"""Expected values come from R (pROC 1.18, rms 6.5, sandwich, epitools; see reference.R) and dcurves 1.1."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from statsmodels.discrete.discrete_model import Logit

from coefficients.model.predictor import CoefficientPath
from coefficients.statistics import calibration
from coefficients.statistics.assessment import THRESHOLDS, ScoreValues, assess, net_benefit
from coefficients.statistics.baseline import characteristics
from coefficients.statistics.discrimination import auprc, auroc, compare_aurocs, concordance
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.optimism import bootstrap_optimism
from coefficients.statistics.sample import Outcomes, Withheld
from coefficients.statistics.transitions import critical_transitions

ALL = pd.read_csv(Path(__file__).with_name("synthetic_patients.csv"))
ONE = ALL.drop_duplicates("patient")
REPEATED, SINGLE = (Outcomes.of(rows.died.to_numpy(), rows.patient.to_numpy()) for rows in (ALL, ONE))
RISK, POINTS = ONE.risk.to_numpy(), ONE.points.to_numpy(float)


def matches(estimate, *expected):
    assert astuple(estimate) == pytest.approx(expected, abs=2e-6)


def test_auroc_and_its_interval_match_proc():
    matches(auroc(SINGLE, RISK), 0.7467718795, 0.6613869479, 0.8321568111)
    matches(auroc(SINGLE, POINTS), 0.6571018651, 0.5618838992, 0.7523198310)


def test_delongs_test_matches_proc():
    result = compare_aurocs(SINGLE, RISK, POINTS)
    matches(result.difference, 0.0896700144, -0.009164053371, 0.188504082065)
    assert result.p == pytest.approx(0.075365598688)
    assert compare_aurocs(SINGLE, RISK, RISK * 2).p == 1


def test_repeating_each_patients_row_does_not_narrow_an_interval():
    rows = np.repeat(np.arange(len(SINGLE)), 24)
    hourly = SINGLE.take(rows)
    for statistic in (auroc, auprc, calibration.brier):
        matches(statistic(hourly, RISK[rows]), *astuple(statistic(SINGLE, RISK)))
    assert compare_aurocs(hourly, RISK[rows], POINTS[rows]).p == pytest.approx(0.075365598688)
    assert calibration.mortality(hourly).low == pytest.approx(calibration.mortality(SINGLE).low, abs=1e-3)


def test_the_clustered_interval_is_as_wide_as_a_bootstrap_of_patients():
    random, risk = np.random.default_rng(1), ALL.risk.to_numpy()
    spread = [roc_auc_score(ALL.died, risk, sample_weight=REPEATED.resample(random)) for _ in range(500)]
    estimate = auroc(REPEATED, risk)
    assert (estimate.high - estimate.low) / 3.92 == pytest.approx(np.std(spread), rel=0.08)


@pytest.mark.parametrize("seed", range(10))
def test_areas_match_scikit_learn_with_ties(seed):
    random = np.random.default_rng(seed)
    died = random.random(200) < 0.3
    score = (random.normal(size=200) + died).round(seed % 3)
    assert concordance(died, score) == pytest.approx(roc_auc_score(died, score))
    assert auprc(Outcomes.of(died), score).value == pytest.approx(average_precision_score(died, score))


def test_the_calibration_line_matches_rms_and_glm():
    line = calibration.calibration_line(SINGLE, RISK)
    matches(line.slope, 0.6139570221, 0.3473964219, 0.8805176223)
    matches(line.intercept, 0.7326751890, 0.3035683233, 1.1617820546)
    assert line.intercept_with_slope.value == pytest.approx(0.1195551371)
    assert calibration.brier(SINGLE, RISK).value == pytest.approx(0.1720520875)


def test_clustered_intervals_match_sandwich():
    risk = ALL.risk.to_numpy()
    line = calibration.calibration_line(REPEATED, risk)
    matches(line.slope, 0.6132718122, 0.3522630435, 0.8742805810)
    matches(line.intercept, 0.8006460670, 0.3037575391, 1.2975345950)
    matches(calibration.smr(REPEATED, risk), 1.569769641, 1.206348330, 2.042674296)
    matches(calibration.brier(REPEATED, risk), 0.1731442453, 0.1259581130, 0.2203303775)


def test_the_mortality_ratio_and_rate_match_epitools_and_prop_test():
    matches(calibration.smr(SINGLE, RISK), 1.496241150, 1.073728474, 2.029820066)
    matches(calibration.mortality(SINGLE), 41 / 160, 0.1948742027, 0.3290558174)


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (calibration.deciles, (34.63939083, 10, 1.438461096e-04, 3.109998789e-05)),
        (calibration.fixed_bands, (25.22352726, 5, 1.261464263e-04, 1.386493219e-05)),
    ],
)
def test_hosmer_lemeshow_matches_r(group, expected):
    assert astuple(calibration.hosmer_lemeshow(SINGLE, RISK, group(RISK)))[:4] == pytest.approx(expected)


def test_a_fixed_band_holds_its_lower_edge():
    assert calibration.fixed_bands(np.array([0.0099, 0.01, 0.05, 0.15, 0.2999, 0.3])).tolist() == [
        0,
        1,
        2,
        3,
        3,
        4,
    ]


def test_net_benefit_matches_dcurves():
    at = np.searchsorted(THRESHOLDS, [0.05, 0.1, 0.3, 0.6])
    curve, everyone = (np.array(net_benefit(SINGLE.died, risk))[at] for risk in (RISK, np.ones(160)))
    assert curve == pytest.approx([0.2026315789, 0.15, 0.0723214286, 0.00625])
    assert everyone == pytest.approx([0.2171052632, 0.1736111111, -0.0625, -0.859375])


def test_group_comparisons_match_r():
    columns = {"points": POINTS, "common": (POINTS > 7) * 1.0, "rare": (POINTS > 11) * 1.0}
    assert [(row.test, row.p) for row in characteristics(columns, SINGLE.died)] == [
        ("Mann-Whitney", pytest.approx(0.002598267961)),
        ("chi-square", pytest.approx(0.05210337618)),
        ("Fisher", pytest.approx(0.2710478597)),
    ]


def test_optimism_matches_rms_validate_within_sampling_error():
    design = ONE[["points", "noise1", "noise2", "noise3", "noise4"]].assign(constant=1.0).to_numpy()

    def refit(rows):
        return design @ Logit(SINGLE.died[rows], design[rows], check_rank=False).fit(disp=False).params

    result = bootstrap_optimism(SINGLE, refit, range(600))
    assert result.apparent_auroc.value == pytest.approx(0.71039147366)
    assert result.optimism == pytest.approx(0.03993544755, abs=0.005)


def test_few_deaths_give_a_statement_however_many_hours_they_last():
    patient = np.repeat(np.arange(100), 48)
    risk = np.random.default_rng(0).random(len(patient))
    result = assess(
        Outcomes.of(patient < 9, patient),
        {"model": ScoreValues(risk, True), "sofa": ScoreValues(risk, False)},
    )
    statement = Withheld("Too few deaths to judge: 9, where 10 are needed.")
    assert result.scores["model"] == result.comparisons[0].auroc == statement


@pytest.mark.parametrize(
    ("risk", "cause"), [(np.full(160, 0.2), "same"), (ONE.died.to_numpy(float), "separate")]
)
def test_no_slope_is_given_where_none_exists(risk, cause):
    assert (
        cause in assess(SINGLE, {"model": ScoreValues(risk, True)}).scores["model"].calibration.line.statement
    )


def test_a_planted_shift_is_found_at_its_hour_and_noise_is_not():
    hours, errors = np.arange(49), np.full(49, 0.05)
    noise = np.random.default_rng(0).normal(0, 0.05, 49)
    paths = [
        CoefficientPath("steady", hours, noise, errors),
        CoefficientPath("gcs", hours, noise - 0.5 * (hours >= 30), errors),
    ]
    assert [(shift.variable, shift.hour) for shift in critical_transitions(paths)] == [("gcs", 30)]


def test_the_quick_regression_matches_statsmodels():
    inputs = ONE[["points", "noise1", "risk"]]
    ours, theirs = (
        fit_logistic(inputs.to_numpy().T, SINGLE.died),
        Logit(ONE.died, inputs.assign(c=1)).fit(disp=False),
    )
    assert [*ours.coefficients, ours.intercept] == pytest.approx(theirs.params.tolist(), abs=1e-5)
    assert ours.errors == pytest.approx(theirs.bse[:3].to_numpy(), rel=1e-5)
    assert (ours.chi_square, ours.restrained) == (pytest.approx(theirs.llr), False)


@pytest.mark.parametrize("separating", [ONE.died, (ONE.died == 1) & (ONE.points > 7)])
def test_separation_is_noticed_and_gives_finite_coefficients(separating):
    fit = fit_logistic(np.array([separating, POINTS], float), SINGLE.died)
    assert fit.restrained
    assert 2 < fit.coefficients[0] / fit.errors[0] < 20
