"""A model's coefficients, over time and as a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from coefficients.model.model import Model, Recalibration
from coefficients.model.predictor import CoefficientPath
from coefficients.model.windowed import window_at
from coefficients.statistics.sample import Z95


def _recalibrated(paths: list[CoefficientPath], lines: Recalibration) -> list[CoefficientPath]:
    hours = np.union1d(paths[0].hours, lines.starts[1:])
    window, slope = window_at(paths[0].hours, hours), lines.at(hours)[1]
    table = lines.fold_into(np.array([path.values[window] for path in paths]), hours)
    return [
        replace(path, hours=hours, values=values, errors=path.errors[window] * abs(slope))
        for path, values in zip(paths, table, strict=True)
    ]


def coefficient_table(model: Model | None) -> pd.DataFrame:
    """As served: log-odds = constant + Σ coefficient × (value − reference), from each hour on."""
    paths = model.predictor.coefficient_paths() if model else []
    if paths and model and model.recalibration:
        paths = _recalibrated(paths, model.recalibration)
    kinds = {"hour": int, "variable": str, "coefficient": float, "standard_error": float, "reference": float}
    table = pd.DataFrame(
        [
            (hour, path.variable, value, error, path.reference)
            for path in paths
            for hour, value, error in zip(path.hours, path.values, path.errors, strict=True)
        ],
        columns=list(kinds),
    ).astype(kinds)
    margin = Z95 * table["standard_error"]
    table = table.assign(low=table["coefficient"] - margin, high=table["coefficient"] + margin)
    return table.sort_values("hour", kind="stable")
