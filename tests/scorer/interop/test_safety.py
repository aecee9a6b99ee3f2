"""Returns to the ICU, deaths, moved and deleted visits, training messages, and the list of unknowns."""

import random

import pytest

from tests.support.hospital_messages import (
    MRN,
    URINE,
    VISIT,
    adt,
    concept,
    creatinine,
    encounter,
    iso,
    message,
    monitor,
    observation,
    obx,
    oru,
    pid,
    rxa,
    segment,
    stamp,
)

DIED_AT_7 = {"f29": stamp(7), "f30": "Y"}


def training(text):
    return text.replace("|P|2.5.1", "|T|2.5.1")


@pytest.mark.parametrize(("back", "stays"), [(7, [(0,)]), (17, [(0,)]), (17.1, [(0, 5, "alive"), (17.1,)])])
@pytest.mark.parametrize("visit", [VISIT, "NEW"])
def test_a_return_within_12_hours_continues_the_stay(gateway, back, stays, visit):
    away, again = ("A02", "A02") if visit == VISIT else ("A03", "A01")
    gateway.send(adt("A01", 0), adt(away, 5, "OR", f36="02"), adt(again, back, visit=visit))
    assert gateway.stays() == stays
    assert len(stays) == 2 or gateway.values("hospital_outcome") == []


@pytest.mark.parametrize("seed", range(4))
def test_the_stay_keeps_its_drugs_and_gains_the_readings_from_theatre(gateway, seed):
    messages = [adt("A01", 0), rxa(1, "^norepinephrine", 0.3, "ug/kg/min"), adt("A02", 5, "OR")]
    messages += [oru(7, obx(URINE, 20, "mL")), adt("A02", 9), monitor(10, 80)]
    gateway.send(*(random.Random(seed).sample(messages, 6) if seed else messages))
    assert (gateway.stays(), gateway.stays("urine")) == ([(0,)], [[20]])
    assert gateway.rows().cardiovascular[10] == 4


def test_a_cancelled_return_ends_the_stay_again(gateway):
    gateway.send(adt("A01", 0), adt("A02", 5, "OR"), monitor(7, 50), adt("A02", 9), adt("A12", 10))
    assert (gateway.stays(), gateway.values("map")) == ([(0, 5, "alive")], [])


def test_two_icu_encounters_two_hours_apart_are_one_stay(gateway):
    gateway.send(encounter(0, 5, ("ICU",)), encounter(7, None, ("SICU",), name="second"))
    assert gateway.stays() == [(0,)]


@pytest.mark.parametrize("trigger", ["A01", "A02", "A08", "A28", "A31", "A21"])
def test_a_time_of_death_ends_the_stay_and_frees_the_bed(gateway, trigger):
    gateway.send(adt("A01", 0), adt(trigger, 9, of_patient=DIED_AT_7, f44=stamp(0)))
    assert (gateway.stays(), gateway.values("hospital_outcome")) == ([(0, 7, "dead")], [(7, "dead")])
    gateway.send(adt("A02", 9, "MORGUE"), adt("A01", 8, patient="B", visit="VB"))
    gateway.send(monitor(8.5, 70, patient="", bed="ICU^1^A"), adt("A03", 12))
    assert (gateway.stays(), gateway.stays("map")) == ([(0, 7, "dead"), (8,)], [[], [70]])


def test_only_a_later_message_takes_a_death_back(gateway):
    gateway.send(adt("A01", 0), adt("A08", 9, of_patient=DIED_AT_7), monitor(10, 70))
    gateway.send(adt("A08", 3, of_patient={"f30": "N"}), adt("A08", 11))
    assert gateway.stays() == [(0, 7, "dead")]
    gateway.send(adt("A08", 12, of_patient={"f29": '""'}))
    assert (gateway.stays(), gateway.stays("map")) == ([(0,)], [[70]])


@pytest.mark.parametrize(
    ("died", "stay", "outcome"),
    [(7, (0, 7, "dead"), [(7, "dead")]), (20, (0, 9, "alive"), [(20, "dead")]), (90, (0, 9, "alive"), [])],
)
def test_a_patients_deceased_time_counts_within_the_visit(gateway, died, stay, outcome):
    patient = {"resourceType": "Patient", "id": "pat-606", "deceasedDateTime": iso(died)}
    gateway.send(patient, encounter(0, 50, ("ICU", 0, 9), ("Ward", 9)))
    assert (gateway.stays(), gateway.values("hospital_outcome")) == ([stay], outcome)


@pytest.mark.parametrize(("trigger", "prior"), [("A44", "||ACC1"), ("A45", f"||ACC1||{VISIT}")])
def test_a_moved_account_takes_its_stay_and_readings_but_not_the_patients_past(gateway, trigger, prior):
    gateway.send(creatinine(-9, 9, patient="WRONG"), creatinine(-8, 1), rxa(-2, "^dopamine", 5, "ug/kg/min"))
    gateway.send(adt("A01", 0, patient="WRONG", of_patient={"f18": "ACC1", "f8": "F"}))
    gateway.send(creatinine(1, 2, patient="WRONG"), monitor(1, 60, patient="", bed="ICU^1^A"))
    (before,) = gateway.events("admit")
    gateway.send(message(f"ADT^{trigger}", 2, "EVN|", pid(f18="ACC1"), f"MRG|WRONG^^^HOSP^MR{prior}"))
    gateway.send(
        creatinine(3, 3), creatinine(4, 8, patient="WRONG"), creatinine(5, 4, patient="", visit=VISIT)
    )
    gateway.send(adt("A03", 9, f36="20"))
    (after,) = gateway.events("admit")
    assert after["stay_id"] == before["stay_id"] and after["patient_id"] != before["patient_id"]
    assert (gateway.stays(), gateway.stays("creatinine")) == ([(0, 9, "dead")], [[1, 2, 3, 4]])
    assert [gateway.stays(code) for code in ("map", "sex", "dopamine")] == [[[60]], [["male"]], [[5]]]


def test_moving_another_account_leaves_the_stay_alone(gateway):
    gateway.send(adt("A01", 0, of_patient={"f18": "ACC1"}))
    gateway.send(message("ADT^A44", 2, "EVN|", pid("B", f18="OLD"), f"MRG|{MRN}^^^HOSP^MR||OLD"))
    gateway.send(creatinine(3, 1), creatinine(3, 9, patient="B"))
    assert gateway.stays("creatinine") == [[1]]


def test_a_deleted_visit_has_no_stay_and_an_update_does_not_bring_it_back(gateway):
    gateway.send(adt("A01", 0), adt("A23", 1, visit="ANOTHER"))
    assert gateway.stays() == [(0,)]
    gateway.send(adt("A23", 2), adt("A08", 3))
    assert gateway.stays() == []


@pytest.mark.parametrize(
    ("update", "stays"),
    [
        (adt("A08", 3), [(3,)]),
        (adt("A08", 3, "WARD"), []),
        (adt("A08", 3).replace("PV1||I|", "PV1||P|"), []),
        (adt("A08", 3, f44=stamp(50)), []),
        (adt("A08", 3, f36="01"), []),
        (adt("A08", 3, f45=stamp(2)), []),
    ],
)
def test_an_update_that_first_shows_an_icu_bed_opens_the_stay(gateway, update, stays):
    gateway.send(adt("A04", 0, "ED"), update)
    assert gateway.stays() == stays


def test_training_messages_reach_only_test_patients(gateway):
    gateway.send(adt("A01", 0), training(adt("A01", 1, patient="ZZ", visit="VZ")))
    gateway.send(
        monitor(2, 80, patient="", bed="ICU^1^A"), training(monitor(2, 30, patient="", bed="ICU^1^A"))
    )
    gateway.send(training(creatinine(2, 7, patient="ZZ")), creatinine(3, 1, patient="ZZ"))
    for one in (
        creatinine(2, 9),
        creatinine(2, 9, patient="", visit=VISIT),
        creatinine(2, 9, patient="NOT-YET-ADMITTED"),
        monitor(0.5, 30, patient="", bed="ICU^1^A"),
        rxa(2, "^dopamine", 20, "ug/kg/min"),
        adt("A08", 9, of_patient=DIED_AT_7),
    ):
        assert "production_senders" in gateway.answer(training(one))["MSA.F3"]
    gateway.send(adt("A01", 4, "ICU^2", "ZZ", "VZ"), adt("A01", 5, "ICU^3", "NOT-YET-ADMITTED", "VN"))
    assert [one.get("test") for one in gateway.events("admit")] == [None, True, None, None]
    assert (gateway.stays(), gateway.values("dopamine")) == ([(0,), (1,), (4,), (5,)], [])
    assert (gateway.stays("map"), gateway.stays("creatinine")) == ([[80], [30], [], []], [[], [7], [1], []])


def test_a_sender_that_marks_production_as_training_is_listed_until_it_is_named(gateway, tmp_path):
    lab = training(creatinine(1, 5))
    gateway.send(adt("A01", 0), lab)
    assert [(one["kind"], one["code"]) for one in gateway.request("GET", "/unmapped")[1]] == [
        ("sender", "HIS/HOSP")
    ]
    (tmp_path / "site.toml").write_text('production_senders = ["his"]')
    gateway.restart(codes=tmp_path / "site.toml")
    gateway.send(lab)
    assert (gateway.stays("creatinine"), gateway.request("GET", "/unmapped")[1]) == ([[5]], [])


def test_the_list_of_unknowns_is_ranked_survives_a_restart_and_shrinks_as_it_is_mapped(gateway, tmp_path):
    gateway.send(adt("A01", 0), *(oru(hour, obx("77^Vitamin Q^LRR", 3, "ng/L")) for hour in (1, 2, 3)))
    gateway.send(oru(1, obx("15^CREATININE^LRR", 3, "mg/dL"), obx("16^X^LRR", 3, "kPa")))
    gateway.send(oru(2, obx("9268-4^^LN", "Wiggles", f2="ST"), obx("2160-0^^LN", 3, "furlongs")))
    gateway.send(monitor(2, 50, patient="", bed="ICU^^S12"), adt("A03", 9, f36="EX^Annex"))
    gateway.restart()
    assert [tuple(one.values()) for one in gateway.request("GET", "/unmapped")[1]] == [
        ("answer", "answer of gcs_motor", "Wiggles", "", "", 1),
        ("bed", "bed", "ICU/S12", "", "", 1),
        ("disposition", "disposition", "EX", "Annex", "", 1),
        ("unit", "unit of creatinine", "furlongs", "", "furlongs", 1),
        ("code", "lrr", "15", "CREATININE", "mg/dL", 1),
        ("code", "lrr", "16", "X", "kPa", 1),
        ("code", "lrr", "77", "Vitamin Q", "ng/L", 3),
    ]
    (tmp_path / "site.toml").write_text(
        'death_dispositions = ["EX"]\nunits = {furlongs = "mg/dL"}\nanswers.gcs_motor.6 = ["wiggles"]\n'
        '[codes.LRR]\ncreatinine = ["15"]\nignore = ["77"]'
    )
    gateway.restart(codes=tmp_path / "site.toml")
    gateway.send(adt("A01", 1, "ICU^^s12", "B", "VB"))
    assert [one["code"] for one in gateway.request("GET", "/unmapped")[1]] == ["16"]


def test_admissions_sent_again_after_their_sender_is_named_open_real_stays(gateway, tmp_path):
    admit = training(adt("A01", 0))
    gateway.send(admit)
    (tmp_path / "site.toml").write_text('production_senders = ["HIS/HOSP"]')
    gateway.restart(codes=tmp_path / "site.toml")
    gateway.send(admit)
    assert [one.get("test") for one in gateway.events("admit")] == [True, None]


@pytest.mark.parametrize(
    "note",
    [
        "Quixote",
        "ask Dr Sancho",
        "seen by Sancho",
        "0171 5550123",
        "Sancho Panza",
        "S. SANCHO",
        "lay still while Sancho held the lamp",
    ],
)
def test_the_list_echoes_no_free_text(gateway, note):
    gateway.send(adt("A01", 0), oru(1, obx("9268-4^^LN", note, f2="ST"), obx("N^Note^L", note, f2="TX")))
    gateway.send(
        oru(1, obx("9270-0^^LN", "Sancho", f2="TX")), oru(2, segment("OBX", f3="2160-0", f5=1, f6=note))
    )
    gateway.send(oru(3, obx("2160-0^^LN", "Sancho", f2="ST")))
    written = observation(1, 0, "9268-4", subject={"reference": "Patient/1", "display": "Alonso Quixote"})
    gateway.send({key: written[key] for key in written.keys() - {"valueQuantity"}} | {"valueString": note})
    listed = str(gateway.request("GET", "/unmapped")[1])
    assert "(free text)" in listed and not any(
        word in listed for word in ("Quixote", "Sancho", "SANCHO", "555")
    )


def test_a_name_from_another_message_is_no_answer(gateway):
    gateway.send(adt("A01", 0), adt("A01", 0, "ICU^2", patient="B", visit="VB", of_patient={"f5": "Panza"}))
    gateway.send({"resourceType": "Patient", "id": "9", "name": [{"given": ["Dulcinea"]}]})
    for answer in ("Panza", "dulcinea", "Torpid"):
        gateway.send(oru(1, obx("9268-4^^LN", answer, f2="ST")))
    listed = {one["code"]: one["count"] for one in gateway.request("GET", "/unmapped")[1]}
    assert listed == {"(free text)": 2, "Torpid": 1}


def test_a_coded_answer_is_listed_with_its_whole_label(gateway):
    label = "Wiggles the toes of both feet, 2 times"
    gateway.send(oru(1, obx("9268-4^^LN", f"LA9999-9^{label}^LN", f2="CWE")))
    coded = observation(1, 0, "9268-4") | {"valueCodeableConcept": concept("LA9999-9", display=label)}
    gateway.send({key: coded[key] for key in coded.keys() - {"valueQuantity"}})
    (entry,) = gateway.request("GET", "/unmapped")[1]
    assert (entry["code"], entry["label"], entry["count"]) == ("LA9999-9", label, 2)
