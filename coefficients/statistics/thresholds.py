"""What an alert at a threshold would find, and how often it would be right."""

from dataclasses import dataclass

import numpy as np

from coefficients.statistics.calibration import mortality
from coefficients.statistics.sample import Estimate, Outcomes
from windows.arrays import Floats, Mask

_RISKS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_QUANTILES_OF_POINTS = (0.25, 0.5, 0.75, 0.9, 0.95)


@dataclass(frozen=True)
class Share:
    count: int
    of: int
    share: Estimate | None  # None if `of` is 0


@dataclass(frozen=True)
class AtThreshold:
    """A stay is flagged if its score is at least the threshold."""

    threshold: float
    flagged: int
    sensitivity: Share
    specificity: Share
    ppv: Share
    npv: Share


def at_thresholds(outcomes: Outcomes, score: Floats, is_risk: bool) -> list[AtThreshold]:
    def share(counts: Mask, among: Mask) -> Share:
        rows = Outcomes(counts, outcomes.patient).take(among)
        return Share(int(rows.died.sum()), len(rows), mortality(rows) if len(rows) else None)

    def at(threshold: float) -> AtThreshold:
        died, flagged = outcomes.died, score >= threshold
        return AtThreshold(
            threshold,
            int(flagged.sum()),
            sensitivity=share(flagged, died),
            specificity=share(~flagged, ~died),
            ppv=share(died, flagged),
            npv=share(~died, ~flagged),
        )

    cuts = _RISKS if is_risk else np.unique(np.quantile(score, _QUANTILES_OF_POINTS, method="higher"))
    return [at(float(cut)) for cut in cuts]
