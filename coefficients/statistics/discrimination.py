"""How well a score ranks those who die above those who survive."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from coefficients.statistics.sample import Estimate, Outcomes
from windows.arrays import Floats, Mask

FALSE_ALARM_RATES = np.arange(101) / 100
_AUPRC_SAMPLES = 200


@dataclass(frozen=True)
class Difference:
    """One score's AUROC minus another's on the same rows, with DeLong's two-sided test."""

    difference: Estimate
    p: float


def _placements(died: Mask, score: Floats) -> Floats:
    """For each row, the share of the other outcome's rows that it is ranked rightly against."""
    level = np.unique(score, return_inverse=True)[1]
    dead, alive = np.bincount(level, died), np.bincount(level, ~died)
    alive_below = (alive.cumsum() - alive / 2) / alive.sum()
    dead_above = 1 - (dead.cumsum() - dead / 2) / dead.sum()
    return np.asarray(np.where(died, alive_below[level], dead_above[level]))


def concordance(died: Mask, score: Floats) -> float:
    """The bare AUROC, for loops that need thousands: scikit-learn's checks cost 20 times the sum."""
    return float(_placements(died, score)[died].mean())


def roc_curve(died: Mask, score: Floats) -> list[float]:
    """The sensitivity at each of FALSE_ALARM_RATES."""
    level = np.unique(-score, return_inverse=True)[1] + 1
    found, false_alarms = (np.bincount(level, rows).cumsum() / rows.sum() for rows in (died, ~died))
    return list(np.interp(FALSE_ALARM_RATES, false_alarms, found).tolist())


def _mean_and_error(outcomes: Outcomes, placements: Floats) -> tuple[float, float]:
    """DeLong's variance as Obuchowski (1997) extended it to several rows a patient."""
    mean = float(placements[outcomes.died].mean())
    dead, alive = (
        outcomes.per_patient((placements - mean) * rows) / rows.sum()
        for rows in (outcomes.died, ~outcomes.died)
    )
    terms = (dead @ dead, alive @ alive, 2 * dead @ alive)
    sizes = (*outcomes.counts, outcomes.patients)
    variance = sum(term * size / (size - 1) for term, size in zip(terms, sizes, strict=True))
    return mean, float(np.sqrt(max(variance, 0)))


def auroc(outcomes: Outcomes, score: Floats) -> Estimate:
    return Estimate.normal(*_mean_and_error(outcomes, _placements(outcomes.died, score)), 0, 1)


def compare_aurocs(outcomes: Outcomes, score: Floats, other: Floats) -> Difference:
    gain, error = _mean_and_error(
        outcomes, _placements(outcomes.died, score) - _placements(outcomes.died, other)
    )
    p = 2 * ndtr(-abs(gain) / error) if error else float(gain == 0)
    return Difference(Estimate.normal(gain, error, -1, 1), float(p))


def auprc(outcomes: Outcomes, score: Floats) -> Estimate:
    """Average precision, with a percentile interval from resampled patients. It sorts only once."""
    order = np.argsort(-score)
    ranked = Outcomes(outcomes.died[order], outcomes.patient[order])
    deaths = np.flatnonzero(ranked.died)
    last_tied = np.searchsorted(-score[order], -score[order][deaths], side="right") - 1
    last_tied_death = np.searchsorted(deaths, last_tied, side="right") - 1

    def average_precision(weight: Floats) -> float:
        found = weight[deaths]
        precision = found.cumsum()[last_tied_death] / np.maximum(weight.cumsum()[last_tied], 1)
        return float(found @ precision / max(found.sum(), 1))

    random = np.random.default_rng(0)
    spread = [average_precision(ranked.resample(random)) for _ in range(_AUPRC_SAMPLES)]
    return Estimate(average_precision(np.ones(len(score))), *np.quantile(spread, [0.025, 0.975]).tolist())
