"""The Glasgow Coma Scale: totals from parts, and what counts while a tube prevents speech."""

from typing import NamedTuple

import numpy as np

from windows.arrays import Floats, Mask
from windows.catalogue import INTUBATED
from windows.hours import Hours, Memo
from windows.intervals import in_force
from windows.lookbacks import GCS_PART_HOLDS, SEDATION_CLEARS
from windows.series import Series

NORMAL_EYE, NORMAL_VERBAL, NORMAL_MOTOR, NORMAL_GCS = 4.0, 5.0, 6.0, 15.0


class Assessments(NamedTuple):
    """One for each time at which a part or a total was charted."""

    total: Series  # as charted, with 1 for the speech of an intubated patient
    eye: Floats
    verbal: Floats
    motor: Floats
    intubated: Mask


class Counted(NamedTuple):
    gcs: Series
    carried: Mask


def assessments(hours: Hours) -> Assessments:
    eyes, verbals, motors, totals = (
        hours.series(code).one_per_time() for code in ("gcs_eye", "gcs_verbal", "gcs_motor", "gcs")
    )
    of_parts = eyes.merged(verbals).merged(motors).one_per_time()
    every = of_parts.merged(totals).one_per_time()
    eye, verbal, motor = (
        np.fmin(part.latest(every.moments, GCS_PART_HOLDS), normal)
        for part, normal in ((eyes, NORMAL_EYE), (verbals, NORMAL_VERBAL), (motors, NORMAL_MOTOR))
    )
    total, intubated = eye + np.maximum(verbal, 1) + motor, verbal == INTUBATED
    if len(totals):
        intubated &= of_parts.over(every.moments, 1).count() > 0
        charted = totals.latest(every.moments, 0)
        total = np.where(intubated | np.isnan(charted), total, charted)
    return Assessments(every.with_values(total), eye, verbal, motor, intubated)


def counted_gcs(hours: Hours) -> Counted:
    """The GCS that a score takes from each assessment."""
    total, eye, _, motor, intubated = hours.shared(assessments)
    carried = np.zeros(len(total), bool)
    if hours.rules.intubated_gcs == "normal":
        return Counted(total.with_values(np.where(intubated, NORMAL_GCS, total.value)), carried)

    testable = hours.remember(Memo.TESTABLE_GCS, total.where(~intubated))
    alert = (eye == NORMAL_EYE) & (motor == NORMAL_MOTOR)
    gcs = np.where(intubated & alert, NORMAL_GCS, total.value)
    untestable = np.flatnonzero(intubated & ~alert)
    moments = total.moments.take(untestable)
    sedation_known = hours.charted("sedation").up_to(moments.earlier(SEDATION_CLEARS)).count() > 0
    cleared = sedation_known & (in_force(hours, "sedation", moments, SEDATION_CLEARS).highest == 0)
    last_testable = np.fmin(testable.latest(moments), NORMAL_GCS)
    carried[untestable] = ~cleared & (last_testable > gcs[untestable])
    gcs[carried] = last_testable[carried[untestable]]
    return Counted(total.with_values(gcs), carried)
