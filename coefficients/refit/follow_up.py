"""Which outcome a site records, and which of its stays have been followed for long enough to learn from.

Short stays end first, and they differ from the rest. So a stay counts only once nearly all of those
admitted with it have ended too.
"""

from collections.abc import Collection

import numpy as np

from coefficients.model.model import Outcome
from coefficients.refit.stays import FollowedStay

STILL_WAITING = 0.02  # the share of stays that may take longer than the follow-up
LONGEST_FOLLOW_UP = 180 * 24  # hours: no outcome is accepted later
_RECORDED = 0.2


def recorded_outcome(stays: Collection[FollowedStay], own: Outcome) -> Outcome:
    """The model's `own` outcome, unless the site reports its survivors only under the other one."""
    discharged = [stay for stay in stays if stay.discharged]
    other: Outcome = "icu" if own == "hospital" else "hospital"

    def recorded(outcome: Outcome) -> bool:
        return sum(stay.died.get(outcome) is False for stay in discharged) > _RECORDED * len(discharged)

    return other if recorded(other) and not recorded(own) else own


def last_settled_admission(stays: Collection[FollowedStay], outcome: Outcome, now: int) -> int:
    """Stays admitted up to this hour have had the time that nearly all take to reach their outcome."""
    admitted = np.array([stay.admitted for stay in stays], np.int64)
    waited, ended = np.array([_wait(stay, outcome, now) for stay in stays], np.int64).reshape(-1, 2).T
    # Kaplan–Meier, since the stays that have not ended yet are the long ones.
    hours, which = np.unique(waited, return_inverse=True)
    at_risk = np.bincount(which)[::-1].cumsum()[::-1]
    waiting = np.cumprod(1 - np.bincount(which, ended) / at_risk)
    follow_up = hours[waiting <= STILL_WAITING].min(initial=LONGEST_FOLLOW_UP)
    all_ended_until = admitted[ended == 0].min(initial=now + 1) - 1
    return int(max(now - follow_up, all_ended_until))


def _wait(stay: FollowedStay, outcome: Outcome, now: int) -> tuple[int, bool]:
    """The hours that it has waited for its outcome, and whether the wait is over."""
    if outcome == "icu" or not stay.discharged:
        return stay.hours, stay.discharged
    if outcome in stay.died:
        return stay.hospital_outcome_after, True
    return now - stay.admitted, False
