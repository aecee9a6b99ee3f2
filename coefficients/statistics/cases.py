"""What a risk adds among patients whom SOFA cannot tell apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coefficients.statistics.assessment import as_risk
from coefficients.statistics.calibration import mortality
from coefficients.statistics.discrimination import concordance
from coefficients.statistics.sample import Estimate
from coefficients.statistics.study import MODEL, Study
from windows.arrays import Ints
from windows.catalogue import ORGANS, RAW_VARIABLES

_FEWEST_IN_A_LEVEL = 20
_PAIRS = 3


@dataclass(frozen=True)
class SofaLevel:
    lowest: int
    highest: int
    stays: int
    deaths: int
    mortality: Estimate
    predicted_mortality: float
    predicted_by_sofa: float  # by a logistic regression on SOFA, fitted to these stays
    risk_range: tuple[float, float]  # the 10th and 90th percentiles


@dataclass(frozen=True)
class Case:
    """Without an id, since reports get passed around."""

    risk: float
    values: dict[str, float]


@dataclass(frozen=True)
class Pair:
    sofa: int
    died: Case
    survived: Case


@dataclass(frozen=True)
class SameSofa:
    pairs: int  # of a death and a survivor with one SOFA
    ranked_rightly: float  # the share of them in which the death had the higher risk; ties count half
    examples: list[Pair]


def sofa_levels(study: Study) -> list[SofaLevel]:
    """Neighbouring totals are joined until there are enough stays."""
    outcomes, sofa, risk = study.outcomes, study.scores["sofa"].values, study.scores[MODEL].values
    starts, gathered = [], _FEWEST_IN_A_LEVEL
    for total, count in zip(*np.unique(sofa, return_counts=True), strict=True):
        if gathered >= _FEWEST_IN_A_LEVEL and (sofa >= total).sum() >= _FEWEST_IN_A_LEVEL:
            starts.append(total)
            gathered = 0
        gathered += count
    level, sofa_risk = np.searchsorted(starts, sofa, "right") - 1, as_risk(outcomes, sofa)
    return [
        SofaLevel(
            int(sofa[rows].min()),
            int(sofa[rows].max()),
            int(rows.sum()),
            int(outcomes.died[rows].sum()),
            mortality(outcomes.take(rows)),
            float(risk[rows].mean()),
            float(sofa_risk[rows].mean()),
            tuple(np.quantile(risk[rows], [0.1, 0.9]).tolist()),
        )
        for rows in (level == at for at in range(len(starts)))
    ]


def _alike(stays: pd.DataFrame) -> list[tuple[Ints, Ints]]:
    """The rows of the deaths and of the survivors, for each SOFA that has both."""
    sofa, died = stays["sofa"].to_numpy(), stays["died"].to_numpy()
    return [
        (np.flatnonzero((sofa == total) & died), np.flatnonzero((sofa == total) & ~died))
        for total in np.intersect1d(sofa[died], sofa[~died])
    ]


def example_pairs(study: Study) -> list[tuple[int, int]]:
    """The rows of a death and of a survivor with one SOFA, for the widest gaps in risk."""
    stays, risk = study.table, study.scores[MODEL].values
    widest = [(dead[risk[dead].argmax()], alive[risk[alive].argmin()]) for dead, alive in _alike(stays)]
    widest.sort(key=lambda pair: risk[pair[1]] - risk[pair[0]])
    return [(int(dead), int(alive)) for dead, alive in widest[:_PAIRS] if risk[dead] > risk[alive]]


def same_sofa(study: Study) -> SameSofa | None:
    """The examples are the widest gaps in risk, so `ranked_rightly` says how typical they are."""
    stays, risk = study.table, study.scores[MODEL].values
    shown = [name for name in (*ORGANS, *RAW_VARIABLES) if name in stays]
    alike, died = _alike(stays), stays["died"].to_numpy()
    if not alike:
        return None

    def case(row: int) -> Case:
        return Case(float(risk[row]), {name: float(stays[name].iloc[row]) for name in shown})

    pairs = [len(dead) * len(alive) for dead, alive in alike]
    rightly = [concordance(died[rows], risk[rows]) for rows in map(np.concatenate, alike)]
    examples = [
        Pair(int(stays["sofa"].iloc[dead]), case(dead), case(alive)) for dead, alive in example_pairs(study)
    ]
    return SameSofa(sum(pairs), float(np.average(rightly, weights=pairs)), examples)
