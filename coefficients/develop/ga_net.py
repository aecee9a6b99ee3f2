"""The COVID study's recipe: genetic selection, forward selection, two networks, and their explanations."""

from dataclasses import dataclass

import numpy as np

from coefficients.develop import figures
from coefficients.develop.genetic import PATIENCE, Evolutions, evolve
from coefficients.develop.lime import Explanation, explain
from coefficients.develop.network import Trial, importance, try_network, tuned_network
from coefficients.develop.training import Account, Patients, Training
from coefficients.model.developed import Developed, Network
from coefficients.reports.page import Block, Heading, Picture, Table
from coefficients.statistics.baseline import characteristics
from coefficients.statistics.logistic import fit_logistic
from windows.arrays import Ints

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 32, 40)
_NEARLY_BEST = 0.99
_UNTUNED = 4, 3.0  # hidden units and weight decay, while variables are added


def _explanations(model: Developed, training: Training, held_out: Patients) -> dict[str, Explanation]:
    """Two deaths and two survivors, drawn at random so that they are not the model's best cases."""
    seed = training.settings.seed
    population, values = model.given.filled(training.columns), model.given.filled(held_out.columns)
    order = np.random.default_rng(seed).permutation(len(held_out.died))
    return {
        f"{fate} {number}": explain(model, values[:, row], population, seed)
        for fate, died in (("Survivor", False), ("Death", True))
        for number, row in enumerate(order[held_out.died[order] == died][:2], 1)
    }


@dataclass(frozen=True)
class GeneticNetworks:
    predictors: dict[str, Developed]
    training: Training
    evolutions: Evolutions
    ranked: Ints
    forward: list[Trial]
    tuned: dict[str, Trial]

    def account(self, held_out: Patients) -> Account:
        training, names = self.training, self.training.inputs.names
        differences = characteristics(
            dict(zip(names, training.inputs.read(training.columns), strict=True)), training.died
        )
        frequencies = self.evolutions.frequencies(len(names))
        weights = {
            name: dict(zip(model.variables, importance(model.equation).tolist(), strict=True))
            for name, model in self.predictors.items()
            if isinstance(model.equation, Network)
        }
        explained = _explanations(self.predictors["ga-net"], training, held_out)
        settings = [[name, str(t.variables), str(t.units), f"{t.decay:g}"] for name, t in self.tuned.items()]
        blocks: list[Block] = [
            Picture(
                figures.volcano(differences), "Volcano plot of the training patients. The line is p = 0.001."
            ),
            Heading("Genetic selection"),
            f"{len(frequencies)} evolutions each bred chromosomes of {self.evolutions.chromosomes.shape[1]} "
            f"variables until {PATIENCE} generations brought no fitter one.",
            Picture(
                figures.evolution(names, self.ranked, frequencies, self.evolutions.generations),
                "How often each variable was in an evolution's fittest chromosome, "
                "and how soon its rank settled.",
            ),
            Heading("Forward selection and tuning"),
            Picture(
                figures.forward_selection(self.forward, self.tuned),
                "Variables were added by their frequency. The small network is the first within 1% of the "
                "best. These patients also chose the variables, so the curve lies above the held-out AUROC.",
            ),
            Table(
                ["Network", "Variables", "Hidden units", "Weight decay"],
                settings,
                "Tuned by 5-fold cross-validation",
            ),
            Picture(figures.importances(weights), "Variable importance by Garson's method."),
            Heading("Single patients (LIME)"),
            Picture(
                figures.explanations(explained),
                "Held-out patients drawn at random. Orange raises the risk, and blue lowers it.",
            ),
        ]
        found = {
            "volcano": {
                row.name: {"standardised_difference": row.standardised_difference, "p": row.p}
                for row in differences
            },
            "frequencies": {names[at]: int(frequencies[-1, at]) for at in self.ranked},
            "forward_selection": self.forward,
            "networks": self.tuned,
            "importance": weights,
            "lime": explained,
        }
        return Account(blocks, found)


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
    for suffix, variables in chosen.items():  # the study's yardstick: a regression on the same variables
        fit = fit_logistic(training.values[variables], training.died)
        predictors[f"ga-logistic{suffix}"] = training.regression(
            training.only(variables), fit.intercept, fit.coefficients
        )
    return GeneticNetworks(predictors, training, evolutions, ranked, forward, tuned)
