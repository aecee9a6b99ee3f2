"""Fits the kinds `plus` and `full`, and calibrates them window by window on patients they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from coefficients.fitting.cases import Cases
from coefficients.fitting.curves import fit_curves
from coefficients.fitting.windowed import WindowedFit, schedule_for
from coefficients.predictors.blend import BASELINE, Blend, Member, variables_of
from coefficients.predictors.curves import LATE_HOUR
from coefficients.predictors.windowed import Term, Windowed
from windows.arrays import Array, Mask
from windows.catalogue import RAW_VARIABLES

EVERY = 3  # the hours between the rows that these kinds need
_APART = 3  # of those, the members learn from every third: neighbouring rows say much the same
_FOLDS = 5
_RIDGE = 5.0
_SMOOTHING = 1e5


def fit_plus(cases: Cases, validation: Array, stride: int) -> Blend:
    return _fit(cases, [fit_curves], stride)


def fit_full(cases: Cases, validation: Array, stride: int) -> Blend:
    from coefficients.fitting.boosting import fit_trees
    from coefficients.fitting.network import fit_networks

    return _fit(cases, [fit_curves, fit_trees, fit_networks], stride)


def as_it_is(column: str) -> Term:
    """A term for log-odds, which need no limits."""
    return Term(column=column, normal=0, if_null=0, low=-1e30, high=1e30, spread=1)


def _fit(cases: Cases, fitters: Sequence[Callable[[Cases], Member]], stride: int) -> Blend:
    # The raw variables stay even if unseen, so that a live refit can weigh them.
    seen = {c: v for c, v in cases.columns.items() if c in RAW_VARIABLES or not np.isnan(v).all()}
    cases = replace(cases, columns=seen)
    # Later rows are thinned further, or a few long stays would outweigh the rest.
    apart = _APART * np.maximum(cases.hour // LATE_HOUR, 1)
    phase = (cases.hour // EVERY + cases.stay) % apart

    def fit_members(rows: Mask) -> list[Member]:
        """Each member gets other hours of the stays, unless there is only a handful of short ones."""
        shares = [cases.take(rows & (phase == turn)) for turn in range(len(fitters))]
        return [
            fit(share if len(np.unique(share.died)) == 2 else cases.take(rows))
            for fit, share in zip(fitters, shares, strict=True)
        ]

    fold, unseen = cases.folds(_FOLDS), np.zeros(len(cases))
    for one in np.unique(fold):
        judges = cases.take(fold == one).columns
        unseen[fold == one] = np.mean(
            [member.explain(judges).log_odds for member in fit_members(fold != one)], axis=0
        )
    schedule = schedule_for(cases, stride)
    lines = WindowedFit(cases.with_columns([BASELINE], unseen[None]), [as_it_is(BASELINE)], schedule).solve(
        ridge=_RIDGE, smoothing=_SMOOTHING, centre=np.array([0, 1]), never_negative=[BASELINE]
    )

    members = fit_members(np.ones(len(cases), bool))
    terms = [as_it_is(name) for name in (*variables_of(members), BASELINE)]
    windows = [
        line.model_copy(update={"coefficients": line.coefficients * len(terms)}) for line in lines.windows
    ]
    return Blend(members=members, weights=Windowed(terms=terms, windows=windows))
