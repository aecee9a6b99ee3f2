"""One development from start to end: split the patients, fit on one part, judge on the other."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from coefficients.develop.baselines import fit_baselines
from coefficients.develop.ga_net import fit_ga_net
from coefficients.develop.lasso import fit_lasso
from coefficients.develop.points import fit_points
from coefficients.develop.screening import screen
from coefficients.develop.training import MethodResult, Settings, StayTable, Training
from coefficients.develop.tree import fit_tree
from coefficients.errors import ModelError
from coefficients.fitting.msofa import term_for
from coefficients.fitting.newton import log_losses
from coefficients.model.candidates import Candidate
from coefficients.model.developed import Developed
from coefficients.model.windowed import from_normal
from coefficients.statistics.assessment import Assessment, Comparison, ScoreValues, assess, comparison
from coefficients.statistics.discrimination import concordance
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.sample import FEWEST_DEATHS, Withheld
from coefficients.statistics.study import Study
from coefficients.statistics.subgroups import Subgroups, subgroups
from windows.arrays import Mask
from windows.catalogue import RAW_VARIABLES
from windows.logistic import to_risk

METHODS: dict[str, Callable[[Training], MethodResult]] = {
    "lasso": fit_lasso,
    "points": fit_points,
    "tree": fit_tree,
    "ga-net": fit_ga_net,
}
_COMPARED = METHODS | {"rivals": fit_baselines}  # report.json has the baselines under this key
MOST_CANDIDATES = 1000
_MOST_ON_A_CARD = 30


@dataclass(frozen=True)
class SplitFigures:
    """One score on the held-out patients of one split."""

    seed: int
    auroc: float
    slope: float | None  # None for points, or where the risks give no slope
    smr: float | None


@dataclass(frozen=True)
class Development:
    everyone: StayTable
    training: Training
    is_held_out: Mask
    left_out: dict[str, str]
    predictors: dict[str, Developed]  # the first is the result
    fitted: dict[str, MethodResult]  # by method
    scores: dict[str, ScoreValues]  # for every stay
    held_out: Assessment
    all_pairs: list[Comparison]
    training_aurocs: dict[str, float]
    trial_log_losses: dict[str, float]  # by which `compare` ordered its models; empty if it could not
    subgroups: Subgroups  # of the held-out patients, for the first model
    splits: dict[str, list[SplitFigures]] = field(default_factory=dict)  # by score, with this split first


def _named(candidates: Sequence[Candidate], settings: Settings) -> Collection[str]:
    return {candidate.name for candidate in candidates} if settings.predictors_named else settings.cuts.keys()


def _training(
    patients: StayTable, candidates: Sequence[Candidate], settings: Settings
) -> tuple[Training, dict[str, str]]:
    if min(patients.outcomes.counts) < FEWEST_DEATHS:
        died, survived = patients.outcomes.counts
        raise ModelError(
            f"too few {'deaths' if died <= survived else 'survivors'} to develop a model: "
            f"the 70% to train on hold {died} deaths and {survived} survivors, "
            f"and {FEWEST_DEATHS} of each are needed"
        )
    inputs, left_out = screen(candidates, patients, _named(candidates, settings))
    reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
    if not inputs.variables:
        raise ModelError(f"no variable is left to model. {reasons:.400}")
    if settings.predictors_named and left_out:
        raise ModelError(f"--predictors names what cannot be used. {reasons:.400}")
    for name in settings.cuts.keys() & left_out.keys():
        raise ModelError(f"--cuts names what cannot be used. {name}: {left_out[name]}")
    return Training(patients.table, inputs, settings), left_out


def _trial(training: Training, candidates: Sequence[Candidate]) -> dict[str, float]:
    """Each model's log loss in a trial run among the training patients, or nothing if they are too few.

    Picking the best on the held-out patients instead would flatter it.
    """
    settings = training.settings
    is_judged = training.held_out(f"trial {settings.seed}")
    fitted_on, judged = StayTable(training.table[~is_judged]), StayTable(training.table[is_judged])
    if fitted_on.outcomes.too_few():
        return {}
    if not (inputs := screen(candidates, fitted_on, _named(candidates, settings))[0]).variables:
        return {}
    trial = Training(fitted_on.table, inputs, settings.within("Trial"))
    return {
        name: float(log_losses(model.explain(judged.columns).log_odds, judged.died).mean())
        for fit in _COMPARED.values()
        for name, model in fit(trial).predictors.items()
    }


def _comparators(
    everyone: StayTable, training: Training, comparators: dict[str, ScoreValues]
) -> dict[str, ScoreValues]:
    """mSOFA is fitted anew on the training patients, since the starter may have seen the held-out ones."""
    if not all(name in everyone.columns for name in RAW_VARIABLES):
        return comparators
    terms = [term_for(name, training.columns[name]) for name in RAW_VARIABLES]
    fit = fit_logistic(from_normal(terms, training.columns), training.died)
    return {
        "msofa": ScoreValues(to_risk(fit.log_odds(from_normal(terms, everyone.columns))), True)
    } | comparators


def _on_one_split(
    table: pd.DataFrame,
    candidates: Sequence[Candidate],
    methods: dict[str, Callable[[Training], MethodResult]],
    settings: Settings,
    comparators: dict[str, ScoreValues],
    with_trial: bool = False,
) -> Development:
    everyone = StayTable(table)
    is_held_out = everyone.held_out(f"split {settings.seed}")
    held_out = StayTable(table[is_held_out])
    training, left_out = _training(StayTable(table[~is_held_out]), candidates, settings)
    # The matrices are small, so threads only slow them down; and one thread gives one result on any machine.
    with threadpool_limits(1):
        losses = _trial(training, candidates) if with_trial else {}
        fitted = {name: fit(training) for name, fit in methods.items()}
    predictors = {name: model for result in fitted.values() for name, model in result.predictors.items()}
    predictors = dict(sorted(predictors.items(), key=lambda named: losses.get(named[0], np.inf)))
    risks = {name: to_risk(model.explain(everyone.columns).log_odds) for name, model in predictors.items()}
    scores = {name: ScoreValues(risk, True) for name, risk in risks.items()}
    scores |= _comparators(everyone, training, comparators)
    judged = {name: score.take(is_held_out) for name, score in scores.items()}
    first = next(iter(judged))
    return Development(
        everyone=everyone,
        training=training,
        is_held_out=is_held_out,
        left_out=left_out,
        predictors=predictors,
        fitted=fitted,
        scores=scores,
        held_out=assess(held_out.outcomes, judged),
        all_pairs=[comparison(held_out.outcomes, judged, *pair) for pair in combinations(judged, 2)],
        training_aurocs={name: concordance(training.died, risks[name][~is_held_out]) for name in predictors},
        trial_log_losses=losses,
        subgroups=subgroups(Study(held_out.table, {first: judged[first]})),
    )


def _by_split(held_out: dict[int, Assessment]) -> dict[str, list[SplitFigures]]:
    figures: dict[str, list[SplitFigures]] = {}
    for seed, assessment in held_out.items():
        for name, score in assessment.judged().items():
            found = score.calibration
            slope = found.line.slope.value if found and not isinstance(found.line, Withheld) else None
            smr = found.smr.value if found else None
            figures.setdefault(name, []).append(SplitFigures(seed, score.auroc.value, slope, smr))
    return figures


def develop(
    table: pd.DataFrame,
    candidates: Sequence[Candidate],
    method: str,
    settings: Settings,
    comparators: dict[str, ScoreValues],
) -> Development:
    """`table` is labelled, with one row a stay. `method` is one of METHODS, or `compare`.

    The models are those of the first split. The further splits only show how much its figures owe to chance.
    """
    if len(candidates) > MOST_CANDIDATES:
        raise ModelError(
            f"there are {len(candidates):,} candidate variables, and the most is {MOST_CANDIDATES:,}"
        )
    if settings.predictors_named and len(candidates) > _MOST_ON_A_CARD and method in ("points", "compare"):
        raise ModelError(
            f"a score card takes at most {_MOST_ON_A_CARD} named predictors, not {len(candidates)}"
        )
    compares = method == "compare"
    methods = _COMPARED if compares else {method: METHODS[method]}
    settings = replace(settings, bootstrap=0) if compares else settings
    done = _on_one_split(table, candidates, methods, settings, comparators, with_trial=compares)
    held_out = {settings.seed: done.held_out}
    for further in range(1, settings.splits):
        seed = (settings.seed + further) % 2**32
        again = replace(settings.within(f"Split {further + 1}"), seed=seed, bootstrap=0)
        with suppress(ModelError):  # the report says how many of the splits gave figures
            held_out[seed] = _on_one_split(table, candidates, methods, again, comparators).held_out
    return replace(done, splits=_by_split(held_out))
