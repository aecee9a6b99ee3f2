import numpy as np
import pytest

from tests.windows.building import event, file_rows
from tests.windows.scores.bedside import charted, scored, stay_rows
from tests.windows.scores.crowding import reading
from windows.plan import Plan
from windows.scores.declaration import declared

WELL = {
    "age": 20,
    "heart_rate": 80,
    "sbp": 120,
    "map": 85,
    "temperature": 36.5,
    "respiratory_rate": 14,
    "gcs": 15,
    "bun": 10,
    "wbc": 8,
    "potassium": 4,
    "sodium": 140,
    "bicarbonate": 24,
    "bilirubin": 0.5,
    "creatinine": 1,
    "hematocrit": 45,
    "albumin": 4,
    "glucose": 100,
    "pao2": 95,
    "paco2": 40,
    "ph": 7.4,
    "admission_type": "scheduled_surgery",
    "chronic_disease": "none",
    "pre_icu_stay": 10,
}
ADULT_SCORES = ["saps2", "oasis", "aps3", "apache4", "mews", "qsofa", "sofa2"]


def patient(name, *events, urine=3000, rules="standard", **changes):
    return scored(name, reading(24, "urine", urine), *events, rules=rules, **WELL | changes)


@pytest.mark.parametrize("name", ADULT_SCORES[:-1])
def test_a_well_adult_has_no_points_and_misses_nothing(name):
    row = patient(name)
    assert (row["value"], row["missing"], row["complete"]) == (0, [], True)


@pytest.mark.parametrize("name", [*ADULT_SCORES, "ards", "apps", "a2best2"])
def test_every_column_is_null_for_a_child(name):
    changes = {"ventilation": "invasive", "fio2": 60, "a2best2_total": 5}
    assert patient(name, age=18, **changes)["value"] is not None
    assert set(patient(name, age=15.9, **changes).values()) == {None}


def test_an_age_that_comes_late_withdraws_an_adults_score():
    rows = stay_rows("saps2", *charted(heart_rate=150), reading(30, "age", 2), until=30)
    assert (rows[29]["value"], rows[30]["value"]) == (4, None)


@pytest.mark.parametrize("name", ADULT_SCORES)
def test_a_dead_feed_is_not_a_well_patient(name):
    row = scored(name, age=80, admission_type="medical")
    assert row["value"] is None and row.get("risk") is None
    assert len(row["missing"]) >= 3


@pytest.mark.parametrize(
    ("name", "points", "risk"),
    [
        *(
            ("saps2", *pair)
            for pair in [(29, 0.0967), (40, 0.2474), (52, 0.5070), (64, 0.7532), (77, 0.9052)]
        ),
        ("oasis", 41, 0.27947),
        ("aps3", 50, 0.11175),
    ],
)
def test_published_risks(name, points, risk):
    assert declared(name).risk(np.array([points])) == pytest.approx(risk, abs=5e-5)


def test_saps2_runs_to_163():
    row = patient(
        "saps2",
        age=80,
        heart_rate=39,
        sbp=69,
        temperature=39,
        ventilation="noninvasive",
        fio2=100,
        urine=499,
        bun=84,
        wbc=0.9,
        potassium=5,
        sodium=124,
        bicarbonate=14,
        bilirubin=6,
        gcs=5,
        chronic_disease=["lymphoma", "aids"],
        admission_type="unscheduled_surgery",
    )
    assert row["value"] == 163
    assert row["risk"] == pytest.approx(
        1 / (1 + np.exp(7.7631 - 0.0737 * 163 - 0.9971 * np.log(164))), abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "changes", "points"),
    [
        ("saps2", {"heart_rate": [60, 125]}, 4),
        ("saps2", {"heart_rate": 69.5, "sbp": 99.5, "sodium": 144.5}, 7),
        ("saps2", {"fio2": 100}, 0),  # PaO2/FiO2 counts only on support
        ("saps2", {"ventilation": "invasive"}, 6),
        ("saps2", {"coded_disease": "aids"}, 0),
        ("saps2", {"coded_disease": "aids", "rules": "mimic-code"}, 17),
        ("saps2", {"hospital_admission_type": "medical"}, 0),
        ("saps2", {"hospital_admission_type": "medical", "rules": "mimic-code"}, 6),
        ("oasis", {"heart_rate": 106.5}, 1),  # between two printed bands
        ("oasis", {"heart_rate": 125.5, "age": 53.5, "respiratory_rate": 30.5}, 6 + 3 + 1),
        ("oasis", {"temperature": (98.4 - 32) / 1.8}, 2),
        ("oasis", {"respiratory_rate": [0, 14]}, 0),
        ("oasis", {"pre_icu_stay": 0, "ventilation": "invasive", "gcs": 7, "age": 90}, 5 + 9 + 10 + 7),
        ("oasis", {"urine": 7000, "admission_type": "medical", "map": 50}, 8 + 6 + 3),
        ("aps3", {"heart_rate": [45, 106]}, 5),
        ("aps3", {"heart_rate": [45, 106], "rules": "mimic-code"}, 1),  # 106 is further from 75
        ("aps3", {"respiratory_rate": 10}, 8),
        ("aps3", {"respiratory_rate": 10, "ventilation": "invasive"}, 0),
        ("aps3", {"respiratory_rate": 13, "ventilation": "invasive"}, 7),
        ("aps3", {"pao2": 60, "fio2": 80}, 5),
        ("aps3", {"pao2": 60, "fio2": 80, "ventilation": "invasive"}, 11),  # a gradient of 470
        ("aps3", {"creatinine": 1.5, "urine": 409}, 10 + 8),
        ("aps3", {"creatinine": 1.5, "urine": 409, "chronic_disease": "dialysis"}, 4 + 8),
        ("aps3", {"ph": 7.19, "paco2": 49.5}, 12),
        ("aps3", {"gcs": 3}, 48),
        (
            "apache4",
            {"age": 85, "chronic_disease": ["cirrhosis", "aids"], "admission_type": "medical"},
            24 + 23,
        ),
        ("apache4", {"age": 44.9, "chronic_disease": "aids", "glucose": 50}, 9),  # after scheduled surgery
        ("mews", {"respiratory_rate": 9, "temperature": 35}, 0),
        ("mews", {"sbp": 70, "heart_rate": 130, "respiratory_rate": 30, "temperature": 38.5, "gcs": 3}, 14),
        ("mews", {"sbp": 80.5, "heart_rate": 110.5, "respiratory_rate": 20.5, "avpu": "V"}, 1 + 2 + 1 + 1),
        ("qsofa", {"respiratory_rate": 22, "sbp": 100, "gcs": 14}, 3),
        ("qsofa", {"respiratory_rate": 21.9, "sbp": 100.1, "gcs": 14, "rules": "mimic-code"}, 0),
    ],
)
def test_points(name, changes, points):
    assert patient(name, **changes)["value"] == points


def test_aps3_says_when_the_gcs_lacks_its_parts():
    assert scored("aps3", gcs_eye=3, gcs_verbal=1, gcs_motor=4)["value"] == 24
    assert "gcs_parts" not in scored("aps3", gcs_eye=3, gcs_verbal=1, gcs_motor=4)["missing"]
    assert scored("aps3", gcs=5)["value"] == 29  # the least that any parts of 5 score
    assert "gcs_parts" in scored("aps3", gcs=5)["missing"]
    assert scored("aps3", gcs_eye=1, gcs_verbal="intubated", gcs_motor=1)["value"] == 0  # presumed sedated


def test_the_first_day_runs_from_the_minute_of_admission_and_is_then_held():
    pulses = {0.4: 30, 0.5: 65, 24.5: 125, 24.6: 170}
    events = [reading(hours, "heart_rate", pulse) for hours, pulse in pulses.items()]
    rows = stay_rows("saps2", *events, admitted=0.5, until=100)
    assert [(rows[hour]["value"], rows[hour]["complete"]) for hour in (0, 23, 24, 99)] == [
        *[(2, False)] * 2,
        *[(4, True)] * 2,
    ]
    assert rows[99] == rows[24]


@pytest.mark.parametrize(("name", "standard", "preset"), [("saps2", 0, 0), ("oasis", 0, 4), ("aps3", 0, 8)])
def test_the_preset_starts_oasis_and_aps3_six_hours_early(name, standard, preset):
    early = reading(-6, "heart_rate", 30), reading(-6.1, "heart_rate", 200)
    assert patient(name, *early)["value"] == standard
    assert patient(name, *early, rules="mimic-code")["value"] == preset


@pytest.mark.parametrize("rules", ["standard", "first_day_urine=sum"])
def test_urine_beside_bladder_irrigation_is_no_renal_failure(rules):
    day = scored("aps3", event(4, "irrigation"), reading(23, "urine", 130), creatinine=1.6, rules=rules)
    assert (day["value"], "urine" in day["missing"]) == (4, True)


def test_urine_is_scaled_to_a_day_unless_the_rule_says_sum():
    half_a_day = reading(12, "urine", 600)
    assert scored("saps2", half_a_day)["value"] == 0
    assert scored("saps2", half_a_day, rules="first_day_urine=sum")["value"] == 4


def test_missing_inputs_are_named():
    assert scored("qsofa", sbp=90) == {"value": 1, "missing": ["respiratory_rate", "gcs"], "complete": True}
    assert "pf_ratio" in scored("saps2", sbp=90, ventilation="invasive")["missing"]
    assert "pf_ratio" not in scored("saps2", sbp=90)["missing"]
    events = [event(0, "admit", unrecorded=("ventilation",)), *charted(heart_rate=80)]
    assert "ventilation" in file_rows(events, Plan(scores=("oasis",)))["A", 1]["oasis_missing"]


def test_a_ward_score_takes_the_latest_reading_for_a_day():
    rows = stay_rows("qsofa", reading(1, "sbp", 80), reading(3, "sbp", 120), until=30)
    assert [rows[hour]["value"] for hour in (0, 1, 2, 3, 26, 27)] == [None, 1, 1, 0, 0, None]


def test_an_unknown_score_is_refused_with_the_choice():
    with pytest.raises(ValueError, match=r"unknown score 'saps3': use .*saps2"):
        Plan(scores=("saps3",))


@pytest.mark.parametrize(
    ("avpu", "gcs_at", "points"), [("voice", None, 1), ("alert", None, 0), ("alert", 1, 0), ("alert", 3, 1)]
)
def test_qsofa_takes_avpu_unless_the_gcs_is_more_recent(avpu, gcs_at, points):
    gcs = [reading(gcs_at, "gcs", 12)] if gcs_at else []
    row = scored("qsofa", reading(2, "avpu", avpu), *gcs)
    assert (row["value"], row["missing"]) == (points, ["respiratory_rate", "sbp"])
