"""Decision curves (Vickers and Elkin 2006): the gain from acting on everyone at or above a risk."""

import numpy as np

from windows.arrays import Floats, Mask

THRESHOLDS = np.arange(1, 81) / 100


def net_benefit(died: Mask, risk: Floats) -> list[float]:
    """At each of THRESHOLDS: deaths flagged, less false alarms weighed by the threshold's odds, per row."""
    found, false_alarms = (
        rows.sum() - np.searchsorted(np.sort(risk[rows]), THRESHOLDS) for rows in (died, ~died)
    )
    return list(((found - false_alarms * THRESHOLDS / (1 - THRESHOLDS)) / len(died)).tolist())
