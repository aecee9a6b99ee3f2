"""Worked cases for each clinical rule, at the edges of its time limits."""

import pytest

from tests.windows.building import at, checked, event, file_rows, row_at
from windows.engine import within_limits
from windows.plan import Plan, inputs_changed
from windows.rules import Rules

SECOND, MINUTE = 1 / 3600, 1 / 60
MIMIC_CODE = Plan(Rules.parse("mimic-code"))


def gcs(hours, eye, verbal, motor):
    return [
        event(hours, "gcs_eye", eye),
        event(hours, "gcs_verbal", verbal),
        event(hours, "gcs_motor", motor),
    ]


def test_a_window_is_open_on_the_left():
    assert row_at(25, event(1, "map", 50))["map"] is None
    assert row_at(25, event(1 + SECOND, "map", 50))["map"] == 50
    assert row_at(25, event(25, "map", 50))["map"] == 50
    assert row_at(25, event(25 + SECOND, "map", 50))["map"] is None


def test_hours_run_from_admission_to_discharge():
    rows = file_rows(
        [event(-3, "map", 60), event(0.5, "admit"), event(3.2, "discharge", "dead"), event(9, "map", 80)]
    )
    assert [(row["window_end"], row["map"], row["outcome"]) for row in rows.values()] == [
        *((at(hour), 60, None) for hour in (1, 2, 3)),
        (at(4), 60, "dead"),
    ]
    assert rows["A", 3]["discharge_time"] == at(3.2)


def test_silence_is_stale_then_null_and_a_failing_organ_expires():
    rows = file_rows([event(0, "admit"), event(1, "platelets", 40), event(1, "map", 80), event(26, "tick")])
    assert [rows["A", hour]["stale"] for hour in (0, 1, 4, 5)] == [True, False, False, True]
    assert [rows["A", hour]["sofa"] for hour in (0, 24, 25)] == [None, 3, None]
    assert [rows["A", hour]["expired"] for hour in (24, 25, 26)] == [[], ["coagulation"], ["coagulation"]]


def test_a_flushed_line_does_not_set_the_minimum_but_one_charted_reading_does():
    line = [event(1 + minute * MINUTE, "map", value) for minute, value in enumerate([80, 25, 82, 79, 81], 1)]
    assert row_at(2, *line)["map"] == 80
    assert row_at(2, *line, event(1.5, "map", 55))["map"] == 55
    assert row_at(2, event(1 + SECOND, "map", 30), event(1 + MINUTE, "map", 75))["map"] == 75


def test_retracting_a_minutes_last_reading_brings_back_the_one_before():
    last = event(1 + 2 * SECOND, "map", 90, id="m")
    assert row_at(2, event(1 + SECOND, "map", 60), last, {**last, "retract": True})["map"] == 60


@pytest.mark.parametrize(
    ("support", "age", "ratio"),
    [("none", 4, 168), ("none", 4 + SECOND, None), ("invasive", 24, 168), ("invasive", 24 + SECOND, None)],
)
def test_how_long_an_fio2_holds(support, age, ratio):
    events = event(0, "ventilation", support), event(30 - age, "fio2", 50), event(30, "pao2", 84)
    assert row_at(30, *events)["pf_ratio"] == ratio
    assert row_at(30, *events, plan=MIMIC_CODE)["pf_ratio"] == (168 if age == 4 else None)


@pytest.mark.parametrize(
    ("changes", "points"),
    [
        ({0: 0.3, 60: 0}, 4),
        ({0: 0.3, 59.9: 0}, 0),
        ({0: 0.3, 59: 0.05, 90: 0}, 3),
        ({0: 0.3, 30: 0, 35: 0.05, 60: 0}, 3),
        ({0: 0.3, 30: 0, 35.1: 0.05, 90: 0}, 0),
    ],
)
def test_a_drug_counts_after_an_hour_but_its_dose_at_once(changes, points):
    events = [event(1 + minute * MINUTE, "norepinephrine", rate) for minute, rate in changes.items()]
    row = row_at(4, *events)
    assert (row["cardiovascular"], row["norepinephrine"]) == (points, 0.3)
    assert row_at(4, *events, plan=MIMIC_CODE)["cardiovascular"] == 4


def test_a_rate_per_patient_is_unknown_until_there_is_a_weight():
    events = event(1, "norepinephrine", 0.96, "mg/h"), event(4, "weight", 80)
    assert [row_at(hour, *events)["norepinephrine"] for hour in (3, 4)] == [None, 0.2]
    assert [row_at(hour, *events)["cardiovascular"] for hour in (3, 4)] == [3, 4]


def test_of_simultaneous_settings_the_highest_holds_and_the_others_outlast_it():
    events = event(1, "dopamine", 10, until=2), event(1, "dopamine", 4)
    assert [row_at(hour, *events)["dopamine"] for hour in (25, 26)] == [10, 4]


def test_gcs_parts_hold_for_six_hours():
    assert row_at(30, event(2, "gcs_motor", 1), event(8, "gcs_eye", 3))["gcs"] == 9
    assert row_at(30, event(2, "gcs_motor", 1), event(8 + SECOND, "gcs_eye", 3))["gcs"] == 14
    assert row_at(2, *gcs(1, 1, 1, 1), event(1, "gcs", 12))["gcs"] == 12
    assert row_at(2, *gcs(1, 1, "intubated", 1), event(1, "gcs", 12))["gcs"] == 3


@pytest.mark.parametrize("others", [[], [event(0, "vasopressin", "on", stay="B", until=1)]])
def test_an_on_outlasts_a_rate_of_the_same_time_whatever_other_stays_have(others):
    both = event(1, "vasopressin", "running"), event(1, "vasopressin", "on")
    assert row_at(60, *both, *others)["unscored_support"]
    assert not row_at(60, both[0], *others)["unscored_support"]


def test_an_intubated_gcs_carries_until_sedation_has_been_off_for_a_day():
    def scored(*events, plan=None):
        row = row_at(60, *gcs(1, 3, 4, 6), *events, plan=plan)
        return row["gcs"], row["cns"], row["cns_carried"]

    tube = gcs(50, 1, "intubated", 4)
    assert scored(*tube) == (6, 1, True)
    assert scored(*tube, event(2, "sedation", "on"), event(26 + SECOND, "sedation", "off")) == (6, 1, True)
    assert scored(*tube, event(2, "sedation", "on"), event(26, "sedation", "off")) == (6, 3, False)
    assert scored(*gcs(50, 4, "intubated", 6)) == (11, 0, False)
    assert scored(*tube, plan=MIMIC_CODE) == (6, 0, False)


def test_with_no_earlier_gcs_a_tube_hides_only_speech_once_an_anaesthetic_has_cleared():
    def scored(*events, plan=None):
        row = row_at(27, *events, plan=plan)
        return row["gcs"], row["cns_value"], row["cns"], row["not_counted"]

    coma, nine_t = gcs(24, 1, "intubated", 1), [event(24, "gcs", 9), event(24, "gcs_verbal", "intubated")]
    assert scored(*gcs(23.9, 1, "intubated", 1)) == (3, None, 0, ["gcs"])
    assert scored(*coma) == (3, 7, 3, ["gcs"])
    assert scored(*nine_t) == (9, 13, 1, ["gcs"])
    assert scored(*coma, event(23, "sedation", "on")) == (3, None, 0, ["gcs"])
    assert scored(*coma, plan=MIMIC_CODE) == (3, 15, 0, ["gcs"])


def doubts(row, organ):
    return row[organ], organ in row["unmeasured"], organ in row["refused"]


def test_an_intubated_arrival_has_an_unknown_brain_and_sedation_is_no_recovery():
    row = row_at(3, *gcs(1, 1, "intubated", 1), event(1, "map", 80))
    assert (doubts(row, "cns"), row["cns_carried"], row["not_counted"]) == ((0, True, False), False, ["gcs"])
    assert doubts(row_at(3, *gcs(1, 1, "intubated", 1), plan=MIMIC_CODE), "cns") == (0, False, False)
    sedated = *gcs(25, 1, "intubated", 1), event(26, "sedation", "on"), *gcs(40, 1, "intubated", 1)
    assert (row_at(48, *sedated)["cns"], row_at(49, *sedated)["expired"]) == (3, ["cns"])


def test_an_earlier_gcs_hides_no_coma_after_a_day_on_a_ventilator_without_sedation():
    def scored(time, *more):
        arrest = event(1, "gcs", 15), event(30, "ventilation", "invasive")
        return row_at(60, *arrest, *gcs(time, 1, "intubated", 1), *more)["cns_value"]

    assert [scored(54 - SECOND), scored(54), scored(54, event(40, "sedation", "on"))] == [15, 7, 15]


@pytest.mark.parametrize(
    ("parts", "total", "marks"),
    [
        ([(1, "motor", 6)], None, (0, True, True)),
        ([(1, "eye", 4), (1, "verbal", 5)], None, (0, True, True)),
        ([(1, "eye", 4), (1, "verbal", "intubated")], None, (0, True, True)),
        ([(1, "eye", 1), (1, "motor", 1)], 7, (3, False, True)),
        ([(1, "eye", 3), (1.1, "verbal", 5), (1.2, "motor", 6)], 14, (1, False, False)),
        ([(1, "eye", 4), (1, "verbal", 5), (1, "motor", 6), (8, "eye", 4)], 15, (0, False, True)),
        ([(1, "motor", 2), (8, "eye", 4), (8, "verbal", 5), (8, "motor", 6)], 11, (2, False, True)),
    ],
)
def test_a_gcs_that_lacks_a_part_proves_a_failure_but_no_health(parts, total, marks):
    row = row_at(9, *(event(time, f"gcs_{part}", value) for time, part, value in parts))
    assert (row["gcs"], doubts(row, "cns")) == (total, marks)


@pytest.mark.parametrize(
    ("events", "marks"),
    [
        ([event(2, "pao2", 90)], (0, True, True)),
        ([event(2, "pao2", 55)], (2, False, True)),
        ([event(2, "pao2", 75), event(0, "ventilation", "invasive")], (1, False, True)),
        ([event(2, "pao2", 200), event(1, "fio2", 21)], (0, True, True)),
        ([event(2, "pao2", 90), event(1, "fio2", 21)], (0, False, False)),
        ([event(2, "pao2", 90), event(1, "oxygen_flow", 0)], (0, False, False)),
        ([event(0, "pao2", 300), event(2, "pao2", 90), event(1, "fio2", 40)], (2, False, False)),
    ],
)
def test_a_gas_that_lacks_its_fio2_proves_a_failure_but_no_health(events, marks):
    assert doubts(row_at(3, *events), "respiration") == marks


def test_a_saturation_without_its_fio2_proves_no_health():
    def marks(*events):
        return doubts(row_at(3, *events, plan=Plan(Rules(missing_gas="spo2"))), "respiration")[:2]

    assert marks(event(2, "spo2", 95)) == (0, True)
    assert marks(event(2, "spo2", 95), event(1, "fio2", 21)) == (0, False)
    assert marks(event(1, "spo2", 80), event(2, "spo2", 95)) == (1, False)


@pytest.mark.parametrize("code", ["vasopressin", "other_vasoactive", "circulatory_support"])
def test_support_that_earns_no_points_is_named(code):
    assert row_at(3, event(1, "map", 75), event(1, code, "on"))["unscored_support"]


def test_a_row_gives_what_earned_the_points_and_names_what_looks_worse():
    def counted(row, organ):
        return tuple(row[f"{organ}_{field}"] for field in ("by", "value", "time", "latest"))

    events = [event(1, "map", 65), event(1.5, "norepinephrine", 0.100028), event(2, "urine", 10)]
    events += [event(1, "bilirubin", 20, "umol/L"), event(2, "bilirubin", 1.19), event(2, "creatinine", 1)]
    row = row_at(2, *events)
    assert counted(row, "cardiovascular") == ("map", 65, at(1), None)
    assert counted(row, "liver") == ("bilirubin_umol", 20, at(1), 20.349)
    assert counted(row, "respiration") == (None, None, None, None)
    assert row["not_counted"] == ["urine", "norepinephrine"]
    row = row_at(4, *events, event(3, "norepinephrine", 0.02))
    assert counted(row, "cardiovascular") == ("norepinephrine", 0.1, at(2.5), 0.02)
    assert row["not_counted"] == ["urine"]


@pytest.mark.parametrize(
    ("hour", "readings", "per_day", "points"),
    [
        (2, {1: 10}, 240, 0),
        (2, {1 - SECOND: 10}, None, 0),
        (23, {20: 100}, 120, 0),
        (24, {18: 75}, 100, 4),
        (24, {17.5: 70}, 96, 0),
        (40, {4: 999, 40: 300}, 200, 3),
        (40, {4 - SECOND: 999, 40: 300}, None, 0),
        (24, {-1: 900, 0: 900, 24: 100}, 100, 4),
        (30, {}, None, 0),
    ],
)
def test_urine_is_scaled_by_the_time_it_covers(hour, readings, per_day, points):
    row = row_at(hour, *(event(time, "urine", volume) for time, volume in readings.items()))
    assert (row["urine"], row["renal"]) == (per_day, points)


def test_irrigation_is_not_anuria():
    assert row_at(24, event(24, "urine", 0), event(3, "irrigation"))["urine"] is None


def test_repeats_count_once_unless_their_ids_differ():
    def urine(*ids):
        return row_at(24, *(event(24, "urine", 300, id=name) for name in ids))["urine"]

    assert [urine(None, None), urine("a", "a"), urine("a", None), urine("a", "b", None)] == [
        300,
        300,
        300,
        600,
    ]
    assert row_at(24, event(24, "urine", 70), event(24, "urine", 0.07, "L"))["urine"] == 70


def test_the_highest_version_wins_and_arrival_breaks_ties():
    def platelets(*versions):
        sent = [
            event(1, "platelets", value, id="p", version=n, retract=value is None) for value, n in versions
        ]
        return row_at(2, *sent)["platelets"]

    assert platelets((10, 2), (200, 1)) == 10
    assert platelets((10, 1), (200, 1)) == 200
    assert platelets((None, 2), (10, 1)) is None
    assert platelets((None, 1), (10, 1)) == 10


def test_transfers_move_the_stay_from_their_hour():
    events = [
        event(0, "admit", ward="East", bed="1"),
        event(1, "transfer", bed="2"),
        event(1.5, "transfer", ward="W"),
    ]
    assert [(row["ward"], row["bed"]) for row in file_rows(events).values()] == [
        ("East", "1"),
        ("East", "2"),
        ("W", None),
    ]


@pytest.mark.parametrize(
    ("culture", "antibiotic", "first_row"),
    [
        (10, 82, 82),
        (10, 82 + SECOND, None),
        (34, 10, 34),
        (34 + SECOND, 10, None),
        (10, 10, 20),
        (-5, -4.5, None),
    ],
)
def test_sepsis_is_flagged_from_the_first_row_that_knows(culture, antibiotic, first_row):
    labs = [event(0, "platelets", 200), event(20, "platelets", 90), event(90, "tick")]
    rows = file_rows([event(0, "admit"), *labs, event(culture, "culture"), event(antibiotic, "antibiotic")])
    flagged = [(hour, row["sepsis3_onset"]) for (_, hour), row in rows.items() if row["sepsis3"]]
    assert flagged == ([] if first_row is None else [(hour, 20) for hour in range(first_row, 91)])


def test_a_steady_high_sofa_is_sepsis_only_against_a_baseline_of_zero():
    events = [
        *(event(hour, "platelets", 90) for hour in range(0, 100, 12)),
        event(80, "culture"),
        event(81, "antibiotic"),
    ]
    assert row_at(90, *events)["sepsis3"] is False
    assert row_at(90, *events, plan=MIMIC_CODE)["sepsis3_onset"] == 32


def test_sepsis_is_null_where_cultures_are_unrecorded():
    rows = file_rows([event(0, "admit", unrecorded=("culture",)), event(0, "map", 80)])
    assert (rows["A", 0]["sepsis3"], rows["A", 0]["unrecorded"]) == (None, ["culture"])


def test_features():
    wanted = {
        "heart_rate_min": 60,
        "heart_rate_max_2h": 100,
        "heart_rate_mean": 80,
        "heart_rate_sd": 20,
        "heart_rate_first": 60,
        "heart_rate_last": 100,
        "heart_rate_count": 3,
        "heart_rate_sum_2h": 100,
        "heart_rate_slope": 10,
        "heart_rate_age": 1,
        "lactate_max": None,
        "sex": 1,
        "ventilated_mean": 0.5,
        "ventilated_last": 0,
        "dopamine_last": 3,
    }
    events = [event(1, "heart_rate", 60), event(3, "heart_rate", 80), event(5, "heart_rate", 100)]
    events += [event(0, "sex", "male"), event(-2, "ventilation", "invasive", until=3)]
    events += [event(1, "dopamine", 9), event(2, "dopamine", 3)]
    row = row_at(6, *events, plan=Plan(features=tuple(wanted)))
    assert {name: row[name] for name in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(
    "name", ["hospital_outcome", "map_median", "map_min_49h", "dopamine_max", "tick_count"]
)
def test_a_column_that_cannot_be_computed_is_named(name):
    with pytest.raises(ValueError, match=name):
        Plan(features=(name,))


def test_rules_read_back_and_say_which_inputs_they_change():
    rules = Rules.parse("Mimic-Code, doses=rounded")
    assert Rules.parse("doses=rounded,mimic-code") == rules
    with pytest.raises(ValueError, match="name one"):
        Rules.parse("mimic-code,standard")
    assert (str(rules), Rules.parse(str(rules))) == ("mimic-code,doses=rounded", rules)
    assert inputs_changed(Rules(), rules, ["gcs", "ventilated", "pf_ratio_last", "cns"]) == [
        "pf_ratio_last",
        "cns",
    ]
    with pytest.raises(ValueError, match="rounded or unrounded"):
        Rules.parse("doses=exact")


def test_a_stray_date_is_refused_alone_and_an_overlong_stay_whole():
    days = 24 * 1000
    stray = [
        event(0, "admit"),
        event(1, "map", 80),
        event(days + 1, "map", 50),
        event(-days - 1, "dopamine", 9),
    ]
    overlong = [
        event(0, "admit", stay="B"),
        event(1, "map", 80, stay="B"),
        event(days + 1, "discharge", stay="B"),
    ]
    longest = [event(0, "admit", stay="C"), event(days, "discharge", stay="C")]
    _, rejects = within_limits(checked(stray + overlong + longest).events)
    assert [(reject.position, reject.reason) for reject in rejects] == [
        (at, "stay_too_long") for at in range(2, 7)
    ]
