"""One plain logistic regression, quick enough to repeat in thousands of bootstrap samples."""

from dataclasses import dataclass

import numpy as np

from coefficients.fitting.newton import Prior, Sample, log_losses, solve
from windows.arrays import Floats, Mask
from windows.logistic import to_risk

# Ridge penalties on standardised inputs: one that changes nothing, and one for when no finite fit exists.
_FAINT, _RESTRAINING = 1e-6, 1.0
_RUNAWAY_ERROR = 10.0


@dataclass(frozen=True)
class LogisticFit:
    intercept: float
    coefficients: Floats
    covariance: Floats  # of the coefficients
    chi_square: float  # the likelihood ratio against the intercept alone
    restrained: bool  # the inputs separate the outcomes or duplicate one another, so it is penalised

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def log_odds(self, values: Floats) -> Floats:
        return self.intercept + self.coefficients @ values


def fit_logistic(values: Floats, died: Mask) -> LogisticFit:
    """By maximum likelihood, on inputs × rows without nulls. A constant input gets 0."""
    centre, scale = values.mean(axis=1), values.std(axis=1)
    constant = np.ptp(values, axis=1) == 0
    scale[constant] = 1
    design = np.vstack([np.ones(len(died)), (values - centre[:, None]) / scale[:, None]])
    sample = Sample(design, died.astype(np.float64), np.ones(len(died)), np.arange(len(died)))
    none = np.zeros(len(design))
    start = none[None].copy()
    start[0, 0] = np.log(died.sum() / (~died).sum())
    for ridge in (_FAINT, _RESTRAINING):
        precision = np.diag([0, *np.where(constant, 1, ridge)])
        fitted = solve([sample], Prior(none[None], precision, none, none > 0), start)[0]
        risk = to_risk(fitted @ design)
        covariance = np.linalg.inv(design * (risk * (1 - risk) + 1e-12) @ design.T + precision)[1:, 1:]
        if np.diag(covariance).max(initial=0) < _RUNAWAY_ERROR**2:
            break
    gain = log_losses(start[0] @ design, sample.died) - log_losses(fitted @ design, sample.died)
    coefficients = fitted[1:] / scale
    return LogisticFit(
        intercept=float(fitted[0] - coefficients @ centre),
        coefficients=coefficients,
        covariance=covariance / np.outer(scale, scale),
        chi_square=2 * float(gain.sum()),
        restrained=ridge == _RESTRAINING,
    )
