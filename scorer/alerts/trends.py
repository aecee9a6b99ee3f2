"""How a patient has changed. New evidence of failure is a worsening, and missing evidence is no recovery.

Each function takes a stay's hours, oldest first. A place is an index into them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan

from pydantic import ConfigDict

from scorer.alerts.history import Hour
from scorer.rows.risk_row import ORGANS

CHANGE_HOURS = 6
_REMEMBERED_HOURS = 12  # so a daily lab that comes a few hours late is not new evidence
_REAL_CHANGE = 0.1  # of an input; 24-hour urine, for one, moves a little at every hour
_BEYOND_THE_CLOCK = 2.5  # an odds ratio; 6 hours alone moved the starter's by at most 1.7 in the open data
_STEADY_RISK = 0.01
_ORGAN_NAMES = dict(
    zip(ORGANS, ("Lungs", "Clotting", "Liver", "Circulation", "Brain", "Kidneys"), strict=True)
)


@dataclass
class Change:
    """The newest row against the one `hours` earlier. A `by` of 0 means steady."""

    by: float
    hours: int
    new_model: bool = False  # `by` leaves out the new model's step, so it does not lead back to a real risk


@dataclass
class Worsening:
    """An organ that has gained points."""

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    organ: str
    score: int
    """A drug counts here from its first minute, and in SOFA after an hour."""
    was: int | None
    """Null if the organ is newly measured."""
    text: str


@dataclass
class Rise:
    """A worsening since the hour at the place `since`."""

    by: float
    since: int


def recent(hours: Sequence[Hour], now: int) -> range:
    """The places of the CHANGE_HOURS before the place `now`."""
    first, earliest = max(0, now - CHANGE_HOURS), hours[now].hour - CHANGE_HOURS
    while hours[first].hour < earliest:
        first += 1
    return range(first, now)


def is_worse(then: Hour, now: Hour) -> bool:
    """Whether an organ or an input is worse, or newly measured. If not, only the clock moved the risk."""
    before, after = then.risk or 0, now.risk or 0
    comparable = (
        then.risk is not None and then.model == now.model and abs(now.hour - then.hour) <= CHANGE_HOURS
    )
    if comparable and after * (1 - before) > _BEYOND_THE_CLOCK * before * (1 - after):
        return True  # whatever the cause
    return any((new or 0) > (old or 0) for old, new in zip(then.points, now.points, strict=True)) or any(
        new > old + _REAL_CHANGE * abs(old) or (isnan(old) and not isnan(new))
        for old, new in zip(then.inputs, now.inputs, strict=False)  # a new model may have other inputs
    )


def _lost_evidence(then: Hour, now: Hour) -> bool:
    return (
        now.lapsed > then.lapsed
        or any(new is None and old is not None for old, new in zip(then.points, now.points, strict=True))
        or any(isnan(new) and not isnan(old) for old, new in zip(then.inputs, now.inputs, strict=False))
    )


def level_risks(hours: Sequence[Hour]) -> list[float | None]:
    """The risks, less the step at each change of model. Only their differences have a meaning."""
    risks = [hour.risk for hour in hours]
    if len({hour.model for hour in hours}) > 1:
        steps, last_risk, last_model = 0.0, None, None
        for at, hour in enumerate(hours):
            if hour.risk is not None:
                if last_risk is not None and hour.model != last_model:
                    steps += hour.risk - last_risk
                risks[at], last_risk, last_model = hour.risk - steps, hour.risk, hour.model
    return risks


def risk_rise(
    hours: Sequence[Hour], risks: Sequence[float | None], earlier: Iterable[int], now: int, least: float
) -> Rise | None:
    """The largest rise of at least `least` since an `earlier` place. `risks` are the `level_risks`."""
    found, risk = None, risks[now]
    if risk is not None:
        least -= 1e-9
        for since in earlier:
            if (
                (then := risks[since]) is not None
                and risk - then >= least
                and is_worse(hours[since], hours[now])
            ):
                found, least = Rise(round(risk - then, 6), since), risk - then + 1e-9
    return found


def _points_at(hours: Sequence[Hour], at: int, organ: int) -> int | None:
    earliest = hours[at].hour - _REMEMBERED_HOURS
    while at >= 0 and hours[at].hour >= earliest:
        if (points := hours[at].points[organ]) is not None:
            return points
        at -= 1
    return None


def _gains(hours: Sequence[Hour], since: int, now: int) -> list[tuple[int, int, int | None]]:
    """Each organ that has gained points, with its points now and then."""
    pairs = enumerate(zip(hours[since].points, hours[now].points, strict=True))
    changed = [
        (organ, new, _points_at(hours, since, organ)) for organ, (old, new) in pairs if new and new != old
    ]
    return [(organ, new, old) for organ, new, old in changed if new > (old or 0)]


def sofa_rise(hours: Sequence[Hour], earlier: Iterable[int], now: int, least: int) -> Rise | None:
    """The most points gained since an `earlier` place. An organ that recovers hides none that fails."""
    found, compared = None, hours[now].points
    for since in earlier:
        if hours[since].points is not compared or None in compared:
            compared = hours[since].points
            if (gained := sum([new - (old or 0) for _, new, old in _gains(hours, since, now)])) >= least:
                found, least = Rise(gained, since), gained + 1
    return found


def worsenings(hours: Sequence[Hour], since: int, now: int) -> list[Worsening]:
    """The organs that have gained points, the worst first."""
    named = []
    for organ, new, old in sorted(_gains(hours, since, now), key=lambda gain: -gain[1]):
        by_dose = "" if new == hours[now].subscores[organ] else " by the dose"
        course = "newly measured" if old is None else f"up from {old}"
        text = f"{_ORGAN_NAMES[ORGANS[organ]]} {new}{by_dose}, {course}"
        named.append(Worsening(ORGANS[organ], new, old, text))
    return named


@dataclass
class Trend:
    """The newest hour against the CHANGE_HOURS before it. A change is None if nothing can be claimed."""

    risk_change: Change | None
    sofa_change: Change | None
    worsened: list[Worsening]
    rising: bool


def trend_of(hours: Sequence[Hour], rise: float, sofa_points: int) -> Trend:
    """`rise` and `sofa_points` are the limits from which the stay is rising."""
    hours = hours[-CHANGE_HOURS - _REMEMBERED_HOURS - 1 :]
    now = len(hours) - 1
    earlier, risks = recent(hours, now), level_risks(hours)
    risk_up, sofa_up = risk_rise(hours, risks, earlier, now, rise), sofa_rise(hours, earlier, now, 1)
    # A rise is measured from the lowest point, so that a recovery hides no later relapse.
    risk_since = risk_up.since if risk_up else next((at for at in earlier if risks[at] is not None), None)
    scored = (at for at in earlier if hours[at].subscores.count(None) < len(ORGANS))
    sofa_since = sofa_up.since if sofa_up else next(scored, None)
    return Trend(
        None if risk_since is None else _risk_change(hours, risks, risk_since),
        None if sofa_since is None else _sofa_change(hours[sofa_since], hours[now], bool(sofa_up)),
        worsenings(hours, sofa_up.since, now) if sofa_up else [],
        bool(risk_up or (sofa_up and sofa_up.by >= sofa_points)),
    )


def _risk_change(hours: Sequence[Hour], risks: Sequence[float | None], since: int) -> Change | None:
    then, now, old, new = hours[since], hours[-1], risks[since], risks[-1]
    if old is None or new is None or then.risk is None or now.risk is None:
        return None
    by = round(new - old, 6)
    if by >= _STEADY_RISK:
        holds = is_worse(then, now)
    elif by <= -_STEADY_RISK:
        holds = is_worse(now, then) and not _lost_evidence(then, now)
    else:
        holds = abs(now.risk - then.risk) < _STEADY_RISK and not _lost_evidence(then, now)
    return Change(by, now.hour - then.hour, now.model != then.model) if holds else None


def _sofa_change(then: Hour, now: Hour, worsened: bool) -> Change | None:
    pairs = list(zip(then.subscores, now.subscores, strict=True))
    by = sum([(new or 0) - (old or 0) for old, new in pairs])
    same_evidence = now.lapsed <= then.lapsed and not any(old and new is None for old, new in pairs)
    measured = now.subscores.count(None) < len(ORGANS)
    holds = worsened if by > 0 else measured and same_evidence and not (worsened and by == 0)
    return Change(by, now.hour - then.hour) if holds else None
