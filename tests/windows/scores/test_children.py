import pytest

from tests.windows.building import event
from tests.windows.scores.bedside import charted, scored, stay_rows
from tests.windows.scores.crowding import reading

PIM3_EXAMPLE = {  # the worked example of the PIM3 paper
    "age": 6,
    "ventilation": "invasive",
    "sbp": 70,
    "base_excess": -12,
    "fio2": 70,
    "pao2": 65,
    "admission_diagnosis": ["leukemia_or_lymphoma", "cardiomyopathy_or_myocarditis"],
}
PIM_EXAMPLE = PIM3_EXAMPLE | {"sbp": 40, "base_excess": -16, "fio2": 100, "pao2": 60}


@pytest.mark.parametrize(
    ("name", "values", "log_odds", "risk"),
    [
        ("pim3", PIM3_EXAMPLE, -0.11114, 0.4722),
        ("pim3", {"age": 6}, -4.39684, 0.01217),
        ("pim2", PIM3_EXAMPLE, 0.39052, 0.59641),
        ("pim2", {"age": 6}, -4.8841, 0.00751),
        ("pim", PIM_EXAMPLE, 1.80267, 0.85847),
        ("pim", {"age": 6}, -4.873, 0.00759),
    ],
)
def test_pim_vectors(name, values, log_odds, risk):
    row = scored(name, **values)
    assert (row["value"], row["risk"]) == pytest.approx((log_odds, risk), abs=5e-5)


@pytest.mark.parametrize(
    ("name", "values", "change"),
    [
        ("pim", {"pupils": "both_fixed", "admission_type": "scheduled_medical"}, 2.357 - 1.552),
        ("pim", {"admission_diagnosis": "cardiac_arrest"}, 0),  # only one out of hospital counts
        ("pim2", {"pupils": "one_fixed"}, 0),
        ("pim2", {"pupils": "both_fixed", "sbp": "arrest"}, 3.0791 + 0.01395 * 120),
        ("pim2", {"admission_type": "scheduled_surgery", "procedure": "bypass"}, -0.9282 - 1.0244 + 0.7507),
        ("pim2", {"admission_type": "unscheduled_surgery"}, -1.0244),
        ("pim2", {"admission_type": "unscheduled_surgery", "procedure": "none"}, 0),
        ("pim2", {"admission_diagnosis": ["hiv", "croup"]}, 1.6829 - 1.577),
        ("pim2", {"pao2": 60}, 0),  # without an FiO2
        ("pim3", {"admission_diagnosis": ["necrotizing_enterocolitis", "croup"]}, 1.0725),
        ("pim3", {"admission_diagnosis": ["other", "seizure_disorder"]}, -2.1766),
        ("pim3", {"ventilation": "noninvasive", "procedure": "cardiac"}, 0.9763 - 0.8762),
        ("pim3", {"pupils": "both_fixed", "admission_type": "scheduled_surgery"}, 3.8233 - 0.5378 - 1.5164),
    ],
)
def test_pim_terms(name, values, change):
    assert scored(name, age=3, **values)["value"] - scored(name, age=3)["value"] == pytest.approx(
        change, abs=2e-6
    )


def test_pim_takes_first_values_from_first_contact_to_an_hour_after_admission():
    def sbp_taken(*events):
        return 120 - (scored("pim", *events, age=3)["value"] + 4.873) / 0.021

    pressures = [reading(hours, "sbp", sbp) for hours, sbp in {-3: 50, -2: 60, 0: 70, 0.5: 40}.items()]
    assert sbp_taken(*pressures) == pytest.approx(70)
    assert sbp_taken(*pressures, reading(-2.5, "first_contact")) == pytest.approx(60)
    assert sbp_taken(reading(1, "sbp", 80)) == pytest.approx(80)
    assert sbp_taken(reading(1.01, "sbp", 80), reading(1.01, "ventilation", "invasive")) == pytest.approx(120)


def test_pim_is_complete_after_an_hour_and_takes_a_diagnosis_of_the_first_day():
    diagnoses = reading(5, "admission_diagnosis", "asthma"), reading(30, "admission_diagnosis", "hiv")
    rows = stay_rows("pim2", *charted(age=3), *diagnoses, until=40)
    assert [rows[hour]["complete"] for hour in (0, 1, 40)] == [False, True, True]
    assert [rows[hour]["value"] for hour in (4, 5, 40)] == pytest.approx([-4.8841, -6.4611, -6.4611])
    assert set(rows[4]["missing"]) - set(rows[5]["missing"]) == {"admission_diagnosis"}


@pytest.mark.parametrize("name", ["pim", "pim2", "pim3", "prism", "prism3"])
@pytest.mark.parametrize("age", [[16], []])
def test_every_column_is_null_for_an_adult_or_an_unknown_age(name, age):
    assert set(scored(name, age=age, sbp=60).values()) == {None}


@pytest.mark.parametrize(("kind", "risk"), [("medical", 0.31821), ("unscheduled_surgery", 0.23237)])
def test_prism_vectors(kind, risk):
    row = scored("prism", age=2, admission_type=kind, pupils="both_fixed", gcs=7, heart_rate=151)
    assert (row["value"], row["risk"]) == pytest.approx((20, risk), abs=1e-5)


def test_prism_runs_to_76():
    worst = {
        "sbp": 39,
        "dbp": 111,
        "heart_rate": 89,
        "respiratory_rate": 0,
        "pao2": 41,
        "paco2": 66,
        "gcs": 7,
    }
    worst |= {"pupils": "both_fixed", "inr": 1.5, "bilirubin": 3.6, "potassium": 7.6, "calcium": 6.9}
    assert scored("prism", age=0.5, glucose=39, bicarbonate=33, **worst)["value"] == 76


def test_prism3_runs_to_74():
    worst = {"sbp": 54, "heart_rate": 206, "temperature": 32.9, "gcs": 7, "pupils": "both_fixed", "paco2": 76}
    worst |= {"ph": [6.9, 7.56], "bicarbonate": 35, "pao2": 41, "glucose": 201, "potassium": 7, "ptt": 58}
    row = scored("prism3", age=5, creatinine=1, bun=15, wbc=2.9, platelets=49, **worst)
    assert (row["value"], row["missing"]) == (74, [])
    assert "risk" not in row


@pytest.mark.parametrize(
    ("name", "values", "by_age"),
    [
        ("prism", {"sbp": 54.5}, {0.5: 6, 1: 6}),
        ("prism", {"sbp": 64.5}, {0.5: 2, 1: 6}),
        ("prism", {"sbp": [140, 100], "respiratory_rate": 60.5}, {0.5: 2, 1: 1}),
        ("prism", {"bilirubin": 4, "pupils": "unequal"}, {1 / 12: 4, 0.1: 10}),
        ("prism3", {"sbp": 60}, {0.05: 0, 1 / 12: 3, 1: 3, 12: 7}),
        ("prism3", {"heart_rate": 210}, {0.9: 0, 11.9: 4, 12: 4}),
        ("prism3", {"creatinine": 0.88, "bun": 13, "ptt": 60}, {0.05: 5, 0.5: 3}),
        ("prism3", {"bicarbonate": 16.95, "pao2": 49.95, "platelets": 99.9995}, {3: 2 + 3 + 4}),
    ],
)
def test_bands_by_age_leave_no_gap(name, values, by_age):
    assert {age: scored(name, age=age, **values)["value"] for age in by_age} == by_age


@pytest.mark.parametrize(
    ("age", "code", "unit", "normal", "high", "points"),
    [
        (5, "glucose", "mg/dL", 200, 201, 2),
        (5, "glucose", "mmol/L", 11.0, 11.1, 2),  # 11.1 is 199.98 mg/dL
        (5, "bun", "mg/dL", 14.9, 15, 3),
        (5, "bun", "mmol/L", 5.4, 5.5, 3),  # 5.4 is 15.1 mg/dL
        (0.01, "bun", "mg/dL", 11.9, 12, 3),
        (0.01, "bun", "mmol/L", 4.3, 4.4, 3),
    ],
)
def test_prism3_bands_a_lab_in_its_own_unit(age, code, unit, normal, high, points):
    found = [scored("prism3", event(1, code, value, unit), age=age)["value"] for value in (normal, high)]
    assert found == [0, points]


def test_other_tables_take_those_labs_converted():
    assert scored("prism", event(1, "glucose", 2.2, "mmol/L"), age=5)["value"] == 8
    assert scored("saps2", event(1, "bun", 10, "mmol/L"), age=30)["value"] == 6
