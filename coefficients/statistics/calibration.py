"""Whether predicted risks match the deaths that follow."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, gammaincinv
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.proportion import proportion_confint

from coefficients.model.published import SUREST, log_odds
from coefficients.statistics.sample import Estimate, Outcomes, Withheld
from windows.arrays import Floats, Ints, Mask

# The categories of expected mortality in the paediatric study; each holds its lower edge.
FIXED_BANDS = (0.01, 0.05, 0.15, 0.30)


@dataclass(frozen=True)
class CalibrationLine:
    """The regression of death on the predicted log-odds. Perfect risks have slope 1 and intercepts 0."""

    slope: Estimate
    intercept: Estimate  # with the slope held at 1: above 0, more died than predicted
    intercept_with_slope: Estimate


@dataclass(frozen=True)
class RiskGroup:
    lowest_risk: float
    highest_risk: float
    rows: int
    observed: int
    expected: float
    mortality: Estimate


@dataclass(frozen=True)
class HosmerLemeshow:
    chi_square: float
    df: int  # one a group, as the risks were not fitted to these patients
    p: float
    p_if_fitted_here: float | None  # with two degrees of freedom fewer
    groups: list[RiskGroup]


def separates(died: Mask, score: Floats) -> bool:
    """Whether a cut splits the outcomes but for ties, so that no finite slope fits best."""
    return bool(score[died].min() >= score[~died].max() or score[died].max() <= score[~died].min())


def uncertain(risk: Floats) -> Floats:
    """A risk of 0 or 1 was rounded. It is put halfway to the nearest other, or it alone would set a slope."""
    low, high = risk[risk > 0].min(initial=0.01) / 2, (1 + risk[risk < 1].max(initial=0.99)) / 2
    return np.clip(risk, max(low, SUREST), min(high, 1 - SUREST))


def _regress(outcomes: Outcomes, design: Floats, offset: Floats | None = None) -> list[Estimate]:
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": outcomes.patient}}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        fit = GLM(outcomes.died.astype(np.float64), design, Binomial(), offset, hasconst=True).fit(
            **({} if outcomes.independent else clustered)
        )
    return [Estimate.normal(value, error) for value, error in zip(fit.params, fit.bse, strict=True)]


def calibration_line(outcomes: Outcomes, risk: Floats) -> CalibrationLine | Withheld:
    predicted = log_odds(uncertain(risk))
    if np.ptp(predicted) == 0:
        return Withheld("Every risk is the same, so there is no slope.")
    if separates(outcomes.died, predicted):
        return Withheld("The risks separate deaths from survivors completely, so there is no finite slope.")
    ones = np.ones((len(risk), 1))
    with_slope, slope = _regress(outcomes, np.column_stack([ones, predicted]))
    return CalibrationLine(slope, _regress(outcomes, ones, predicted)[0], with_slope)


def brier(outcomes: Outcomes, risk: Floats) -> Estimate:
    squares = (risk - outcomes.died) ** 2
    return Estimate.normal(squares.mean(), outcomes.error_of_sum(squares - squares.mean()) / len(risk), 0, 1)


def smr(outcomes: Outcomes, risk: Floats) -> Estimate:
    """Observed over expected deaths. The interval is Poisson's exact one, or clustered if patients repeat."""
    observed, expected = int(outcomes.died.sum()), float(np.maximum(risk, SUREST).sum())
    ratio = observed / expected
    if outcomes.independent or outcomes.too_few():
        low, high = np.nan_to_num(gammaincinv([observed, observed + 1], [0.025, 0.975]) / expected).tolist()
        return Estimate(ratio, low, high)
    log = Estimate.normal(np.log(ratio), outcomes.error_of_sum(outcomes.died - ratio * risk) / observed)
    return Estimate(ratio, float(np.exp(log.low)), float(np.exp(log.high)))


def mortality(outcomes: Outcomes) -> Estimate:
    """The share that died, with Wilson's interval on as many rows as would be worth these if independent."""
    share, rows = float(outcomes.died.mean()), float(len(outcomes))
    if not outcomes.independent:
        error = outcomes.error_of_sum(outcomes.died - share) / rows if outcomes.patients > 1 else 0
        rows = min(rows, share * (1 - share) / error**2) if error > 1e-12 else outcomes.patients
    low, high = proportion_confint(share * rows, rows, method="wilson")
    return Estimate(share, min(float(low), share), max(float(high), share))


def deciles(risk: Floats) -> Ints:
    """Each row's tenth. Equal risks stay together, so there may be fewer groups."""
    return np.searchsorted(np.quantile(risk, np.arange(1, 10) / 10), risk, side="left")


def fixed_bands(risk: Floats) -> Ints:
    return np.searchsorted(FIXED_BANDS, risk, side="right")


def risk_groups(outcomes: Outcomes, risk: Floats, group: Ints) -> list[RiskGroup]:
    return [
        RiskGroup(
            float(risk[rows].min()),
            float(risk[rows].max()),
            int(rows.sum()),
            int(outcomes.died[rows].sum()),
            float(risk[rows].sum()),
            mortality(outcomes.take(rows)),
        )
        for rows in (group == number for number in np.unique(group))
    ]


def hosmer_lemeshow(outcomes: Outcomes, risk: Floats, group: Ints) -> HosmerLemeshow:
    """Valid only for one row a patient."""
    groups = risk_groups(outcomes, uncertain(risk), group)
    statistic = sum((g.observed - g.expected) ** 2 / (g.expected * (1 - g.expected / g.rows)) for g in groups)
    df = len(groups)
    if_fitted = float(chdtrc(df - 2, statistic)) if df > 2 else None
    return HosmerLemeshow(statistic, df, float(chdtrc(df, statistic)), if_fitted, groups)
