from math import exp, log

import pytest

from tests.windows.scores.bedside import charted, scored, stay_rows
from tests.windows.scores.crowding import reading

# A gradient of 400: 713 x 0.8 - 40 / 0.8 - 120.4.
OF_THE_STAY = {"age": 60, "respiratory_rate": [20, 22], "inr": [1.1, 1.5], "rdw": [15, 17]}
GAS = {"fio2": 80, "paco2": 40, "pao2": 120.4}
OF_VENTILATION = {"temperature": [36, 38], "lactate": [1, 3], "bun": [25, 40], "wbc": [11, 20]}


def gas(hours, ratio):
    return charted(hours, fio2=50, pao2=ratio / 2)


def tube(start, end):
    return reading(start, "ventilation", "invasive", until=end)


def test_a_typical_patient_has_a_linear_predictor_and_no_probability():
    row = scored("ards", tube(0, 99), **OF_THE_STAY, **GAS, **OF_VENTILATION)
    assert 1 / (1 + exp(-row.pop("value"))) == pytest.approx(0.219, abs=5e-4)
    assert row == {"missing": [], "complete": True, "severity": "moderate", "cohort": False}


def test_each_input_comes_from_its_own_window():
    events = [*charted(**OF_THE_STAY, **GAS, lactate=15, temperature=41), tube(30.5, 200), *gas(31, 250)]
    events += [*charted(54.5, **OF_VENTILATION, inr=9), *charted(54.6, lactate=20)]
    rows = stay_rows("ards", *events, until=300)
    typical = scored("ards", tube(0, 99), **OF_THE_STAY, **GAS, **OF_VENTILATION)["value"]
    assert rows[30]["value"] is None
    assert (rows[54]["complete"], rows[54]["missing"]) == (False, ["temperature", "lactate", "bun", "wbc"])
    assert (rows[55]["complete"], rows[55]["value"], rows[300]["value"]) == (True, typical, typical)
    assert [rows[hour]["cohort"] for hour in (78, 79, 300)] == [False, True, True]


@pytest.mark.parametrize(
    "events",
    [
        gas(1, 80),
        [*gas(1, 80), reading(0, "ventilation", "noninvasive")],
        [*gas(1, 301), tube(0, 99)],
        [*gas(1, 80), tube(0, 99), reading(0, "peep", 4)],
        [*gas(48.1, 80), tube(0, 99)],
        [*gas(1, 80), tube(0, 47), tube(50, 99)],
    ],
    ids=["unventilated", "by mask", "well oxygenated", "low PEEP", "too late", "extubated early"],
)
def test_it_is_null_outside_its_cohort(events):
    assert set(stay_rows("ards", *charted(**OF_THE_STAY), *events, until=99)[99].values()) == {None}


def test_severity_is_the_worst_of_the_first_48_hours():
    events = [*charted(**OF_THE_STAY), tube(-5, 99), *gas(1, 300), *gas(2, 200), *gas(3, 290), *gas(49, 50)]
    severities = [stay_rows("ards", *events, until=50)[hour]["severity"] for hour in (0, 1, 2, 3, 50)]
    assert severities == [None, "mild", "moderate", "moderate", "moderate"]
    assert stay_rows("ards", *events, *gas(48, 100), until=50)[50]["severity"] == "severe"


def test_a_missing_input_counts_as_normal_but_age_has_no_normal():
    whole = scored("ards", tube(0, 99), **OF_THE_STAY, **GAS, **OF_VENTILATION)
    without = scored("ards", tube(0, 99), **OF_THE_STAY, **GAS, **OF_VENTILATION | {"lactate": []})
    assert whole["value"] - without["value"] == pytest.approx((3 - 1) * log(1.15), abs=2e-6)
    ageless = scored("ards", tube(0, 99), **OF_THE_STAY | {"age": []}, **GAS, **OF_VENTILATION)
    assert (without["missing"], ageless["missing"], ageless["value"]) == (["lactate"], ["age"], None)


@pytest.mark.parametrize(
    ("age", "ratio", "plateau", "points"),
    [(46.9, 158.5, 26.5, 3), (47, 158, 27, 6), (66, 105, 30, 6), (66.5, 104.5, 30.5, 9)],
)
def test_apps_takes_the_values_a_day_after_onset(age, ratio, plateau, points):
    events = [*charted(age=age), tube(0, 99), *gas(5, 400), *gas(10.5, 60), *gas(34, ratio), *gas(35, 400)]
    rows = stay_rows("apps", *events, reading(34.5, "plateau_pressure", plateau), until=60)
    assert rows[10]["value"] is None
    assert (rows[34]["complete"], rows[34]["missing"]) == (False, ["plateau_pressure"])
    assert rows[35] == rows[60] == {"value": points, "missing": [], "complete": True}
