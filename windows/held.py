"""The columns in which a row gives the values that a model reads in place of the raw variables.

A variable that is no longer measured keeps its value in the model: see `features.held_until`.
"""

from collections.abc import Mapping

import numpy as np

from windows.arrays import Array

# Drugs and ventilation need none, as they stay in force until they are stopped.
HELD_COLUMNS = {
    variable: f"{variable}_held"
    for variable in ("pao2", "fio2", "platelets", "bilirubin", "creatinine", "urine", "gcs", "map")
}


def held_inputs(columns: Mapping[str, Array]) -> dict[str, Array]:
    """The raw variables that have a held column beside them, with the held value wherever there is one."""
    inputs = {}
    for variable, column in HELD_COLUMNS.items():
        if variable in columns and column in columns:
            held = np.asarray(columns[column], np.float64)
            inputs[variable] = np.where(np.isnan(held), np.asarray(columns[variable], np.float64), held)
    return inputs
