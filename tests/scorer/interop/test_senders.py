"""The same facts as other senders write them, in HL7 and in FHIR, and in any order of arrival."""

import json
from itertools import permutations

import pytest

import scorer
from scorer.io.options import ReadOptions
from scorer.sources.fhir.export import read_export
from tests.support.hospital_messages import (
    CREATININE,
    adt,
    concept,
    creatinine,
    encounter,
    infusion,
    iso,
    message,
    observation,
    obx,
    oru,
    pid,
    pump,
    resource,
    rxa,
    segment,
    stamp,
)

DRUG, RATE, GCS = "^Norepinephrine", "mcg/kg/min", "9269-2^GCS^LN"


def admitted(gateway, *sent):
    gateway.send(encounter(0, None, ("ICU", 0)) if isinstance(sent[0], dict) else adt("A01", 0), *sent)
    return gateway


def given(drug="Norepinephrine", **dosage):
    return infusion(1, None, 0, dosage=dosage, medicationCodeableConcept={"text": drug})


def written(code, text):
    fields = {"code": concept(code), "effectiveDateTime": iso(1), "valueString": text}
    return resource("Observation", "obs-1", "final", **fields)


def quantity(value, unit, **fields):
    return {"value": value, "unit": unit, **fields}


SYRINGE = {
    "resourceType": "Medication",
    "id": "m",
    "ingredient": [
        {
            "itemCodeableConcept": {"text": "Noradrenalin"},
            "strength": {"numerator": quantity(4, "mg"), "denominator": quantity(50, "mL")},
        }
    ],
}
OF_SYRINGE = given(rateQuantity=quantity(10, "mL/h")) | {
    "medicationCodeableConcept": {},
    "medicationReference": {"reference": "#m"},
    "contained": [SYRINGE],
}


@pytest.mark.parametrize(
    ("sent", "dose", "unit"),
    [
        (rxa(1, DRUG, ">0.1", RATE), 0.1000001, RATE),
        (given(rateQuantity=quantity(0.1, RATE, comparator=">")), 0.1000001, RATE),
        (rxa(1, DRUG, "0,125", RATE), 0.125, RATE),
        (rxa(1, DRUG, f"0.3 {RATE}", ""), 0.3, RATE),
        (rxa(1, DRUG, 250, "mL", f12=f"0.3 {RATE}"), 0.3, RATE),
        (given(text=f"0.3 {RATE}"), 0.3, RATE),
        (rxa(1, f"{DRUG} 8 MG/250 ML (32 mcg/mL)", 10, "mL/h"), 0.32, "mg/h"),
        (rxa(1, f"{DRUG} 4 mg in dextrose 5 % 250 mL", 10, "mL/hr"), 0.16, "mg/h"),
        (rxa(1, DRUG, 10, "mL/h", f13=0.08, f14="mg/mL"), 0.8, "mg/h"),
        (rxa(1, DRUG, 10, "mL/h", f13=4, f14="mg", f23=50, f24="mL"), 0.8, "mg/h"),
        (given("Noradrenalin 4 mg/50 ml", rateQuantity=quantity(10, "mL/h")), 0.8, "mg/h"),
        (OF_SYRINGE, 0.8, "mg/h"),
        (rxa(1, f"{DRUG} 0.5 mg in 50 mL", 10, "mL/h"), 0.1, "mg/h"),
        (rxa(1, f"{DRUG} 1.000 mcg/50 mL", 10, "mL/h"), 10, "unrecognised"),
        (rxa(1, f"{DRUG} 8 mg with ascorbate 1 mg/50 mL", 10, "mL/h"), 10, "unrecognised"),
        (rxa(1, f"{DRUG} 4 mg/4 mL", 10, "mL/h"), 10, "unrecognised"),
        (rxa(1, f"{DRUG} 4 mg/50 mL", 10, "mL/h", f13=160, f14="mcg/mL"), 10, "unrecognised"),
    ],
    ids=range(17),
)
def test_a_dose(gateway, sent, dose, unit):
    [event] = admitted(gateway, sent).events("norepinephrine")
    assert (event["value"], event["unit"]) == (pytest.approx(dose, rel=1e-9), unit)


def test_a_dose_without_a_unit_is_refused_and_not_taken_for_a_push(gateway):
    assert admitted(gateway, rxa(1, DRUG, 0.3, "")).values("refused") == [(1, "norepinephrine")]


@pytest.mark.parametrize(
    "sent",
    [
        *(rxa(1, DRUG, 0.3, RATE, f9=note) for note in ("Hand-off", "Dual sign off", "Off unit")),
        rxa(1, DRUG, 0.3, RATE, f9="Verification completed"),
        rxa(1, DRUG, 0.3, RATE, f20="Completed"),
        given(rateQuantity=quantity(0.3, RATE), text="Hold for hypertension"),
        pump(1, "Norepinephrine", 0.3, status="infusing-near-complete"),
    ],
    ids=range(7),
)
def test_a_word_for_a_stop_that_means_something_else(gateway, sent):
    assert admitted(gateway, sent).values("norepinephrine") == [(1, 0.3)]


@pytest.mark.parametrize("note", ["Levophed off", "MAR Hold", "Pump turned off", "Stopped by RN"])
def test_a_stop_beside_the_last_dose(gateway, note):
    assert admitted(gateway, rxa(1, DRUG, 0.3, RATE, f9=note)).values("norepinephrine") == [(1, 0)]


BY_FILLER = segment("ORC", f1="DC", f3="F1", f9=stamp(5))
ORDERED = {"request": {"reference": "MedicationRequest/r1"}}
HELD = infusion(5, 5, 0, "med-2", status="not-done", statusReason=[{"text": "Held"}], **ORDERED)


@pytest.mark.parametrize(
    "sent",
    [
        sent
        for pair in (
            (rxa(1, DRUG, 0.2, RATE, order="P1|F1"), message("ORM^O01", 5, pid(), BY_FILLER)),
            (rxa(1, DRUG, 0.2, RATE, order="P1|F1"), message("RDE^O11", 5, pid(), BY_FILLER, f"RXE||{DRUG}")),
            (
                infusion(1, None, 0.2, **ORDERED),
                resource("MedicationRequest", "r1", "stopped", meta={"lastUpdated": iso(5)}),
            ),
            (infusion(1, None, 0.2, **ORDERED), HELD),
        )
        for sent in permutations(pair)
    ],
    ids=range(8),
)
def test_the_end_of_an_order_by_either_number_and_in_either_order(gateway, sent):
    assert admitted(gateway, *sent).values("norepinephrine") == [(1, 0.2), (5, 0)]


def test_an_update_of_an_administration_keeps_the_end_of_its_order(gateway):
    update = infusion(1, None, 0.3, meta={"versionId": "2"}, **ORDERED)
    admitted(gateway, infusion(1, None, 0.2, **ORDERED), HELD, update)
    assert gateway.values("norepinephrine") == [(1, 0.3), (5, 0)]


@pytest.mark.parametrize(
    "total", [oru(1, obx(GCS, "9T")), oru(1, obx(GCS, "E3 VT M5")), written("9269-2", "9T")]
)
def test_a_total_with_a_tube_is_kept_but_is_no_evidence_on_arrival(gateway, total):
    row = admitted(gateway, total).rows().iloc[-1]
    assert row["gcs"] == 9 and row.isna()["cns_value"]  # an anaesthetic may still act


@pytest.mark.parametrize(("value", "status"), [("9", "C"), ("", "D")])
def test_the_tube_goes_with_its_total(gateway, value, status):
    admitted(
        gateway, oru(1, obx(GCS, "9T"), order="G"), oru(1, obx(GCS, value, "", status), order="G", sent=2)
    )
    assert gateway.values("gcs_verbal") == []


def test_a_total_with_a_tube_in_an_events_file(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(f"stay_id,time,code,value\na,{iso(0)},gcs,13\na,{iso(30)},gcs,3T\n")
    row = scorer.score(path).iloc[-1]
    assert (row["gcs"], row["cns"], row["cns_carried"]) == (3, 1, True)


@pytest.mark.parametrize(
    ("sent", "code", "value"),
    [
        (oru(1, obx(GCS, "7/15")), "gcs", 7),
        (oru(1, obx(GCS, "^7^/^15", f2="SN")), "gcs", 7),
        (oru(1, obx("777-3^^LN", "10-15", "10*9/L")), "platelets", 10),
        (written("777-3", "less than 20"), "platelets", 19.99998),
        (written("2160-0", "400 umol/L"), "creatinine", 400),
        (oru(1, obx(CREATININE, "5.1 mg/dL")), "creatinine", 5.1),
        (oru(1, obx(CREATININE, "400 umol/L", "mg/dL")), "refused", "creatinine"),
        (oru(1, obx(f"CR^^L^K^^99Z^^^^{CREATININE}", 5.1, "mg/dL")), "creatinine", 5.1),
        (oru(1, obx("2160-0^^2.16.840.1.113883.6.1", 5.1, "mg/dL")), "creatinine", 5.1),
        (oru(1, obx("2703-7^^LN", 55, "mmHg"), f4="BG^Gas, arterial or venous^L"), "pao2", 55),
        (oru(1, obx("X^Draw site^L", "Right radial"), obx("11556-8^^LN", 55, "mmHg")), "pao2", 55),
        (written("3150-0", "Room air"), "fio2", 21),
        (written("9188-4", "Anuric"), "urine", 0),
        (written("20124-4", "PC-BIPAP"), "ventilation", "invasive"),
        (rxa(1, DRUG, 8, "mcg/min") + obx("29463-7^^LN", 80, "kg"), "weight", 80),
    ],
    ids=range(15),
)
def test_a_result(gateway, sent, code, value):
    assert admitted(gateway, sent).values(code) == [(1, value)]


def named(reply):
    return [(str(one[2]), str(one[5])) for one in reply.segments("ERR")]


def test_the_answer_names_each_result_that_finds_no_stay(gateway):
    results = obx(CREATININE, 5, "mg/dL", at=1), obx("X^^L", ""), obx(CREATININE, 5, "mg/dL", at=3)
    gateway.send(adt("A01", 0), adt("A01", 2, patient="OTHER", visit="V2"))
    nobody, in_bed = oru(3, *results, patient=""), oru(3, *results, patient="", bed="ICU^1^A")
    assert named(gateway.answer(nobody)) == [("OBX^1", "no_patient"), ("OBX^3", "no_patient")]
    assert named(gateway.answer(in_bed)) == [("OBX^3", "ambiguous")]
    assert named(gateway.answer(creatinine(1, 5).replace("|P|2.5", "|T|2.5"))) == [("OBX^1", "test_message")]
    assert named(gateway.answer(adt("A08", 4, more=results[:1]))) == [("OBX^1", "message_type")]


def test_a_note_in_place_of_a_label_is_not_listed(gateway):
    labels = "Creatinine in Blood by Enzymatic method", "Omeprazole DR Capsule 20 mg/1000 mL"
    admitted(
        gateway,
        oru(1, obx("^Spoke to Mrs Jones", 1), obx("N1^Ring 555-1234", 1), obx(f"K^{labels[0]}", 1)),
        oru(2, obx("9267-6^^LN", "X1^Asleep per RN Smith", f2="CWE"), obx("9267-6^^LN", "Lee", f16="7^Lee")),
        rxa(1, "^Brought by wife Mary", 1, "tab"),
        rxa(1, f"^{labels[1]}", 1, "cap"),
    )
    listed = gateway.request("GET", "/unmapped")[1]
    assert {one["label"] for one in listed} == {*labels, "(free text)", ""}
    assert {one["code"] for one in listed} == {"N1", "K", "X1", labels[1], "(free text)"}


def test_the_notes_on_a_fhir_file_count_what_was_left_out(tmp_path):
    path, urine = tmp_path / "export.ndjson", observation(1, 88, specimen={"display": "Urine"})
    path.write_text("\n".join(map(json.dumps, [encounter(0, None, ("ICU", 0)), urine])))
    assert "left out: 1 not_blood" in read_export("export", [path], ReadOptions(icu_locations="*")).notes
