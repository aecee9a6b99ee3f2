"""The body weight by which doses and urine are scaled. One mistyped weight does not change it."""

import numpy as np

from windows.arrays import Floats, Ints, Mask
from windows.catalogue import ADULT_AGE
from windows.compiled import kernel
from windows.hours import Hours
from windows.series import Moments, Series

LIGHTEST_ADULT_KG, HEAVIEST_ADULT_KG = 25, 350
LARGEST_STEP = 0.15  # a greater change counts once the next weight confirms it


def body_weight(hours: Hours, moments: Moments) -> Floats:
    """The latest trusted weight in kg at each moment, or NaN."""
    of_adult, of_anyone = (weights.latest(moments) for weights in hours.shared(_trusted_weights))
    age = hours.charted("age").latest(moments)
    return np.where((age < ADULT_AGE) | (np.isnan(age) & np.isnan(of_adult)), of_anyone, of_adult)


def _trusted_weights(hours: Hours) -> list[Series]:
    every = hours.series("weight")
    adult = every.where((every.value >= LIGHTEST_ADULT_KG) & (every.value <= HEAVIEST_ADULT_KG))
    return [weights.where(_trusted(weights.offsets, weights.value)) for weights in (adult, every)]


@kernel
def _trusted(offsets: Ints, weight: Floats) -> Mask:
    trusted = np.zeros(len(weight), np.bool_)
    for stay in range(len(offsets) - 1):
        in_use = offsets[stay]
        for index in range(offsets[stay], offsets[stay + 1]):
            for known in (in_use, max(index - 1, in_use)):
                trusted[index] |= abs(weight[index] - weight[known]) <= LARGEST_STEP * weight[known]
            if trusted[index]:
                in_use = index
    return trusted
