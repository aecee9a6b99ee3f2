"""One row for each stay. The patients are made up, and admitted at 20 minutes past the hour."""

import numpy as np
import pytest

from tests.windows.building import as_dicts, at, checked, event, file_rows
from windows.plan import Plan
from windows.rules import Rules
from windows.stay_rows import stay_rows

IN = 1 / 3


def stay(*events, leaves=100, plan=None, **admit):
    ends = [event(IN + leaves, "discharge", "alive")] if leaves else []
    accepted, rejects, _ = checked([event(IN, "admit", **admit), *events, *ends])
    assert rejects == []
    (row,) = as_dicts(stay_rows(accepted, plan or Plan()).stays)
    return row


def after(hours, *what, until=None, **more):
    return event(IN + hours, *what, until=None if until is None else IN + until, **more)


@pytest.mark.parametrize(("hours", "points"), [(-0.01, 0), (0, 3), (0.2, 3), (24, 3), (24.01, 0)])
def test_the_first_day_is_the_24_hours_from_admission_with_both_ends(hours, points):
    row = stay(after(5, "platelets", 300), after(hours, "platelets", 45))
    assert (row["sofa_first_day"], row["coagulation_first_day"], row["sofa_max"]) == (points, points, 3)
    assert row["liver_first_day"] is None


def test_the_first_day_starts_early_only_by_rule_and_ends_at_discharge():
    events = after(-6, "platelets", 45), after(1, "gcs", 14), after(9, "bilirubin", 13)
    assert stay(*events, leaves=8)["sofa_first_day"] == 1
    assert stay(*events, leaves=8, plan=Plan(Rules(first_day_from="6-hours-before")))["sofa_first_day"] == 4


def test_urine_scores_only_over_a_whole_first_day():
    urine = [after(hour, "urine", 10) for hour in range(2, 25, 2)]
    assert stay(*urine)["renal_first_day"] == 4
    assert stay(*urine, leaves=8)["renal_first_day"] is None


def test_a_child_and_an_unmeasured_patient_have_no_sofa():
    for events in ([after(0, "age", 9), after(1, "platelets", 45)], [after(1, "norepinephrine", 0.3)]):
        row = stay(*events)
        assert (row["sofa_first_day"], row["sofa_max"], row["sofa_change_48h"]) == (None, None, None)


def test_the_change_over_48_hours_takes_missing_data_for_no_recovery():
    first = after(1, "platelets", 45), after(1, "gcs", 8)
    assert stay(*first, after(30, "gcs", 15))["sofa_change_48h"] == -3
    assert stay(*first, after(30, "bilirubin", 3))["sofa_change_48h"] == 2
    assert stay(*first)["sofa_change_48h"] is None
    assert stay(*first, after(30, "gcs", 15), leaves=47.9)["sofa_change_48h"] is None


def test_the_infection_is_the_one_behind_the_onset():
    harmless = after(1, "culture"), after(2, "antibiotic"), after(0, "platelets", 300)
    later = after(200, "antibiotic"), after(203, "culture"), after(190, "platelets", 300)
    times = ("suspected_infection_time", "antibiotic_time", "culture_time", "sepsis3_onset_time")
    row = stay(*harmless, *later, leaves=300)
    assert [row[name] for name in times] == [at(IN + 1), at(IN + 2), at(IN + 1), None]
    assert (row["sepsis3"], row["septic_shock"]) == (False, False)
    row = stay(*harmless, *later, after(205, "platelets", 45), leaves=300)
    assert [row[name] for name in times] == [at(IN + 200), at(IN + 200), at(IN + 203), at(206)]


@pytest.mark.parametrize(
    ("events", "shock"),
    [
        ([after(5, "lactate", 2.1, "mmol/L"), after(6, "vasopressin", "on", until=9)], True),
        ([after(5, "lactate", 2, "mmol/L"), after(6, "vasopressin", "on", until=9)], False),
        ([after(5, "lactate", 6, "mmol/L"), after(6, "dobutamine", 5, until=9)], False),
        ([after(6, "norepinephrine", 0.2, until=9)], None),
        ([after(90, "lactate", 6, "mmol/L"), after(90, "norepinephrine", 0.2, until=95)], False),
    ],
)
def test_septic_shock_needs_a_vasopressor_and_a_high_lactate_during_the_sepsis(events, shock):
    sepsis = after(1, "culture"), after(2, "antibiotic"), after(3, "platelets", 45)
    assert stay(*sepsis, *events)["septic_shock"] is shock


def test_what_a_source_never_records_is_unknown_and_an_open_stay_has_no_length():
    row = stay(after(5, "map", 60), leaves=None, unrecorded=("ventilation", "culture"))
    unknown = ("ventilation_hours", "sepsis3", "septic_shock", "los_hours", "discharge_time", "outcome")
    assert [row[name] for name in unknown] == [None] * len(unknown)
    assert row["vasopressor_hours"] == 0


def test_hours_of_support_count_each_moment_of_the_stay_once():
    random = np.random.default_rng(0)
    for _ in range(20):
        codes = {"norepinephrine": 0.1, "epinephrine": 0.1, "vasopressin": "on"}
        spans = np.sort(random.choice(np.arange(-10, 60), (3, 2), replace=False))
        events = [after(a, *code, until=b) for code, (a, b) in zip(codes.items(), spans, strict=True)]
        on = {hour for a, b in spans for hour in range(a, b) if 0 <= hour < 40}
        assert stay(*events, leaves=40)["vasopressor_hours"] == len(on)
    changes = {-2: "invasive", 10: "noninvasive", 12.5: "none", 95: "invasive"}
    row = stay(*(after(hour, "ventilation", mode) for hour, mode in changes.items()))
    assert (row["ventilation_hours"], row["invasive_ventilation_hours"], row["los_hours"]) == (17.5, 15, 100)


def test_scores_are_those_of_the_first_day():
    events = [after(20, "gcs", 8), after(20, "respiratory_rate", 30), after(90, "gcs", 15)]
    plan = Plan(scores=("saps2", "qsofa"))
    row = stay(*events, plan=plan)
    hourly = file_rows([event(IN, "admit"), *events], plan)
    assert (row["saps2"], row["qsofa"]) == (hourly["A", 24]["saps2"], 2)
    assert hourly["A", 90]["qsofa"] == 0
