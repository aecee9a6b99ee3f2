"""One round of the live refit: fit a candidate, try it on recent stays, and decide whether it takes over.

Each settled stay is used as evidence once, before any candidate is fitted on it. The evidence is the log
loss that the current candidate saves on that stay. If the model in service is right, the exponential of the
summed evidence is a supermartingale, so it ever reaches 1/α with a chance of at most α (Ville's inequality).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from coefficients.fitting.newton import log_losses
from coefficients.fitting.windowed import FEWEST_DEATHS
from coefficients.model.model import LIVE_DATA, DataSummary, Model, Outcome
from coefficients.model.split import Split
from coefficients.refit.refit import refit
from coefficients.refit.stays import FollowedStay, row_weights, to_cases
from coefficients.statistics.discrimination import auroc, compare_aurocs
from coefficients.statistics.sample import Outcomes

DEATHS_TO_FIT = 200  # with these, the mean risk is known to about ±7%; log loss is slow to show such an error
DEATHS_TO_TEST = 30
ALPHA = 0.05  # the chance that a model which is right is ever replaced
LEAST_AUROC = 0.55  # the lower end of a candidate's 95% interval must reach this
_DEATHS_TO_RANK = 100
_GIVE_UP = -3.0


@dataclass(frozen=True)
class Contest:
    """The evidence so far that a refit would beat the model in service."""

    incumbent: str = ""
    outcome: Outcome = "icu"
    evidence: float = 0.0  # log loss saved, in nats
    attempt: int = (
        1  # below `_GIVE_UP` the evidence starts again at 0, so that it does not hide a later drift
    )

    @property
    def margin(self) -> float:
        """The evidence that a promotion needs. Attempt k gets 1/(k(k+1)) of `ALPHA`, and these sum to 1."""
        return math.log(self.attempt * (self.attempt + 1) / ALPHA)


class Round(NamedTuple):
    """The result of one round. `winner` is the candidate, if it has earned promotion."""

    contest: Contest
    judged: Sequence[FollowedStay]  # the stays that this round used as evidence
    verdict: str | None  # the reason for the result, in words; None if no stay was new
    winner: Model | None = None
    unfinished: bool = False  # more stays wait for a round


def play_round(
    model: Model, origin: Model, stays: Sequence[FollowedStay], outcome: Outcome, contest: Contest
) -> Round:
    """Fit a candidate, and compare it with `model`, which is in service.

    `stays` are settled, have the `outcome`, and are sorted by admission.
    The candidate shrinks toward `origin`, the model from which the live refits began.
    Shrinking toward an earlier refit would count that refit's stays twice, and so keep their noise.
    """
    if (contest.incumbent, contest.outcome) != (model.version, outcome):
        contest = Contest(model.version, outcome)
    # A backlog is split into rounds of 30 deaths and 30 survivors, as if it had arrived bit by bit.
    waiting = [stay for stay in stays if not stay.judged]
    if not waiting:
        return Round(contest, [], None)
    new = _up_to(DEATHS_TO_TEST, waiting, outcome)
    unfinished = len(new) < len(waiting)
    earlier = [stay for stay in stays if stay.judged]

    fresh, unseen = _new_to(model, new), _new_to(model, earlier[::-1])
    test = max(fresh, _up_to(DEATHS_TO_TEST, fresh + unseen, outcome), key=len)
    held_back = {stay.patient_id for stay in test}
    training = [stay for stay in earlier if stay.patient_id not in held_back]
    for part, needed, purpose in ((training, DEATHS_TO_FIT, "fit"), (test, DEATHS_TO_TEST, "test")):
        deaths = _deaths(part, outcome)
        if min(deaths, len(part) - deaths) < needed:
            verdict = (
                f"{deaths} deaths in {len(part)} stays to {purpose} on; it takes {needed} of each outcome"
            )
            return Round(contest, new, verdict, unfinished=unfinished)

    candidate = _candidate(origin, training, outcome).changed(parent=model.version)
    cases = to_cases(test, model.inputs, outcome)
    old_log_odds, new_log_odds = model.log_odds(cases.columns), candidate.log_odds(cases.columns)
    saved = row_weights(cases.hour) * (
        log_losses(old_log_odds, cases.died) - log_losses(new_log_odds, cases.died)
    )
    contest = replace(contest, evidence=contest.evidence + float(saved[cases.stay < len(fresh)].sum()))
    if contest.evidence < _GIVE_UP:
        contest = replace(contest, evidence=0.0, attempt=contest.attempt + 1)

    outcomes = Outcomes.of(cases.died > 0, cases.stay)
    if unfinished:
        objection = "more stays wait to be judged"
    elif contest.evidence < contest.margin:
        objection = f"the log loss saved is {contest.evidence:.1f}; it takes {contest.margin:.1f}"
    elif saved.sum() <= 0:
        objection = "the candidate's log loss on recent stays is no lower"
    elif not _discriminates(candidate, _up_to(_DEATHS_TO_RANK, [*earlier, *new][::-1], outcome)):
        objection = "the candidate cannot tell recent deaths from survivors: check the outcomes' feed"
    elif compare_aurocs(outcomes, new_log_odds, old_log_odds).difference.high < 0:
        objection = "the candidate ranks recent stays worse"
    else:
        verdict = f"the log loss saved is {contest.evidence:.1f}, past the margin of {contest.margin:.1f}"
        return Round(Contest(candidate.version, outcome), new, verdict, candidate)
    return Round(contest, new, objection, unfinished=unfinished)


def _new_to(model: Model, stays: Sequence[FollowedStay]) -> list[FollowedStay]:
    """The stays of patients that neither the model nor its ancestors learned from on the stream."""
    seen = (model.split or Split()).learned_live(stay.patient_id for stay in stays)
    return list(compress(stays, ~seen))


def _discriminates(model: Model, stays: Sequence[FollowedStay]) -> bool:
    """If a feed mixes up the outcomes, a model that gives everyone one risk wins by log loss. Refuse it."""
    cases = to_cases(stays, model.inputs, model.outcome)
    return auroc(Outcomes.of(cases.died > 0, cases.stay), model.log_odds(cases.columns)).low >= LEAST_AUROC


def _deaths(stays: Sequence[FollowedStay], outcome: Outcome) -> int:
    return sum(stay.died[outcome] for stay in stays)


def _up_to(count: int, stays: Sequence[FollowedStay], outcome: Outcome) -> list[FollowedStay]:
    """The first stays that hold `count` deaths and `count` survivors, or all if there are too few."""
    deaths = np.cumsum([0, *(stay.died[outcome] for stay in stays)])
    return list(stays[: int(np.searchsorted(np.minimum(deaths, np.arange(len(deaths)) - deaths), count))])


def _candidate(model: Model, stays: Sequence[FollowedStay], outcome: Outcome) -> Model:
    death_hours = sorted(max(stay.inputs) for stay in stays if stay.died[outcome])
    summary = DataSummary(name=LIVE_DATA, outcome=outcome, stays=len(stays), deaths=len(death_hours))
    listed = Split.of_live(
        (stay.stay_id for stay in stays),
        (stay.patient_id for stay in stays),
        np.array([stay.age for stay in stays], float),
    )
    return model.changed(
        predictor=refit(model, to_cases(stays, model.inputs, outcome)),
        recalibration=None,
        outcome=outcome,
        data=[*(data for data in model.data if data.name != LIVE_DATA), summary],
        supported_until=max(model.supported_until or 0, death_hours[-FEWEST_DEATHS]),
        split=model.split_with(listed),
    )
