"""Array types and the time scale: milliseconds since 1970, UTC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WINDOW = 24 * HOUR

# Beyond any calendar date, yet safe to add to and exact as a float.
NEVER = 1 << 50
ALWAYS = -NEVER


def hour_ending(time: Ints) -> Ints:
    """The first whole hour at or after each time."""
    return -(-time // HOUR) * HOUR


def chunk_starts(weights: Ints, about: int) -> list[int]:
    """Where each chunk after the first begins, when items are taken in chunks of about that weight."""
    starts: list[int] = (np.flatnonzero(np.diff(np.cumsum(weights) // about)) + 1).tolist()
    return starts
