"""FHIR's own rules: histories, conditional requests, creation, and what qualifies an Observation."""

import json
import random

import pytest

from scorer.gateway.dispatch import now_ms
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.support.hospital_messages import bundle, concept, encounter, iso, observation, period, resource
from windows.arrays import DAY
from windows.catalogue import NUMBER


@pytest.fixture
def icu(gateway):
    gateway.send(encounter(0, None, ("ICU", 0)))
    return gateway


@pytest.fixture
def creatinines(icu, tmp_path):
    """The values that stand after some resources, which must be the same in the gateway and in a file."""

    def read(*resources):
        icu.send(*resources)
        path = tmp_path / "a.ndjson"
        path.write_text("\n".join(map(json.dumps, [encounter(0, None, ("ICU", 0)), *resources])))
        events = read_source(path, ReadOptions(icu_locations="ICU")).events
        values = sorted(value for _, value in icu.values("creatinine"))
        assert sorted(events.value[events.code == NUMBER["creatinine"]]) == values
        return values

    return read


def entries(kind, *listed):
    return {"resourceType": "Bundle", "type": kind, "entry": list(listed)}


def deletion(url, **response):
    return {"request": {"method": "DELETE", "url": url}, "response": {"status": "204", **response}}


def version(value, updated=None, method="PUT"):
    meta = {"lastUpdated": iso(updated)} if updated else {}
    return {"resource": observation(1, value, meta=meta), "request": {"method": method, "url": "Observation"}}


GONE = deletion("Observation/obs-1/_history/3")


@pytest.mark.parametrize(
    ("pages", "left"),
    [
        ([[GONE, version(8, 2), version(9, 1, "POST")]], []),
        ([[version(2), version(9, method="POST")]], [2]),
        ([[version(2, 4), GONE, version(9, 1)]], [2]),
        ([[GONE], [version(8, 2), version(9, 1)]], []),
        ([[deletion("Observation/obs-1", lastModified=iso(3))], [version(9, 1)], [version(2, 4)]], [2]),
        ([[version(9, 1)], [GONE, version(9, 1)], [version(9, 1, "POST")]], []),
    ],
    ids=range(6),
)
def test_a_history_is_newest_first(creatinines, pages, left):
    assert creatinines(*(entries("history", *page) for page in pages)) == left


@pytest.mark.parametrize("seed", range(15))
def test_a_file_and_the_gateway_choose_the_same_versions(creatinines, seed):
    choose = random.Random(seed).choice
    statuses = ["preliminary", "final", "final", "amended", "entered-in-error"]
    versions = [
        observation(choose([1, 2]), 1 + at / 10, name=choose(["a", "b", None]), status=choose(statuses))
        | choose([{}, {}, {"meta": {"versionId": "2"}}, {"meta": {"lastUpdated": iso(choose([3, 4, 5]))}}])
        for at in range(8)
    ]
    assert 9 in creatinines(*versions, observation(7, 9, name="c"))


def labelled(value, name, number):
    return observation(value, value, name=name, identifier=[{"system": "urn:lab", "value": number}])


@pytest.mark.parametrize(
    "search", ["identifier=urn:lab|7", "identifier=urn%3Alab%7C7", "identifier=7", "_id=a"]
)
def test_a_conditional_delete_in_a_bundle(creatinines, search):
    request = entries("transaction", deletion(f"https://x.example/fhir/Observation?{search}"))
    assert creatinines(labelled(1, "a", "7"), labelled(2, "b", "8"), request) == [2]


def test_a_conditional_delete_by_itself(icu):
    icu.send(labelled(1, "a", "7"), labelled(2, "b", "8"))
    icu.restart()
    assert icu.request("DELETE", "/fhir/Observation?identifier=urn:lab|7")[0] == 200
    assert icu.request("DELETE", "/fhir/Observation?patient=pat-606")[0] == 400
    assert icu.values("creatinine") == [(2, 2)]
    icu.send(encounter(0, None, ("ICU", 0), identifier=[{"system": "urn:visit", "value": "V1"}]))
    assert icu.request("DELETE", "/fhir/Encounter?identifier=urn:visit|V1")[0] == 200
    assert icu.events() == []


def create(gateway, one):
    status, _ = gateway.request("POST", f"/fhir/{one['resourceType']}", json=one)
    assert status == 201 and gateway.headers["Location"].startswith(f"/fhir/{one['resourceType']}/")
    return gateway.headers["Location"]


@pytest.mark.parametrize("named", [{}, {"identifier": [{"system": "urn:any", "value": "7"}]}])
def test_what_is_created_can_be_referred_to_updated_and_deleted_by_its_location(gateway, named):
    subject = {
        "subject": {"reference": create(gateway, {"resourceType": "Patient", "gender": "male"} | named)}
    }
    stay = encounter(0, None, ("ICU", 0), name=None, **subject, **named)
    visit = create(gateway, stay)
    result = create(gateway, observation(1, 9, name=None, **subject, **named))
    assert (gateway.values("creatinine"), gateway.values("sex")) == ([(1, 9)], [(0, "male")])
    gateway.request("PUT", result, json=observation(2, 2, name=None, **subject, **named))
    gateway.request("PUT", visit, json=stay | {"status": "finished", "period": period(0, 5)})
    assert (gateway.values("creatinine"), [one[:2] for one in gateway.stays()]) == ([(2, 2)], [(0, 5)])
    gateway.request("DELETE", result)
    assert gateway.values("creatinine") == []
    gateway.request("DELETE", visit)
    assert gateway.events() == []


def test_a_bundle_says_where_each_entry_was_created(icu):
    post = {"resource": observation(1, 9, name=None), "request": {"method": "POST", "url": "Observation"}}
    (entry,) = icu.request("POST", "/fhir", json=entries("transaction", post))[1]["entry"]
    assert (entry["response"]["status"], icu.values("creatinine")) == ("201 Created", [(1, 9)])
    icu.request("DELETE", "/fhir/" + entry["response"]["location"])
    assert icu.values("creatinine") == []


@pytest.mark.parametrize(
    "reference",
    [
        {"reference": "Location?identifier=https://x.example/beds|B7"},
        {"reference": "https://x.example/fhir/Location?identifier=https%3A%2F%2Fx.example%2Fbeds%7CB7"},
        {"reference": "Location?identifier=B7"},
        {"identifier": {"system": "https://x.example/beds", "value": "B7"}},
    ],
)
def test_a_location_is_found_by_its_identifier(gateway, reference):
    identifier = [{"system": "https://x.example/beds", "value": "B7"}]
    gateway.send({"resourceType": "Location", "id": "1", "name": "MICU", "identifier": identifier})
    gateway.send(encounter(0, location=[{"location": reference}]))
    assert [one["ward"] for one in gateway.events("admit")] == ["MICU"]


def test_an_unknown_location_goes_by_the_identifier_that_was_searched(gateway):
    gateway.send(encounter(0, location=[{"location": {"reference": "Location?identifier=urn:wards|MICU"}}]))
    assert [one["ward"] for one in gateway.events("admit")] == ["MICU"]


@pytest.mark.parametrize("of_ward", [{}, {"period": period(7)}])
def test_a_completed_location_without_a_period_has_been_left(gateway, of_ward):
    unit, ward = ({"location": {"display": name}, "status": "active"} for name in ("ICU", "Ward"))
    gateway.send(encounter(0, location=[unit], meta={"lastUpdated": iso(0)}))
    gateway.send(
        encounter(0, location=[ward | of_ward, unit | {"status": "completed"}], meta={"lastUpdated": iso(7)})
    )
    assert [one[:2] for one in gateway.stays()] == [(0, 7)]


def test_a_specimen_that_is_posted_by_itself(icu):
    for name in ("BLDA", "BLDV", "UR"):
        icu.send({"resourceType": "Specimen", "id": name, "type": concept(name, "any")})
    icu.restart()
    for hour, name in enumerate(("BLDA", "BLDV", "UR"), 1):
        specimen = {"specimen": {"reference": f"Specimen/{name}"}}
        icu.send(
            observation(hour, 50, "11556-8", "mm[Hg]", None, **specimen), observation(hour, 2, **specimen)
        )
    assert (icu.values("pao2"), icu.values("creatinine")) == ([(1, 50)], [(1, 2), (2, 2)])
    icu.context.dispatcher.router.expire(now_ms() + 11 * DAY)
    assert icu.store.one("select count(*) from definitions") == 0


def panel(hours, code, *components, **fields):
    parts = [
        {"code": {"coding": [concept(one)["coding"][0] for one in codes]}, "valueQuantity": {"value": value}}
        for value, *codes in components
    ]
    when = {"effectiveDateTime": iso(hours)}
    return resource("Observation", None, "final", code=concept(code), component=parts, **when, **fields)


def test_only_a_systemic_pressure_counts(icu):
    icu.send(
        panel(1, "85354-9", (90, "8478-0"), (120, "8480-6")),
        panel(2, "76284-9", (25, "8478-0"), (40, "8480-6")),
    )
    icu.send(panel(3, "85354-9", (22, "8478-0", "8406-1")))
    icu.send(panel(4, "85354-9", (21, "8478-0"), bodySite={"text": "Right atrium"}))
    assert (icu.values("map"), icu.values("sbp")) == ([(1, 90)], [(1, 120)])


def test_a_range_counts_as_its_worse_end_and_a_bound_as_beyond_it(icu):
    ranged = observation(1, 0, "777-3", valueRange={"low": {"value": 15}, "high": {"value": 25}})
    del ranged["valueQuantity"]
    icu.send(ranged, observation(2, 0, "777-3", name="b", valueQuantity={"value": 20, "comparator": "<"}))
    first, second = (value for _, value in icu.values("platelets"))
    assert first == 15 and 19.9 < second < 20


def test_the_answer_names_each_part_that_gives_no_score(icu):
    entries = panel(1, "85354-9", (60, "8478-0"), (900, "8480-6"), (1, "9999-9")), observation(1, 400)
    responses = [one["response"] for one in icu.request("POST", "/fhir", json=bundle(*entries))[1]["entry"]]
    assert [
        [(issue["expression"], issue["diagnostics"]) for issue in one["outcome"]["issue"][1:]]
        for one in responses
    ] == [
        [
            (["Observation.component[1]"], "left out: implausible"),
            (["Observation.component[2]"], "left out: unmapped"),
        ],
        [(["Observation"], "left out: implausible")],
    ]


TEST_DATA = {
    "meta": {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}]}
}


def test_a_resource_that_is_labelled_as_test_data_touches_no_real_patient(gateway):
    other = {"subject": {"reference": "Patient/trial"}} | TEST_DATA
    gateway.send(encounter(0, None, ("ICU",)), observation(1, 4))
    gateway.send(observation(1, 1) | TEST_DATA, bundle(encounter(0, 2, ("ICU",))) | TEST_DATA)
    assert (gateway.stays(), gateway.skipped("test_message")) == ([(0,)], 2)
    gateway.send(encounter(1, None, ("ICU",), name="trial") | other)
    assert gateway.request("PUT", "/fhir/Observation/obs-1", json=observation(2, 9) | other)[0] == 200
    assert [one.get("test") for one in gateway.events("admit")] == [None, True]
    assert gateway.stays("creatinine") == [[4], [9]]


def test_a_site_can_say_that_its_labelled_resources_are_real(start, tmp_path):
    (tmp_path / "site.toml").write_text('production_senders = ["HTEST"]')
    gateway = start(codes=tmp_path / "site.toml")
    gateway.send(encounter(0) | TEST_DATA, observation(1, 4))
    assert gateway.stays("creatinine") == [[4]] and "test" not in gateway.events("admit")[0]


@pytest.mark.parametrize(
    ("kind", "more", "standing"),
    [
        ("Urine", {}, []),
        ("Venous blood", {}, ["creatinine"]),
        ("Arterial blood", {}, ["creatinine", "pao2"]),
        ("Urine", TEST_DATA, ["creatinine", "pao2"]),
    ],
)
def test_a_specimen_that_comes_late_withdraws_what_does_not_count(gateway, kind, more, standing):
    taken = {"specimen": {"reference": "Specimen/s1"}}
    gateway.send(
        encounter(0, None, ("ICU",)),
        observation(1, 90, **taken),
        observation(1, 1, name="other", code="1975-2"),
    )
    gateway.send(observation(2, 40, "2703-7", "mm[Hg]", name="gas", **taken))
    gateway.store.scrub()  # which must keep the rows' numbers
    gateway.send({"resourceType": "Specimen", "id": "s1", "type": {"text": kind}} | more)
    assert [one["code"] for one in gateway.events("creatinine", "pao2")] == standing
    assert gateway.stays("bilirubin") == [[1]]
