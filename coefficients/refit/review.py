"""The hourly review of all followed stays: which of them count, and how accurate the published risks were.

Short stays end first, so learning from every ended stay would bias the model. A stay therefore counts
("is settled") only when 98% of the stays admitted at the same time would have reached their outcome.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from coefficients.model.model import SEPSIS_COHORT_AGE, Model, Outcome
from coefficients.refit.promotion import Contest, Round, play_round
from coefficients.refit.stays import FollowedStay
from coefficients.statistics.discrimination import concordance
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.sample import FEWEST_DEATHS
from windows.logistic import to_risk

SETTLED_STAYS_KEPT = 10_000
COMPLETE = 0.9  # this share of the settled stays must have an outcome, or the sample is biased
STILL_WAITING = 0.02  # the share of stays that may take longer than the follow-up
LONGEST_FOLLOW_UP_HOURS = 180 * 24  # no outcome is accepted later
_RECORDED = 0.2  # a site records an outcome if more than this share of its ended stays survive under it


def recorded_outcome(stays: Collection[FollowedStay], own: Outcome) -> Outcome:
    """The model's `own` outcome, unless the site reports its survivors only under the other one."""
    discharged = [stay for stay in stays if stay.discharged]
    other: Outcome = "icu" if own == "hospital" else "hospital"

    def recorded(outcome: Outcome) -> bool:
        return sum(stay.died.get(outcome) is False for stay in discharged) > _RECORDED * len(discharged)

    return other if recorded(other) and not recorded(own) else own


def last_settled_admission(stays: Collection[FollowedStay], outcome: Outcome, now: int) -> int:
    """The hour of admission up to which stays are settled, in hours since 1970."""
    admitted = np.array([stay.admitted for stay in stays], np.int64)
    waited, ended = np.array([_wait(stay, outcome, now) for stay in stays], np.int64).reshape(-1, 2).T
    # Kaplan–Meier, since the stays that have not ended yet are the long ones.
    hours, which = np.unique(waited, return_inverse=True)
    at_risk = np.bincount(which)[::-1].cumsum()[::-1]
    waiting = np.cumprod(1 - np.bincount(which, ended) / at_risk)
    follow_up = hours[waiting <= STILL_WAITING].min(initial=LONGEST_FOLLOW_UP_HOURS)
    all_ended_until = admitted[ended == 0].min(initial=now + 1) - 1
    return int(max(now - follow_up, all_ended_until))


def _wait(stay: FollowedStay, outcome: Outcome, now: int) -> tuple[int, bool]:
    """The hours that the stay has waited for its outcome, and whether the outcome has come."""
    if outcome == "icu" or not stay.discharged:
        return stay.hours, stay.discharged
    if outcome in stay.died:
        return stay.hospital_outcome_after, True
    return now - stay.admitted, False


RECENT_STAYS = 1000


def _monitored(stays: Sequence[FollowedStay], outcome: Outcome) -> list[FollowedStay]:
    with_risk = [stay for stay in stays if stay.first_day_risk and stay.first_day_risk[1] == outcome]
    return with_risk[-RECENT_STAYS:]


def running_figures(stays: Sequence[FollowedStay], outcome: Outcome) -> dict[str, float]:
    """The metrics of the risks at hour 24 in the latest settled stays. Other outcomes are left out."""
    pairs = [
        (stay.first_day_risk[0], stay.died[outcome])
        for stay in _monitored(stays, outcome)
        if stay.first_day_risk
    ]
    if not pairs:
        return {}
    risk, died = (np.array(column) for column in zip(*pairs, strict=True))
    figures = {
        "monitored_stays": len(pairs),
        "observed_deaths": float(died.sum()),
        "expected_deaths": float(risk.sum()),
        "observed_expected_ratio": float(died.sum() / risk.sum()),
    }
    if min(died.sum(), (~died).sum()) >= FEWEST_DEATHS:
        log_odds = logit(risk)
        figures |= {
            "auroc": concordance(died, risk),
            "calibration_slope": float(fit_logistic(log_odds[None], died).coefficients[0]),
            "calibration_intercept": brentq(lambda shift: (to_risk(log_odds + shift) - died).sum(), -50, 50),
        }
    return figures


class Review(NamedTuple):
    round: Round
    figures: dict[str, float]
    outdated: list[FollowedStay]  # the stays that the caller should delete


def review(
    model: Model,
    origin: Model,
    stays: Collection[FollowedStay],
    now: int,
    contest: Contest,
    may_replace: bool = True,
    monitor_only: bool = False,
) -> Review:
    """Pick the stays that count, play a round on them, and measure. `now` is in hours since 1970."""
    outcome = recorded_outcome(stays, model.outcome)
    until = last_settled_admission(stays, outcome, now)
    settled = sorted(
        (stay for stay in stays if stay.admitted <= until),
        key=lambda stay: (stay.admitted, crc32(stay.stay_id.encode())),
    )
    outdated, settled = settled[:-SETTLED_STAYS_KEPT], settled[-SETTLED_STAYS_KEPT:]
    eligible = [stay for stay in settled if (stay.inputs or stay.first_day_risk) and _in_cohort(stay, model)]
    known = [stay for stay in eligible if stay.discharged and outcome in stay.died]
    if monitor_only and len(monitored := _monitored(known, outcome)) == RECENT_STAYS:
        outdated += [stay for stay in settled if stay.admitted < monitored[0].admitted and not stay.judged]
    if len(known) < COMPLETE * len(eligible):
        verdict = f"only {len(known)} of {len(eligible)} settled stays have their {outcome} outcome"
        return Review(Round(contest, [], verdict), {}, outdated)
    training = [stay for stay in known if stay.inputs]
    if not may_replace:
        result = Round(contest, [], "the model is pinned")
    elif model.predictor.windowed is None:
        result = Round(contest, [], f"a model of kind {model.kind} has no windowed coefficients to refit")
    else:
        result = play_round(model, origin, training, outcome, contest)
    figures = running_figures(known, outcome) | {
        "training_stays": len(training),
        "training_deaths": sum(stay.died[outcome] for stay in training),
    }
    return Review(result, figures, outdated)


def _in_cohort(stay: FollowedStay, model: Model) -> bool:
    return model.cohort == "all" or (stay.septic and (stay.age is None or stay.age >= SEPSIS_COHORT_AGE))
