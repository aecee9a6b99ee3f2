"""The results that a live stay carries from one recomputation to the next. See `Hours.remember`."""

from enum import IntEnum

_FIRST_TABLE_KEY, _KEYS_PER_SCORE = 36, 8


class CarriedState(IntEnum):
    """The key of each carried result. Snapshots store these numbers: never change or reuse one."""

    TESTABLE_GCS = 1
    FAILING_ORGANS = 2
    SOFA = 3
    SEPSIS_ONSET = 4
    SCORES_ENABLED = 16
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


def table_keys(score: int, table: int) -> tuple[int, int]:
    """The keys of a table's total and of its missing inputs. `score` is the score's number."""
    first = _FIRST_TABLE_KEY + _KEYS_PER_SCORE * score + 2 * table
    return first, first + 1
