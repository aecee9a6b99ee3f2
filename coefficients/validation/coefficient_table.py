"""A model's coefficients, over time and as a table."""

import numpy as np
import pandas as pd

from coefficients.model import Model
from coefficients.predictors.developed import Regression
from coefficients.validation.sample import Z95
from coefficients.validation.transitions import Course

CONSTANT = "constant"
WEIGHT = " weight"  # a richer model's coefficient multiplies a variable's curves, not its value


def courses(model: Model | None) -> list[Course]:
    """As served, so after any recalibration. Empty for a model without plain coefficients."""
    if model is None:
        return []
    predictor = model.predictor
    if predictor.type == "windowed" or predictor.type == "blend":
        suffix, predictor = (WEIGHT, predictor.weights) if predictor.type == "blend" else ("", predictor)
        windows, names = predictor.windows, tuple(name + suffix for name in predictor.inputs)
        hours, values = [window.hour for window in windows], predictor.table.copy()
        errors = [[w.intercept_error, *(w.standard_errors or [None] * len(names))] for w in windows]
    elif predictor.type == "developed" and isinstance(equation := predictor.equation, Regression):
        hours, names = [predictor.hour], predictor.variables
        values, errors = (
            np.array([[equation.intercept, *equation.coefficients]]).T,
            [[None] * (len(names) + 1)],
        )
    elif predictor.type == "published":
        hours, names, values, errors = [0], predictor.inputs, np.array([[0.0], [1.0]]), [[None, None]]
    else:
        return []
    slope = model.recalibration.slope if model.recalibration else 1
    values *= slope
    values[0] += model.recalibration.intercept if model.recalibration else 0
    each = zip((CONSTANT, *names), values, np.array(errors, np.float64).T * abs(slope), strict=True)
    return [Course(name, np.array(hours), *course) for name, *course in each]


def coefficient_table(model: Model | None) -> pd.DataFrame:
    table = pd.DataFrame(
        [
            (h, c.variable, value, error)
            for c in courses(model)
            for h, value, error in zip(c.hours, c.values, c.errors, strict=True)
        ],
        columns=["hour", "variable", "coefficient", "standard_error"],
    ).astype({"hour": int, "variable": str, "coefficient": float, "standard_error": float})
    margin = Z95 * table["standard_error"]
    table = table.assign(low=table["coefficient"] - margin, high=table["coefficient"] + margin)
    return table.sort_values("hour", kind="stable")
