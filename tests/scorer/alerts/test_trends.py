import random

import pytest

from scorer.alerts.trends import Change, trend_of
from tests.scorer.alerts.stays import course, hours_of, random_rows
from tests.scorer.ward.building import row, silent

NO_LIVER = {"unmeasured": ["liver"], "bilirubin": None}


def trend(hours):
    return trend_of(hours, 0.1, 2)


@pytest.mark.parametrize(
    ("earlier", "now", "risk_by", "sofa_by", "rising", "named"),
    [
        ({}, {}, 0, 0, False, []),
        ({}, {"risk": 0.15}, 0.1, 0, True, []),
        ({}, {"risk": 0.149}, 0.099, 0, False, []),
        ({"liver": 3, "risk": 0.3}, {"liver": 1}, -0.25, -2, False, []),
        (NO_LIVER, {"liver": 4, "risk": 0.6}, 0.55, 4, True, ["Liver 4, newly measured"]),
        # Lost evidence is no recovery, and hides no other organ.
        ({"liver": 4, "risk": 0.6}, NO_LIVER, None, None, False, []),
        ({"liver": 4}, NO_LIVER | {"renal": 2}, None, None, True, ["Kidneys 2, up from 0"]),
        ({"cardiovascular": 4, "risk": 0.3}, {"lapsed": ["norepinephrine"]}, None, None, False, []),
        ({"cns": 2}, {"liver": 2}, 0, None, True, ["Liver 2, up from 0"]),
        # A new model and the clock move the risk, but not the patient.
        ({}, {"model": "m2", "risk": 0.6, "renal": 2}, None, 2, True, ["Kidneys 2, up from 0"]),
        ({"risk": 0.4}, {"risk": 0.52, "urine": 1750}, None, 0, False, []),
        ({"risk": 0.52}, {"risk": 0.4}, None, 0, False, []),
        ({"risk": 0.4}, {"risk": 0.52, "urine": 900}, 0.12, 0, True, []),
        ({"risk": 0.4, "lactate_max": 2}, {"risk": 0.52, "lactate_max": 5}, 0.12, 0, True, []),
        ({}, {"norepinephrine": 0.5}, 0, None, True, ["Circulation 4 by the dose, up from 0"]),
    ],
)
def test_the_rule_is_one_sided(earlier, now, risk_by, sofa_by, rising, named):
    found = trend(hours_of([row(hour=0, **earlier), row(hour=3, **now)]))
    changes = [None if by is None else Change(by, 3) for by in (risk_by, sofa_by)]
    assert [found.risk_change, found.sofa_change] == changes
    assert (found.rising, [organ.text for organ in found.worsened]) == (rising, named)


@pytest.mark.parametrize("then", [{"unmeasured": [], "bilirubin": 0.6}, {"model": "m2", "risk": 0.5}])
def test_a_rise_keeps_its_mark_through_a_normal_result_and_a_new_model(then):
    found = trend(course(5, {0: NO_LIVER | {"risk": 0.18}, 2: {"risk": 0.65, "fio2": 80}, 4: then}))
    assert (found.rising, found.risk_change) == (True, Change(0.47, 4, "model" in then))


def test_a_relapse_counts_from_the_lowest_of_six_hours():
    changes = {0: {"risk": 0.01}, 1: {"risk": 0.4, "renal": 4}, 4: {"risk": 0.2, "renal": 1}}
    found = trend(course(8, changes | {7: {"risk": 0.35, "renal": 3}}))
    assert (found.risk_change, found.sofa_change) == (Change(0.15, 3), Change(2, 3))


@pytest.mark.parametrize(("gap", "rising"), [(2, False), (30, True)])
def test_a_daily_lab_that_comes_late_is_no_new_failure(gap, rising):
    found = trend(course(11 + gap, {0: {"liver": 3}, 10: NO_LIVER, 10 + gap: {"unmeasured": []}}))
    assert found.rising == rising


def test_no_data_is_not_steady():
    found = trend(hours_of([row(), silent(hour=1)]))
    assert (found.risk_change, found.sofa_change) == (None, None)


@pytest.mark.parametrize("seed", range(5))
def test_steady_never_stands_over_a_total_that_moved(seed):
    hours, steady = hours_of(random_rows(random.Random(seed), 150)), 0
    totals = [sum(filter(None, hour.subscores)) for hour in hours]
    for now in range(len(hours)):
        found = trend(hours[: now + 1])
        if change := found.sofa_change:
            assert totals[now] - totals[now - change.hours] == change.by
            steady += change.by == 0
        if (change := found.risk_change) and abs(change.by) < 0.01:
            assert abs(hours[now].risk - hours[now - change.hours].risk) < 0.01
    assert steady
