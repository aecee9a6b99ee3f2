"""mSOFA: the 13 raw variables behind SOFA, in one logistic regression for each 24 h window."""

from collections.abc import Mapping, Sequence

import numpy as np

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.fitting.course import with_course
from coefficients.fitting.windowed import SITE_PRECISION, WindowedFit, rounded, schedule_for
from coefficients.model.severity import NOREPINEPHRINE_EQUIVALENT, SEVERITY
from coefficients.model.windowed import Covariate, Windowed, from_normal
from windows.arrays import Array, Floats
from windows.catalogue import CATALOGUE, DRUGS, RAW_VARIABLES

NORMAL = {name: SEVERITY[name].normal for name in RAW_VARIABLES}
# SOFA's own cut points, for a drug of which the data hold no dose.
_TYPICAL_DOSE = {"norepinephrine": 0.1, "epinephrine": 0.1, "dopamine": 5.0, "dobutamine": 5.0}
# SOFA's gravest cut points, which are never clipped away.
_GRAVE = {"platelets": 20.0, "bilirubin": 12.0, "creatinine": 5.0, "urine": 200.0, "gcs": 3.0, "fio2": 100.0}
# Polyuria starts here. It may be diabetes insipidus, so the line must not go on lowering the risk.
_AMPLE = {"urine": 3000.0}
# Where a constrained line starts, if not at normal. Chosen by cross-validation in Challenge 2012 set a.
# None starts on the healthy side of normal, or a first reading could make a patient look safer.
_FLAT_UNTIL = {"pao2": 80.0, "platelets": 100.0, "map": 70.0}
_ENDS_AT_FAILURE = ("creatinine",)  # higher values go with no more deaths in set a
_LEAST_TOP_DOSE = 0.2  # in norepinephrine equivalents: past every drug's gravest cut point
# The SOFA points that a variable stands for at its `failed` value, if not 4.
_POINTS = {"pao2": 2, "fio2": 2, "ventilated": 1, "map": 1}

RIDGE = 1.0
_RIDGE_TO_SOFA = 10.0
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


def constrained_terms(columns: Mapping[str, Array], tail: float = TAIL) -> list[Covariate]:
    """Each of SOFA's variables is flat on its healthy side, and the drugs share one scale."""
    doses = [columns[drug] * factor for drug, factor in NOREPINEPHRINE_EQUIVALENT.items() if drug in columns]
    pooled = term_for("norepinephrine", np.concatenate([[], *doses]), tail)
    terms = []
    for column, values in columns.items():
        term, scale = term_for(column, values, tail), SEVERITY.get(column)
        if factor := NOREPINEPHRINE_EQUIVALENT.get(column):
            high = max(pooled.high, _LEAST_TOP_DOSE)
            term = term.model_copy(update={"high": high / factor, "spread": pooled.spread / factor})
        elif scale:
            worst = max(term.high, scale.failed) if scale.sign > 0 else min(term.low, scale.failed)
            normal = _FLAT_UNTIL.get(column, scale.normal)
            low, high = sorted([normal, scale.failed if tail and column in _ENDS_AT_FAILURE else worst])
            term = term.model_copy(update={"normal": normal, "if_null": normal, "low": low, "high": high})
        terms.append(term)
    return terms


def sofa_gradient(cases: Cases, terms: Sequence[Covariate]) -> Floats:
    """The coefficients under which every SOFA point adds the same log-odds, as much as these rows show."""
    per_unit = np.zeros(len(terms))
    for place, term in enumerate(terms):
        if scale := SEVERITY.get(term.column):
            # A dose's line goes on far past SOFA's last cut point.
            failed = min(term.high, scale.extreme) if term.column in DRUGS else scale.failed
            per_unit[place] = _POINTS.get(term.column, 4) / (failed - term.normal)
    cases = cases.take(np.arange(0, len(cases), max(len(cases) // _ROWS_FOR_QUANTILES, 1)))
    points = per_unit @ from_normal(terms, cases.columns)
    design = np.vstack([points, np.ones(len(cases)), cases.site_indicators()])
    precision = np.diag([1, 1e-6, *[SITE_PRECISION] * (len(design) - 2)])
    none = np.zeros(len(design))
    prior = newton.Prior(none[None], precision, none, bounded=np.arange(len(design)) == 0)
    sample = newton.Sample(design, cases.died, np.ones(len(cases)), cases.patient)
    return float(newton.solve([sample], prior)[0, 0]) * per_unit


def fit_msofa(cases: Cases, validation: Array, stride: int, constrained: bool) -> Windowed:
    """The `validation` rows choose how far neighbouring windows share strength, and then join the fit."""
    columns, schedule = {name: cases.columns[name] for name in RAW_VARIABLES}, schedule_for(cases, stride)
    if not constrained:
        terms = [term_for(name, values, tail=0) for name, values in columns.items()]
        fit = WindowedFit(cases, terms, schedule, Constraints.none(terms))
        return fit.solve(ridge=RIDGE, smoothing=0, with_errors=True)

    terms = constrained_terms(columns)
    constraints, centre, smoothing = Constraints.on_values(terms), sofa_gradient(cases, terms), SMOOTHING
    validation_rows = cases.take(validation & (cases.site == 0))
    if len(schedule.starts) > 1 and validation_rows.died.any():
        trial = WindowedFit(cases.take(~validation), terms, schedule, constraints)

        def loss(smoothing: float) -> float:
            fitted = trial.solve(ridge=_RIDGE_TO_SOFA, smoothing=smoothing, centre=centre)
            log_odds = fitted.explain(validation_rows.columns).log_odds
            return float(newton.log_losses(log_odds, validation_rows.died).sum())

        smoothing = min(SMOOTHINGS, key=loss)
    fit = WindowedFit(cases, terms, schedule, constraints)
    fitted = fit.solve(ridge=_RIDGE_TO_SOFA, smoothing=smoothing, centre=centre, with_errors=True)
    return with_course(fitted, cases)
