"""From log-odds to a probability, for published equations and fitted models alike."""

import numpy as np

from windows.arrays import Floats


def to_risk(log_odds: Floats) -> Floats:
    risk: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -40, 40)))
    return risk
