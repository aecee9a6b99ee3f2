"""PRISM (Pollack et al., Crit Care Med 1988): the worst values of the first 24 h."""

from dataclasses import replace

from windows.bands import Bands
from windows.logistic import to_risk
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import CHILDRENS_FIRST_DAY
from windows.scores.terms import GAS_CODES, admission_type, lowest_gcs, worst, worst_by_age, worst_in_words

INFANT_OR_CHILD = Bands("0 |1| 1")  # years
OVER_A_MONTH = Bands("0 |>0.083334| 1")

TABLE = ScoreTable(
    CHILDRENS_FIRST_DAY,
    worst_by_age(
        "sbp",
        INFANT_OR_CHILD,
        "7 |40| 6 |55| 2 |>65| 0 |130| 2 |>160| 6",
        "7 |50| 6 |65| 2 |>75| 0 |150| 2 |>200| 6",
    ),
    worst("dbp", "0 |>110| 6"),
    worst_by_age("heart_rate", INFANT_OR_CHILD, "4 |90| 0 |>160| 4", "4 |80| 0 |>150| 4"),
    # A rate of 0 is apnoea.
    worst_by_age("respiratory_rate", INFANT_OR_CHILD, "5 |>0| 0 |61| 1 |>90| 5", "5 |>0| 0 |51| 1 |>70| 5"),
    replace(worst("pf_ratio", "3 |200| 2 |>300| 0"), codes=GAS_CODES),
    worst("paco2", "0 |51| 1 |>65| 5"),
    lowest_gcs("6 |8| 0"),
    worst_in_words("pupils", unequal=4, dilated=4, one_fixed=4, both_fixed=10),
    worst("inr", "0 |1.5| 2"),  # for PT or PTT at 1.5 times control, as events carry no control
    worst_by_age("bilirubin", OVER_A_MONTH, "0", "0 |>3.5| 6"),
    worst("potassium", "5 |3| 1 |>3.5| 0 |6.5| 1 |>7.5| 5"),
    worst("calcium", "6 |7| 2 |>8| 0 |12| 2 |>15| 6"),
    worst("glucose", "8 |40| 4 |>60| 0 |250| 4 |>400| 8"),
    worst("bicarbonate", "3 |16| 0 |>32| 3"),
)
SCORE = Scale(
    "PRISM",
    number=11,
    tables=(TABLE,),
    risk=lambda points: to_risk(0.207 * points - 4.782),
    log_odds_terms=ScoreTable(
        CHILDRENS_FIRST_DAY,
        Term("age", lambda day: -0.005 * 12 * day.fact("age")),  # for each month
        admission_type(scheduled_surgery=-0.433, unscheduled_surgery=-0.433),
    ),
)
