"""The columns in which a row gives the values that a model reads in place of the raw variables.

A variable that is no longer measured keeps its value in the model: see `features.held_until`.
"""

from collections.abc import Mapping

import numpy as np

from windows.arrays import Array
from windows.catalogue import DRUGS, UNKNOWN_DOSE

# Ventilation needs none, as it stays in force until it is stopped. A drug is held once its rate has lapsed.
HELD_COLUMNS = {
    variable: f"{variable}_held"
    for variable in ("pao2", "fio2", "platelets", "bilirubin", "creatinine", "urine", "gcs", "map", *DRUGS)
}


def held_inputs(columns: Mapping[str, Array]) -> dict[str, Array]:
    """The raw variables that have a held column beside them, with the held value wherever there is one.

    A null in a held column means that nothing is held. So a held dose that is not known is `UNKNOWN_DOSE`.
    """
    inputs = {}
    for variable, column in HELD_COLUMNS.items():
        if variable in columns and column in columns:
            held = np.asarray(columns[column], np.float64)
            read = np.where(np.isnan(held), np.asarray(columns[variable], np.float64), held)
            inputs[variable] = np.where(held == UNKNOWN_DOSE, np.nan, read)
    return inputs
