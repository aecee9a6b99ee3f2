"""Trends, in which a first lab result, a lapsed one or a new model must not pass for the patient's change."""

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
    """The last day's risks by hour. A risk rests on all organs, so the same ones must have been measured."""
    now = hours[-1]
    unmeasured = [score is None for score in now.subscores]
    risks: list[float | None] = [*[None] * CURVE_HOURS, now.risk]
    for hour in _earlier(hours, CURVE_HOURS):
        if hour.subscores is now.subscores or [score is None for score in hour.subscores] == unmeasured:
            risks[hour.hour - now.hour - 1] = hour.risk
    return risks


def risk_change(risks: Sequence[float | None]) -> Change | None:
    """Against the earliest of `comparable_risks` within CHANGE_HOURS."""
    now = risks[-1]
    for ago in range(CHANGE_HOURS, 0, -1):
        then = risks[-ago - 1]
        if now is not None and then is not None:
            return Change(round(now - then, 6), ago)
    return None


def sofa_change(hours: Sequence[Hour]) -> Change | None:
    """Against the earliest row within CHANGE_HOURS of those that share the most organs with the newest."""
    now, most, change = hours[-1], 0, None
    measured = [(organ, score) for organ, score in enumerate(now.subscores) if score is not None]
    for hour in _earlier(hours, CHANGE_HOURS):
        steps = [score - then for organ, score in measured if (then := hour.subscores[organ]) is not None]
        if len(steps) > most:
            most, change = len(steps), Change(sum(steps), now.hour - hour.hour)
        if most == len(measured):
            break
    return change
