"""Choosing variables: LASSO, then dropping those that are not significant."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from coefficients.develop.training import Training
from coefficients.fitting.newton import log_losses
from coefficients.statistics.logistic import LogisticFit, fit_logistic
from coefficients.statistics.sample import Z95
from windows.arrays import Floats, Ints, Mask

_PENALTIES = np.geomspace(1.05, 0.01, 24)  # as shares of the least that keeps no variable
_STEPS_PAST_BEST = 3


@dataclass(frozen=True)
class LassoPath:
    penalties: list[float]
    log_losses: list[float]  # cross-validated
    errors: list[float]
    sizes: list[int]
    penalty: float  # the chosen one


def z_scores(values: Floats) -> Floats:
    """Stays × variables, as scikit-learn takes them."""
    spread = values.std(axis=1)
    return np.ascontiguousarray((values.T - values.mean(axis=1)) / np.where(spread > 0, spread, 1))


def _lasso(design: Floats, died: Mask, penalty: float) -> LogisticRegression:
    # liblinear penalises the intercept too, unless that is scaled up.
    lasso = LogisticRegression(
        C=1 / (penalty * len(died)),
        l1_ratio=1,
        solver="liblinear",
        intercept_scaling=100,
        tol=1e-3,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return lasso.fit(design, died)


def lasso_choice(design: Floats, died: Mask, penalty: float) -> Ints:
    return np.flatnonzero(_lasso(design, died, penalty).coef_[0])


def tune_lasso(training: Training, design: Floats, most: int | None = None) -> LassoPath:
    """The strongest penalty within one standard error of the best; if that keeps nothing, the best."""
    died = training.died
    penalties, means, errors, sizes = [], list[float](), [], list[int]()
    for share in training.steps("LASSO", _PENALTIES.tolist()):
        penalty = share * max(float(np.abs((died - died.mean()) @ design).max()) / len(died), 1e-6)
        size = len(lasso_choice(design, died, penalty))
        if sizes and (size > (most or size) or len(means) - np.argmin(means) > _STEPS_PAST_BEST):
            break
        losses = [
            log_losses(
                _lasso(design[fit], died[fit], penalty).decision_function(design[validation]),
                died[validation],
            ).mean()
            for fit, validation in training.folds
        ]
        penalties.append(penalty)
        means.append(float(np.mean(losses)))
        errors.append(float(np.std(losses, ddof=1) / np.sqrt(len(losses))))
        sizes.append(size)
    best = int(np.argmin(means))
    simplest = next(at for at, mean in enumerate(means) if mean <= means[best] + errors[best])
    return LassoPath(penalties, means, errors, sizes, penalties[simplest if sizes[simplest] else best])


def _insignificant(fit: LogisticFit, group: Ints, fixed: Mask, spare_last: bool) -> Mask:
    """Backward elimination from one fit (Lawless and Singhal): each drop updates the others' estimates."""
    coefficients, covariance = fit.coefficients.copy(), fit.covariance.copy()
    dropped = np.zeros(len(coefficients), bool)
    while True:
        safe = dropped | fixed | (spare_last & (np.bincount(group, ~dropped)[group] == 1))
        wald = np.where(safe, np.inf, coefficients**2 / np.where(safe, 1, np.diag(covariance)))
        if wald.min(initial=np.inf) >= Z95**2:
            return dropped
        weakest = int(wald.argmin())
        dropped[weakest] = True
        pull = covariance[weakest] / covariance[weakest, weakest]
        coefficients -= pull * coefficients[weakest]
        covariance -= np.outer(pull, covariance[weakest])


def keep_significant(
    values: Floats, died: Mask, fixed: Mask | None = None, one_of_each: Ints | None = None
) -> tuple[Ints, LogisticFit]:
    """The inputs that all have p < 0.05 together, and their fit. Spares the `fixed` and a group's last."""
    kept = np.arange(len(values))
    fixed = np.zeros(len(kept), bool) if fixed is None else fixed
    group = kept if one_of_each is None else one_of_each
    while True:
        fit = fit_logistic(values[kept], died)
        dropped = _insignificant(fit, group[kept], fixed[kept], one_of_each is not None)
        if not dropped.any():
            return kept, fit
        kept = kept[~dropped]
