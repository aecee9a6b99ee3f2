"""Networks with one hidden layer: training, tuning, and the weight of each variable."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from coefficients.develop.training import Training
from coefficients.fitting.newton import log_losses
from coefficients.model.developed import Developed, HiddenUnit, Network, squash
from coefficients.model.published import log_odds
from coefficients.statistics.discrimination import concordance
from windows.arrays import Floats, Ints, Mask

_UNITS = (2, 4, 10)
_DECAYS = (30.0, 10.0, 3.0, 1.0)


@dataclass(frozen=True)
class Trial:
    """Cross-validated among the patients who also chose the variables, so only good for choosing."""

    variables: int
    units: int
    decay: float
    auroc: float
    log_loss: float


def train(design: Floats, died: Mask, units: int, decay: float, seed: int) -> MLPClassifier:
    network = MLPClassifier((units,), "tanh", solver="lbfgs", alpha=decay, max_iter=150, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(design, died)


def design_of(training: Training, chosen: Ints) -> Floats:
    return np.ascontiguousarray(squash(training.only(chosen), training.values[chosen]).T)


def try_network(training: Training, chosen: Ints, units: int, decay: float) -> Trial:
    design, died, areas, loss = design_of(training, chosen), training.died, [], 0.0
    for fit, validation in training.folds:
        risk = train(design[fit], died[fit], units, decay, training.settings.seed).predict_proba(
            design[validation]
        )[:, 1]
        areas.append(concordance(died[validation], risk))
        loss += log_losses(log_odds(risk), died[validation]).sum()
    return Trial(len(chosen), units, decay, float(np.mean(areas)), float(loss / len(died)))


def export_network(fitted: MLPClassifier) -> Network:
    each = zip(
        fitted.intercepts_[0].tolist(),
        fitted.coefs_[0].T.tolist(),
        fitted.coefs_[1][:, 0].tolist(),
        strict=True,
    )
    units = [HiddenUnit(bias=bias, weights=weights, output=output) for bias, weights, output in each]
    return Network(intercept=float(fitted.intercepts_[1][0]), units=units)


def tuned_network(training: Training, chosen: Ints) -> tuple[Developed, Trial]:
    grid = training.steps(f"Tuning a network of {len(chosen)} variables", list(product(_UNITS, _DECAYS)))
    best = min(
        (try_network(training, chosen, *setting) for setting in grid), key=lambda trial: trial.log_loss
    )
    fitted = train(design_of(training, chosen), training.died, best.units, best.decay, training.settings.seed)
    return training.predictor(training.only(chosen), export_network(fitted)), best


def importance(network: Network) -> Floats:
    """Garson's share of the connection weights that runs through each variable, with the greatest as 100."""
    weights = np.abs([unit.weights for unit in network.units]) + 1e-300
    through = np.abs([unit.output for unit in network.units]) @ (weights / weights.sum(axis=1, keepdims=True))
    return np.asarray(100 * through / max(through.max(), 1e-300))
