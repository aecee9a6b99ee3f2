import pytest

from tests.windows.building import event
from tests.windows.scores.bedside import charted, scored, stay_rows
from tests.windows.scores.crowding import reading


@pytest.mark.parametrize(
    ("organ", "values", "points"),
    [
        *(
            ("coagulation", {"platelets": count}, n)
            for count, n in {151: 0, 150: 1, 100: 2, 80: 3, 50: 4}.items()
        ),
        *(("liver", {"bilirubin": level}, n) for level, n in {1.2: 0, 3: 1, 6: 2, 12: 3, 12.1: 4}.items()),
        *(("cns", {"gcs": total}, n) for total, n in {15: 0, 13: 1, 9: 2, 6: 3, 5: 4}.items()),
        ("cns", {"gcs_motor": 3}, 3),
        ("cns", {"gcs": 15, "delirium_drug": "on"}, 1),
        ("respiration", {"pao2": 63}, 1),  # 300 on room air
        ("respiration", {"pao2": 75, "fio2": 100}, 2),
        ("respiration", {"pao2": 75, "fio2": 100, "high_flow": "on"}, 4),
        ("respiration", {"pao2": 75, "fio2": 50, "ventilation": "noninvasive"}, 3),
        ("respiration", {"spo2": 96, "fio2": 80, "ventilation": "invasive"}, 4),
        ("respiration", {"spo2": 98, "fio2": 80, "ventilation": "invasive"}, 0),
        ("respiration", {"spo2": 96, "fio2": 80, "pao2": 400}, 0),
        ("respiration", {"ecmo": "on"}, 4),
        ("cardiovascular", {"map": 69}, 1),
        ("cardiovascular", {"norepinephrine": 0.2}, 2),
        ("cardiovascular", {"norepinephrine": 0.1, "epinephrine": 0.100028}, 2),
        ("cardiovascular", {"norepinephrine": 0.15, "epinephrine": 0.1}, 3),
        ("cardiovascular", {"norepinephrine": "unknown", "vasopressin": "on"}, 3),
        ("cardiovascular", {"norepinephrine": 0.3, "dobutamine": 2}, 4),
        ("cardiovascular", {"norepinephrine": 0.41}, 4),
        ("cardiovascular", {"other_vasoactive": "on", "phenylephrine": "on"}, 2),
        *(("cardiovascular", {"dopamine": dose}, n) for dose, n in {20: 2, 40: 3, 41: 4}.items()),
        ("cardiovascular", {"circulatory_support": "on"}, 4),
        *(("renal", {"creatinine": level}, n) for level, n in {1.2: 0, 2: 1, 3.5: 2, 9: 3}.items()),
        ("renal", {"rrt": "on"}, 4),
        ("renal", {"creatinine": 1.3, "potassium": 6}, 4),
        ("renal", {"creatinine": 1.2, "potassium": 6}, 0),
        ("renal", {"creatinine": 1.3, "ph": 7.2, "bicarbonate": 12}, 4),
        ("renal", {"creatinine": 1.3, "ph": 7.2, "bicarbonate": 13}, 1),
    ],
)
def test_the_table(organ, values, points):
    row = scored("sofa2", heart_rate=80, **values)
    assert (row[organ], row["value"]) == (points, points)


def test_a_lab_is_banded_in_its_own_unit():
    assert scored("sofa2", event(1, "creatinine", 110, "umol/L"))["renal"] == 0  # 1.24 mg/dL


@pytest.mark.parametrize(("starts", "points"), [(6, 2), (4.5, 2), (3.9, 3)])
def test_drugs_add_up_only_while_both_count(starts, points):
    drugs = reading(0, "norepinephrine", 0.15, until=5), reading(starts, "epinephrine", 0.15, until=9)
    assert scored("sofa2", *drugs, map=80)["cardiovascular"] == points


@pytest.mark.parametrize(
    ("dry_hours", "ml", "points"), [(5, 30, 0), (6, 30, 1), (12, 30, 2), (24, 30, 2), (24, 20, 3), (12, 0, 3)]
)
def test_oliguria_scores_by_how_long_it_lasts_and_for_a_day(dry_hours, ml, points):
    urine = [reading(hour, "urine", ml if hour <= dry_hours else 500) for hour in range(1, 60)]
    rows = stay_rows("sofa2", *charted(weight=80), *urine, until=59)
    assert [rows[dry_hours + later]["renal"] for later in (0, 23, 24)] == [points, points, 0]


def test_an_unmeasured_organ_keeps_its_last_points():
    labs = reading(1, "platelets", 40), reading(5, "platelets", 90), reading(50, "heart_rate", 80)
    rows = stay_rows("sofa2", *labs, until=50)
    assert [rows[hour]["value"] for hour in (24, 25, 40, 50)] == [4, 2, None, 2]
    assert "coagulation" in rows[50]["missing"] and "coagulation" not in rows[25]["missing"]
    assert (rows[23]["complete"], rows[24]["complete"]) == (False, True)
