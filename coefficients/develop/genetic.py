"""A genetic algorithm that breeds small sets of variables, all evolutions at once.

Training a network for each of a million chromosomes would take hours. Fitness is instead the
cross-validated AUROC of a discriminant on each variable's fitted curve, which follows from means and
covariances that are computed once, however many patients there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from coefficients.develop.training import Training
from windows.arrays import Floats, Ints, Mask

GENES = 5
MOST_GENERATIONS = 200
PATIENCE = 10  # generations without a fitter chromosome, after which an evolution ends
_POPULATION = 30
_MUTATION = 0.15
_SHUFFLES, _FOLDS = 6, 3  # evolutions differ in their folds, so that a lucky variable does not win them all
_RIDGE = 0.05


@dataclass(frozen=True)
class Evolutions:
    chromosomes: Ints  # each evolution's fittest, as indices of variables
    fitness: Floats
    generations: Ints

    def frequencies(self, variables: int) -> Ints:
        """Evolutions × variables: how often each was in the fittest chromosome so far."""
        present = np.zeros((len(self.chromosomes), variables), np.int64)
        np.put_along_axis(present, self.chromosomes, 1, axis=1)
        return present.cumsum(axis=0)


def _curves(scores: Floats, died: Mask, fit: Mask) -> Floats:
    """Each variable as the parabola that best predicts death in the `fit` rows, so a U shape counts too."""
    basis = np.stack([scores, scores**2], axis=1)
    basis -= basis[..., fit].mean(axis=2, keepdims=True)
    seen = basis[..., fit]
    weights = np.linalg.solve(seen @ seen.mT + np.diag([1.0, 30.0]), (seen @ died[fit])[..., None])
    curves = (weights * basis).sum(axis=1)
    return np.asarray(curves / (curves[:, fit].std(axis=1, keepdims=True) + 1e-12))


def _moments(curves: Floats, died: Mask) -> tuple[Floats, Floats]:
    """The gap between the outcomes' means, and the covariance within them."""
    alive, dead = curves[:, ~died].mean(axis=1), curves[:, died].mean(axis=1)
    within = curves - np.where(died, dead[:, None], alive[:, None])
    return dead - alive, within @ within.T / len(died)


class Fitness:
    """The cross-validated AUROC of each chromosome."""

    def __init__(self, training: Training) -> None:
        died, count = training.died, len(training.values)
        scores = ndtri(rankdata(training.values, axis=1) / (len(died) + 1))
        self._gaps = np.empty((2, _SHUFFLES, _FOLDS, count))
        self._covariances = np.empty((2, _SHUFFLES, _FOLDS, count, count), np.float32)
        for shuffle in range(_SHUFFLES):
            fold_of = training.assign_folds(_FOLDS, f"evolution {training.settings.seed} {shuffle}")
            for fold in range(_FOLDS):
                curves = _curves(scores, died, fold_of != fold)
                for part, rows in enumerate((fold_of != fold, fold_of == fold)):
                    at = part, shuffle, fold
                    self._gaps[at], self._covariances[at] = _moments(curves[:, rows], died[rows])

    def __call__(self, population: Ints, evolution: Ints) -> Floats:
        """Of evolutions × chromosomes × genes. A chromosome that repeats a gene has none."""
        shuffle, fold = (evolution % _SHUFFLES)[:, None, None, None], np.arange(_FOLDS)[:, None]
        genes = population[:, :, None, :]
        gap, judged_gap = self._gaps[:, shuffle, fold, genes]
        pairs = shuffle[..., None], fold[..., None], genes[..., None], genes[..., None, :]
        covariance, judged = (part[pairs] for part in self._covariances)
        weights = np.linalg.solve(covariance + _RIDGE * np.eye(gap.shape[-1]), gap[..., None])[..., 0]
        variance = np.einsum("...i,...ij,...j", weights, judged, weights).clip(0) + 1e-12
        area = ndtr((weights * judged_gap).sum(axis=-1) / np.sqrt(2 * variance)).mean(axis=-1)
        return np.where((np.diff(np.sort(population), axis=-1) == 0).any(axis=-1), 0, area)


def _offspring(population: Ints, fitness: Floats, variables: int, random: np.random.Generator) -> Ints:
    """Parents win a tournament of two; each gene comes from either, or mutates. The fittest lives on."""
    evolution = np.arange(len(population))[:, None]
    one, other = random.integers(_POPULATION, size=(2, 2, *fitness.shape))
    mother, father = population[
        evolution, np.where(fitness[evolution, one] >= fitness[evolution, other], one, other)
    ]
    children = np.where(random.random(population.shape) < 0.5, mother, father)
    children = np.where(
        random.random(population.shape) < _MUTATION,
        random.integers(variables, size=population.shape),
        children,
    )
    children[:, 0] = population[evolution[:, 0], fitness.argmax(axis=1)]
    return children


def evolve(training: Training) -> Evolutions:
    variables, count = len(training.values), training.settings.evolutions
    random, fitness_of = np.random.default_rng(training.settings.seed), Fitness(training)
    genes = min(GENES, (variables + 1) // 2)
    population = np.array(
        [random.choice(variables, genes, replace=False) for _ in range(count * _POPULATION)]
    )
    population = population.reshape(count, _POPULATION, genes)
    found = Evolutions(np.zeros((count, genes), np.int64), np.full(count, -1.0), np.zeros(count, np.int64))
    running = np.arange(count)
    for generation in range(1, MOST_GENERATIONS + 1):
        training.settings.progress("Evolutions", count - len(running), count)
        fitness = fitness_of(population, running)
        better = fitness.max(axis=1) > found.fitness[running] + 1e-6
        improved = running[better]
        found.chromosomes[improved] = population[better, fitness[better].argmax(axis=1)]
        found.fitness[improved], found.generations[improved] = fitness[better].max(axis=1), generation
        goes_on = generation - found.generations[running] < PATIENCE
        if not goes_on.any():
            break
        running, population = (
            running[goes_on],
            _offspring(population[goes_on], fitness[goes_on], variables, random),
        )
    training.settings.progress("Evolutions", count, count)
    return found
