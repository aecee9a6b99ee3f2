"""Extra columns that a model can ask for by name, such as `lactate_max`, `gcs_last_48h` or `sex`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from windows.arrays import HOUR, WINDOW, Floats
from windows.catalogue import CATALOGUE, DRUGS
from windows.derived import assessments, gases, map_medians
from windows.hours import Hours
from windows.intervals import in_force, known_dose
from windows.series import Series, Windows

LONGEST_WINDOW = 48 * HOUR

_STATISTICS: dict[str, Callable[[Windows, Hours], Floats]] = {
    "min": lambda window, _: window.lowest(),
    "max": lambda window, _: window.highest(),
    "mean": lambda window, _: window.mean(),
    "sum": lambda window, _: window.sum(),
    "count": lambda window, _: window.count().astype(np.float64),
    "first": lambda window, _: window.first(),
    "last": lambda window, _: window.last(),
    "sd": lambda window, _: window.spread_and_slope()[0],
    "slope": lambda window, _: window.spread_and_slope()[1] * HOUR,
    "age": lambda window, hours: (hours.end - window.last_time()) / HOUR,
}
_NAME = re.compile(rf"(\w+?)_({'|'.join(_STATISTICS)})(?:_([1-9][0-9]?)h)?")
_INTERVAL_STATISTICS = {"ventilated": ("last", "mean"), **dict.fromkeys(DRUGS, ("last",))}
_CODES_BEHIND = {
    "pf_ratio": ("pao2", "fio2", "ventilation"),
    "gcs": ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"),
    "ventilated": ("ventilation",),
}


@dataclass(frozen=True)
class Feature:
    """A statistic of a variable over a window of `length` ms."""

    variable: str
    statistic: str = ""  # none for a fact
    length: int = WINDOW

    @property
    def codes(self) -> tuple[str, ...]:
        return _CODES_BEHIND.get(self.variable, (self.variable,))

    def compute(self, hours: Hours) -> Floats:
        if not self.statistic:
            return hours.fact(self.variable)
        if self.variable in DRUGS:
            return known_dose(in_force(hours, self.variable, hours.ends, 0).highest)
        if self.variable == "ventilated":
            now = in_force(hours, "ventilation", hours.ends, 0).highest > 0
            if self.statistic == "last":
                return now.astype(np.float64)
            length = np.minimum(self.length, hours.end - hours.admitted)
            time_on = in_force(hours, "ventilation", hours.ends, length).time_on
            return np.where(length > 0, time_on / np.maximum(length, 1), now)
        window = hours.shared(_windows(self.variable, self.length))
        return _STATISTICS[self.statistic](window, hours)


def readings(hours: Hours, variable: str) -> Series:
    """The series that windows use for a variable: a derived one if it has one, else the charted one."""
    match variable:
        case "pf_ratio":
            return hours.shared(gases).ratio
        case "gcs":
            return hours.shared(assessments).total
        case "map":
            return hours.shared(map_medians)
        case "gcs_verbal":  # `intubated` counts as 1
            verbal = hours.series(variable)
            return verbal.with_values(np.maximum(verbal.value, 1))
    return hours.series(variable)


@cache
def _windows(variable: str, length: int) -> Callable[[Hours], Windows]:
    """One function for each window, so that its statistics share it."""
    return lambda hours: readings(hours, variable).over(hours.ends, length)


@cache
def parse_feature(name: str) -> Feature | None:
    if name in CATALOGUE:
        return Feature(name) if CATALOGUE[name].kind == "fact" and name != "hospital_outcome" else None
    if not (match := _NAME.fullmatch(name)):
        return None
    feature = Feature(match[1], match[2], int(match[3]) * HOUR if match[3] else WINDOW)
    variable = CATALOGUE.get(feature.variable)
    is_measured = feature.variable == "pf_ratio" or (variable is not None and variable.kind == "measurement")
    possible = is_measured or feature.statistic in _INTERVAL_STATISTICS.get(feature.variable, ())
    return feature if possible and feature.length <= LONGEST_WINDOW else None


def is_feature(name: str) -> bool:
    """Whether the engine can compute a column of this name when a plan asks for it."""
    return parse_feature(name) is not None
