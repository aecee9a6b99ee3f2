import json
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from scorer.alerts.history import KEPT_HOURS, History
from scorer.alerts.rules import alerts_of, current_alert, is_news
from scorer.rows.risk_row import ORGANS, read_row
from scorer.vocabulary.alert_limits import AlertLimits
from tests.scorer.alerts.stays import course, hours_of, random_rows, rows_of

LIMITS = AlertLimits(high_risk=0.3, rise=0.2, sofa_rise=4, hysteresis=0.1, quiet_hours=24)
CRASH = {"respiration": 4}


def sicker(risk):
    """A risk with a cause that gives no SOFA points."""
    return {"risk": risk, "fio2": 21 + 200 * risk}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({0: sicker(0.5)}, [(0, "high_risk", 1)]),
        ({0: {"unmeasured": ["respiration"]}, 30: CRASH | {"unmeasured": []}}, [(30, "sofa_rise", 1)]),
        ({10: {"liver": 2}, 16: {"renal": 2}}, []),
        ({10: {"liver": 2}, 15: {"renal": 2}}, [(15, "sofa_rise", 1)]),
        ({0: {"cns": 2, "liver": 1}, 10: CRASH | {"cns": 0}}, [(10, "sofa_rise", 1)]),
        # Failure on arrival alerts as it would an hour later, with a low risk or with none.
        ({0: CRASH}, [(0, "sofa_rise", 1)]),
        ({0: CRASH | {"cns": 4, "risk": None}}, [(0, "sofa_rise", 2)]),
        # A drug alerts when it starts, and not again when SOFA counts it.
        ({10: {"norepinephrine": 0.5}, 11: {"cardiovascular": 4}}, [(10, "sofa_rise", 1)]),
        # The quiet time hides more of the same, but no further worsening, however slow.
        ({10: CRASH, 12: {"liver": 1}}, [(10, "sofa_rise", 1)]),
        ({10: CRASH, 11: {"cns": 4}}, [(10, "sofa_rise", 1), (11, "sofa_rise", 2)]),
        ({10: CRASH, 12: {"cns": 2}, 30: {"renal": 2}}, [(10, "sofa_rise", 1), (30, "sofa_rise", 1)]),
        ({10: CRASH | sicker(0.15), 12: sicker(0.31)}, [(10, "sofa_rise", 1), (12, "high_risk", 2)]),
        ({10: sicker(0.26), 12: sicker(0.31)}, [(10, "risk_rise", 1)]),
        ({10: sicker(0.7)}, [(10, "risk_rise", 3)]),
        # Hysteresis.
        ({0: sicker(0.31), 30: sicker(0.21), 40: sicker(0.31)}, [(0, "high_risk", 1)]),
        ({0: sicker(0.31), 30: sicker(0.19), 40: sicker(0.31)}, [(0, "high_risk", 1), (40, "high_risk", 1)]),
        # Neither a new model nor the clock alerts, but the next worsening does.
        ({8: {"urine": 900}, 10: {"model": "m2", "risk": 0.6}, 20: sicker(0.62)}, [(20, "high_risk", 1)]),
        ({hour: {"risk": 0.1 + hour / 50} for hour in range(40)}, []),
        ({10: CRASH | {"model": "m2"}}, [(10, "sofa_rise", 1)]),
    ],
)
def test_the_rules(changes, expected):
    alerts = alerts_of(course(60, changes), LIMITS)
    assert [(alert.hour, alert.rule, alert.level) for alert in alerts] == expected


def test_a_rule_that_is_not_listed_raises_nothing():
    hours = course(9, {5: CRASH | sicker(0.5)})
    assert [alert.text for alert in alerts_of(hours, LIMITS)] == [
        "Lungs 4, up from 0; Risk 50%, up by 45 points"
    ]
    assert [alert.rule for alert in alerts_of(hours, replace(LIMITS, rules=("high_risk",)))] == ["high_risk"]
    assert alerts_of(hours, replace(LIMITS, rules=())) == []


def test_the_text_rounds_no_risk_across_the_limit():
    (alert,) = alerts_of(course(1, {0: CRASH | {"risk": 0.298}}), LIMITS)
    assert alert.text == "Lungs 4, newly measured; Risk 29%"


GRAVER = CRASH | {"cns": 4}


def sent_for(*versions):
    """What a sender sends as the stay goes through these (length, changes)."""
    seen = [current_alert(course(*version), LIMITS) for version in versions]
    return [(alert.hour, alert.level) for alert in news_among(seen)]


def news_among(seen):
    return [alert for before, alert in pairwise([None, *seen]) if is_news(alert, before)]


@pytest.mark.parametrize(
    ("versions", "sent"),
    [
        # The open hour alerts at once, and again only if it gets graver.
        ([(41, {}), (41, {40: CRASH}), (41, {40: CRASH | {"liver": 1}}), (42, {40: CRASH})], [(40, 1)]),
        ([(41, {40: CRASH}), (41, {40: GRAVER})], [(40, 1), (40, 2)]),
        ([(41, {40: CRASH}), (41, {38: CRASH})], [(40, 1)]),
        # An alert that was corrected away hides no true one: of the next hour, its own, or an earlier one.
        ([(41, {40: CRASH}), (42, {41: CRASH})], [(40, 1), (41, 1)]),
        ([(41, {40: CRASH}), (41, {}), (41, {40: CRASH})], [(40, 1), (40, 1)]),
        ([(41, {40: CRASH}), (41, {}), (41, {38: CRASH})], [(40, 1), (38, 1)]),
        ([(41, {40: GRAVER}), (41, {40: CRASH}), (41, {40: GRAVER})], [(40, 2), (40, 2)]),
        ([(41, {40: CRASH}), (42, {}), (45, {44: CRASH})], [(40, 1), (44, 1)]),
        # A slow lab alerts. A correction to yesterday does not, nor does it repeat today's alert.
        ([(41, {}), (41, {36: CRASH})], [(36, 1)]),
        ([(41, {}), (41, {20: CRASH | sicker(0.9)})], []),
        ([(41, {40: CRASH}), (41, {20: {"cns": 4}, 40: CRASH})], [(40, 1)]),
        ([(41, {40: CRASH | {"discharged": True}})], []),
    ],
)
def test_a_sender_sends_each_worsening_once(versions, sent):
    assert sent_for(*versions) == sent


@pytest.mark.parametrize("seed", range(10))
def test_a_worse_row_never_alerts_less(seed):
    rng = random.Random(seed)
    rows = random_rows(rng, 120)
    hours, raised = hours_of(rows), 0

    def level(now, hour):
        return sum(alert.level for alert in alerts_of([*hours[:now], hour], LIMITS) if alert.hour == now)

    for now, one in enumerate(rows):
        organ = rng.choice(ORGANS)
        worse = {
            organ: rng.randint(one[organ], 4),
            "unmeasured": [name for name in one["unmeasured"] if name != organ],
            "risk": min(1, one["risk"] + rng.choice([0, 0.05, 0.3])),
            "urine": one["urine"] * rng.choice([1, 0.5]),
        }
        before, after = level(now, hours[now]), level(now, *hours_of([one | worse]))
        assert after >= before
        raised += after > before
    assert raised


@pytest.mark.parametrize("seed", range(6))
def test_a_restart_at_any_hour_gives_the_alerts_of_the_whole_stay(seed):
    rng = random.Random(seed)
    rows = random_rows(rng, 2 * KEPT_HOURS)
    records = [(*read_row(record), record, 0) for record in (json.dumps(one).encode() for one in rows)]
    running, seen = History(), []
    for now, record in enumerate(records):
        running.apply(*record)
        if rng.random() < 0.05:
            restarted = History()
            for again in rng.sample(records[: now + 1], now + 1):
                restarted.apply(*again)
            assert current_alert(restarted.hours(), LIMITS) == current_alert(running.hours(), LIMITS)
            running = restarted
        seen.append(current_alert(running.hours(), LIMITS))
    assert news_among(seen) == alerts_of(hours_of(rows), LIMITS)
    assert len(news_among(seen)) > 4


def test_an_alert_is_current_for_six_hours():
    hours = hours_of(rows_of(20, {10: CRASH}))
    assert [now for now in range(20) if current_alert(hours[: now + 1], LIMITS)] == list(range(10, 16))
