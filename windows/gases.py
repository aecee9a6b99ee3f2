"""Arterial gases, each with the support and the FiO2 at its own time."""

from typing import NamedTuple

import numpy as np

from windows.arrays import Floats, Mask
from windows.bands import NOISE_DECIMALS
from windows.catalogue import INVASIVE, NONINVASIVE
from windows.hours import Hours
from windows.intervals import in_force
from windows.lookbacks import FIO2_HOLDS, FIO2_HOLDS_ON_SUPPORT
from windows.series import Series

ROOM_AIR = 21.0


class Gases(NamedTuple):
    ratio: Series  # PaO2/FiO2 in mmHg
    pao2: Floats
    fio2: Floats
    ventilation: Floats
    supported: Mask


def gases(hours: Hours) -> Gases:
    rules, pao2 = hours.rules, hours.series("pao2")
    ventilation = in_force(hours, "ventilation", pao2.moments, 0).highest
    supported = ventilation >= (NONINVASIVE if rules.respiratory_support == "any" else INVASIVE)
    if rules.gas_without_fio2 == "skip":
        fio2 = hours.series("fio2").latest(pao2.moments, FIO2_HOLDS)
    else:
        fio2 = hours.series("fio2").latest(
            pao2.moments, np.where(supported, FIO2_HOLDS_ON_SUPPORT, FIO2_HOLDS)
        )
        fio2[np.isnan(fio2)] = ROOM_AIR
    paired = ~np.isnan(fio2)
    ratio = pao2.with_values(np.round(100 * pao2.value / fio2, NOISE_DECIMALS)).where(paired)
    return Gases(ratio, pao2.value[paired], fio2[paired], ventilation[paired], supported[paired])
