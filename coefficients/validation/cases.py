"""What a risk adds among patients whom SOFA cannot tell apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coefficients.validation.calibration import mortality
from coefficients.validation.sample import Estimate, Outcomes
from windows.arrays import Floats
from windows.catalogue import ORGANS, RAW_VARIABLES

_FEWEST_IN_A_LEVEL = 20
_PAIRS = 3


@dataclass(frozen=True)
class SofaLevel:
    lowest: int
    highest: int
    stays: int
    mortality: Estimate
    predicted_mortality: float
    risk_range: tuple[float, float]  # the 10th and 90th percentiles


@dataclass(frozen=True)
class Case:
    stay_id: str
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


def sofa_levels(outcomes: Outcomes, sofa: Floats, risk: Floats) -> list[SofaLevel]:
    """Neighbouring totals are joined until there are enough stays."""
    starts, gathered = [], _FEWEST_IN_A_LEVEL
    for total, count in zip(*np.unique(sofa, return_counts=True), strict=True):
        if gathered >= _FEWEST_IN_A_LEVEL and (sofa >= total).sum() >= _FEWEST_IN_A_LEVEL:
            starts.append(total)
            gathered = 0
        gathered += count
    level = np.searchsorted(starts, sofa, "right") - 1
    return [
        SofaLevel(
            int(sofa[rows].min()),
            int(sofa[rows].max()),
            int(rows.sum()),
            mortality(outcomes.take(rows)),
            float(risk[rows].mean()),
            tuple(np.quantile(risk[rows], [0.1, 0.9]).tolist()),
        )
        for rows in (level == at for at in range(len(starts)))
    ]


def same_sofa(stays: pd.DataFrame, risk: Floats) -> SameSofa | None:
    """The examples are the widest gaps in risk, so `ranked_rightly` says how typical they are."""
    shown = [name for name in (*ORGANS, *RAW_VARIABLES) if name in stays]
    sofa, died = stays["sofa"].to_numpy(), stays["died"].to_numpy()

    def case(at: int) -> Case:
        row = stays.iloc[at]
        return Case(str(row["stay_id"]), float(risk[at]), {name: float(row[name]) for name in shown})

    pairs, right, widest = 0, 0.0, []
    for total in np.intersect1d(sofa[died], sofa[~died]):
        dead, alive = (np.flatnonzero((sofa == total) & rows) for rows in (died, ~died))
        alive = alive[np.argsort(risk[alive], kind="stable")]
        pairs += len(dead) * len(alive)
        right += sum(np.searchsorted(risk[alive], risk[dead], side).sum() for side in ("left", "right")) / 2
        widest.append(Pair(int(total), case(dead[np.argmax(risk[dead])]), case(alive[0])))
    widest.sort(key=lambda pair: pair.survived.risk - pair.died.risk)
    examples = [pair for pair in widest[:_PAIRS] if pair.died.risk > pair.survived.risk]
    return SameSofa(pairs, float(right / pairs), examples) if pairs else None
