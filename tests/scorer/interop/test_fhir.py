"""FHIR resources and the product's own events, by HTTP."""

import json

import pytest
from fhir.resources.R4B import get_fhir_model_class

from tests.support.hospital_messages import (
    MRN,
    adt,
    bundle,
    concept,
    encounter,
    infusion,
    iso,
    observation,
    period,
    resource,
)

SNOMED = "http://snomed.info/sct"
DIED = {"hospitalization": {"dischargeDisposition": concept("exp", "any")}}


def valid(reply):
    get_fhir_model_class(reply["resourceType"]).model_validate(reply)
    return reply


@pytest.fixture
def icu(gateway):
    gateway.send(encounter(0, None, ("ICU", 0)))
    return gateway


def test_an_encounters_locations_give_its_stays(gateway):
    places = [("ED", 0, 2), ("ICU", 2, 5), ("SICU", 5, 9), ("Ward", 9, 200), ("ICU", 200)]
    gateway.send(
        encounter(0, None, *places[:1]), encounter(0, None, places[0], ("ICU", 2)), observation(1, 2)
    )
    (first,) = gateway.events("admit")
    gateway.send(encounter(0, 220, *places, **DIED))
    assert gateway.stays() == [(2, 9, "alive"), (200, 220, "dead")]
    assert (gateway.events("admit")[0], gateway.stays("creatinine")) == (first, [[2], []])
    assert gateway.values("hospital_outcome") == [(220, "dead")] * 2
    gateway.send(encounter(0, 220, status="entered-in-error"))
    assert gateway.events() == []


def test_an_encounter_that_lists_only_the_present_location_keeps_its_past(gateway):
    gateway.send(encounter(0, None, ("ICU", 0)), encounter(0, None, ("Ward", 7)))
    other = {"name": "enc-2", "subject": {"reference": "Patient/other"}}
    for hour, ward in ((1, "ICU"), (4, "ICU"), (8, "Ward"), (2, "SICU")):
        gateway.send(encounter(1, None, (ward,), meta={"lastUpdated": iso(hour)}, **other))
    assert gateway.stays() == [(0, 7, "alive"), (1, 8, "alive")]


@pytest.mark.parametrize("order", [1, -1])
def test_an_icu_encounter_within_a_hospital_one_is_one_stay(start, order):
    gateway = start()
    inside = encounter(5, 20, name="unit", partOf={"reference": "Encounter/enc-505"})
    gateway.send(*[encounter(0, 18, **DIED), inside][::order])
    assert gateway.stays() == [(5, 20, "dead")]


def test_a_bed_is_known_by_the_location_that_it_is_part_of(gateway):
    ward = {"resourceType": "Location", "id": "w", "name": "MICU", "physicalType": concept("wa")}
    bed = {"resourceType": "Location", "id": "b", "name": "7", "physicalType": concept("bd")}
    gateway.send(ward, bed | {"partOf": {"reference": "Location/w"}})
    gateway.restart()
    gateway.send(encounter(0, location=[{"location": {"reference": "https://x.example/fhir/Location/b"}}]))
    assert [(one["ward"], one["bed"]) for one in gateway.events("admit")] == [("MICU", "7")]


def test_components_coded_answers_and_periods(icu):
    pressure = [
        {"code": concept(code), "valueQuantity": {"value": 66, "unit": "mmHg"}}
        for code in ("8480-6", "8478-0")
    ]
    coma = [
        {"code": concept("9267-6"), "valueCodeableConcept": concept("LA6555-2")},
        {"code": concept("9270-0"), "dataAbsentReason": {"text": "Intubated"}},
        {"code": concept("9268-4"), "valueInteger": 5},
    ]
    for name, parts in (("85354-9", pressure), ("35088-4", coma)):
        icu.send(
            resource(
                "Observation", name, "final", code=concept(name), component=parts, effectiveInstant=iso(1)
            )
        )
    urine = observation(0, 80, "9187-6", "mL", effectivePeriod=period(1, 2))
    del urine["effectiveDateTime"]
    icu.send(urine, observation(1, 95, "2708-6", "%", "ox", category=[concept("vital-signs")]))
    assert (icu.values("urine"), icu.values("spo2"), icu.values("sao2")) == ([(2, 80)], [(1, 95)], [])
    assert tuple(icu.rows().loc[1, ["map", "gcs"]]) == (66, 9)


def test_an_update_replaces_and_an_error_withdraws(icu):
    first = observation(1, 9)
    icu.send(first, first, observation(2, 2, status="amended"), first)
    assert icu.values("creatinine") == [(2, 2)]
    icu.send(
        observation(2, 2, status="entered-in-error"), observation(3, 3, name="b"), observation(4, 4, name="c")
    )
    assert icu.request("PUT", "/fhir/Observation/b", json=observation(5, 5, name=None))[0] == 200
    assert icu.request("DELETE", "/fhir/Observation/c")[0] == 200
    assert icu.values("creatinine") == [(5, 5)]


def test_an_older_version_does_not_replace_a_newer(icu):
    icu.send(*(observation(hour, hour, meta={"lastUpdated": iso(hour)}) for hour in (1, 3, 2)))
    assert icu.values("creatinine") == [(3, 3)]


def test_a_result_filed_under_the_wrong_patient_moves(icu):
    other = {"subject": {"reference": "Patient/other"}}
    icu.send(encounter(0.5, None, ("ICU",), name="e2", **other), observation(1, 6))
    icu.send(observation(1, 6, status="corrected", **other))
    assert icu.stays("creatinine") == [[], [6]]


def test_created_resources_may_share_an_id(icu):
    icu.send(
        observation(1, 1),
        observation(2, 2),
        *(observation(2, ml, "9187-6", "mL", None) for ml in (10, 20, 20)),
    )
    assert (icu.values("creatinine"), icu.values("urine")) == ([(1, 1), (2, 2)], [(2, 10), (2, 20)])


def test_overlapping_infusions_run_until_the_last_ends(icu):
    icu.send(infusion(1, None, 0.1), infusion(2, 4, 0.5, "med-2"), infusion(1, 10, 0.1))
    given = [(one["value"], one["until"]) for one in icu.events("norepinephrine")]
    assert given == [(0.1, iso(10)), (0.5, iso(10)), (0.1, iso(10))]
    icu.send(infusion(2, 4, 0.5, "med-2", status="entered-in-error"))
    assert icu.values("norepinephrine") == [(1, 0.1)]


@pytest.mark.parametrize(
    ("dosage", "expected"),
    [
        (
            {
                "rateRatio": {
                    "numerator": {"value": 1.2, "code": "mg"},
                    "denominator": {"value": 2, "code": "h"},
                }
            },
            (0.6, "mg/h"),
        ),
        ({"dose": {"value": 1200, "unit": "mcg"}}, (10, "mcg/min")),
        ({"rateQuantity": {"value": 5, "code": "mL/h"}}, (0.4, "mg/h")),
        ({}, ("unknown", None)),
    ],
)
def test_ways_to_state_a_rate(icu, dosage, expected):
    drug = {"resourceType": "Medication", "id": "m", "code": {"text": "Noradrenaline 80 mcg/mL"}}
    given = infusion(1, 3, 0, dosage=dosage, contained=[drug], medicationReference={"reference": "#m"})
    del given["medicationCodeableConcept"]
    icu.send(given)
    assert [(one["value"], one.get("unit")) for one in icu.events("norepinephrine")] == [expected]


def test_procedures(icu):
    def procedure(code, status, **when):
        return resource("Procedure", code, status, code=concept(code, SNOMED), **when)

    icu.send(procedure("1258985005", "in-progress", performedPeriod=period(1)))
    icu.send(procedure("271280005", "completed", performedDateTime=iso(30)))
    icu.send(procedure("302497006", "completed", performedPeriod=period(2, 6)))
    icu.send(
        procedure("233573008", "not-done", performedDateTime=iso(2)),
        procedure("30088009", "completed", performedDateTime=iso(3)),
    )
    assert icu.values("ventilation") == [(1, "invasive"), (30, "none")]
    assert (icu.events("rrt")[0]["until"], icu.values("ecmo"), icu.values("culture")) == (
        iso(6),
        [],
        [(3, None)],
    )


def test_a_transaction_with_its_own_references_in_any_order(gateway):
    patient = {
        "resourceType": "Patient",
        "gender": "female",
        "birthDate": "1950",
        "identifier": [{"value": "7"}],
    }
    subject = {"subject": {"reference": "urn:uuid:1"}}
    whole = bundle(
        observation(1, 2, **subject), encounter(0, 90, ("ICU",), **subject), patient, kind="transaction"
    )
    whole["entry"][2]["fullUrl"] = "urn:uuid:1"
    status, reply = gateway.request("POST", "/fhir", json=whole)
    assert (status, valid(reply)["type"], len(reply["entry"])) == (200, "transaction-response", 3)
    codes = [json.loads(message)["code"] for message in gateway.messages]
    assert (codes, gateway.values("age")) == (["admit", "age", "sex", "creatinine", "discharge"], [(0, 76)])


def test_a_bad_entry_fails_alone_in_a_batch_and_fails_a_transaction(icu):
    entries = observation(1, 1), observation(2, "Quixote", name="b")
    status, reply = icu.request("POST", "/fhir", json=bundle(*entries, kind="transaction"))
    assert (status, icu.values("creatinine")) == (400, [])
    assert valid(reply)["issue"][0]["diagnostics"].startswith(
        "Bundle.entry.1: Observation.valueQuantity.value"
    )
    status, reply = icu.request("POST", "/fhir", json=bundle(*entries))
    assert [entry["response"]["status"][:3] for entry in valid(reply)["entry"]] == ["200", "400"]
    assert icu.values("creatinine") == [(1, 1)] and "Quixote" not in json.dumps(reply)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/fhir", "<Observation/>", 400, "not JSON"),
        ("/fhir", "[]", 400, "resourceType"),
        ("/fhir", "[" * 100_000, 400, "not JSON"),
        ("/fhir", '{"resourceType": "Observation"}', 400, "Observation.status"),
        ("/fhir/Encounter", json.dumps(observation(1, 1)), 400, "URL"),
        ("/fhir", json.dumps(observation(1, 1, effectiveDateTime="2027-01-01T01:00:00")), 400, "--timezone"),
        ("/fhir", json.dumps(encounter(5, 1)), 400, "ends before"),
        ("/fhir", " " * 1_000_001, 413, "1 MB"),
        ("/events", "nonsense", 400, "not a JSON"),
    ],
    ids=range(9),
)
def test_refusals(gateway, path, body, status, cause):
    answer, reply = gateway.request("POST", path, data=body)
    assert answer == status and cause in valid(reply)["issue"][0]["diagnostics"]


def test_what_is_of_no_use_is_accepted_and_unmapped_codes_are_listed(icu):
    icu.send({"resourceType": "Condition"}, observation(1, 1, "9999-9"), observation(2, 1, "9999-9"))
    valid(icu.request("POST", "/Observation", json=observation(1, 1, unit="furlongs"))[1])
    assert [(one["system"], one["code"], one["count"]) for one in icu.request("GET", "/unmapped")[1]] == [
        ("unit of creatinine", "furlongs", 1),
        ("loinc", "9999-9", 2),
    ]
    assert "msofa_gateway_unmapped_total 3.0" in icu.request("GET", "/metrics")[1]
    valid(icu.request("GET", "/fhir/metadata")[1])


def test_hl7_admissions_take_fhir_results_by_identifier_but_not_by_a_like_id(start, tmp_path):
    (tmp_path / "site.toml").write_text('[authorities]\n"urn:oid:1.2.3" = "HOSP"')
    gateway = start(codes=tmp_path / "site.toml")
    number = {"system": "urn:oid:1.2.3", "value": MRN}
    gateway.send(adt("A01", 0), observation(1, 9, name="a", subject={"reference": f"Patient/{MRN}"}))
    gateway.send(observation(2, 2, name="b", subject={"identifier": number}), observation(3, 3, name="c"))
    gateway.send({"resourceType": "Patient", "id": "pat-606", "identifier": [number]})
    assert gateway.stays("creatinine") == [[2, 3]]


@pytest.mark.parametrize("spell", [json.dumps, lambda events: "\r\n".join(map(json.dumps, events))])
def test_the_products_own_events(start, spell):
    gateway = start(timezone="Europe/Berlin")
    events = [
        {"stay_id": 17, "time": "2027-01-01T01:00", "code": "admit", "bed": "4", "name": "Quixote"},
        {"stay_id": "17", "time": iso(1), "code": "map", "value": 900},
        {"stay_id": "17", "time": iso(1), "code": "map", "value": 60, "id": "m1", "version": 2},
    ]
    status, reply = gateway.request("POST", "/events", data=spell(events))
    assert (status, reply["accepted"]) == (200, 2)
    assert [(one["index"], one["reason"]) for one in reply["rejected"]] == [(1, "implausible")]
    admit = {"stay_id": "17", "time": iso(0), "code": "admit", "bed": "4"}
    assert gateway.events() == [admit, events[1] | {"code": "refused", "value": "map"}, events[2]]


def test_a_conditional_update_replaces_the_resource_of_that_identifier(gateway):
    gateway.send(encounter(0, None, ("ICU",)))
    for hour, value in ((1, 9), (2, 1)):
        result = observation(hour, value, name="", identifier=[{"system": "lab", "value": "7"}])
        assert gateway.request("PUT", "/fhir/Observation?identifier=lab|7", json=result)[0] == 200
    assert gateway.values("creatinine") == [(2, 1)]


def test_a_put_that_returns_to_an_earlier_state_is_no_resend(icu):
    def put(one):
        assert icu.request("PUT", f"/fhir/{one['resourceType']}/{one['id']}", json=one)[0] == 200

    for value, status in ((1, "final"), (9, "amended"), (1, "final")):
        put(observation(1, value, status=status))
    assert icu.values("creatinine") == [(1, 1)]
    icu.request("DELETE", "/fhir/Observation/obs-1")
    put(observation(1, 1))
    assert icu.values("creatinine") == [(1, 1)]
    for end in (None, 5, None):
        put(encounter(0, end, ("ICU", 0)))
    assert icu.stays() == [(0,)]


def test_the_answer_says_what_was_left_out_also_of_an_entry_or_as_a_resend(icu):
    def warnings(outcome):
        return [issue["diagnostics"] for issue in outcome["issue"] if issue["severity"] == "warning"]

    entries = observation(1, 1), observation(2, 1, name="b", effectiveDateTime="2027-01-01")
    first, second = valid(icu.request("POST", "/fhir", json=bundle(*entries))[1])["entry"]
    assert (first["response"], warnings(second["response"]["outcome"])) == (
        {"status": "200 OK"},
        ["left out: no_time"],
    )
    assert warnings(icu.request("POST", "/fhir", json=encounter(0, None, ("ICU", 0)))[1]) == [
        "left out: resent"
    ]


def test_a_conditional_delete_may_be_percent_encoded(icu):
    icu.send(observation(1, 9, name="", identifier=[{"system": "urn:lab", "value": "7"}]))
    request = {"method": "DELETE", "url": "Observation?identifier=urn%3Alab%7C7"}
    icu.send({"resourceType": "Bundle", "type": "batch", "entry": [{"request": request}]})
    assert icu.values("creatinine") == []


def test_a_bundle_says_when_a_patient_could_not_be_told(gateway):
    gateway.send(adt("A01", 0, patient="7^^^NORTH"), adt("A01", 1, "ICU^2", "7^^^SOUTH", "V2"))
    unclear = observation(3, 2, name="unclear", subject={"identifier": {"value": "7"}})
    status, reply = gateway.request("POST", "/fhir", json=bundle(observation(3, 1), unclear))
    [issue] = valid(reply)["entry"][0]["response"]["outcome"]["issue"]
    assert (status, issue["diagnostics"]) == (200, "left out of this Bundle: ambiguous")
