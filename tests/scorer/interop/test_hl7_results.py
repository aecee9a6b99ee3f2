"""ORU and RAS messages to readings."""

import math

import pytest

from tests.support.hospital_messages import (
    CREATININE,
    MAP,
    URINE,
    adt,
    creatinine,
    iso,
    message,
    obx,
    oru,
    pid,
    pump,
    rxa,
    segment,
    stamp,
)


@pytest.fixture
def icu(gateway):
    gateway.send(adt("A01", 0))
    return gateway


@pytest.mark.parametrize(
    ("observation", "code", "value", "unit"),
    [
        (obx("14682-9^Creat^LN", 180, "umol/L^^UCUM"), "creatinine", 180, "umol/L"),
        (obx("K1^Krea^99X^2160-0^^LN", "1,4", "^mg/dL"), "creatinine", 1.4, "mg/dL"),
        (obx("1975-2", "<^0.2", "mg/dL", f2="SN"), "bilirubin", 0.1999998, "mg/dL"),
        (obx("777-3^^LN", " >999", "10\\S\\3/uL", f2="ST"), "platelets", 999.000999, "10^3/uL"),
        (obx("777-3^^LN", 45, "10^9/L"), "platelets", 45, "10^9/L"),
        (obx("777-3^^LN", 45, "x10^3/uL"), "platelets", 45, "x10^3/uL"),
        (obx("777-3^^LN", 221, "giga.l-1"), "platelets", 221, "10^9/L"),
        (obx("159756^MDC_CONC_PO2_ART^MDC", 9.1, "265987^MDC_DIM_KILO_PASCAL^MDC"), "pao2", 9.1, "kPa"),
        (obx("150364^MDC_TEMP_BODY", 99.5, "266560^MDC_DIM_FAHR^MDC"), "temperature", 99.5, "degF"),
        (obx("9267-6^^LN", "LA6554-5^Eye opening to pain^LN", f2="CWE"), "gcs_eye", 2, None),
        (obx("9268-4^^LN", "LA6565-1^^LN", f2="CWE"), "gcs_motor", 4, None),
        (obx("9268-4^^LN", "5 - finds the stimulus", f2="ST"), "gcs_motor", 5, None),
        (obx("9270-0^^LN", "1^No Response-ETT^L", f2="CWE"), "gcs_verbal", "intubated", None),
        (obx("9270-0^^LN", "Disoriented", f2="ST"), "gcs_verbal", 4, None),
        (obx("9269-2^^LN", 9, "{score}"), "gcs", 9, None),
        (obx("184352^^MDC", "50008^MNDRY_VENT_MODE_SIMV_VC^99X", f2="CWE"), "ventilation", "invasive", None),
        (obx("20124-4^^LN", "CPAP/PSV", f2="ST"), "ventilation", "invasive", None),
        (obx("20124-4^^LN", "CPAP", f2="ST"), "ventilation", "noninvasive", None),
        (obx("20124-4^^LN", "NIV PS", f2="ST"), "ventilation", "noninvasive", None),
        (obx("20124-4^^LN", "Standby", f2="ST"), "ventilation", "none", None),
        (obx("7512^^RXNORM", 8, "mcg/min"), "norepinephrine", 8, "mcg/min"),
    ],
)
def test_values_and_units(icu, observation, code, value, unit):
    icu.send(oru(1, observation))
    assert [(one["value"], one.get("unit")) for one in icu.events(code)] == [(value, unit)]
    icu.rows()


@pytest.mark.parametrize("value", ["1,200", "1.1~1.3", "haemolysed", "1e999", "nan", "2^3", '""', "70707070"])
def test_what_is_not_one_number_gives_no_event(icu, value):
    icu.send(creatinine(1, value), oru(1, obx(CREATININE, "^1^:^3", "mg/dL", f2="SN")))
    assert icu.values("creatinine") == []


def test_an_implausible_value_is_acknowledged_and_left_to_the_worker(icu):
    icu.send(creatinine(1, 400))
    assert icu.values("creatinine") == [(1, 400)]


def test_the_time_is_that_of_the_observation_then_the_order_then_the_specimen(icu):
    icu.send(oru(1, obx(CREATININE, 1, "mg/dL", at=2), obx(URINE, 50, "mL", f14="20270101")))
    icu.send(oru(None, obx(MAP, 70), segment("SPM", f17=stamp(3)), sent=9), oru(None, obx(MAP, 60), sent=9))
    assert [icu.values(code) for code in ("creatinine", "urine", "map")] == [[(2, 1)], [(1, 50)], [(3, 70)]]
    assert icu.skipped("no_time") == 1


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([("P", 1), ("F", 2)], [2]),
        ([("R", 1), ("F", 2), ("C", 3)], [3]),
        ([("F", 2), ("P", 1)], [2]),
        ([("C", 3), ("F", 2)], [3]),
        ([("F", 2), ("C", 3), ("C", 4)], [4]),
        ([("F", 2), ("D", "")], []),
        ([("R", 2), ("W", 2)], []),
        ([("P", 2), ("X", "")], []),
        ([("F", 2), ("C", "haemolysed")], []),
        ([("P", 2), ("F", "haemolysed")], []),
        ([("F", 2), ("F", "see comment")], [2]),
        ([("P", 2), ("F", "")], [2]),
        ([("F", 2), ("U", "")], [2]),
        ([("F", 2), ("W", 2), ("F", 5)], [5]),
        ([("I", 2)], []),
    ],
)
@pytest.mark.parametrize("order", ["", "LAB1"])
def test_statuses(icu, reports, expected, order):
    icu.send(
        *(
            creatinine(1, value, status, order=order, sent=2 + at)
            for at, (status, value) in enumerate(reports)
        )
    )
    assert [value for _, value in icu.values("creatinine")] == expected
    worst = icu.rows().creatinine.max()
    assert [worst] == expected or (math.isnan(worst) and not expected)


def test_a_correction_may_move_the_time_or_come_under_a_new_order_number(icu):
    icu.send(creatinine(1, 9, order="A"), creatinine(2, 1, "C", order="A"))
    icu.send(creatinine(5, 8, order="B"), creatinine(5, 2, "C", order="C"))
    icu.send(creatinine(7, 7, order="D"), oru(None, obx(CREATININE, "", status="D"), order="D", sent=8))
    icu.send(creatinine(9, 6, order="E"), oru(9, order="E", sent=10, f25="X"))
    assert icu.values("creatinine") == [(2, 1), (5, 2)]


def test_a_feed_with_one_order_number_for_everything_loses_nothing(icu):
    icu.send(
        *(oru(hour, obx(URINE, 50, "mL"), obx(CREATININE, hour, "mg/dL"), order="1") for hour in (1, 2, 3))
    )
    assert len(icu.values("urine")) == len(icu.values("creatinine")) == 3


def test_two_equal_urine_volumes_are_two_readings_and_a_resend_is_none(icu):
    icu.send(*(oru(2, obx(URINE, 50, "mL"), obx(URINE, 50, "mL")) for _ in range(2)))
    assert icu.rows().urine[2] == 100 * 12


def test_a_cancelled_test_leaves_the_others_of_its_accession(icu):
    icu.send(creatinine(1, 4, order="ACC1", f4="BMP"), oru(1, obx("777-3", 40), order="ACC1", f4="CBC"))
    icu.send(oru(1, order="ACC1", f4="CBC", f25="X", sent=2))
    assert (icu.values("creatinine"), icu.values("platelets")) == ([(1, 4)], [])


def test_a_culture_of_the_wrong_patient_is_withdrawn(icu):
    for hour, letter in ((1, "W"), (2, "D")):
        icu.send(*(oru(hour, obx("600-7^^LN", "Growth", "", one), order=f"M{hour}") for one in ("P", letter)))
    assert icu.values("culture") == [(2, None)]


def test_the_micro_sign_of_an_undeclared_character_set(icu):
    icu.answer(oru(1, obx(CREATININE, 180, "µmol/L")).encode("latin-1"))
    assert [one["unit"] for one in icu.events("creatinine")] == ["umol/L"]


def test_alarms_limits_and_demo_data_are_not_readings(icu):
    low = obx(MAP, 30, status="R")
    icu.send(oru(1, low, kind="ORU^R40"), oru(1, low, f4="196616^MDC_EVT_ALARM^MDC"))
    icu.send(
        oru(
            1,
            obx(MAP, 30, f4="1.1.1.1.2"),
            obx(MAP, 30, f8="DEMO"),
            obx(MAP, 30, f8="L~INV"),
            obx(MAP, 30, "", "X"),
        )
    )
    assert (icu.values("map"), icu.skipped("alarm")) == ([], 2)


def test_a_gas_counts_only_if_it_is_arterial(icu):
    unspecified, arterial = obx("11556-8^pO2^LN", 40, "mm[Hg]"), obx("2703-7^pO2^LN", 45, "mm[Hg]")
    icu.send(
        oru(1, unspecified),
        oru(2, unspecified, "SPM|1|||BLDA"),
        oru(3, arterial, f15="BLDV"),
        oru(4, arterial),
    )
    assert icu.values("pao2") == [(2, 40), (4, 45)]


def test_a_ventilator_in_standby_gives_no_support_and_no_oxygen(icu):
    running = obx("184352^^MDC", "^PCV", status="R"), obx("152196^^MDC", 60, "262688^^MDC", "R")
    icu.send(oru(1, *running), oru(2, obx("202886^^MDC", "202836^MDC_EVT_STAT_STANDBY^MDC"), *running))
    assert (icu.values("ventilation"), icu.values("fio2")) == ([(1, "invasive"), (2, "none")], [(1, 60)])
    assert icu.events("ventilation")[0]["until"] == iso(15)


def test_a_culture_is_timed_at_collection_and_a_screen_is_none(icu):
    grown = obx("600-7^Bacteria identified^LN", "3092008^S. aureus^SCT", at=50)
    icu.send(oru(1, order="M1", f4="BC^Blood culture^L"), oru(1, grown, order="M1", f4="BC", sent=50))
    icu.send(
        oru(2, f4="X^MRSA culture^L"),
        oru(3, f4="Y^Drug screen^L"),
        oru(None, f4="BC^Blood culture^L", sent=4),
    )
    assert (icu.values("culture"), icu.values("screening_culture")) == ([(1, None)], [(2, None)])


def test_antibiotics_count_if_given_and_systemic(icu):
    icu.send(
        rxa(1, "11124^^RXNORM", 1, "g"),
        rxa(2, "X^Meropenem 1 g^L", 1, "g"),
        rxa(3, "^Cefepime", 1, "g", f20="RE"),
    )
    icu.send(rxa(4, "^Erythromycin", 1, "g", route="OP"), rxa(5, "^Gentamicin eye drops", 1, "drop"))
    icu.send(rxa(6, "^Ceftriaxone", 1, "g"), rxa(6, "^Ceftriaxone", 1, "g", f21="D"))
    assert icu.values("antibiotic") == [(1, None), (2, None)]


def test_charted_infusions(icu):
    icu.send(rxa(1, "^NORepinephrine 4 mg/250 mL", 0.2, "mcg/kg/min"), rxa(3, "^Levophed", 0, "mL/h"))
    icu.send(rxa(1, "^Dopamine", 24, "mg", f12="H1"), rxa(1, "^Dobutamine", 10, "mL/h", f4=stamp(4)))
    icu.send(rxa(2, "^Epinephrine", 1, "mg"), rxa(2, "^Bupivacaine-epinephrine", 8, "mL/h"))
    assert icu.values("norepinephrine") == [(1, 0.2), (3, 0)]
    assert [(one["value"], one["unit"]) for one in icu.events("dopamine")] == [(0.4, "mg/min")]
    assert (icu.values("epinephrine"), icu.events("dobutamine")[0]["until"]) == ([], iso(4))
    assert math.isnan(icu.rows().dobutamine[2])  # a pump's rate is an unknown dose


def test_a_rate_of_zero_stops_an_infusion_though_charted_as_not_given(icu):
    steps = [(1, 0.2, "mcg/kg/min", "CP"), (2, 0, "mg", "NA"), (3, 0, "mcg/kg/min", "NA")]
    icu.send(*(rxa(hour, "^Norepinephrine", rate, unit, f20=done) for hour, rate, unit, done in steps))
    assert icu.values("norepinephrine") == [(1, 0.2), (3, 0)]


def test_one_sedative_stops_while_another_runs(icu):
    steps = [(1, "Propofol", 20), (2, "Fentanyl", 50), (3, "Propofol", 0), (4, "Fentanyl", 0)]
    icu.send(*(rxa(hour, f"^{drug}", rate, "mg/h") for hour, drug, rate in steps))
    assert icu.values("sedation") == [(1, "running"), (2, "running"), (3, "running"), (4, "off")]


def test_a_syringe_change_between_two_pumps_is_no_stop(icu):
    icu.send(
        pump(1, "Noradrenaline", 0.3), pump(1.1, "Noradrenaline", 0.3), pump(2, "Noradrenaline", 0.25, "P2")
    )
    icu.send(
        pump(2.5, "Noradrenaline", 0.3, status="not-infusing"), pump(5, None, None, "P2", "not-infusing")
    )
    assert icu.values("norepinephrine") == [(1, 0.3), (2, 0.25), (2.5, 0.25), (5, 0)]
    assert icu.rows().cardiovascular[3] == 4


def test_a_pump_without_a_dose_rate(icu):
    def items(module, drug, *more):
        flow = obx("157784^^MDC", 15, "265266^^MDC", "R", f4=f"1.{module}.1.2")
        return obx("184514^^MDC", drug, "", "R", f4=f"1.{module}.1.1"), flow, *more

    strength = obx("157760^^MDC", 1.6, "264306^^MDC", "R", f4="1.1.1.3")
    icu.send(oru(1, *items(1, "Dopamine", strength), *items(2, "Adrenaline"), kind="ORU^R42"))
    given = [(one["value"], one.get("unit")) for one in icu.events("dopamine") + icu.events("epinephrine")]
    assert given == [(24, "mg/h"), ("unknown", None)]


def test_each_patient_of_a_message_gets_their_own(icu):
    icu.send(adt("A01", 0.5, "ICU^2", "B", "VB"))
    order = segment("OBR", f7=stamp(1))
    icu.send(message("ORU^R01", 1, pid("B"), order, obx(MAP, 50), pid(), order, obx(MAP, 90)))
    assert icu.stays("map") == [[90], [50]]


def test_a_result_that_is_not_taken_is_named_in_the_answer(gateway):
    gateway.send(adt("A01", 0, patient="7^^^NORTH"), adt("A01", 1, "ICU^2", "7^^^SOUTH", "V2"))
    unclear, unknown = creatinine(3, 2, patient="7^"), creatinine(3, 2, "Final", patient="7^^^NORTH")
    answers = [gateway.answer(one) for one in (unclear, unknown)]
    assert [(one["MSA.F1"], one["MSA.F3"]) for one in answers] == [
        ("AA", "left out: ambiguous"),
        ("AA", "left out: bad_status"),
    ]


def test_the_reasons_that_an_alert_watches_start_at_zero(gateway):
    metrics = gateway.request("GET", "/metrics")[1]
    assert all(f'{{reason="{reason}"}} 0.0' in metrics for reason in ("ambiguous", "other_authority"))


@pytest.mark.parametrize(
    ("value", "expected"), [("82^44", [82, 44]), ("82^44^57", [82, 44, 57]), ("82^84^90^95^91", [])]
)
def test_an_array_is_a_whole_pressure_or_a_curve(gateway, value, expected):
    gateway.send(adt("A01", 0), oru(1, obx("8480-6^^LN", value, "mmHg", f2="NA")))
    assert [value for code in ("sbp", "dbp", "map") for _, value in gateway.values(code)] == expected
