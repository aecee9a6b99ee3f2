"""From a stay's rows to what the ward shows of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from scorer.alerts.history import Hour
from scorer.alerts.rules import current_alert
from scorer.alerts.trends import Trend, trend_of
from scorer.rows.risk_row import EVIDENCE, NOT_COUNTED, ORGANS, RiskRow, counted
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.views import LastMeasured, Organ, Summary

CURVE_HOURS = 24
MOST_URGENT, LEAST_URGENT = 2, -2
# The last window that holds a reading ends 23 to 24 hours after that reading.
_AGE_IN_LAST_WINDOW = 23


def summarise(hours: Sequence[Hour], row: RiskRow, fields: Mapping[str, Any], limits: AlertLimits) -> Summary:
    """What the ward's list shows of a stay. `row` and `fields` are those of the newest hour."""
    trend = Trend(None, None, [], False) if row.discharged else trend_of(hours, limits.rise, limits.sofa_rise)
    alert = current_alert(hours, limits)
    risks = {hour.hour: hour.risk for hour in hours[-CURVE_HOURS - 1 :]}
    organs = {}
    for organ, score in zip(ORGANS, hours[-1].subscores, strict=True):
        expired = organ in (row.expired or ())
        last = _last_measured(hours, organ) if expired else None
        earned = counted(fields, organ)
        by, value = (earned.by, earned.value) if earned else (None, None)
        organs[organ] = Organ(score, _values(fields, organ), expired, last, by, value)
    is_adult = row.cns is not None
    no_organ_measured = is_adult and not row.stale and all(score is None for score in hours[-1].subscores)
    held = [name for name in row.held or () if fields.get(name) is None and row.risk is not None]
    return Summary(
        stay_id=row.stay_id,
        ward=row.ward,
        bed=row.bed,
        test=bool(row.test),
        hour=row.hour,
        window_end=row.window_end,
        revision=max([hour.revision for hour in hours]),
        discharged=bool(row.discharged),
        risk=row.risk,
        risk_of=row.risk_of,
        model=row.model,
        extrapolated=bool(row.extrapolated),
        sofa=row.sofa,
        organs=organs,
        sepsis3=row.sepsis3,
        stale=bool(row.stale),
        no_organ_measured=no_organ_measured,
        held={name: fields.get(f"{name}_held") for name in held},
        overdue=False,
        refused=row.refused or (),
        lapsed=row.lapsed or (),
        not_counted={name: NOT_COUNTED[name] for name in row.not_counted or () if name in NOT_COUNTED},
        cns_carried=bool(row.cns_carried),
        unscored_support=bool(row.unscored_support),
        urgency=_urgency(row, no_organ_measured, alert is not None),
        high=row.risk is not None and row.risk >= limits.high_risk and not row.discharged,
        rising=trend.rising,
        worsened=trend.worsened,
        alerts=[alert] if alert else [],
        risk_change=trend.risk_change,
        sofa_change=trend.sofa_change,
        risk_by_hour=list(map(risks.get, range(row.hour - CURVE_HOURS, row.hour + 1))),
    )


def _urgency(row: RiskRow, no_organ_measured: bool, alerted: bool) -> float:
    """A dead feed may hide the sickest patient, so it comes first. Then alerts; without a risk, last."""
    if no_organ_measured or (row.stale and row.risk is None):
        return MOST_URGENT
    if alerted:  # a patient who crashes from a low risk would otherwise stay below the screen's edge
        return 1 + (row.risk or 0)
    return row.risk if row.risk is not None else (row.sofa or 0) / 100 - 1


def _values(fields: Mapping[str, Any], organ: str) -> dict[str, Any]:
    return {name: fields.get(name) for name in EVIDENCE[organ]}


def _last_measured(hours: Sequence[Hour], organ: str) -> LastMeasured | None:
    at = ORGANS.index(organ)
    for hour in reversed(hours):
        if hour.subscores[at] is not None:
            age = hours[-1].hour - hour.hour + _AGE_IN_LAST_WINDOW
            return LastMeasured(hour.subscores[at], _values(orjson.loads(hour.record), organ), age)
    return None


def by_urgency(stay: Summary) -> tuple[float, str]:
    return -stay.urgency, stay.stay_id
