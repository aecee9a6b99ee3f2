"""LIME for tables (Ribeiro, Singh and Guestrin 2016): a linear model of the risk around one patient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from coefficients.model.candidates import ModelVariable
from coefficients.model.developed import Developed
from windows.arrays import Floats
from windows.logistic import to_risk

_NEIGHBOURS = 20_000
Namer = Callable[[ModelVariable, float | None, float | None], str]  # names the values between two cuts


@dataclass(frozen=True)
class LocalEffects:
    risk: float
    effects: dict[str, float]  # what being in this quartile, not another, adds to the risk; strongest first
    fit: float  # the R² of the linear model


def explain(model: Developed, patient: Floats, population: Floats, seed: int, name: Namer) -> LocalEffects:
    """`patient` has a value for each variable, and `population` is variables × stays."""
    random = np.random.default_rng(seed)
    neighbours = np.array([random.choice(values, _NEIGHBOURS) for values in population])
    neighbours[:, 0] = patient
    alike, conditions = np.empty(neighbours.shape), []
    for at, variable in enumerate(model.given.variables):
        cuts = (
            [0.0]
            if variable.yes_or_no
            else np.unique(np.quantile(population[at], [0.25, 0.5, 0.75])).tolist()
        )
        quartile = np.searchsorted(cuts, neighbours[at])
        alike[at] = quartile == quartile[0]
        above, up_to = [None, *(float(f"{cut:.4g}") for cut in cuts), None][quartile[0] :][:2]
        conditions.append(name(variable, above, up_to))
    risk = to_risk(model.equation.explain(model.given, neighbours).log_odds)
    nearness = np.exp(-(1 - alike).sum(axis=0) / (2 * 0.75**2 * len(alike)))
    local = Ridge().fit(alike.T, risk, nearness)
    effects = sorted(zip(conditions, local.coef_.tolist(), strict=True), key=lambda effect: -abs(effect[1]))
    return LocalEffects(float(risk[0]), dict(effects), float(local.score(alike.T, risk, nearness)))
