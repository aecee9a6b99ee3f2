"""Fits additive curves that only rise toward the worse side, as sums of ramps with no negative weight."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import LEAST_RISE
from coefficients.fitting.curves import EARLY_AND_LATE
from coefficients.fitting.inputs import variable_of
from coefficients.fitting.msofa import term_for
from coefficients.fitting.windowed import SITE_PRECISION, rounded
from coefficients.model.curves import Curve, Curves, lateness
from coefficients.model.model import FIRST_DAY
from coefficients.model.monotone import daily_share
from coefficients.model.severity import NOREPINEPHRINE_EQUIVALENT, SEVERITY
from windows.arrays import Array, Floats
from windows.catalogue import DRUGS
from windows.features import feature_of

LEAST_WEIGHT = 0.9  # that calibration may give the blend; the floors allow for it
# From well to ill: SOFA's cut points where it has any. Doses are in norepinephrine equivalents.
_KNOTS = {
    "pao2": (300, 200, 150, 110, 80, 60, 40),
    "fio2": (21, 40, 60, 80, 100),
    "ventilated": (0, 1),
    "pf_ratio": (400, 300, 200, 150, 100, 50),
    "platelets": (250, 150, 100, 50, 20),
    "bilirubin": (0.6, 1.19, 2, 6, 12, 25),
    "creatinine": (0.6, 0.9, 1.19, 2, 3.5, 5),
    "urine": (2000, 1400, 840, 500, 200, 0),
    "gcs": (15, 14, 12, 9, 7, 5, 3),
    "map": (100, 80, 70, 60, 50, 40),
    "age": (30, 50, 65, 75, 82, 90),
    **dict.fromkeys(DRUGS, (0, 0.1, 0.3, 1)),
}
_FAIL_ALONE = ("pf_ratio_min", "platelets", "bilirubin", "creatinine", "urine", "gcs")
_FLOOR = LEAST_RISE / LEAST_WEIGHT
_RIDGE = 30.0
_DOSE_RIDGE = 20.0
_AGE_RIDGE = 20.0


class _Ramp(NamedTuple):
    """One weight. It is of one column, or of all four drugs."""

    curves: list[Curve]
    floor: float  # which the penalty also pulls it toward
    ridge: float


def knots_of(column: str) -> Floats:
    """In the column's own unit, from well to ill. Beyond them the risk does not change."""
    unit = daily_share(column) / NOREPINEPHRINE_EQUIVALENT.get(column, 1)
    return np.array([rounded(knot * unit) for knot in _KNOTS[feature_of(column).variable]])


def normal_of(column: str, values: Array) -> float:
    """What an unmeasured value counts as. For age it is the median."""
    scale = SEVERITY.get(feature_of(column).variable)
    return scale.normal * daily_share(column) if scale else term_for(column, values).normal


def _shapes(column: str, values: Array) -> list[Curve]:
    """Each rises by 1 between two knots, and is 0 for a normal value."""
    knots, normal = knots_of(column), normal_of(column, values)
    order = np.argsort(knots)
    null = term_for(column, values).if_null if column in DRUGS else normal
    shapes = []
    for ramp in np.triu(np.ones((len(knots), len(knots))))[1:, order]:
        at_normal, at_null = np.interp([normal, null], knots[order], ramp)
        heights = (ramp - at_normal).tolist()
        shapes.append(
            Curve(column=column, knots=knots[order].tolist(), values=heights, if_null=at_null - at_normal)
        )
    return shapes


def _floors(column: str) -> Floats:
    """The ramp that ends where the organ gets 4 points rises by at least the least rise."""
    if column not in _FAIL_ALONE:
        return np.zeros(len(knots_of(column)) - 1)
    return np.where(np.isclose(knots_of(column)[1:], SEVERITY[feature_of(column).variable].failed), _FLOOR, 0)


def _ramps(cases: Cases) -> list[_Ramp]:
    ramps = []
    for column, values in cases.columns.items():
        if column not in ("hour", *DRUGS):
            ridge = _AGE_RIDGE if column == "age" else _RIDGE
            shapes = zip(_shapes(column, values), _floors(column), strict=True)
            ramps += [_Ramp([shape], floor, ridge) for shape, floor in shapes]
    # Few sources record doses, so each step of the dose adds at least the rise of a failed organ.
    doses = zip(*(_shapes(drug, cases.columns[drug]) for drug in DRUGS), strict=True)
    return ramps + [_Ramp(list(shapes), _FLOOR, _DOSE_RIDGE) for shapes in doses]


def fit_ramps(cases: Cases, members: int) -> Curves:
    """The curves keep their early shape for the first day. The course over time is left to calibration.

    They are to be one of so many `members` in a mean, and the only one with floors and doses.
    So both are made that many times as high.
    """
    ramps = _ramps(cases)
    shapes = np.array([sum(curve.at(cases.columns) for curve in ramp.curves) for ramp in ramps], np.float32)
    late_share = lateness(cases.hour, FIRST_DAY).astype(np.float32)
    levels = np.vstack([np.ones(len(cases)), cases.site_indicators()])
    others = np.vstack([levels, levels * late_share, levels * np.exp(-cases.hour / 6)])
    design = np.vstack([shapes * (1 - late_share), shapes * late_share, others], dtype=np.float32)
    _, floors, ridges = zip(*ramps, strict=True)
    none = np.zeros(len(others))
    prior = newton.Prior(
        centre=np.r_[floors, floors, none][None],
        precision=block_diag(
            np.kron(EARLY_AND_LATE, np.diag(ridges)), np.diag([1e-4, *none[1:] + SITE_PRECISION])
        ),
        smoothing=np.zeros(len(design)),
        bounded=np.arange(len(design)) < 2 * len(ramps),
        floor=np.r_[floors, floors, none],
    )
    sample = newton.Sample(design, cases.died, np.ones(len(cases)), cases.patient)
    solution = newton.solve([sample], prior, tolerance=1e-5)[0]
    gains = [members if ramp.curves[0].column in DRUGS else 1 for ramp in ramps]
    early, late = np.maximum(solution[: 2 * len(ramps)].reshape(2, -1) * gains, members * np.array(floors))
    level, later = solution[2 * len(ramps) :: len(levels)][:2]
    return Curves(
        early=_combine(ramps, early, level),
        late=_combine(ramps, late, level + later),
        turns_from=FIRST_DAY,
        variable_of=variable_of(cases.columns),
    )


def _combine(ramps: list[_Ramp], weights: Floats, level: float) -> list[Curve]:
    knots: dict[str, list[float]] = {"hour": [0.0]}
    heights = {"hour": np.full(2, level)}
    for ramp, weight in zip(ramps, weights, strict=True):
        for curve in ramp.curves:
            knots[curve.column] = curve.knots
            heights[curve.column] = heights.get(curve.column, 0) + weight * np.r_[curve.values, curve.if_null]
    heights = {column: height.round(5) + 0.0 for column, height in heights.items()}
    return [
        Curve(column=column, knots=knots[column], values=height[:-1].tolist(), if_null=height[-1])
        for column, height in heights.items()
    ]
