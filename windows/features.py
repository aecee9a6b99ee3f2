"""Extra columns that a model can ask for by name, such as `lactate_max`, `gcs_last_48h` or `sex`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from windows.arrays import ALWAYS, HOUR, WINDOW, Floats, Ints, Mask, hour_ending
from windows.catalogue import CATALOGUE, DRUGS
from windows.derived import assessments, charted_or_estimated_fio2, gases, mean_pressures
from windows.held import HELD_COLUMNS
from windows.hours import Hours
from windows.intervals import in_force, known_dose, lapsed_rate_age
from windows.limits import HELD_FOR
from windows.series import Moments, Series, Windows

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
_EXTREMES = ("min", "max")
_NEVER_HELD = ("count", "age")  # they describe the measuring itself
_CHARTED = [variable for variable in HELD_COLUMNS if variable not in ("map", *DRUGS)]
_NAME = re.compile(rf"(\w+?)_({'|'.join(_STATISTICS)})(?:_([1-9][0-9]?)h)?")
_INTERVAL_STATISTICS = {"ventilated": ("last", "mean"), **dict.fromkeys(DRUGS, ("last",))}
_CODES_BEHIND = {
    "pf_ratio": ("pao2", "fio2", "ventilation"),
    "gcs": ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"),
    "ventilated": ("ventilation",),
}
# Such a reading can be the variable's last though it gives no value: live stays keep their events by it.
_DERIVED_FROM = {
    "pf_ratio": ("pao2",),
    "gcs": _CODES_BEHIND["gcs"],
    "fio2": ("oxygen_flow",),
    "map": ("dbp",),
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

    @property
    def can_be_held(self) -> bool:
        return self.statistic not in ("", *_NEVER_HELD) and self.variable not in _INTERVAL_STATISTICS

    def compute(self, hours: Hours, held: bool = False) -> Floats:
        if not self.statistic:
            return hours.fact(self.variable)
        if self.variable in DRUGS:
            dose = in_force(hours, self.variable, hours.ends, 0).highest
            return known_dose(np.maximum(dose, held_dose(hours, self.variable)) if held else dose)
        if self.variable == "ventilated":
            now = in_force(hours, "ventilation", hours.ends, 0).highest > 0
            if self.statistic == "last":
                return now.astype(np.float64)
            length = np.minimum(self.length, hours.end - hours.admitted)
            time_on = in_force(hours, "ventilation", hours.ends, length).time_on
            return np.where(length > 0, time_on / np.maximum(length, 1), now)
        held &= self.can_be_held
        window = hours.shared(
            _windows(self.variable, self.length, held, held and self.statistic in _EXTREMES)
        )
        return _STATISTICS[self.statistic](window, hours)


def readings(hours: Hours, variable: str) -> Series:
    """The series that windows use for a variable: a derived one if it has one, else the charted one."""
    match variable:
        case "pf_ratio":
            return hours.shared(gases).ratio
        case "gcs":
            return hours.shared(assessments).total
        case "map":
            return hours.shared(mean_pressures)
        case "fio2":
            return hours.shared(charted_or_estimated_fio2)
        case "gcs_verbal":  # `intubated` counts as 1
            verbal = hours.series(variable)
            return verbal.with_values(np.maximum(verbal.value, 1))
    return hours.series(variable)


@cache
def _last_measured(variable: str) -> Callable[[Hours], Ints]:
    """For each row, the end of the last hour with a reading."""

    def derive(hours: Hours) -> Ints:
        sources = [readings(hours, variable), *map(hours.series, _DERIVED_FROM.get(variable, ()))]
        times = [series.up_to(hours.ends).last_time() for series in sources if len(series)]
        return hour_ending(np.fmax.reduce([np.full(len(hours), float(ALWAYS)), *times]).astype(np.int64))

    return derive


def _last_charted(hours: Hours) -> Ints:
    """For each row, the end of the last hour with a raw variable that comes from no monitor."""
    latest: Ints = np.max([hours.shared(_last_measured(variable)) for variable in _CHARTED], axis=0)
    return latest


def held_until(hours: Hours, variable: str, length: int = WINDOW, extreme: bool = False) -> Moments:
    """Where the window ends that a model reads: at the variable's last reading, for up to `HELD_FOR`.

    An `extreme` is different, or a gas that a better one followed would count for days. While other variables
    are still charted, its window moves on until only the last hour's readings are left in it.
    """
    last = hours.shared(_last_measured(variable))
    end = np.clip(hours.shared(_last_charted), last, last + length - HOUR) if extreme else last
    return Moments(hours.stay, np.where(hours.end - last < HELD_FOR, end, hours.end))


def held_dose(hours: Hours, drug: str) -> Floats:
    """The dose of a rate that has lapsed, until `HELD_FOR` after it was charted. Else 0."""
    age = lapsed_rate_age(hours, drug)
    if not (held := age < HELD_FOR).any():
        return np.zeros(len(age))
    return held * in_force(hours, drug, hours.ends, np.where(held, age, 0).astype(np.int64)).highest


def has_lapsed(hours: Hours, variable: str) -> Mask:
    """Whether the variable has no reading in the row's window, but one that is still held."""
    silent_for: Ints = hours.end - hours.shared(_last_measured(variable))
    return (silent_for >= WINDOW) & (silent_for < HELD_FOR)


@cache
def _windows(variable: str, length: int, held: bool, extreme: bool) -> Callable[[Hours], Windows]:
    """One function for each window, so that its statistics share it."""

    def derive(hours: Hours) -> Windows:
        ends = held_until(hours, variable, length, extreme) if held else hours.ends
        return readings(hours, variable).over(ends, length)

    return derive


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


def feature_of(column: str) -> Feature:
    """A column that is no statistic is its own variable."""
    return parse_feature(column) or Feature(column)


def is_feature(name: str) -> bool:
    """Whether the engine can compute a column of this name when a plan asks for it."""
    return parse_feature(name) is not None
