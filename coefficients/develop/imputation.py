"""Imputation by chained equations, kept as plain numbers so that a served model fills nulls alike."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import Ridge

from coefficients.model.candidates import ChainedEquation, Inputs
from coefficients.model.predictor import Columns

_ROUNDS = 4
_NEIGHBOURS = 20  # drawn by their correlation; all others would cost the cube of their number


def chained_imputer(inputs: Inputs, columns: Columns, seed: int) -> IterativeImputer:
    """Fitted on standardised values. The outcome is no predictor, since it is unknown at the bedside."""
    imputer = IterativeImputer(
        Ridge(alpha=10, solver="cholesky"),
        max_iter=_ROUNDS,
        n_nearest_features=_NEIGHBOURS,
        initial_strategy="constant",
        fill_value=0,
        skip_complete=True,
        min_value=inputs.standardise(inputs.each("low"))[:, 0],
        max_value=inputs.standardise(inputs.each("high"))[:, 0],
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return imputer.fit(inputs.standardise(inputs.read(columns)).T)


def with_chain(inputs: Inputs, columns: Columns, seed: int) -> Inputs:
    if len(inputs.variables) < 2 or not np.isnan(inputs.read(columns)).any():
        return inputs
    chain = [
        ChainedEquation(
            target=int(target),
            intercept=float(ridge.intercept_),
            coefficients=dict(zip(sources.tolist(), ridge.coef_.tolist(), strict=True)),
        )
        for target, sources, ridge in chained_imputer(inputs, columns, seed).imputation_sequence_
    ]
    return Inputs(variables=inputs.variables, chain=chain)
