"""What scores remember of a live stay. Snapshots store these numbers: never change or reuse one."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from windows.arrays import ALWAYS, Floats, Ints
from windows.hours import Hours
from windows.series import Series

_FIRST_OF_SCORES, _PER_SCORE = 36, 8


class Memo(IntEnum):
    WATCHING = 16
    VENTILATION_BEGAN = 17
    VENTILATION_ENDED = 18
    MILD_ARDS = 19
    MODERATE_ARDS = 20
    SEVERE_ARDS = 21
    OLIGURIA = 22
    SOFA2_RESPIRATION = 23
    SOFA2_COAGULATION = 24
    SOFA2_LIVER = 25
    SOFA2_CARDIOVASCULAR = 26
    SOFA2_CNS = 27
    SOFA2_RENAL = 28
    FIRST_ALBUMIN = 29
    FIRST_BMI = 30


def table_memos(score: int, table: int) -> tuple[int, int]:
    """Where a table of the score of that number keeps its sum, and its missing inputs."""
    first = _FIRST_OF_SCORES + _PER_SCORE * score + 2 * table
    return first, first + 1


def watching(hours: Hours, numbers: Iterable[int]) -> Ints:
    """For each stay, a bit for each of these scores that has been on in every row since hour 0.

    Any other has missed events that may since have been forgotten, so what it remembers is not to be trusted.
    """
    bits = np.full(hours.log.stays, sum(1 << number for number in numbers))
    so_far = hours.recall(Memo.WATCHING).by_stay().last()
    bits &= np.where(hours.settled == ALWAYS, -1, np.nan_to_num(so_far).astype(np.int64))
    hours.remember(Memo.WATCHING, hours.per_row(bits[hours.stay]))
    return bits


def first_time(hours: Hours, memo: Memo, occasions: Series) -> Floats:
    """The time of the stay's first occasion, in the rows that end at or after it."""
    first = hours.remember(memo, occasions.with_values(np.ones(len(occasions)))).by_stay().first_time()
    return np.where(first[hours.stay] <= hours.end, first[hours.stay], np.nan)
