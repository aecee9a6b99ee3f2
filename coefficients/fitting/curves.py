"""Fits the additive curves, as a penalised logistic regression on piecewise-linear basis functions."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.inputs import variable_of
from coefficients.fitting.msofa import term_for
from coefficients.fitting.windowed import SITE_PRECISION, rounded
from coefficients.model.curves import Curve, Curves, lateness
from windows.arrays import Array, Floats
from windows.catalogue import DRUGS

_KNOTS = 5
_RIDGE = 100.0
_STIFFNESS = 100.0
_DOSE_RIDGE = 20.0  # about 4 for each stay, since a stay has some five rows
# How the penalty spreads over a curve's early and late shape: their difference costs twice their mean.
EARLY_AND_LATE = np.array([[3, -1], [-1, 3]]) / 4


class _Basis(NamedTuple):
    """A column's curve is a weighted sum of these."""

    curves: list[Curve]
    precision: Floats


def knots_for(values: Array, count: int) -> list[float]:
    """Evenly spaced quantiles, or every value if there are few."""
    values = values[~np.isnan(values)]
    knots = distinct = np.unique(values)
    if len(distinct) > count:
        knots = np.unique(np.quantile(values, np.linspace(0.01, 0.99, count)))
        if len(knots) < count:  # much of the column is one value
            knots = np.append(knots, np.quantile(distinct, [0.25, 0.5, 0.75]))
    return sorted({rounded(knot, 4) for knot in knots}) or [0.0]


def _basis(column: str, values: Array) -> _Basis:
    if column in DRUGS:
        # Two ramps, whose weights are kept from being negative. An unknown dose is a typical one.
        term = term_for(column, values)
        knots = [0, term.if_null, max(term.high, 2 * term.if_null)]
        ramps = [
            Curve(column=column, knots=knots, values=ramp, if_null=ramp[1])
            for ramp in ([0.0, 1, 1], [0.0, 0, 1])
        ]
        return _Basis(ramps, _DOSE_RIDGE * np.eye(2))
    knots = knots_for(values, _KNOTS)
    shapes = np.eye(len(knots) + 1)
    hats = [
        Curve(column=column, knots=knots, values=shape[:-1].tolist(), if_null=shape[-1]) for shape in shapes
    ]
    bends = np.diff(shapes[:-1], 2, axis=0)
    return _Basis(hats, _RIDGE * shapes + _STIFFNESS * bends.T @ bends)


def fit_curves(cases: Cases) -> Curves:
    bases = {column: _basis(column, values) for column, values in cases.columns.items()}
    hour = bases["hour"].curves[0]
    level = Curve(column="hour", knots=hour.knots, values=[1.0] * len(hour.knots), if_null=1)
    bases["hour"] = _Basis([*bases["hour"].curves, level], block_diag(bases["hour"].precision, 1e-4))
    columns = [column for column, basis in bases.items() for _ in basis.curves]
    shapes = np.array(
        [
            curve.at(cases.columns) * cases.records(column)
            for column, basis in bases.items()
            for curve in basis.curves
        ],
        np.float32,
    )
    late_share, sites = lateness(cases.hour).astype(np.float32), cases.site_indicators()
    design = np.vstack([shapes * (1 - late_share), shapes * late_share, sites], dtype=np.float32)
    precision = np.kron(EARLY_AND_LATE, block_diag(*(basis.precision for basis in bases.values())))
    prior = newton.Prior(
        centre=np.zeros((1, len(design))),
        precision=block_diag(precision, SITE_PRECISION * np.eye(len(sites))),
        smoothing=np.zeros(len(design)),
        bounded=np.array([column in DRUGS for column in columns] * 2 + [False] * len(sites)),
    )
    sample = newton.Sample(design, cases.died, np.ones(len(cases)), cases.patient)
    solution = newton.solve([sample], prior, tolerance=1e-4)[0]
    early, late = (
        _combine(bases, weights, shapes.mean(axis=1))
        for weights in solution[: 2 * len(columns)].reshape(2, -1)
    )
    return Curves(early=early, late=late, variable_of=variable_of(bases))


def _combine(bases: dict[str, _Basis], weights: Floats, means: Array) -> list[Curve]:
    """Each curve is 0 for the average patient, or without the drug. The hour's curve takes up the rest."""
    heights, start = {}, 0
    moved = 0.0
    for column, basis in bases.items():
        own = slice(start, start := start + len(basis.curves))
        average = 0 if column in (*DRUGS, "hour") else weights[own] @ means[own] / max(means[own].sum(), 1e-9)
        heights[column] = weights[own] @ [[*curve.values, curve.if_null] for curve in basis.curves] - average
        moved += float(average)
    heights["hour"] += moved
    return [
        Curve(
            column=column,
            knots=bases[column].curves[0].knots,
            values=[round(float(value), 5) + 0.0 for value in height[:-1]],
            if_null=round(float(height[-1]), 5) + 0.0,
        )
        for column, height in heights.items()
    ]
