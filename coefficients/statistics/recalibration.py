"""First-level customisation: a logistic regression of a site's outcomes on a model's own log-odds.

An hourly model gets one for each hour. Those who are still in the unit change as the days pass, and not
alike at every site, so one line for all hours can be further off at most of them than no line at all.
A model whose first day is steady stays so.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from coefficients.errors import ModelError
from coefficients.fitting import newton
from coefficients.fitting.course import steadied, steady_first_day
from coefficients.fitting.labelled import summarise
from coefficients.model.model import FIRST_DAY, Cohort, Model, Recalibration
from coefficients.model.published import log_odds
from coefficients.model.split import TEST, Split, assign_folds, assign_parts
from coefficients.model.windowed import window_at
from coefficients.statistics.assessment import Assessment, Performance, Ranking, ScoreValues, assess
from coefficients.statistics.calibration import separates, uncertain
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.study import MODEL, Study, hours_with_enough_deaths, rows_by
from coefficients.statistics.subgroups import Subgroups, subgroups
from windows.arrays import Floats
from windows.logistic import to_risk

Key = TypeVar("Key")
FOLDS = 5
# How firmly a line's level and slope are tied to the next hour's in the first day. They loosen with the
# gap between the hours, and tighten later on, when the same few patients fill hour after hour.
_TIES = (10.0, 1000.0)
_RIGID = 1e8  # a tie that leaves one slope
_LEAST_SLOPE = 0.1  # as a share of all hours' slope: a line must keep the order of the risks


@dataclass(frozen=True)
class Customisation:
    """The figures are of "After" and "Before", each patient judged by lines fitted on others."""

    model: Model
    lines: Recalibration
    hour: int | None  # of `held_out`; None if there is one row a stay
    held_out: Assessment
    by_hour: dict[int, Ranking]
    subgroups: Subgroups


def _line(old: Floats, study: Study) -> Recalibration:
    fit = fit_logistic(old[None], study.outcomes.died)
    return Recalibration(intercept=fit.intercept, slope=float(fit.coefficients[0]))


def _lines(model: Model, old: Floats, study: Study) -> Recalibration:
    """An hour with too few deaths shares the line of the one before."""
    overall, outcomes = _line(old, study), study.outcomes
    if len(study.table) == study.stays:
        return overall
    hour, stay = study.table["hour"].to_numpy(), study.table["stay_id"].cat.codes.to_numpy()
    starts = np.array(list(hours_with_enough_deaths(hour, outcomes)) or [0])
    centre, spread = old.mean(), old.std() or 1
    samples = [
        newton.Sample(
            np.array([np.ones(len(rows)), (old[rows] - centre) / spread]),
            outcomes.died[rows].astype(np.float64),
            1 / np.bincount(stay[rows])[stay[rows]],  # a stay counts once in a line, however long it is
            outcomes.patient[rows],
        )
        for rows in rows_by(pd.Series(window_at(starts, hour))).values()
    ]
    ties = np.outer(np.maximum(starts[1:] / FIRST_DAY, 1) ** 2 / np.diff(starts), _TIES)
    if (first_day := steady_first_day(model)) is not None:
        ties[starts[1:] <= FIRST_DAY, 1] = _RIGID
    prior = newton.Prior(np.zeros((len(starts), 2)), 1e-6 * np.eye(2), ties, np.zeros(2, bool))
    levels, slopes = newton.solve(samples, prior).T
    slopes = np.maximum(slopes / spread, _LEAST_SLOPE * abs(overall.slope))
    lines = Recalibration.by_hour(starts, levels - slopes * centre, slopes)
    return lines if first_day is None else _kept_steady(lines, first_day)


def _kept_steady(lines: Recalibration, first_day: Floats) -> Recalibration:
    """`first_day` holds the model's own intercept for each hour."""
    day = np.arange(len(first_day))
    starts = np.union1d(day, lines.starts)
    intercepts, slopes = lines.at(starts)
    slopes[day] = slopes[FIRST_DAY]
    own = slopes[day] * first_day
    intercepts[day] = steadied(intercepts[day] + own) - own
    return Recalibration.by_hour(starts, intercepts, slopes)


def _hours_seen(study: Study) -> tuple[int, int]:
    hour = study.table["hour"].to_numpy()
    enough = list(hours_with_enough_deaths(hour, study.outcomes)) or [int(np.median(hour))]
    return enough[0], enough[-1]


def _refuse_unsound(old: Floats, study: Study) -> None:
    if np.ptp(old) == 0:
        cause = "every stay has the same risk"
    elif separates(study.outcomes.died, old):
        cause = "the risks separate deaths from survivors completely, so no finite slope fits"
    elif (slope := _line(old, study).slope) <= 0:
        cause = f"higher risks do not go with more deaths here (slope {slope:.2f})"
    else:
        return
    raise ModelError(f"cannot recalibrate: {cause}")


def _cross_validated(model: Model, old: Floats, study: Study) -> Floats:
    fold, hour, risk = assign_folds(study.table, FOLDS), study.table["hour"].to_numpy(), np.empty(len(old))
    for judged in (fold == number for number in range(FOLDS)):
        lines = _lines(model, old[~judged], study.take(np.flatnonzero(~judged)))
        risk[judged] = to_risk(lines.apply(old[judged], hour[judged]))
    return risk


def _same_order(found: Assessment) -> Assessment:
    """A line keeps the order of the risks. The mix of the folds' lines does not, but is never served."""
    after, before = found.scores["After"], found.scores["Before"]
    if isinstance(after, Performance) and isinstance(before, Performance):
        after = replace(after, auroc=before.auroc, auprc=before.auprc, sensitivity=before.sensitivity)
    return Assessment(found.tally, {"After": after, "Before": before}, [])


def _ratios_only(rankings: dict[Key, Ranking]) -> dict[Key, Ranking]:
    return {key: replace(ranking, auroc={}, comparisons=[]) for key, ranking in rankings.items()}


def recalibrate(model: Model, study: Study, hour: int, cohort: Cohort) -> Customisation:
    """Every row of the study has a score from the model."""
    if few := study.outcomes.too_few():
        raise ModelError(f"cannot recalibrate. {few.statement}")
    table, before = study.table, study.scores[MODEL]
    old = log_odds(uncertain(before.values)) if before.is_risk else before.values
    parts = assign_parts(table)
    fitted = parts != TEST
    fitted_on = study.take(np.flatnonzero(fitted))
    _refuse_unsound(old[fitted], fitted_on)
    lines = _lines(model, old[fitted], fitted_on)
    if model.predictor.published_score is None:  # a score was not made for any one hour
        lines = lines.model_copy(update={"hours": _hours_seen(fitted_on)})
    has_parent = model.predictor.published_score is None or model.recalibration
    customised = model.changed(
        recalibration=lines.after(model.recalibration),
        parent=model.version if has_parent else None,
        cohort=cohort,
        outcome=table["died_in"].iloc[0],
        data=[*model.data, *summarise(table, fitted)],
        split=model.split_with(Split.of(table, parts)),
    )
    both = replace(
        study, scores={"After": ScoreValues(_cross_validated(model, old, study), True), "Before": before}
    )
    hourly = len(table) > study.stays
    at = both.at(hour, short_stays=False) if hourly else both
    held_out = _same_order(assess(at.outcomes, at.scores))
    by_hour = both.by_hour() if hourly else {}
    groups = {name: _ratios_only(rankings) for name, rankings in subgroups(at).items()}
    return Customisation(customised, lines, hour if hourly else None, held_out, _ratios_only(by_hour), groups)
