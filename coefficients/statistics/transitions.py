"""The hours at which a coefficient moves to a new level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from coefficients.model.predictor import CoefficientPath
from coefficients.statistics.sample import Withheld
from windows.arrays import Floats, Ints


@dataclass(frozen=True)
class Transition:
    variable: str
    hour: int  # the first at the new level
    before: float
    after: float
    z: float


def _split(variable: str, hours: Ints, values: Floats, weights: Floats, bar: float) -> Iterator[Transition]:
    """Binary segmentation: the best cut into two levels, then each side in the same way."""
    if len(hours) < 2:
        return
    left = weights.cumsum()[:-1]
    right = weights[::-1].cumsum()[-2::-1]
    before = (weights * values).cumsum()[:-1] / left
    after = (weights * values)[::-1].cumsum()[-2::-1] / right
    at = int(np.argmax((after - before) ** 2 * left * right))
    # The hours share their patients, so a level is known no better than at one typical hour of it.
    z = (after[at] - before[at]) / np.sqrt((at + 1) / left[at] + (len(hours) - at - 1) / right[at])
    if abs(z) >= bar:
        earlier, later = slice(at + 1), slice(at + 1, None)
        yield from _split(variable, hours[earlier], values[earlier], weights[earlier], bar)
        yield Transition(variable, int(hours[at + 1]), float(before[at]), float(after[at]), float(z))
        yield from _split(variable, hours[later], values[later], weights[later], bar)


def critical_transitions(paths: Sequence[CoefficientPath]) -> list[Transition] | Withheld:
    """Shifts too large for chance at the 5% level, allowing for the number of variables."""
    if not any((path.errors > 0).any() for path in paths):
        return Withheld("This model's coefficients have no standard errors, so shifts cannot be tested.")
    bar = ndtri(1 - 0.025 / max(len(paths), 1))
    found: list[Transition] = []
    for path in paths:
        known = path.errors > 0
        weights = path.errors[known] ** -2.0
        found += _split(path.variable, path.hours[known], path.values[known], weights, bar)
    return sorted(found, key=lambda transition: transition.hour)
