"""The columns that the richer kinds take, chosen by cross-validation inside Challenge 2012 set a.

Counts of readings are left out: they tell of a unit's habits, and gained nothing.
"""

from collections.abc import Iterable

from windows.catalogue import RAW_VARIABLES
from windows.features import feature_of


def _each(variables: str, statistics: str) -> list[str]:
    return [f"{variable}_{statistic}" for variable in variables.split() for statistic in statistics.split()]


# Each of these moves one way when a reading gets worse. A trend or a spread does not, and a sum grows
# as its window fills. A single urine volume depends on how often the bag is emptied.
PLUS = (
    *RAW_VARIABLES,
    "age",
    *_each("pao2 fio2 pf_ratio map gcs platelets bilirubin creatinine", "last_48h mean_48h"),
    *_each("pao2 gcs platelets bilirubin creatinine", "first_48h"),
    *_each("pao2 pf_ratio map gcs platelets", "max_48h"),
    *_each("fio2 bilirubin creatinine", "min_48h"),
    *_each("gcs", "max max_6h mean_6h"),
    *_each("pf_ratio", "min"),
    *_each("ventilated", "last mean_48h"),
)
FULL = (
    *RAW_VARIABLES,
    *_each("pao2 fio2 map gcs urine platelets bilirubin creatinine", "last_48h mean_48h slope_48h"),
    *_each("gcs urine platelets bilirubin creatinine", "first_48h"),
    *_each("gcs", "max max_6h max_48h mean_6h sd_48h"),
    *_each("urine", "min max_48h mean_6h sd_48h sum_6h sum_12h sum_48h"),
    *_each("pf_ratio", "min min_48h max_48h last_48h mean_48h"),
    *_each("ventilated", "last mean_48h"),
    *("age", "sex", "weight", "height", "icu_type", "admission_type"),
    *_each(
        "heart_rate sbp dbp respiratory_rate temperature spo2", "min max mean_6h mean_48h sd_48h slope_48h"
    ),
    *_each(
        "paco2 ph lactate bicarbonate sodium glucose bun wbc hematocrit", "min_48h max_48h last_48h slope_48h"
    ),
    *_each("sao2 potassium magnesium", "mean_48h last_48h"),
    *_each("albumin alp alt ast cholesterol troponin_i troponin_t", "last_48h"),
    *_each("base_excess calcium chloride hemoglobin inr ptt rdw", "last_48h"),
)


def variable_of(columns: Iterable[str]) -> dict[str, str]:
    """The variable behind each column that is a statistic of one."""
    features = {column: feature_of(column) for column in columns}
    return {column: feature.variable for column, feature in features.items() if feature.statistic}
