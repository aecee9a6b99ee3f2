"""The alert rules. The ward page, its gauge, the senders and the back-test all use this one set."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from pydantic import ConfigDict

from scorer.alerts.history import Hour
from scorer.alerts.trends import (
    CHANGE_HOURS,
    Rise,
    is_worse,
    level_risks,
    recent,
    risk_rise,
    sofa_rise,
    worsenings,
)
from scorer.vocabulary.alert_limits import RULES, AlertLimits, Rule

CURRENT_HOURS = 6  # long enough for a slow lab result
_LINKED_HOURS = CURRENT_HOURS + 2  # by then Prometheus has let go of an alert, so its level can be used again


@dataclass(frozen=True)
class Alert:
    """A worsening that someone should hear of. An hour has at most one."""

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    hour: int
    rule: Rule
    """If several rules are met, the first of `sofa_rise`, `risk_rise` and `high_risk`."""
    steps: int
    """The size of the worsening, in whole limits. It is at least 1."""
    level: int
    """`steps`, plus the level of the stay's previous alert if that was under 8 hours before."""
    text: str


def alerts_of(hours: Sequence[Hour], limits: AlertLimits) -> list[Alert]:
    """Every alert of a stay, oldest first. The alert of an hour does not depend on later hours."""
    alerts: list[Alert] = []
    if hours and hours[0].hour == 0:
        hours = [_before_admission(hours[0]), *hours]
    risks = level_risks(hours)
    high, release = limits.high_risk, limits.high_risk - limits.hysteresis
    by_sofa, by_rise, by_high = (rule in limits.rules for rule in RULES)
    told, told_high = 0, False  # the place of the last alert; whether an alert has reported this high risk
    points, last_risk = hours[0].points if hours else (), None
    for now, hour in enumerate(hours):
        risk, risk_before, points_before, points = hour.risk, last_risk, points, hour.points
        if risk is not None:
            last_risk, told_high = risk, told_high and risk >= release
        risk_is_up = risk is not None and (risk_before is None or risk > risk_before)
        if points is points_before and not risk_is_up:
            continue
        since_alert = hour.hour - alerts[-1].hour if alerts else inf
        quiet = since_alert <= limits.quiet_hours
        earlier = (told,) if quiet else recent(hours, now)
        sofa_up = risk_up = None
        if by_sofa and points is not points_before:
            sofa_up = sofa_rise(hours, earlier, now, limits.sofa_rise)
        if by_rise and risk_is_up:
            risk_up = risk_rise(hours, risks, earlier, now, limits.rise)
        is_high = risk is not None and risk >= high
        if not (sofa_up or risk_up):
            if not (by_high and is_high and risk_is_up and not told_high):
                continue
            if risk_before is not None and not _has_worsened(hours, now):
                continue
            if (
                quiet
                and risks[told] is not None
                and not risk_rise(hours, risks, earlier, now, limits.hysteresis)
            ):
                continue
        steps = max(1, _steps(sofa_up, limits.sofa_rise), _steps(risk_up, limits.rise))
        rule: Rule = "sofa_rise" if sofa_up else "risk_rise" if risk_up else "high_risk"
        level = steps + (alerts[-1].level if since_alert < _LINKED_HOURS else 0)
        alerts.append(Alert(hour.hour, rule, steps, level, _text(hours, earlier, now, risk_up, high)))
        told, told_high = now, told_high or is_high
    return alerts


def _before_admission(first: Hour) -> Hour:
    """A row with nothing measured. It lies so far back that only the first row is compared with it."""
    nothing = (None,) * len(first.points)
    return first._replace(hour=-CHANGE_HOURS, risk=None, subscores=nothing, points=nothing, inputs=())


def _has_worsened(hours: Sequence[Hour], now: int) -> bool:
    """Under a new model, what happened before it came is not the cause of a high risk."""
    hour = hours[now]
    earlier = {now - 1, *(at for at in recent(hours, now) if hours[at].model == hour.model)}
    return any(is_worse(hours[at], hour) for at in earlier)


def _steps(rise: Rise | None, limit: float) -> int:
    return int(rise.by / limit + 1e-6) if rise else 0


def _text(hours: Sequence[Hour], earlier: Sequence[int], now: int, risk_up: Rise | None, high: float) -> str:
    gained = sofa_rise(hours, earlier, now, 1)
    parts = [organ.text for organ in worsenings(hours, gained.since, now)] if gained else []
    if (risk := hours[now].risk) is not None:
        percent = round(risk * 100)
        percent += (risk >= high) - (percent / 100 >= high)  # as on the page, never across the limit
        parts.append(f"Risk {percent}%" + (f", up by {risk_up.by * 100:.0f} points" if risk_up else ""))
    return "; ".join(parts)


def current_alert(hours: Sequence[Hour], limits: AlertLimits) -> Alert | None:
    """The newest alert, if it is of the last CURRENT_HOURS and the patient is still in the unit."""
    if not hours or hours[-1].discharged:
        return None
    alerts = alerts_of(hours, limits)
    return alerts[-1] if alerts and alerts[-1].hour > hours[-1].hour - CURRENT_HOURS else None


def is_news(alert: Alert | None, before: Alert | None) -> bool:
    """Whether a sender should send a stay's current alert, given the current alert at its last look.

    A revision may move an alert to an earlier hour, lower it or change its rule, which is no news. The last
    alert that was sent would be the wrong measure: if it was corrected away, it would hide a true one.
    """
    if alert is None or before is None:
        return alert is not None
    return alert.level > before.level or alert.hour > before.hour
