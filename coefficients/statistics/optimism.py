"""How much a model flatters itself on the patients that it was fitted to (Harrell's bootstrap)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from coefficients.statistics.discrimination import auroc, concordance
from coefficients.statistics.sample import Estimate, Outcomes
from windows.arrays import Floats, Ints

# Builds the model on the given rows, which may repeat, and scores every row with it.
Refit = Callable[[Ints], Floats]


@dataclass(frozen=True)
class Optimism:
    samples: int
    apparent_auroc: Estimate
    optimism: float
    corrected_auroc: Estimate  # the apparent interval, moved down by the optimism
    # On the patients that each sample missed. It errs low; after much selection the correction errs high.
    out_of_bag_auroc: float


def bootstrap_optimism(outcomes: Outcomes, refit: Refit, samples: Iterable[int], seed: int = 0) -> Optimism:
    """`samples` numbers the bootstrap samples: a range, or a progress bar around one."""
    everyone, died = np.arange(len(outcomes)), outcomes.died
    gaps, out_of_bag = [], []
    for sample in samples:
        times = outcomes.resample(np.random.default_rng([seed, sample])).astype(np.int64)
        rows, missed = np.repeat(everyone, times), times == 0
        if died[rows].any() and not died[rows].all():
            score = refit(rows)
            gaps.append(concordance(died[rows], score[rows]) - concordance(died, score))
            if died[missed].any() and not died[missed].all():
                out_of_bag.append(concordance(died[missed], score[missed]))
    apparent, gap = auroc(outcomes, refit(everyone)), float(np.mean(gaps))
    corrected = Estimate(apparent.value - gap, apparent.low - gap, min(apparent.high - gap, 1))
    return Optimism(len(gaps), apparent, gap, corrected, float(np.mean(out_of_bag or np.nan)))
