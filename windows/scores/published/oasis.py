"""OASIS (Johnson et al., Crit Care Med 2013): the worst values of the first 24 h."""

from dataclasses import replace

from windows.logistic import to_risk
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import ADULTS_FIRST_DAY_BY_RULE, BREATHING
from windows.scores.terms import admission_type, fact, lowest_gcs, urine, ventilated, worst

TABLE = ScoreTable(
    ADULTS_FIRST_DAY_BY_RULE,
    fact("pre_icu_stay", "5 |0.17| 3 |4.95| 0 |24| 2 |311.8| 1"),  # hours
    fact("age", "0 |24| 3 |54| 6 |78| 9 |90| 7"),
    lowest_gcs("10 |8| 4 |14| 3 |15| 0"),
    worst("heart_rate", "4 |33| 0 |89| 1 |107| 3 |>125| 6"),
    worst("map", "4 |20.65| 3 |51| 2 |61.33| 0 |>143.44| 3"),
    replace(worst(BREATHING, "10 |6| 1 |13| 0 |23| 1 |31| 6 |45| 9"), name="respiratory_rate"),
    # The cut points are degrees Fahrenheit rounded to two decimals: 98.4 is 36.89.
    worst("temperature", "3 |33.22| 4 |35.94| 2 |36.40| 0 |36.89| 2 |>39.88| 6", decimals=2),
    urine("10 |671| 5 |1427| 1 |2544| 0 |>6896| 8"),
    Term("ventilation", lambda day: 9 * ventilated(day)),
    admission_type(scheduled_surgery=0, medical=6, scheduled_medical=6, unscheduled_surgery=6),
)
SCORE = Scale("OASIS", number=1, tables=(TABLE,), risk=lambda points: to_risk(-6.1746 + 0.1275 * points))
