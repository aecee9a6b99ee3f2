"""The APACHE IV score (Zimmerman et al., Crit Care Med 2006): APS III, age and chronic health."""

import numpy as np

from windows.arrays import Floats
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.published import aps3
from windows.scores.spans import Span
from windows.scores.terms import admission_type, chronic_disease, fact

CHRONIC_HEALTH = chronic_disease(
    aids=23,
    hepatic_failure=16,
    lymphoma=13,
    metastatic_cancer=11,
    leukemia=10,
    myeloma=10,
    immunosuppression=10,
    cirrhosis=4,
)
SCHEDULED = admission_type(scheduled_surgery=1)


def chronic_health(day: Span) -> Floats:
    """The highest that applies, but none after scheduled surgery."""
    return np.where(SCHEDULED.points(day) == 1, 0, CHRONIC_HEALTH.points(day))


TABLE = ScoreTable(
    aps3.TABLE.window,
    *aps3.TABLE.terms,
    fact("age", "0 |45| 5 |60| 11 |65| 13 |70| 16 |75| 17 |85| 24"),
    Term("chronic_disease", chronic_health, (*CHRONIC_HEALTH.codes, *SCHEDULED.codes)),
)
SCORE = Scale("APACHE IV", number=3, tables=(TABLE,))
