"""Finds the variables in which a model rewards getting worse."""

import numpy as np

from coefficients.model.curves import LATE_HOUR
from coefficients.model.model import Model
from coefficients.model.severity import SEVERITY
from windows.arrays import Array, Floats
from windows.features import Feature, feature_of

_STEPS = 9
_ROUNDING = 1e-4  # in log-odds
# How far each statistic moves when the last of ten readings in 48 h moves by 1.
_MOVED_BY_LAST_READING = {"": 1.0, "last": 1.0, "mean": 0.1, "sum": 0.1, "slope": 0.01}
_SD_BY_LAST_READING = 0.3


def daily_share(column: str) -> float:
    """What turns a value of `SEVERITY` into this column's scale. Only urine, which is for 24 h, needs it."""
    feature = feature_of(column)
    if feature.variable != "urine" or not feature.statistic:
        return 1.0
    return feature.length / Feature.length if feature.statistic == "sum" else 1 / 24  # hourly readings


def safer_when_worse(model: Model) -> list[str]:
    """The variables of SOFA whose worsening lowers this model's risk at some hour.

    Each goes from normal to extreme, in a well and in a sick patient. The patient is steady at each
    value, or has just reached it. Inputs that are not SOFA's stay unmeasured.
    """
    read = {feature_of(column).variable for column in model.inputs}
    windowed = model.predictor.windowed
    hours = np.union1d(np.arange(LATE_HOUR + 1), windowed.starts if windowed else [])
    return [variable for variable in SEVERITY if variable in read and _falls(model, variable, hours)]


def _falls(model: Model, variable: str, hours: Array) -> bool:
    scale = SEVERITY[variable]
    values = np.r_[scale.normal, np.linspace(scale.healthy, scale.failed, _STEPS - 2), scale.extreme]
    value, hour, sick, steady = (
        grid.ravel() for grid in np.meshgrid(values, hours, [0, 0.5], [True, False], indexing="ij")
    )
    columns = {"hour": hour}
    for column in model.inputs:
        name = feature_of(column).variable
        if name == variable:
            columns[column] = _statistic(column, np.where(steady, value, scale.normal), value)
        elif other := SEVERITY.get(name):
            level = other.normal + sick * (other.failed - other.normal)
            columns[column] = _statistic(column, level, level)
        else:
            columns[column] = np.full(len(hour), np.nan)
    log_odds = model.log_odds(columns).reshape(_STEPS, -1)
    return bool((log_odds < np.fmax.accumulate(log_odds) - _ROUNDING).any())


def _statistic(column: str, before: Floats, now: Floats) -> Floats:
    """The column of a patient whose readings were all `before`, until the last one."""
    statistic, change = feature_of(column).statistic, now - before
    match statistic:
        case "min" | "max":
            values = np.minimum(before, now) if statistic == "min" else np.maximum(before, now)
        case "sd":
            values = _SD_BY_LAST_READING * np.abs(change)
        case "count" | "age":
            return np.full(len(now), np.nan)
        case _:
            values = (0 if statistic == "slope" else before) + _MOVED_BY_LAST_READING.get(
                statistic, 0
            ) * change
    return values * daily_share(column)
