"""The first table of every study: survivors beside non-survivors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from coefficients.statistics.sample import FEWEST_DEATHS
from windows.arrays import Floats, Mask


@dataclass(frozen=True)
class Spread:
    """Of a yes-or-no variable, `mean` is the share with yes."""

    known: int
    mean: float
    median: float
    lower_quartile: float
    upper_quartile: float


@dataclass(frozen=True)
class Characteristic:
    name: str
    yes_or_no: bool
    survivors: Spread | None
    non_survivors: Spread | None
    test: str | None = None  # None with too few known values
    p: float | None = None
    standardised_difference: float | None = None  # above 0: higher in those who died


def _spread(values: Floats) -> Spread | None:
    if not len(values):
        return None
    return Spread(len(values), float(values.mean()), *np.quantile(values, [0.5, 0.25, 0.75]).tolist())


def _test(alive: Floats, dead: Floats, yes_or_no: bool) -> tuple[str, float]:
    if not yes_or_no:
        return "Mann-Whitney", float(stats.mannwhitneyu(alive, dead, method="asymptotic").pvalue)
    counts = [[int(group.sum()), int((1 - group).sum())] for group in (alive, dead)]
    if stats.contingency.expected_freq(counts).min() < 5:
        return "Fisher", float(stats.fisher_exact(counts).pvalue)
    return "chi-square", float(stats.chi2_contingency(counts).pvalue)


def _characteristic(name: str, values: Floats, died: Mask) -> Characteristic:
    known = ~np.isnan(values)
    alive, dead = values[known & ~died], values[known & died]
    yes_or_no = bool(np.isin(values[known], (0, 1)).all())
    described = (name, yes_or_no, _spread(alive), _spread(dead))
    if min(len(alive), len(dead)) < FEWEST_DEATHS or np.ptp(values[known]) == 0:
        return Characteristic(*described)
    pooled = np.sqrt((alive.var(ddof=1) + dead.var(ddof=1)) / 2)
    difference = float((dead.mean() - alive.mean()) / pooled) if pooled else None
    return Characteristic(*described, *_test(alive, dead, yes_or_no), difference)


def characteristics(columns: Mapping[str, Floats], died: Mask) -> list[Characteristic]:
    """One value a stay in each column. A column that nobody has is left out."""
    return [
        _characteristic(name, values, died) for name, values in columns.items() if np.isfinite(values).any()
    ]
