"""The COVID study's recipe: genetic selection, forward selection, two networks, and their explanations."""

from dataclasses import dataclass

import numpy as np

from coefficients.develop.genetic import Evolutions, evolve
from coefficients.develop.network import Trial, try_network, tuned_network
from coefficients.develop.training import MethodResult, Training
from coefficients.statistics.logistic import fit_logistic
from windows.arrays import Ints

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 32, 40)
_NEARLY_BEST = 0.99
_UNTUNED = 4, 3.0  # hidden units and weight decay, while variables are added


@dataclass(frozen=True)
class GeneticNetworks(MethodResult):
    evolutions: Evolutions
    ranked: Ints
    forward: list[Trial]
    tuned: dict[str, Trial]


def fit_ga_net(training: Training) -> GeneticNetworks:
    evolutions = evolve(training)
    frequency = evolutions.frequencies(len(training.values))[-1]
    ranked = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]
    sizes = sorted({min(size, len(ranked)) for size in _SIZES})
    forward = [
        try_network(training, ranked[:size], *_UNTUNED) for size in training.steps("Forward selection", sizes)
    ]
    best = max(forward, key=lambda trial: trial.auroc)
    small = next(trial for trial in forward if trial.auroc >= _NEARLY_BEST * best.auroc)
    chosen = {"": ranked[: best.variables]} | ({"-small": ranked[: small.variables]} if small != best else {})
    predictors, tuned = {}, {}
    for suffix, variables in chosen.items():
        predictors[f"ga-net{suffix}"], tuned[f"ga-net{suffix}"] = tuned_network(training, variables)
    for suffix, variables in chosen.items():  # the study's baseline: a regression on the same variables
        fit = fit_logistic(training.values[variables], training.died)
        predictors[f"ga-logistic{suffix}"] = training.regression(
            training.only(variables), fit.intercept, fit.coefficients
        )
    return GeneticNetworks(predictors, evolutions, ranked, forward, tuned)
