"""SAPS II (Le Gall et al., JAMA 1993): the worst values of the first 24 h."""

import numpy as np

from windows.arrays import Floats
from windows.bands import Bands
from windows.derived import gases
from windows.intervals import in_force
from windows.logistic import to_risk
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import ADULTS_FIRST_DAY, Span
from windows.scores.terms import (
    GAS_CODES,
    admission_type,
    chronic_disease,
    fact,
    lowest_gcs,
    urine,
    ventilation,
    worst,
)

PF_RATIO = Bands("11 |100| 9 |200| 6")  # only while ventilated or on CPAP
FEWEST_POINTS = 6


def oxygenation(day: Span) -> Floats:
    gas, pao2 = day.hours.shared(gases), day.hours.series("pao2")
    points = PF_RATIO(day.of(gas.ratio.where(gas.ventilation > 0)).lowest())
    if day.hours.rules.gas_without_fio2 == "room-air":  # a gas too good for a ratio has the fewest points
        ventilated = in_force(day.hours, "ventilation", pao2.moments, 0).highest > 0
        points = np.fmax(points, np.where(day.of(pao2.where(ventilated)).count() > 0, FEWEST_POINTS, np.nan))
    return np.where(np.isnan(points) & (day.shared(ventilation) == 0), 0, points)


TABLE = ScoreTable(
    ADULTS_FIRST_DAY,
    fact("age", "0 |40| 7 |60| 12 |70| 15 |75| 16 |80| 18"),
    worst("heart_rate", "11 |40| 2 |70| 0 |120| 4 |160| 7"),
    worst("sbp", "13 |70| 5 |100| 0 |200| 2"),
    worst("temperature", "0 |39| 3"),
    Term("pf_ratio", oxygenation, GAS_CODES),
    urine("11 |500| 4 |1000| 0"),
    worst("bun", "0 |28| 6 |84| 10"),
    worst("wbc", "12 |1| 0 |20| 3"),
    worst("potassium", "3 |3| 0 |5| 3"),
    worst("sodium", "5 |125| 0 |145| 1"),
    worst("bicarbonate", "6 |15| 3 |20| 0"),
    worst("bilirubin", "0 |4| 4 |6| 9"),
    lowest_gcs("26 |6| 13 |9| 7 |11| 5 |14| 0"),
    chronic_disease(metastatic_cancer=9, leukemia=10, lymphoma=10, myeloma=10, aids=17),
    admission_type(scheduled_surgery=0, medical=6, scheduled_medical=6, unscheduled_surgery=8),
)
SCORE = Scale(
    "SAPS II",
    number=0,
    tables=(TABLE,),
    risk=lambda points: to_risk(-7.7631 + 0.0737 * points + 0.9971 * np.log(points + 1)),
)
