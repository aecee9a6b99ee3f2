"""Readings that were taken but could not be used, or only in part. Rows name their organs in `refused`."""

import numpy as np

from windows.arrays import Ints, Mask
from windows.catalogue import NUMBER, ORGANS, VASOACTIVES
from windows.derived import GasUse, assessments, gas_pairings
from windows.hours import Hours
from windows.series import Moments, Series
from windows.sofa import FINDINGS

ORGAN_CODES = {
    "respiration": ("pao2", "fio2", "oxygen_flow", "ventilation"),
    "coagulation": ("platelets",),
    "liver": ("bilirubin",),
    "cardiovascular": ("map", "sbp", "dbp", *VASOACTIVES),
    "cns": ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"),
    "renal": ("creatinine", "urine"),
}


def refused_organs(hours: Hours) -> Ints:
    """For each row, a bit for each organ of which a reading was refused or incomplete."""
    refusals, organs = hours.series("refused"), np.zeros(len(hours), np.int64)
    if len(refusals):
        for bit, organ in enumerate(ORGANS):
            own = refusals.where(np.isin(refusals.value, [NUMBER[code] for code in ORGAN_CODES[organ]]))
            if len(own):
                organs[own.over(hours.ends).count() > 0] |= 1 << bit
    gas = hours.shared(gas_pairings)
    unpaired = hours.series("pao2").with_values((gas.use != GasUse.PAIRED) | np.isnan(gas.fio2.time))
    for organ, incomplete in (("respiration", unpaired), ("cns", hours.shared(assessments).partial)):
        if incomplete.value.any():
            organs[_rests_on(hours, organ, incomplete)] |= 1 << ORGANS.index(organ)
    return organs


def _rests_on(hours: Hours, organ: str, incomplete: Series) -> Mask:
    """The rows in which the latest reading is incomplete, or the one that gave the organ's points.

    Not any in the window: the parts of a GCS often arrive one by one.
    """
    finding = hours.shared(FINDINGS[organ])[0]
    taken = np.where(np.isnan(finding.points), hours.end, finding.time).astype(np.int64)
    deciding = incomplete.latest(Moments(hours.stay, taken), 0)
    return (incomplete.over(hours.ends).last() > 0) | (deciding > 0)
