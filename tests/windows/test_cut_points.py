"""Both sides of every cut point of the 1996 table."""

import pytest

from tests.windows.building import event, row_at


@pytest.mark.parametrize(
    ("organ", "code", "unit", "points"),
    [
        ("coagulation", "platelets", "", {150: 0, 149.9: 1, 100: 1, 99.9: 2, 50: 2, 49.9: 3, 20: 3, 19.9: 4}),
        ("coagulation", "platelets", "/uL", {150_000: 0, 149_999: 1, 20_000: 3, 19_999: 4}),
        ("liver", "bilirubin", "mg/dL", {1.19: 0, 1.2: 1, 1.99: 1, 2: 2, 5.99: 2, 6: 3, 11.99: 3, 12: 4}),
        (
            "liver",
            "bilirubin",
            "umol/L",
            {19.9: 0, 20: 1, 32.9: 1, 33: 2, 101.9: 2, 102: 3, 204: 3, 204.1: 4},
        ),
        ("renal", "creatinine", "mg/dL", {1.19: 0, 1.2: 1, 1.99: 1, 2: 2, 3.49: 2, 3.5: 3, 4.99: 3, 5: 4}),
        (
            "renal",
            "creatinine",
            "µmol/l",
            {109.9: 0, 110: 1, 170: 1, 171: 2, 299: 2, 300: 3, 440: 3, 440.1: 4},
        ),
        ("cns", "gcs", "", {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4}),
        ("cardiovascular", "map", "mm[Hg]", {70: 0, 69.9: 1}),
        ("cardiovascular", "dobutamine", None, {0: 0, 0.01: 2, 40: 2, "unknown": 2}),
        ("cardiovascular", "dopamine", None, {0.01: 2, 5.04: 2, 5.06: 3, 15.04: 3, 15.06: 4, "unknown": 2}),
        ("cardiovascular", "epinephrine", None, {0: 0, 0.0001: 3, 0.1004: 3, 0.1006: 4, "unknown": 3}),
        ("cardiovascular", "norepinephrine", None, {0.0001: 3, 0.100028: 3, 0.101: 4, 50: 3}),
    ],
)
def test_single_values(organ, code, unit, points):
    assert {value: row_at(3, event(1, code, value, unit))[organ] for value in points} == points


@pytest.mark.parametrize(
    ("support", "points"),
    [
        ("invasive", {400: 0, 399: 1, 300: 1, 299: 2, 200: 2, 199: 3, 100: 3, 99: 4}),
        ("noninvasive", {200: 2, 199: 3, 100: 3, 99: 4}),
        ("none", {400: 0, 399: 1, 300: 1, 299: 2, 199: 2, 99: 2}),
    ],
)
def test_respiration(support, points):
    settings = event(0, "ventilation", support), event(1, "fio2", 1.0)
    assert {pao2: row_at(3, *settings, event(2, "pao2", pao2))["respiration"] for pao2 in points} == points


def test_float_noise_does_not_cross_a_cut_point():
    row = row_at(3, event(0, "ventilation", "invasive"), event(1, "fio2", 0.28), event(2, "pao2", 56))
    assert (row["pf_ratio"], row["fio2"], row["respiration"]) == (200, 28, 2)


def test_urine():
    points = {500: 0, 499.9: 3, 200: 3, 199.9: 4, 0: 4}
    assert {volume: row_at(24, event(24, "urine", volume))["renal"] for volume in points} == points


def test_adults_only():
    def row(age):
        return row_at(1, event(0, "age", age), event(1, "platelets", 10))

    assert (row(16)["sofa"], row(16)["sepsis3"]) == (4, False)
    assert [row(15.9)[name] for name in ("sofa", "coagulation", "sepsis3", "platelets")] == [
        None,
        None,
        None,
        10,
    ]
