"""Each patient's risks from a model that was fitted on the other patients."""

import numpy as np
import pandas as pd

from coefficients.errors import ModelError
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.model import Model
from coefficients.statistics.study import risk_of
from windows.arrays import Array, Floats


def refit(like: Model, table: pd.DataFrame, seed: int) -> Model:
    """A model of the same kind and options, fitted on all of these labelled rows."""
    if (every := KINDS[like.kind].every) > 1:
        table = table[table["hour"] % every == 0]
    return fit_model(
        table,
        like.kind,
        rules=like.rules,
        cohort=like.cohort,
        stride=like.stride,
        constrained=like.constrained,
        seed=seed,
        hold_out=False,
    )


def out_of_fold_risks(like: Model, table: pd.DataFrame, fold: Array, seed: int) -> Floats:
    """`fold` is each row's, from `assign_folds`: all stays and hours of a patient are in one."""
    risk = np.empty(len(table))
    for number in np.unique(fold):
        try:
            model = refit(like, table[fold != number], seed)
        except ModelError as error:
            raise ModelError(f"cannot cross-validate: without fold {number + 1}, {error}") from None
        risk[fold == number] = risk_of(model, table[fold == number])
    return risk
