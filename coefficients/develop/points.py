"""The asthma study's recipe: categories, a shrinkage factor, half points, risk bands and a bootstrap."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from coefficients.develop.selection import keep_significant, lasso_choice, tune_lasso, z_scores
from coefficients.develop.training import MethodResult, Training
from coefficients.model.developed import Categories, Points
from coefficients.statistics.optimism import Optimism, bootstrap_optimism
from windows.arrays import Floats, Ints
from windows.logistic import to_risk

MOST_FROM_LASSO = 12  # as in the study; a longer card is no bedside tool
# A coefficient below this (an odds ratio of 1.1) is not taken as the unit, or totals would run into hundreds.
_LEAST_UNIT = 0.1


@dataclass(frozen=True)
class _Card:
    variables: list[int]
    equation: Points
    shrinkage: float
    restrained: bool


def quartile_cuts(values: Floats) -> list[float]:
    """To three digits. A variable that is nearly always at its highest is cut just below that."""
    cuts = {float(f"{cut:.3g}") for cut in np.quantile(values, [0.25, 0.5, 0.75], method="lower")}
    inside = sorted(cut for cut in cuts if values.min() <= cut < values.max())
    return inside or np.unique(values)[-2:-1].tolist()


def shrinkage_factor(chi_square: float, df: int) -> float:
    """As the study prints van Houwelingen and le Cessie's, and never negative."""
    return float(np.clip((chi_square - (df - 1)) / chi_square, 0, 1)) if chi_square > 0 and df else 0.0


def half_points(coefficients: list[Floats]) -> tuple[list[Floats], float]:
    """Each category's points, counted from its variable's safest, and the coefficient that is worth one."""
    excess = [levels - levels.min() for levels in coefficients]
    every = np.concatenate([[0.0], *excess])
    unit = every[every >= _LEAST_UNIT].min(initial=max(every.max(), _LEAST_UNIT))
    return [np.round(2 * levels / unit) / 2 for levels in excess], float(unit)


def _build(training: Training, rows: Ints, design: Floats, penalty: float | None) -> _Card:
    """The whole recipe on these rows. Without a penalty, every variable is on the card."""
    died, given = training.died[rows], training.settings.cuts
    names, chosen = training.inputs.names, np.arange(len(training.values))
    if penalty is not None:
        chosen = lasso_choice(design[rows], died, penalty)
        chosen = chosen[keep_significant(training.values[np.ix_(chosen, rows)], died)[0]]
        chosen = np.union1d(chosen, [names.index(name) for name in given if name in names]).astype(np.int64)
    values = {at: training.values[at, rows] for at in chosen.tolist()}
    # Each cut is one step up or down, so dropping a step that is not significant joins two categories.
    steps = [
        (at, cut)
        for at, column in values.items()
        for cut in given.get(names[at]) or quartile_cuts(column)
        if column.min() <= cut < column.max()
    ]
    above = np.array([values[at] > cut for at, cut in steps], np.float64).reshape(len(steps), len(rows))
    variable, cut = np.array([at for at, _ in steps], np.int64), np.array([cut for _, cut in steps])
    fixed = np.array([names[at] in given for at in variable], bool)
    kept, fit = keep_significant(above, died, fixed, variable if penalty is None else None)
    variable, cut = variable[kept], cut[kept]
    used = np.unique(variable).tolist()
    points, unit = half_points([np.cumsum([0, *fit.coefficients[variable == at]]) for at in used])
    categories = [
        Categories(cuts=cut[variable == at].tolist(), points=p.tolist())
        for at, p in zip(used, points, strict=True)
    ]
    shrinkage = shrinkage_factor(fit.chi_square, len(kept))
    card = Points(intercept=0, per_point=shrinkage * unit, categories=categories)
    offset = card.per_point * card.points(training.values[np.ix_(used, rows)]).sum(axis=0)
    # Shrinking moves the mean risk, so the intercept is fitted again.
    intercept = brentq(lambda level: to_risk(level + offset).sum() - died.sum(), -40 - offset.max(), 40)
    return _Card(used, card.model_copy(update={"intercept": intercept}), shrinkage, fit.restrained)


@dataclass(frozen=True)
class PointScore(MethodResult):
    card: _Card
    optimism: Optimism | None


def optimism_of(training: Training, design: Floats, penalty: float | None) -> Optimism:
    """Each sample repeats the whole recipe but for the choice of the penalty."""

    def refit(rows: Ints) -> Floats:
        card = _build(training, rows, design, penalty)
        return np.asarray(card.equation.points(training.values[card.variables]).sum(axis=0))

    samples = training.steps("Bootstrap", range(training.settings.bootstrap))
    return bootstrap_optimism(training.outcomes, refit, samples, training.settings.seed)


def fit_points(training: Training) -> PointScore:
    settings, design = training.settings, z_scores(training.values)
    penalty = None if settings.predictors_named else tune_lasso(training, design, MOST_FROM_LASSO).penalty
    card = _build(training, np.arange(len(design)), design, penalty)
    optimism = optimism_of(training, design, penalty) if settings.bootstrap and card.variables else None
    model = training.predictor(training.only(card.variables), card.equation)
    return PointScore({"points": model}, card, optimism, restrained=card.restrained)
