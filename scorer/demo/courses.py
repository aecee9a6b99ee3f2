"""The illnesses of invented patients. These are stories for a demonstration, not estimates from data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Illness(NamedTuple):
    """How badly each organ is doing, from 0 (well) to 4 (failed)."""

    lungs: float = 0
    clotting: float = 0
    liver: float = 0
    circulation: float = 0
    brain: float = 0
    kidneys: float = 0


@dataclass(frozen=True)
class ClinicalCourse:
    """How one kind of invented stay goes, from admission to its outcome."""

    name: str
    cases: int  # in each round of admissions
    outcome: Literal["alive", "dead"]
    stages: dict[float, Illness]  # by hour of the stay; illness moves evenly between them
    infected_at: float | None = None
    feed_lost: tuple[float, float] = (0, 0)  # the hours in which nothing is charted


COURSES = (
    ClinicalCourse(
        "recovery after surgery",
        7,
        "alive",
        {0: Illness(1.5, 0.8, 0.7, 1, 0.6, 0.3), 14: Illness(0.8, 0.9, 0.6, 0.2), 50: Illness(0.3, 0.4)},
    ),
    ClinicalCourse(
        "observation, with a monitor that drops off the network",
        1,
        "alive",
        {0: Illness(0.8, 0, 0, 0.8, 1, 1), 60: Illness(0.4, 0, 0, 0.2, 0, 0.5)},
        feed_lost=(12, 46),
    ),
    ClinicalCourse(
        "septic shock that responds",
        3,
        "alive",
        {
            0: Illness(1, 0.3, 0.2, 0.8, 0.6, 0.6),
            10: Illness(1.6, 0.6, 0.5, 1.2, 1, 1),
            22: Illness(2.9, 1.8, 1.4, 3.8, 2, 2.4),
            48: Illness(2.6, 2.2, 1.6, 2.8, 1.5, 2.2),
            84: Illness(1.2, 1, 0.8, 0.6, 0.4, 1),
            120: Illness(0.5, 0.3, 0.3, 0, 0, 0.4),
        },
        infected_at=8,
    ),
    ClinicalCourse(
        "septic shock with failure of every organ",
        1,
        "dead",
        {
            0: Illness(1.4, 0.8, 0.8, 1, 1, 1),
            18: Illness(2.2, 1.4, 1.4, 2.8, 1.8, 2),
            40: Illness(3.3, 2.8, 2.4, 3.8, 3.2, 3.5),
            76: Illness(4, 3.8, 3.2, 4, 4, 4),
        },
        infected_at=3,
    ),
    ClinicalCourse(
        "respiratory failure from pneumonia",
        3,
        "alive",
        {
            0: Illness(2, 0, 0, 0.3, 0.4),
            20: Illness(3.7, 0.5, 0.2, 1.4, 1, 0.5),
            70: Illness(2.8, 0.6, 0.2, 0.8, 0.8, 0.5),
            130: Illness(1),
        },
        infected_at=1,
    ),
    ClinicalCourse(
        "kidney failure",
        2,
        "alive",
        {
            0: Illness(0.5, 0, 0, 0.6, 0.2, 1.5),
            36: Illness(1.4, 0.5, 0, 0.9, 1.2, 4),
            66: Illness(1, 0.7, 0, 0.6, 0.6, 3.6),
            110: Illness(0.3, 0.2, 0, 0, 0, 1.6),
        },
    ),
    ClinicalCourse(
        "liver failure with coma",
        1,
        "dead",
        {
            0: Illness(0.8, 1.8, 2.6, 0.8, 1.4, 1),
            44: Illness(1.8, 2.8, 3.5, 1.6, 3, 2.4),
            90: Illness(3, 3.6, 4, 3.6, 4, 3.4),
        },
    ),
)
