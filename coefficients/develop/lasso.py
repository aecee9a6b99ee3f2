"""The ARDS study's recipe: chained imputation, LASSO, logistic regression, odds ratios and a nomogram."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import Ridge

from coefficients.develop.selection import LassoPath, keep_significant, lasso_choice, tune_lasso, z_scores
from coefficients.develop.training import MethodResult, Training
from coefficients.model.candidates import ChainedEquation, Inputs
from coefficients.model.predictor import Columns
from coefficients.statistics.logistic import LogisticFit
from coefficients.statistics.sample import Estimate

_ROUNDS = 4
_NEIGHBOURS = 20  # drawn by their correlation; all others would cost the cube of their number


def chained_imputer(inputs: Inputs, columns: Columns, seed: int) -> IterativeImputer:
    """Fitted on standardised values. The outcome is no predictor, since it is unknown at the bedside."""
    imputer = IterativeImputer(
        Ridge(alpha=10, solver="cholesky"),
        max_iter=_ROUNDS,
        n_nearest_features=_NEIGHBOURS,
        initial_strategy="constant",
        fill_value=0,
        skip_complete=True,
        min_value=inputs.standardise(inputs.each("low"))[:, 0],
        max_value=inputs.standardise(inputs.each("high"))[:, 0],
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return imputer.fit(inputs.standardise(inputs.read(columns)).T)


def with_chain(inputs: Inputs, columns: Columns, seed: int) -> Inputs:
    if len(inputs.variables) < 2 or not np.isnan(inputs.read(columns)).any():
        return inputs
    chain = [
        ChainedEquation(
            target=int(target),
            intercept=float(ridge.intercept_),
            coefficients=dict(zip(sources.tolist(), ridge.coef_.tolist(), strict=True)),
        )
        for target, sources, ridge in chained_imputer(inputs, columns, seed).imputation_sequence_
    ]
    return Inputs(variables=inputs.variables, chain=chain)


@dataclass(frozen=True)
class OddsRatio:
    variable: str
    coefficient: float  # per unit
    standard_error: float
    per: float  # the step that the ratio is for: 1, unless that is far from the variable's scale
    odds_ratio: Estimate
    p: float


def odds_ratio(name: str, spread: float, coefficient: float, error: float) -> OddsRatio:
    per = 1.0 if spread < 100 and abs(coefficient) < 5 else float(10 ** np.floor(np.log10(spread)))
    log = Estimate.normal(coefficient * per, error * per)
    ratio = Estimate(*np.exp([log.value, log.low, log.high]).tolist())
    return OddsRatio(name, coefficient, error, per, ratio, float(2 * ndtr(-abs(coefficient) / error)))


@dataclass(frozen=True)
class Lasso(MethodResult):
    path: LassoPath
    chosen: list[str]
    fit: LogisticFit


def fit_lasso(training: Training) -> Lasso:
    columns, died, seed = training.columns, training.died, training.settings.seed
    training.settings.progress("Imputation", 0, 1)
    values = with_chain(training.inputs, columns, seed).filled(columns)
    training.settings.progress("Imputation", 1, 1)
    design = z_scores(values)
    path = tune_lasso(training, design)
    kept = chosen = lasso_choice(design, died, path.penalty)
    kept = kept[keep_significant(values[kept], died)[0]]
    # At the bedside only the model's own variables can impute one another, so it is fitted that way.
    while True:
        inputs = with_chain(training.only(kept), columns, seed)
        still, fit = keep_significant(inputs.filled(columns), died)
        if len(still) == len(kept):
            model = training.regression(inputs, fit.intercept, fit.coefficients)
            return Lasso(
                {"lasso": model}, path, list(training.only(chosen).names), fit, restrained=fit.restrained
            )
        kept = kept[still]
