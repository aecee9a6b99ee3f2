"""Readings that were taken but could not be used. Each is a `refused` event, so that rows can say so."""

import numpy as np

from windows.arrays import Ints
from windows.catalogue import NUMBER, ORGANS
from windows.hours import Hours

ORGAN_CODES = {
    "respiration": ("pao2", "fio2", "oxygen_flow", "ventilation"),
    "coagulation": ("platelets",),
    "liver": ("bilirubin",),
    "cardiovascular": ("map", "sbp", "dbp", "norepinephrine", "epinephrine", "dopamine", "dobutamine"),
    "cns": ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"),
    "renal": ("creatinine", "urine"),
}


def refused_organs(hours: Hours) -> Ints:
    """For each row, a bit for each organ of which a reading was refused in the window."""
    refusals, organs = hours.series("refused"), np.zeros(len(hours), np.int64)
    if len(refusals):
        for bit, organ in enumerate(ORGANS):
            own = refusals.where(np.isin(refusals.value, [NUMBER[code] for code in ORGAN_CODES[organ]]))
            if len(own):
                organs[own.over(hours.ends).count() > 0] |= 1 << bit
    return organs
