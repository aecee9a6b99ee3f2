"""Refits a model's windowed coefficients to a site's stays, moving them only as far as the stays warrant.

The refit is the current model with a new intercept and slope, a gain for each variable, and a change in
each coefficient that runs smoothly over the stay. How large a change to allow is itself chosen from the data.
The result keeps the constraints of `msofa fit`, even if the current model does not.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.fitting.course import FIRST_DAY_DRIFT, nearness, steadied
from coefficients.fitting.windowed import SITE_PRECISION, rounded
from coefficients.model.model import FIRST_DAY, Model, Recalibration
from coefficients.model.predictor import Predictor, in_parts
from coefficients.model.windowed import Windowed, WindowLine, from_normal, window_at
from coefficients.refit.stays import row_weights
from windows.arrays import Array, Floats

# A change is straight between these hours. Much happens as the window fills, and as admission leaves it.
_ANCHORS = np.array([0, 6, 24, 30, 48, 168])
_ALIKE = 0.9  # the prior correlation of a change at neighbouring anchors
_LEVEL_SD, _COURSE_SD, _SLOPE_SD, _GAIN_SD = 2.0, 1.0, 1.0, 0.6
_LEAST_SD, _LOOSE_SD = 0.01, 0.3  # of a change, in log-odds per `Covariate.spread`
_POOLING = 0.1  # how far each term's spread leans on that of the others
_SETTLING_STEPS = 15


def refit(model: Model, cases: Cases) -> Predictor:
    """The new predictor, which takes in the model's recalibration too."""
    predictor, line = model.predictor, model.recalibration or Recalibration(intercept=0, slope=1)
    assert predictor.windowed is not None
    parts = [predictor.windowed_inputs(part) for part in in_parts(cases.columns, model.inputs)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    terms = predictor.windowed.terms
    constraints = (Constraints.on_weights if predictor.coefficients_are_weights else Constraints.on_values)(
        terms
    )
    return predictor.with_windowed(_refit(predictor.windowed, line, columns, cases, constraints))


def _refit(
    current: Windowed, line: Recalibration, columns: dict[str, Array], cases: Cases, constraints: Constraints
) -> Windowed:
    starts = np.union1d(current.starts, _ANCHORS[current.starts[-1] < _ANCHORS])
    starts = np.union1d(starts, line.starts[1:])
    table = line.fold_into(current.table[:, window_at(current.starts, starts)], starts)
    window, weight = window_at(starts, cases.hour), row_weights(cases.hour)
    values = np.vstack([np.ones(len(cases)), from_normal(current.terms, columns)])
    means = np.average(values, axis=1, weights=weight)
    means[0] = 0
    full = int(window_at(starts, np.array(FIRST_DAY)))  # the first day shares this window's coefficients
    table[0, :full] += means @ (table[:, :full] - table[:, [full]])
    table[1:, :full] = table[1:, [full]]
    table[0, : full + 1] = steadied(table[0, : full + 1])
    log_odds = (values * table[:, window]).sum(axis=0)

    # Centred, so that the level is apart from the slope and from the changes.
    mean_log_odds = np.average(log_odds, weights=weight)
    values -= means[:, None]
    pools = constraints.pools
    per_spread = block_diag(1, pools / [term.spread for term in current.terms])  # changes × table's rows
    # Anchors × changes × windows. In the first day only the intercept has a course.
    near = np.repeat(nearness(np.maximum(starts, starts[full]), _ANCHORS)[:, None], len(per_spread), axis=1)
    near[:, 0] = nearness(starts, _ANCHORS)
    scaled, sites = (per_spread @ values).astype(np.float32), cases.site_indicators()
    design = np.vstack(
        [
            values[0],
            log_odds - mean_log_odds,
            sites,
            pools @ (values * table[:, window])[1:],
            *(scaled * anchor.astype(np.float32)[:, window] for anchor in near),
        ],
        dtype=np.float32,
    )

    def table_for(fitted: Floats) -> Floats:
        (level, slope), _, gains, anchored = np.split(fitted, np.cumsum([2, len(sites), len(pools)]))
        changes = per_spread.T @ np.einsum("ac,acw->cw", anchored.reshape(len(_ANCHORS), -1), near)
        changes[1:] += (gains @ pools)[:, None] * table[1:]
        changed: Floats = slope * table + changes
        changed[0] += level - slope * mean_log_odds - means @ changes
        return changed

    sample = newton.Sample(design, cases.died, weight, cases.patient)
    prior, free = _most_likely(sample, len(sites), len(pools), mean_log_odds)
    fitted = newton.solve_within(
        sample, prior, free, *_inequalities(table_for, len(design), constraints, full)
    )
    table, sign = table_for(fitted), constraints.sign[:, None]
    table[1:] = sign * np.maximum(
        sign * table[1:], constraints.least[:, None]
    )  # only rounding is left to mend
    windows = []
    for index, (hour, (intercept, *coefficients)) in enumerate(zip(starts, table.T, strict=True)):
        stays, deaths = cases.count(window == index)
        windows.append(
            WindowLine(
                hour=int(hour),
                stays=stays,
                deaths=deaths,
                intercept=rounded(intercept),
                coefficients=[rounded(value) for value in coefficients],
            )
        )
    return Windowed(terms=current.terms, windows=windows)


def _inequalities(
    table_for: Callable[[Floats], Floats], size: int, constraints: Constraints, full: int
) -> tuple[Floats, Floats]:
    """The constraints as matrix @ unknowns ≥ least. The table is linear in the unknowns."""
    effects = np.stack([table_for(unknown) for unknown in np.eye(size)], axis=-1)  # rows × windows × unknowns
    bounded = np.isfinite(constraints.least)
    signed = (constraints.sign[:, None, None] * effects[1:, full:])[bounded]
    first_day = effects[0, : full + 1]
    drifts = (first_day[:, None] - first_day).reshape(-1, size)
    least = np.r_[
        np.repeat(constraints.least[bounded], signed.shape[1]), np.full(len(drifts), -FIRST_DAY_DRIFT)
    ]
    return np.vstack([signed.reshape(-1, size), drifts]), least


def _most_likely(sample: newton.Sample, sites: int, terms: int, level: float) -> tuple[newton.Prior, Floats]:
    """Gives each term the prior spread that its data call for, by MacKay's fixed point.

    So one coefficient that is far out can move all the way, while those that are right stay put.
    It returns that prior, and the solution under it without constraints.
    """
    size, fixed = len(sample.design), 2 + sites + terms
    centre = np.zeros((1, size))
    centre[0, :2] = level, 1
    ties = np.linalg.inv(_ALIKE ** np.abs(np.subtract.outer(*[np.arange(len(_ANCHORS))] * 2)))

    def prior(variances: Floats) -> newton.Prior:
        precisions = np.diag(
            [_LEVEL_SD**-2, _SLOPE_SD**-2, *[SITE_PRECISION] * sites, *[_GAIN_SD**-2] * terms]
        )
        precision = block_diag(precisions, np.kron(ties, np.diag(1 / variances)))
        return newton.Prior(centre, precision, np.zeros(size), np.zeros(size, bool))

    variances = np.full(1 + terms, _LOOSE_SD**2)
    variances[0] = _COURSE_SD**2  # the same stays show the intercept's course hour after hour, so it is free
    loose = prior(variances)
    # From a flat start Newton's method is safe however wrong the model is.
    solution = newton.solve([sample], loose, np.zeros((1, size)), tolerance=1e-4)
    # Near that solution the data act as a Gaussian, so the spreads settle without another pass over them.
    curvature = newton.curvature(sample, solution[0])
    pull = (curvature + loose.precision) @ (solution - centre)[0]
    for _ in range(_SETTLING_STEPS):
        covariance = np.linalg.inv(curvature + prior(variances).precision)
        change = (covariance @ pull)[fixed:].reshape(len(_ANCHORS), -1)
        doubt = np.einsum("ab,atbt->t", ties, covariance[fixed:, fixed:].reshape(change.shape * 2))
        moved, freedom = np.einsum("ab,at,bt->t", ties, change, change), len(_ANCHORS) - doubt / variances
        usual = (moved[1:].sum() + _LEAST_SD**2) / (freedom[1:].sum() + 1)
        variances[1:] = ((moved + _POOLING * usual) / (freedom + _POOLING))[1:]
    settled = prior(variances)
    return settled, newton.solve([sample], settled, solution, tolerance=1e-4)[0]
