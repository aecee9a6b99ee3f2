"""mSOFA: the 13 raw variables behind SOFA, in one logistic regression for each 24 h window."""

import numpy as np

from coefficients.fitting.cases import Cases
from coefficients.fitting.newton import log_losses
from coefficients.fitting.windowed import WindowedFit, rounded, schedule_for
from coefficients.model.windowed import Covariate, Windowed
from windows.arrays import Array
from windows.catalogue import CATALOGUE, DRUGS, RAW_VARIABLES

# What an unmeasured variable is taken to be: a value that scores 0 in SOFA, inside the adult reference range.
NORMAL = {
    "pao2": 95.0,
    "fio2": 21.0,
    "ventilated": 0.0,
    "platelets": 250.0,
    "bilirubin": 0.6,
    "creatinine": 0.9,
    "urine": 2000.0,
    "gcs": 15.0,
    "map": 80.0,
    **dict.fromkeys(DRUGS, 0.0),
}
# SOFA's own cut points, for a drug of which the data hold no dose.
_TYPICAL_DOSE = {"norepinephrine": 0.1, "epinephrine": 0.1, "dopamine": 5.0, "dobutamine": 5.0}
# SOFA's gravest cut points, which are never clipped away.
_GRAVE = {"platelets": 20.0, "bilirubin": 12.0, "creatinine": 5.0, "urine": 200.0, "gcs": 3.0, "fio2": 100.0}
# Polyuria starts here. It may be diabetes insipidus, so the line must not go on lowering the risk.
_AMPLE = {"urine": 3000.0}

RIDGE = 1.0
SMOOTHING = 300.0
SMOOTHINGS = (100.0, SMOOTHING, 1000.0)
TAIL = 0.02
_ROWS_FOR_QUANTILES = 20_000


def term_for(column: str, values: Array, tail: float = TAIL) -> Covariate:
    """Limits a variable to what the data hold, less a `tail` at each end, so one wild value cannot rule."""
    values = values[values > 0 if column in DRUGS else ~np.isnan(values)].astype(np.float64, copy=False)
    if column in DRUGS:
        typical = rounded(np.median(values)) if len(values) else _TYPICAL_DOSE[column]
        high = rounded(np.quantile(values, 1 - tail)) if len(values) else 10 * typical
        high = high if tail else CATALOGUE[column].range[1]
        return Covariate(column=column, normal=0, if_null=typical, low=0, high=high, spread=2 * typical)
    if len(values) > _ROWS_FOR_QUANTILES:
        values = np.sort(values)[:: len(values) // _ROWS_FOR_QUANTILES]
    normal = NORMAL.get(column, float(np.median(values)) if len(values) else 0.0)
    if column == "ventilated":
        return Covariate(column=column, normal=0, if_null=0, low=0, high=1, spread=0.5)
    low, high = np.quantile(values, [tail, 1 - tail]) if len(values) else (normal, normal)
    if tail:
        low, high = np.minimum([low, high], _AMPLE.get(column, np.inf))
    spread = rounded(np.clip(values, low, high).std()) if len(values) else 0
    if not tail or (low == high and column not in _AMPLE):
        low, high = -1e30, 1e30
    return Covariate(
        column=column,
        normal=normal,
        if_null=normal,
        low=min(rounded(low), normal, _GRAVE.get(column, normal)),
        high=max(rounded(high), normal, _GRAVE.get(column, normal)),
        spread=spread if spread > 1e-9 * abs(normal) else abs(normal) / 2 or 1,
    )


def fit_msofa(cases: Cases, validation: Array, stride: int) -> Windowed:
    """The `validation` rows choose how far neighbouring windows share strength, and then join the fit."""
    terms = [term_for(name, cases.columns[name]) for name in RAW_VARIABLES]
    schedule = schedule_for(cases, stride)
    smoothing = SMOOTHING
    validation_rows = cases.take(validation & (cases.site == 0))
    if len(schedule.starts) > 1 and validation_rows.died.any():
        trial = WindowedFit(cases.take(~validation), terms, schedule)

        def loss(smoothing: float) -> float:
            log_odds = trial.solve(ridge=RIDGE, smoothing=smoothing).explain(validation_rows.columns).log_odds
            return float(log_losses(log_odds, validation_rows.died).sum())

        smoothing = min(SMOOTHINGS, key=loss)
    return WindowedFit(cases, terms, schedule).solve(ridge=RIDGE, smoothing=smoothing, with_errors=True)
