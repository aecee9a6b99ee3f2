"""The points of PRISM III-24 (Pollack et al., Crit Care Med 1996). Its mortality equations are licensed."""

import numpy as np

from windows.bands import Bands
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import CHILDRENS_FIRST_DAY
from windows.scores.terms import by_age, lowest_gcs, worst, worst_as_charted, worst_by_age, worst_in_words

AGE_GROUP = Bands("0 |0.083333| 1 |1| 2 |12| 3")  # years: neonate, infant, child, adolescent
NEONATE_OR_OLDER = Bands("0 |0.083333| 1")


def either(name: str, one: Term, other: Term) -> Term:
    """Whichever has more points; missing only if both are."""
    return Term(name, lambda day: np.fmax(one.points(day), other.points(day)), (one.name, other.name))


TABLE = ScoreTable(
    CHILDRENS_FIRST_DAY,
    worst_by_age(
        "sbp", AGE_GROUP, "7 |40| 3 |>55| 0", "7 |45| 3 |>65| 0", "7 |55| 3 |>75| 0", "7 |65| 3 |>85| 0"
    ),
    worst_by_age(
        "heart_rate",
        AGE_GROUP,
        "0 |215| 3 |>225| 4",
        "0 |215| 3 |>225| 4",
        "0 |185| 3 |>205| 4",
        "0 |145| 3 |>155| 4",
    ),
    worst("temperature", "3 |33| 0 |>40| 3"),
    lowest_gcs("5 |8| 0"),
    worst_in_words("pupils", one_fixed=7, both_fixed=11),
    either("acidosis", worst("ph", "6 |7| 2 |>7.28| 0"), worst("bicarbonate", "6 |5| 2 |17| 0")),
    worst("ph", "0 |7.48| 2 |>7.55| 3"),
    worst("paco2", "0 |50| 1 |>75| 3"),
    worst("bicarbonate", "0 |>34| 4"),  # for total CO2
    worst("pao2", "6 |42| 3 |50| 0"),
    worst_as_charted("glucose", "0 |>200| 2", "0 |>11.0| 2"),  # mg/dL, then mmol/L
    worst("potassium", "0 |>6.9| 3"),
    worst_by_age("creatinine", AGE_GROUP, "0 |>0.85| 2", "0 |>0.9| 2", "0 |>0.9| 2", "0 |>1.3| 2"),
    by_age(
        NEONATE_OR_OLDER,
        worst_as_charted("bun", "0 |>11.9| 3", "0 |>4.3| 3"),
        worst_as_charted("bun", "0 |>14.9| 3", "0 |>5.4| 3"),
    ),
    worst("wbc", "4 |3| 0"),
    worst("platelets", "5 |50| 4 |100| 2 |>200| 0"),
    either(
        "pt_or_ptt", worst("pt", "0 |>22| 3"), worst_by_age("ptt", NEONATE_OR_OLDER, "0 |>85| 3", "0 |>57| 3")
    ),
)
SCORE = Scale("PRISM III", number=12, tables=(TABLE,))
