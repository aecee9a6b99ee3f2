"""Trends in risk and SOFA. A first lab result, an expired one or a new model is no change in the patient."""

from collections.abc import Sequence

from scorer.ward.history import Hour
from scorer.ward.views import Change

CHANGE_HOURS = 6
CURVE_HOURS = 24


def _earlier(hours: Sequence[Hour], span: int) -> list[Hour]:
    now = hours[-1]
    return [
        hour for hour in hours[-span - 1 : -1] if hour.hour >= now.hour - span and hour.model == now.model
    ]


def comparable_risks(hours: Sequence[Hour]) -> list[float | None]:
    """The last day's risks by hour. An hour with other measured organs or another model gives None."""
    now = hours[-1]
    unmeasured = [score is None for score in now.subscores]
    risks: list[float | None] = [*[None] * CURVE_HOURS, now.risk]
    for hour in _earlier(hours, CURVE_HOURS):
        if hour.subscores is now.subscores or [score is None for score in hour.subscores] == unmeasured:
            risks[hour.hour - now.hour - 1] = hour.risk
    return risks


def _change_to_show(changes: Sequence[Change], rise: float) -> Change | None:
    """The largest change if it reaches `rise`, or else the first. So a recovery hides no later relapse."""
    if not changes:
        return None
    largest = max(changes, key=lambda change: change.by)
    return largest if largest.by >= rise else changes[0]


def risk_change(risks: Sequence[float | None], rise: float) -> Change | None:
    """The change since the earliest comparable risk within CHANGE_HOURS, unless another one is a rise."""
    if (now := risks[-1]) is None:
        return None
    earlier = ((ago, risks[-ago - 1]) for ago in range(CHANGE_HOURS, 0, -1))
    return _change_to_show(
        [Change(round(now - then, 6), ago) for ago, then in earlier if then is not None], rise
    )


def sofa_change(hours: Sequence[Hour], rise: int) -> Change | None:
    """Like `risk_change`, over the organs measured in both rows. Rows that share most organs go first."""
    now, changes = hours[-1], []
    measured = [(organ, score) for organ, score in enumerate(now.subscores) if score is not None]
    for hour in _earlier(hours, CHANGE_HOURS):
        steps = [score - then for organ, score in measured if (then := hour.subscores[organ]) is not None]
        if steps:
            changes.append((len(steps), Change(sum(steps), now.hour - hour.hour)))
    return _change_to_show([change for _, change in sorted(changes, key=lambda pair: -pair[0])], rise)
