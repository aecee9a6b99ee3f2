"""From labelled rows to a model of any kind."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from coefficients.errors import ModelError
from coefficients.fitting.blend import EVERY, fit_full, fit_plus
from coefficients.fitting.cases import Cases
from coefficients.fitting.inputs import FULL, PLUS
from coefficients.fitting.labelled import summarise
from coefficients.fitting.msofa import fit_msofa
from coefficients.fitting.windowed import supported_until
from coefficients.model.model import AnyPredictor, Cohort, Model
from coefficients.model.split import TEST, TRAIN, VALIDATION, Split, assign_parts
from windows.arrays import Array
from windows.catalogue import RAW_VARIABLES
from windows.rules import Rules

FEWEST_OF_EACH_OUTCOME = 5


class ModelKind(NamedTuple):
    """One value of `--kind`."""

    inputs: tuple[str, ...]
    # Takes the rows, which of them are for validation, the stride, and whether to keep the constraints.
    fit: Callable[[Cases, Array, int, bool], AnyPredictor]
    every: int = 1  # it needs only the rows of every so many hours


KINDS = {
    "msofa": ModelKind(RAW_VARIABLES, fit_msofa),
    "plus": ModelKind(PLUS, fit_plus, EVERY),
    "full": ModelKind(FULL, fit_full, EVERY),
}


def fit_model(
    table: pd.DataFrame,
    kind: str = "msofa",
    *,
    rules: Rules | None = None,
    cohort: Cohort = "all",
    stride: int = 1,
    constrained: bool = True,
    seed: int = 0,
    hold_out: bool = True,
) -> Model:
    """With `hold_out`, a tenth of the patients is kept for evaluation. The model remembers who."""
    everyone = Cases.of(table, KINDS[kind].inputs)
    stays, deaths = everyone.count(everyone.site == 0)
    if min(deaths, stays - deaths) < FEWEST_OF_EACH_OUTCOME:
        raise ModelError(
            f"too few stays to fit a model: {deaths} died and {stays - deaths} survived, "
            f"and a source needs at least {FEWEST_OF_EACH_OUTCOME} of each"
        )
    outcome = table["died_in"].iloc[int(np.argmin(everyone.site))]
    parts = assign_parts(table, seed)
    if not hold_out:
        parts[parts == TEST] = TRAIN
    used = parts != TEST
    cases = everyone.take(used)
    del everyone  # a large fit has no memory to spare
    return Model(
        kind=kind,
        outcome=outcome,
        rules=rules or Rules(),
        cohort=cohort,
        data=summarise(table, used),
        supported_until=supported_until(cases),
        stride=stride,
        constrained=constrained,
        predictor=KINDS[kind].fit(cases, parts[used] == VALIDATION, stride, constrained),
        split=Split.of(table, parts),
    )
