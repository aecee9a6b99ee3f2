"""Fits the kinds `plus` and `full`, and calibrates them window by window on patients they did not see."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.fitting.course import with_course
from coefficients.fitting.curves import fit_curves
from coefficients.fitting.ramps import LEAST_WEIGHT, fit_ramps
from coefficients.fitting.windowed import FEWEST_DEATHS, WindowedFit, schedule_for
from coefficients.model.blend import BASELINE, Blend, Member, variables_of
from coefficients.model.curves import LATE_HOUR
from coefficients.model.windowed import Covariate, Windowed
from windows.arrays import Array
from windows.catalogue import RAW_VARIABLES
from windows.logistic import to_risk

EVERY = 3  # the hours between the rows that these kinds need
_APART = 3  # of those, the members learn from every third: neighbouring rows say much the same
_FOLDS = 5
_PLUS_FOLDS = 3  # a monotone fit learns little by heart, so rougher folds calibrate it as well
_HALF_FULL = 12  # `plus` has one equation for the first day, and learns it from this hour on
_SOFTNESS = 0.4
_RIDGE = 5.0
_SMOOTHING = 1e5


def fit_plus(cases: Cases, validation: Array, stride: int, constrained: bool) -> Blend:
    if not constrained:
        return _fit(cases, lambda learners: [fit_curves(_spaced(learners, 0))], stride, constrained)
    from coefficients.fitting.boosting import fit_monotone_trees

    def fit_members(learners: Cases) -> list[Member]:
        late_enough = learners.hour >= _HALF_FULL
        if learners.count(late_enough)[1] >= FEWEST_DEATHS and not learners.died[late_enough].all():
            learners = learners.take(late_enough)
        trees = [fit_monotone_trees(_spaced(learners, turn)) for turn in (1, 2)]
        return [fit_ramps(_spaced(learners, 0), members=1 + len(trees)), *trees]

    return _fit(cases, fit_members, stride, constrained)


def fit_full(cases: Cases, validation: Array, stride: int, constrained: bool) -> Blend:
    """Its trends and networks cannot keep the constraints. Only a higher dose never lowers its risk."""
    from coefficients.fitting.boosting import fit_trees
    from coefficients.fitting.network import fit_networks

    def fit_members(learners: Cases) -> list[Member]:
        curves = fit_curves(_spaced(learners, 0))
        return [
            curves,
            fit_trees(_softened(_spaced(learners, 1), learners, curves)),
            fit_networks(_spaced(learners, 2)),
        ]

    return _fit(cases, fit_members, stride, constrained=False)


def _spaced(cases: Cases, turn: int) -> Cases:
    """A sample of the rows, different for each `turn`. Late rows are sparser, so long stays weigh less."""
    apart = _APART * np.maximum(cases.hour // LATE_HOUR, 1)
    chosen = (cases.hour // EVERY + cases.stay) % apart == turn
    return cases.take(chosen) if len(np.unique(cases.died[chosen])) == 2 else cases


def _softened(cases: Cases, all_rows: Cases, teacher: Member) -> Cases:
    """Mixes each label with the risk in its stay's last row, which has the same mean and far less noise."""
    last_rows = all_rows.take(np.append(np.diff(all_rows.stay) != 0, True))
    last_risk = np.zeros(all_rows.stay.max() + 1)
    last_risk[last_rows.stay] = to_risk(teacher.explain(last_rows.columns).log_odds)
    return replace(cases, died=(1 - _SOFTNESS) * cases.died + _SOFTNESS * last_risk[cases.stay])


def as_it_is(column: str) -> Covariate:
    """A term for log-odds, which need no limits."""
    return Covariate(column=column, normal=0, if_null=0, low=-1e30, high=1e30, spread=1)


def _fit(cases: Cases, fit_members: Callable[[Cases], list[Member]], stride: int, constrained: bool) -> Blend:
    # The raw variables stay even if unseen, so that a live refit can weigh them.
    seen = {c: v for c, v in cases.columns.items() if c in RAW_VARIABLES or not np.isnan(v).all()}
    cases = replace(cases, columns=seen)
    fold, unseen = cases.folds(_PLUS_FOLDS if constrained else _FOLDS), np.zeros(len(cases))
    for one in np.unique(fold):
        validation_rows = cases.take(fold == one).columns
        unseen[fold == one] = np.mean(
            [member.explain(validation_rows).log_odds for member in fit_members(cases.take(fold != one))],
            axis=0,
        )
    held_out, slope = cases.with_columns([BASELINE], unseen[None]), [as_it_is(BASELINE)]
    constraints = Constraints.on_weights(slope, LEAST_WEIGHT if constrained else 0)
    lines = WindowedFit(held_out, slope, schedule_for(cases, stride), constraints).solve(
        ridge=_RIDGE, smoothing=_SMOOTHING, centre=np.ones(1)
    )
    if constrained:
        lines = with_course(lines, held_out)

    members = fit_members(cases)
    terms = [as_it_is(name) for name in (*variables_of(members), BASELINE)]
    windows = [
        line.model_copy(update={"coefficients": line.coefficients * len(terms)}) for line in lines.windows
    ]
    return Blend(
        members=members, weights=Windowed(terms=terms, windows=windows), splits_trees=not constrained
    )
