"""When invasive ventilation began, and when the gases on it first met the Berlin definition of ARDS.

Events hold no chest images and no cause of oedema, so only its criterion of oxygenation is applied.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from windows.arrays import HOUR, Floats, Mask
from windows.carried_state import CarriedState
from windows.catalogue import INVASIVE
from windows.derived import gases
from windows.hours import Hours
from windows.intervals import in_force
from windows.limits import PEEP_HOLDS
from windows.series import Moments, Series

CODES = ("pao2", "fio2", "ventilation", "peep")
BERLIN = {  # the highest PaO2/FiO2 of each severity
    "mild": (300, CarriedState.MILD_ARDS),
    "moderate": (200, CarriedState.MODERATE_ARDS),
    "severe": (100, CarriedState.SEVERE_ARDS),
}
LEAST_PEEP = 5  # cmH2O; taken as met where none is charted


def is_intubated(hours: Hours, moments: Moments, length: int = 0) -> Mask:
    return in_force(hours, "ventilation", moments, length).highest >= INVASIVE


def _first_time(hours: Hours, key: CarriedState, occasions: Series) -> Floats:
    """The time of the stay's first occasion, in the rows that end at or after it."""
    first = hours.remember(key, occasions.with_values(np.ones(len(occasions)))).by_stay().first_time()
    return np.where(first[hours.stay] <= hours.end, first[hours.stay], np.nan)


def ventilation_began(hours: Hours) -> Floats:
    """The stay's first moment of invasive ventilation: its admission, for a patient who came on it."""
    stays, changes = np.arange(hours.log.stays), hours.series("ventilation")
    changes = changes.where(changes.time > hours.stays.admitted[changes.moments.stay])
    moments = Series.at(Moments(stays, hours.stays.admitted), stays, len(stays)).merged(changes)
    return _first_time(
        hours, CarriedState.VENTILATION_BEGAN, moments.where(is_intubated(hours, moments.moments))
    )


def ventilation_ended(hours: Hours) -> Floats:
    """The end of the first clock hour without it, after it began."""
    off = (hours.end > hours.shared(ventilation_began)) & ~is_intubated(hours, hours.ends, HOUR)
    return _first_time(hours, CarriedState.VENTILATION_ENDED, hours.per_row(off).where(off))


@cache
def onset(severity: str) -> Callable[[Hours], Floats]:
    """The time of the stay's first gas of at least that severity."""
    highest, key = BERLIN[severity]

    def first(hours: Hours) -> Floats:
        ratios = hours.shared(_ratios_on_peep)
        return _first_time(hours, key, ratios.where(ratios.value <= highest))

    return first


def _ratios_on_peep(hours: Hours) -> Series:
    gas = hours.shared(gases)
    too_low = hours.series("peep").latest(gas.ratio.moments, PEEP_HOLDS) < LEAST_PEEP
    in_the_unit = gas.ratio.time >= hours.stays.admitted[gas.ratio.moments.stay]
    return gas.ratio.where((gas.ventilation == INVASIVE) & in_the_unit & ~too_low)
