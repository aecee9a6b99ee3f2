"""The hourly look at all followed stays."""

from collections.abc import Collection
from typing import NamedTuple
from zlib import crc32

from coefficients.model.model import SEPSIS_COHORT_AGE, Model
from coefficients.refit.follow_up import last_settled_admission, recorded_outcome
from coefficients.refit.monitoring import running_figures
from coefficients.refit.promotion import Contest, Round, play_round
from coefficients.refit.stays import FollowedStay

SETTLED_STAYS_KEPT = 10_000
COMPLETE = 0.9  # the share of settled stays that must have an outcome, or those that do are a biased few


class Review(NamedTuple):
    round: Round
    figures: dict[str, float]
    outdated: list[FollowedStay]  # no longer needed


def review(
    model: Model,
    origin: Model,
    stays: Collection[FollowedStay],
    now: int,
    contest: Contest,
    may_replace: bool = True,
) -> Review:
    """`now` is in hours since 1970."""
    outcome = recorded_outcome(stays, model.outcome)
    until = last_settled_admission(stays, outcome, now)
    settled = sorted(
        (stay for stay in stays if stay.admitted <= until),
        key=lambda stay: (stay.admitted, crc32(stay.stay_id.encode())),
    )
    outdated, settled = settled[:-SETTLED_STAYS_KEPT], settled[-SETTLED_STAYS_KEPT:]
    eligible = [stay for stay in settled if stay.inputs and _in_cohort(stay, model)]
    known = [stay for stay in eligible if stay.discharged and outcome in stay.died]
    if len(known) < COMPLETE * len(eligible):
        verdict = f"only {len(known)} of {len(eligible)} settled stays have their {outcome} outcome"
        return Review(Round(contest, [], verdict), {}, outdated)
    if not may_replace:
        played = Round(contest, [], "the model is pinned")
    elif model.predictor.windowed is None:
        played = Round(contest, [], f"a model of kind {model.kind} has no windowed coefficients to refit")
    else:
        played = play_round(model, origin, known, outcome, contest)
    figures = running_figures(known, outcome) | {
        "training_stays": len(known),
        "training_deaths": sum(stay.died[outcome] for stay in known),
    }
    return Review(played, figures, outdated)


def _in_cohort(stay: FollowedStay, model: Model) -> bool:
    return model.cohort == "all" or (stay.septic and (stay.age is None or stay.age >= SEPSIS_COHORT_AGE))
