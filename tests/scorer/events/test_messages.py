import json
import tracemalloc

import numpy as np
import pytest

from scorer.events.messages import decode, encode
from scorer.gateway.own_events import read_events
from tests.scorer.events.sample import as_dicts
from windows.catalogue import CATALOGUE

GOOD = {"stay_id": "A17", "time": "2027-01-02T05:30:00Z", "code": "map", "value": 70}


def message(**fields):
    return json.dumps(GOOD | fields).encode()


def read_one(timezone=None, **fields):
    events, rejects, _ = decode([message(**fields)], timezone)
    assert rejects == []
    return as_dicts(events)[0]


@pytest.mark.parametrize(
    ("bad", "reason", "cause"),
    [
        (None, "malformed", "empty"),
        (b"", "malformed", "empty"),
        (b"MSH|^~", "malformed", "not JSON"),
        (b'{"stay_id": "\xff"}', "malformed", "not JSON"),
        (message() + b"," + message(), "malformed", "not JSON"),
        (b"[" + message() + b"]", "malformed", "not a JSON object"),
        (b'{"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "malformed", "recursion"),
        (message(note="x" * 1_000_000), "too_large", "1 MB"),
        (b'{"stay_id": "A17", "code": "map"}', "malformed", "time is missing"),
        (b" { } ", "malformed", "stay_id is missing"),
        (message()[:-1] + b', "unit": }', "malformed", "not JSON"),
        (message()[:-1] + b', "note": [1}, "b": {"c": 2]}', "malformed", "not JSON"),
        (message()[:-1] + b', "note": 1], [2}', "malformed", "not JSON"),
        (message(Value=71), "malformed", "value is given twice"),
        (message(unit="mmHg", Units="kPa"), "malformed", "unit is given twice"),
        (message(Version=-1), "malformed", "version"),
        (message(value=float("nan")), "bad_value", "finite"),
        (message(value=float("inf")), "bad_value", "finite"),
        (message(value=10**400), "bad_value", "finite"),
        (message(value="NaN"), "bad_value", "takes a number"),
        (message(value=True, code="gcs_eye"), "bad_value", "True"),
        (message(value=[70]), "bad_value", "[70]"),
        (message(value=7), "implausible", "outside"),
        (message(code="mapp"), "unknown_code", "mapp"),
        (message(stay_id=True), "malformed", "stay_id"),
        (message(stay_id=None), "malformed", "stay_id"),
        (message(stay_id=" "), "malformed", "stay_id"),
        (message(stay_id=17.5), "malformed", "stay_id"),
        (message(stay_id=1e20), "malformed", "stay_id"),
        (message(stay_id="x" * 257), "malformed", "256"),
        (message(id="x" * 257), "malformed", "256"),
        (message(version=2**63), "malformed", "version"),
        (message(retract=True), "malformed", "needs an id"),
        (message(code="admit", ward=["a"]), "malformed", "ward"),
        (message(code="admit", unrecorded=["dopamin"]), "malformed", "unrecorded"),
        (message(time="2027-01-02T05:30:00"), "bad_time", "--timezone"),
        (message(time="2027-01-02"), "bad_time", "no time of day"),
        (message(time="2027-02-30T05:30:00Z"), "bad_time", "calendar"),
        (message(time="2027-01-02T25:30:00Z"), "bad_time", "clock"),
        (message(time="03/04/2027 05:30Z"), "bad_time", "ISO 8601"),
        (message(time=1798867800), "bad_time", "ISO 8601"),
        (message(time="0001-01-01T00:00:00Z"), "bad_time", "1900"),
        (message(time="9999-12-31T23:59:59Z"), "bad_time", "2999"),
        (message(code="rrt", value="on", until="soon"), "bad_time", "until"),
    ],
    ids=lambda given: str(given)[-30:],
)
def test_a_bad_message_is_rejected_alone_with_its_cause(bad, reason, cause):
    events, (reject,), positions = decode([message(value=61), bad, message(value=62)], None)
    assert (reject.position, reject.reason) == (1, reason)
    assert cause in reject.detail
    assert positions.tolist() == [0, 2]
    assert events.value.tolist() == [61, 62]


def test_a_reject_names_its_stay():
    assert [reject.stay_id for reject in decode([message(value=True), b"{"], None).rejects] == ["A17", None]


def test_a_number_and_its_text_are_one_stay_but_zeros_are_kept():
    events = decode([message(stay_id=name) for name in (17, "17", 17.0, "017", "x" * 256)], None).events
    assert [events.stay_ids[at] for at in events.stay] == ["17", "17", "17", "017", "x" * 256]


def test_a_number_and_its_text_are_one_id():
    first, second, other = decode([message(id=5), message(id="5"), message(id="05")], None).events.id
    assert first == second != other


def test_case_nulls_and_unknown_fields_do_not_matter():
    nulls = dict.fromkeys(("until", "id", "version", "retract"))
    event = read_one(code="Creatinine", value="<20", unit="UMOL/l", ward={"a": 1}, source="lab", **nulls)
    assert event == GOOD | {"code": "creatinine", "value": 19.99998, "unit": "umol/L"}


@pytest.mark.parametrize("spelt", [str.upper, str.title, lambda key: key.title().replace("_", " ")])
def test_keys_match_in_any_spelling(spelt):
    sent = [
        GOOD | {"code": "weight", "value": 154, "unit": "lb"},
        GOOD | {"id": "a", "version": 2, "retract": True},
        GOOD | {"code": "rrt", "value": "on", "until": "2027-01-02T06:00:00Z"},
        GOOD | {"code": "admit", "ward": "N", "bed": 4, "patient_id": "p", "test": True, "unrecorded": "rrt"},
    ]
    respelt = [{spelt(key): value for key, value in fields.items()} for fields in sent]
    events = as_dicts(decode([json.dumps(fields).encode() for fields in sent + respelt], None).events)
    assert events[4:] == events[:4]
    passed_on, *_ = read_events(json.dumps(respelt).encode(), None)
    assert as_dicts(decode([one.message for one in passed_on], None).events) == events[:4]
    assert (events[4]["value"], events[5]["retract"]) == (pytest.approx(69.853, abs=1e-3), True)


@pytest.mark.parametrize(
    "units", [{"unit": None, "Unit": "g"}, {"Unit": "g", "unit": None}, {"unit": "g", "units": "g"}]
)
def test_a_field_may_be_given_twice_if_that_leaves_no_doubt(units):
    assert read_one(code="weight", value=400, **units)["value"] == 0.4


def test_what_another_field_holds_and_a_databases_own_keys_are_no_fields():
    others = {"note": '", "value": 99, "x": "\\', "more": {"value": 98, "list": ["}", {"unit": "kPa"}]}}
    assert read_one(**others, _id={"$oid": "5f"}, _version=3) == GOOD | {"unit": "mmHg"}


@pytest.mark.parametrize(
    ("given", "zone", "utc"),
    [
        ("2027-01-02T05:30:00+05:30", None, "2027-01-02T00:00:00Z"),
        ("2027-01-02 05:30-0100", "Asia/Tokyo", "2027-01-02T06:30:00Z"),
        ("20270102T053000z", None, "2027-01-02T05:30:00Z"),
        ("2027-01-02T24:00:00Z", None, "2027-01-03T00:00:00Z"),
        ("2027-01-02T05:00:00.000001Z", None, "2027-01-02T05:00:00.001000Z"),
        ("2027-01-02T05:00:00.0000001Z", None, "2027-01-02T05:00:00.001000Z"),
        ("2027-01-02T05:00:00.0000000Z", None, "2027-01-02T05:00:00Z"),
        ("2027-01-02T04:59:59.9995Z", None, "2027-01-02T05:00:00Z"),
        ("1969-12-31T23:59:59.0005Z", None, "1969-12-31T23:59:59.001000Z"),
        ("2027-10-31T01:59:59", "Europe/Berlin", "2027-10-30T23:59:59Z"),
        ("2027-10-31T03:00:00", "Europe/Berlin", "2027-10-31T02:00:00Z"),
        ("2027-03-28T03:00:00", "europe/berlin", "2027-03-28T01:00:00Z"),
        ("2150-07-01T12:00:00", "America/New_York", "2150-07-01T16:00:00Z"),
    ],
)
def test_times(given, zone, utc):
    assert read_one(zone, time=given)["time"] == utc
    among_others = decode([message(time="?"), message(time=given)], zone).events
    assert as_dicts(among_others)[0]["time"] == utc


@pytest.mark.parametrize(
    ("time", "cause"), [("2027-10-31T02:00:00", "repeated"), ("2027-03-28T02:30:00", "does not exist")]
)
def test_a_repeated_or_skipped_local_hour_is_not_guessed(time, cause):
    (reject,) = decode([message(time=time)], "Europe/Berlin").rejects
    assert reject.reason == "bad_time"
    assert cause in reject.detail


def test_an_end_in_the_year_9999_is_no_end():
    assert "until" not in read_one(code="rrt", value="on", until="9999-12-31T23:59:59Z")


def test_an_empty_batch():
    events, rejects, positions = decode([], None)
    assert (len(events), rejects, len(positions), encode(events)) == (0, [], 0, [])


def test_every_code_word_and_unit_survives_encoding():
    rng = np.random.default_rng(0)
    sent = [
        message(code="admit", ward=3, bed="04", patient_id="p", test=True, unrecorded=["Dopamine"]),
        message(code="admit", id="a", retract=True, version=2**62 + 1),
        message(code="dopamine", value=5, unit="mL/h", until="2027-01-02T06:00:00.25Z"),
    ]
    for name, variable in CATALOGUE.items():
        units = [variable.unit, *variable.units, *["mg/h"] * (variable.kind == "drug")]
        numbers = [0, 1, 2, 3, *10 ** rng.uniform(-2, 5, 40)]
        sent += [message(code=name, value=word) for word in (None, *variable.words)]
        sent += [message(code=name, value=number, unit=unit) for number in numbers for unit in units]
    events = decode(sent, None).events
    again, rejects, _ = decode(encode(events), None)
    assert len(set(events.code)) >= 60
    assert rejects == []
    for name in ("time", "code", "value", "flags", "until", "version"):
        np.testing.assert_array_equal(again.column(name), events.column(name))
    assert again.details == events.details


def test_encoded_messages_hold_little_more_memory_than_their_text():
    events = decode([message()] * 2000, None).events
    tracemalloc.start()
    messages = encode(events)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 * sum(map(len, messages))
