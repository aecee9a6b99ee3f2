"""ADT messages to stays, and readings to the right one."""

import random

import pytest

from tests.support.hospital_messages import (
    MRN,
    URINE,
    adt,
    creatinine,
    message,
    monitor,
    obx,
    oru,
    pid,
    rxa,
    segment,
    stamp,
)


def test_only_an_icu_opens_a_stay_and_leaving_it_is_survival(gateway):
    gateway.send(adt("A01", 0, "ED^1"), adt("A02", 3, "MICU^4^B"), adt("A02", 9, "WARD^2"))
    gateway.send(adt("A03", 50, "WARD^2", f36="20"))
    assert gateway.stays() == [(3, 9, "alive")]
    assert gateway.values("hospital_outcome") == [(50, "dead")]
    assert [(one["ward"], one["bed"]) for one in gateway.events("admit")] == [("MICU", "4-B")]
    assert (gateway.values("age"), gateway.values("sex")) == ([(3, 65)], [(3, "male")])


def test_a_star_makes_every_location_an_icu(start):
    gateway = start()
    gateway.send(adt("A01", 0, "ED^1"), adt("A04", 1, "CLINIC", patient="other", visit="V2"))
    assert gateway.stays() == [(0,)]


@pytest.mark.parametrize(
    ("of_visit", "of_patient", "expected"),
    [
        ({"f36": "01"}, {}, (0, 9, "alive")),
        ({"f36": "41"}, {}, (0, 9, "dead")),
        ({"f36": "X^Expired"}, {}, (0, 9, "dead")),
        ({}, {}, (0, 9, None)),
        ({}, {"f30": "Y"}, (0, 9, "dead")),
        ({"f36": "20"}, {"f29": stamp(7), "f30": "Y"}, (0, 7, "dead")),
        ({"f36": "01"}, {"f29": stamp(900), "f30": "Y"}, (0, 9, "alive")),
        ({"f36": "X^Patient expired in hospital"}, {}, (0, 9, "dead")),
        ({"f36": "X^Moved to ward 20"}, {}, (0, 9, None)),
        ({"f36": "X^Released to funeral home"}, {}, (0, 9, "dead")),
        ({"f36": "X^Home or self care"}, {}, (0, 9, "alive")),
        ({"f36": "25"}, {}, (0, 9, None)),
        ({"f36": "E"}, {"f30": "Y"}, (0, 9, "dead")),
        ({}, {"f29": "20270101"}, (0, 9, "dead")),
        ({"f36": "H"}, {"f29": "20270301", "f30": "Y"}, (0, 9, "alive")),
        ({"f36": "01"}, {"f30": "Y"}, (0, 9, "alive")),
        ({"f36": "01", "f45": stamp(8)}, {}, (0, 8, "alive")),
    ],
)
def test_a_discharge_takes_its_outcome_and_time(gateway, of_visit, of_patient, expected):
    gateway.send(adt("A01", 0), adt("A03", 9, of_patient=of_patient, **of_visit))
    assert gateway.stays() == [expected]


@pytest.mark.parametrize(("flag", "outcome"), [("N", "alive"), ("Y", "dead")])
@pytest.mark.parametrize("disposition", ["", "LOCAL"])
def test_a_later_update_with_an_undated_death_changes_no_outcome(gateway, flag, outcome, disposition):
    gateway.send(adt("A01", 0), adt("A03", 9, of_patient={"f30": flag}, f36=disposition))
    gateway.send(adt("A08", 900, of_patient={"f30": "Y"}, f36=disposition, f45=stamp(9)))
    assert gateway.stays() == [(0, 9, outcome)]


def test_a_readmission_under_one_visit_number_is_a_new_stay(gateway):
    gateway.send(
        adt("A01", 0, f44=stamp(0)), adt("A02", 5, "WARD"), adt("A02", 200), adt("A03", 210, f36="01")
    )
    gateway.send(adt("A01", 400, f44=stamp(0)), creatinine(2, 1), creatinine(205, 2), creatinine(401, 3))
    assert gateway.stays() == [(0, 5, "alive"), (200, 210, "alive"), (400,)]
    assert gateway.stays("creatinine") == [[1], [2], [3]]
    assert len({one["patient_id"] for one in gateway.events("admit")}) == 1


def test_a_move_or_swap_of_beds_keeps_the_stay_and_the_monitors_follow(gateway):
    gateway.send(adt("A01", 0, "ICU^1"), adt("A01", 1, "ICU^2", "B", "VB"), adt("A02", 2, "SICU^3"))
    sides = [pid(), segment("PV1", f3="ICU^2"), pid("B"), segment("PV1", f3="SICU^3")]
    gateway.send(message("ADT^A17", 5, segment("EVN", f6=stamp(5)), *sides))
    gateway.send(monitor(6, 61, patient="", bed="ICU^2"), monitor(4, 82, patient="", bed="ICU^2"))
    assert gateway.stays() == [(0,), (1,)]
    assert gateway.stays("map") == [[61], [82]]
    assert len(gateway.events("transfer")) == 3


def test_cancellations_undo_their_event(gateway):
    gateway.send(adt("A01", 0), adt("A02", 5, "WARD"), creatinine(7, 2.5), monitor(7, 55), adt("A12", 8))
    assert (gateway.stays(), gateway.stays("creatinine"), gateway.stays("map")) == ([(0,)], [[2.5]], [[55]])
    gateway.send(adt("A03", 9, f36="20"), adt("A13", 10))
    assert (gateway.stays(), gateway.values("hospital_outcome")) == ([(0,)], [])
    gateway.send(adt("A11", 11))
    assert gateway.stays() == []
    gateway.send(adt("A01", 1))
    assert (gateway.stays(), gateway.stays("creatinine")) == ([(1,)], [[2.5]])


def test_a_cancelled_transfer_is_undone_though_an_update_reported_it_too(gateway):
    gateway.send(adt("A01", 0), adt("A08", 5.1, "WARD"), adt("A02", 5, "WARD"), adt("A12", 6))
    assert gateway.stays() == [(0,)]


def test_a_cancelled_transfer_into_the_icu_leaves_no_stay(gateway):
    gateway.send(adt("A01", 0, "WARD"), adt("A02", 5), adt("A12", 6, "WARD"))
    assert gateway.events() == []


def test_a_resent_message_counts_once_even_after_a_restart(gateway):
    admit, cancel = adt("A01", 0), adt("A12", 7)
    gateway.send(admit, adt("A02", 5, "ICU^2"), adt("A02", 6, "WARD"), cancel)
    sent = set(gateway.messages)
    gateway.restart()  # which repeats the last batch, byte for byte
    gateway.send(cancel, admit, adt("A01", 0))
    assert set(gateway.messages) == sent
    assert (gateway.stays(), len(gateway.events("transfer"))) == ([(0,)], 1)


def test_an_update_corrects_the_admission_time_and_the_disposition_within_one_stay(gateway):
    gateway.send(adt("A01", 2), monitor(3, 60), adt("A08", 4, f44=stamp(1)), adt("A03", 9))
    gateway.send(adt("A08", 20, f44=stamp(1), f45=stamp(9), f36="20"))
    assert (gateway.stays(), gateway.stays("map")) == ([(1, 9, "dead")], [[60]])


def test_results_of_the_96_hours_before_admission_are_attached_across_a_restart(gateway):
    gateway.send(
        creatinine(3.9, 1), creatinine(4, 2), creatinine(90, 9, order="L"), creatinine(90, 3, "C", order="L")
    )
    gateway.send(*(monitor(99 + second / 3600, second + 50) for second in (1, 30, 20)))
    assert gateway.messages == []
    gateway.restart()
    gateway.send(adt("A01", 100))
    assert (gateway.stays("creatinine"), gateway.stays("map")) == ([[2, 3]], [[51, 70, 80]])


def test_a_readmission_takes_the_labs_but_not_the_charting_of_the_stay_before(gateway):
    gateway.send(
        adt("A01", 0), creatinine(2, 4), oru(2, obx(URINE, 50, "mL")), rxa(2, "^dopamine", 5, "ug/kg/min")
    )
    gateway.send(adt("A02", 5, "WARD"), adt("A02", 18))
    assert gateway.stays("creatinine") == [[4], [4]]
    assert (gateway.stays("urine"), gateway.stays("dopamine")) == ([[50], []], [[5], []])


def test_a_monitor_that_knows_only_its_bed_waits_for_the_admission(gateway):
    gateway.send(monitor(-1, 40, patient="", bed="ICU^1^A"), monitor(1, 70, patient="", bed="icu^1^a"))
    gateway.send(adt("A01", 0))
    assert gateway.values("map") == [(1, 70)]  # the earlier one was of whoever lay there before


def test_two_patients_in_one_bed_are_not_guessed_between(gateway):
    gateway.send(
        adt("A01", 0), adt("A01", 5, patient="B", visit="VB"), monitor(6, 70, patient="", bed="ICU^1^A")
    )
    assert (gateway.values("map"), gateway.skipped("ambiguous")) == ([], 1)
    gateway.send(adt("A03", 4))
    assert gateway.stays("map") == [[], [70]]


def test_a_late_transfer_takes_a_beds_results_from_the_patient_who_had_left(gateway):
    gateway.send(adt("A01", 0), creatinine(6, 5, patient="", bed="ICU^1^A"))
    gateway.send(adt("A02", 4, "ICU^9"), adt("A01", 5, patient="B", visit="VB"))
    assert gateway.stays("creatinine") == [[], [5]]


def test_two_open_stays_of_one_patient_are_told_apart_only_by_visit_or_bed(gateway):
    gateway.send(adt("A01", 0), adt("A01", 1, "ICU^2", visit="V2"))
    gateway.send(creatinine(2, 1), creatinine(3, 2, visit="V2"), creatinine(4, 3, bed="ICU^1^A"))
    assert (gateway.stays("creatinine"), gateway.skipped("ambiguous")) == ([[3], [2]], 1)


def test_the_end_of_another_visit_does_not_end_the_stay(gateway):
    gateway.send(
        adt("A01", 0), adt("A03", 1, "ED^4", visit="ED-VISIT", f36="09"), creatinine(2, 1, visit="ED-VISIT")
    )
    assert (gateway.stays(), gateway.stays("creatinine")) == ([(0,)], [[1]])


def test_an_unknown_patient_is_not_taken_for_the_one_in_the_bed(gateway):
    gateway.send(adt("A01", 0), monitor(1, 40, patient="STRANGER", bed="ICU^1^A"))
    gateway.send(monitor(2, 70, patient=f"{MRN}^^^^MR"), monitor(3, 45, patient=f"{MRN}^^^ELSEWHERE"))
    gateway.send(
        monitor(4, 75, patient=f"{MRN}^^^MONITORS", bed="ICU^1^A"),
        monitor(5, 80, patient="", visit="VIS80808"),
    )
    assert [value for _, value in gateway.values("map")] == [70, 75, 80]
    assert gateway.skipped("other_authority") == 1


@pytest.mark.parametrize(("north", "south"), [("NORTH", "SOUTH"), ("&1.2.3&ISO", "&1.2.4&ISO")])
def test_one_number_from_two_hospitals_is_two_patients(gateway, north, south):
    gateway.send(adt("A01", 0, patient=f"7^^^{north}"), adt("A01", 1, "ICU^2", f"7^^^{south}", "V2"))
    gateway.send(creatinine(2, 1, patient=f"7^^^{south}"), creatinine(3, 2, patient="7^"))
    assert (gateway.stays("creatinine"), gateway.skipped("ambiguous")) == ([[], [1]], 1)


@pytest.mark.parametrize("issuer", ["", "HOSP"])
@pytest.mark.parametrize(("record", "other"), [("456", "789"), ("789", "456"), ("789", "123")])
def test_an_issuers_other_series_of_numbers_names_no_other_patient(gateway, issuer, record, other):
    first, second = (f"{a}^^^{issuer}^MR~{b}^^^{issuer}^PI" for a, b in (("123", "456"), (record, other)))
    gateway.send(adt("A01", 0, patient=first), creatinine(1, 9, patient=second))
    gateway.send(creatinine(2, 1, patient=f"123^^^{issuer}^MR"), adt("A01", 3, "ICU^2", second, "V2"))
    assert gateway.stays("creatinine") == [[1], [9]]


def test_a_shared_placeholder_does_not_make_two_patients_one(gateway):
    gateway.send(
        adt("A01", 0, patient="A^^^HOSP~000^^^STATE"), adt("A01", 1, "ICU^2", "B^^^HOSP~000^^^STATE", "V2")
    )
    gateway.send(creatinine(2, 1, patient="A"), creatinine(2, 2, patient="B^^^HOSP~000^^^STATE"))
    assert gateway.stays("creatinine") == [[1], [2]]


@pytest.mark.parametrize("both_admitted", [False, True])
def test_a_merge_keeps_the_stay_and_brings_in_the_other_records_results(gateway, both_admitted):
    gateway.send(creatinine(-5, 1), adt("A01", 0, patient="TRAUMA1", visit="VT"))
    (before,) = gateway.events("admit")
    gateway.send(
        *[adt("A01", 1)] * both_admitted, adt("A40", 2, "", visit="", more=["MRG|TRAUMA1^^^HOSP^MR"])
    )
    gateway.send(creatinine(3, 2), creatinine(4, 3, patient="TRAUMA1"), adt("A03", 9, visit="", f36="01"))
    assert gateway.events("admit") == [before]
    assert (gateway.stays(), gateway.stays("creatinine")) == ([(0, 9, "alive")], [[1, 2, 3]])


def test_a_visit_keeps_its_stay_under_a_new_number(gateway):
    gateway.send(adt("A01", 0), adt("A50", 1, visit="NEW", more=[f"MRG|{MRN}^^^HOSP||||VIS80808"]))
    gateway.send(adt("A03", 5, "", visit="NEW"))
    assert gateway.stays() == [(0, 5, None)]


def test_a_training_message_gives_a_test_stay(gateway):
    gateway.send(adt("A01", 0).replace("|P|2.5.1", "|T|2.5.1"))
    assert gateway.events("admit")[0]["test"] is True


@pytest.mark.parametrize("processing", ["T", "D"])
def test_a_training_message_cannot_move_end_or_merge_a_real_stay(gateway, processing):
    gateway.send(adt("A01", 1))
    before, merge = gateway.events(), adt("A40", 4, patient="NEW", visit="", more=[f"MRG|{MRN}^^^HOSP"])
    for one in (adt("A01", 0), adt("A02", 2, "ICU^9"), adt("A03", 3), adt("A11", 3), merge):
        answer = gateway.answer(one.replace("|P|2.5.1", f"|{processing}|2.5.1"))
        assert answer["MSA.F1"] == "AA" and answer["MSA.F3"].startswith("left out: test_message")
    assert gateway.events() == before


@pytest.mark.parametrize("seed", range(12))
def test_the_order_of_arrival_does_not_matter(start, seed):
    chance = random.Random(seed)
    messages = []
    for number, patient in enumerate("AB"):
        hours = sorted(chance.sample(range(number, 300, 2), 6))
        beds = [chance.choice(["WARD^1", f"ICU^{number}^A", f"ICU^{number}^B"]) for _ in hours]
        triggers = ["A01", *["A02"] * 4, "A03"]
        messages += [
            adt(*step, patient, f"V{patient}", f36="01") for step in zip(triggers, hours, beds, strict=True)
        ]
        for at in chance.sample(range(300), 8):
            messages.append(creatinine(at + 0.5, 1 + at / 100, patient=patient, order=f"{at}"))
            messages.append(
                creatinine(at + 0.5, 5 + at / 100, chance.choice("CW"), patient=patient, order=f"{at}")
            )
            messages.append(creatinine(at + 0.25, 9 + at / 100, patient="", bed=f"ICU^{number}^A"))
    results = []
    for order in (messages, chance.sample(messages * 2, 2 * len(messages))):
        gateway = start(icu=["ICU"])
        gateway.send(*order)
        results.append((gateway.stays(), gateway.stays("creatinine"), gateway.values("hospital_outcome")))
    assert results[0] == results[1]
    assert any(results[0][1])


def test_an_admission_may_carry_the_weight(gateway):
    gateway.send(adt("A01", 1, more=[obx("29463-7^Body weight^LN", 176, "[lb_av]"), obx("8867-4^^LN", 60)]))
    assert (gateway.values("weight"), gateway.values("heart_rate")) == ([(1, 176)], [])
