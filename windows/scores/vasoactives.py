"""Vasoactive drugs that run at the same time, for a table that scores their sum."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from windows.arrays import WINDOW, Floats, Mask
from windows.hours import Hours
from windows.intervals import in_force
from windows.lookbacks import DRUG_COUNTS_AFTER
from windows.series import Moments, Series
from windows.sofa import DOSES

CODES = (*DOSES, "vasopressin", "phenylephrine", "other_vasoactive")
_LEAST_DOSE = 1e-5  # a running drug never rounds to 0


class Doses(NamedTuple):
    catecholamines: Floats  # norepinephrine + epinephrine
    dopamine: Floats
    other: Mask


def worst_doses(hours: Hours, points: Callable[[Doses], Floats]) -> Floats:
    """The most points of any moment in each row's window."""
    delay = DRUG_COUNTS_AFTER if hours.rules.drugs_count == "after-60-minutes" else 0
    given = [code for code in CODES if len(hours.charted(code))]

    def doses(moments: Moments, length: int = 0) -> dict[str, Floats]:
        return {code: in_force(hours, code, moments, length, delay).highest for code in given}

    highest, worst = doses(hours.ends, WINDOW), np.zeros(len(hours))
    for code, dose in highest.items():
        worst = np.maximum(worst, points(_together(hours, {code: dose})))
    several = np.sum([dose > 0 for dose in highest.values()], axis=0) > 1
    if not several.any():
        return worst

    # The points rise only when a rate is set, or when a drug has run for long enough to count.
    concerned = np.bincount(hours.stay[several], minlength=hours.log.stays) > 0
    changes = reduce(Series.merged, (hours.series(code) for code in given))
    changes = changes.where(concerned[changes.moments.stay])
    changes = changes.merged(Series(changes.offsets, changes.time + delay, changes.value)).one_per_time()
    at_changes = changes.with_values(points(_together(hours, doses(changes.moments))))
    ends = hours.ends.take(several)
    at_start = points(_together(hours, doses(ends.earlier(WINDOW - 1))))
    worst[several] = np.fmax(worst[several], np.fmax(at_start, at_changes.over(ends).highest()))
    return worst


def _together(hours: Hours, doses: dict[str, Floats]) -> Doses:
    none = np.zeros_like(next(iter(doses.values())))

    def total(*drugs: str) -> Floats:
        dose = sum((doses.get(drug, none) for drug in drugs), none)
        rounded = np.round(dose, DOSES[drugs[0]][1]) if hours.rules.doses == "rounded" else dose
        return np.where(dose > 0, np.maximum(rounded, _LEAST_DOSE), 0)

    scored = ("norepinephrine", "epinephrine", "dopamine")
    other = sum((dose for code, dose in doses.items() if code not in scored), none) > 0
    return Doses(total("norepinephrine", "epinephrine"), total("dopamine"), other)
