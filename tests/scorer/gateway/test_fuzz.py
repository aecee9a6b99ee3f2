"""Seeded damage to good messages. Each gets an answer, none a fault, and what passes is well formed."""

import copy
import gzip
import json
import os
import random
import re

import pytest

from scorer.errors import UnusableInput
from scorer.events.messages import decode
from scorer.gateway import mllp
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.support import hospital_messages as m

SEEDS = range(int(os.environ.get("MSOFA_FUZZ_SEEDS", "3")))
WORDS = [
    *(
        "",
        '""',
        "0",
        "-1",
        "1e308",
        "1e-320",
        "nan",
        "٣",
        "²",
        "Quixote",
        "x" * 300,
        "\\",
        "\\.sp999999999\\",
        "\x00",
        "\x1c",
    ),
    *(
        "20270101",
        "99991231235959+2359",
        "19000101000000+2359",
        "29991231235959-2359",
        "20270230120000",
        "202703280230",
    ),
    *(
        "C",
        "D",
        "W",
        "X",
        "R",
        "U",
        "SN",
        "CA",
        "H1",
        "mg/h",
        "ICU",
        "1.1.1",
        "184514",
        "157924",
        "unknown",
        "on",
        "none",
    ),
    *(m.stamp(hour) for hour in (-200, 0, 1, 1.5, 50)),
]
VALUES = [
    *(
        *WORDS,
        None,
        True,
        0,
        -5,
        1e308,
        1e-320,
        2**63,
        [],
        {},
        [{}],
        [[]],
        [None],
        {"reference": "#m"},
        {"value": 0},
    ),
    *("entered-in-error", "amended", "stopped", "finished", "in-progress", "Patient", "Encounter", "Bundle"),
    *(
        "Patient/other",
        "Encounter/enc-505",
        "Encounter/unit",
        "Location/l",
        "Patient?identifier=|",
        "urn:uuid:1",
        "#",
    ),
    *(
        "2027-01-01T05:00:00",
        "2027",
        "2999-12-31T23:59:59-23:59",
        *(m.iso(hour) for hour in (-200, 0, 2, 50)),
    ),
]


def hl7_messages(chance):
    hour, patient = chance.randrange(-4, 30) / 2, chance.choice([m.MRN, m.MRN, "B"])
    where = chance.choice(["ICU^1^A", "ICU^2", "WARD"]), patient, chance.choice([m.VISIT, "V2", ""])
    triggers = ("A01", "A01", "A02", "A03", "A08", "A11", "A12", "A13")
    coded = m.obx("9270-0^^LN", "LA6560-2^Confused^LN", f2="CWE"), m.obx("20124-4^^LN", "SIMV", f2="ST")
    return [
        *(m.adt(trigger, hour, *where, f44=m.stamp(0)) for trigger in triggers),
        m.adt("A40", hour, *where, more=["MRG|B^^^HOSP||||V2"]),
        m.creatinine(hour, 2, chance.choice("PFCDW"), order="L", patient=patient),
        m.monitor(hour, 60, patient="", bed=where[0]),
        m.oru(
            hour, *coded, m.obx(m.URINE, "^40", "mL", f2="SN"), patient="", bed=where[0], f4="^Blood culture"
        ),
        m.pump(
            hour, chance.choice(["Dopamine", "Propofol", "Vancomycin", ""]), 5, chance.choice(["P1", "P2"])
        ),
        m.rxa(hour, chance.choice(["7512^^RXNORM", "^Fentanyl"]), 1, "mg", f4=m.stamp(hour + 2), f21="A"),
    ]


def fhir_resources(chance):
    hour = chance.randrange(20)
    location = {"resourceType": "Location", "id": "l", "name": "ICU", "partOf": {"reference": "Location/l"}}
    drug = {"resourceType": "Medication", "id": "m", "code": {"text": "Propofol"}}
    link = {"other": {"reference": "Patient/other"}, "type": "replaces"}
    ratio = {"rateRatio": {"numerator": {"value": 1, "code": "mg"}, "denominator": {"value": 1, "code": "h"}}}
    parts = [
        {"code": m.concept("9267-6"), "valueString": "3"},
        {"code": m.concept("20124-4"), "valueString": "PCV"},
    ]
    resources = [
        m.encounter(
            0, chance.choice([None, 40]), ("Ward", 0, hour), ("ICU", hour), meta={"lastUpdated": m.iso(hour)}
        ),
        m.encounter(
            hour,
            30,
            name="unit",
            partOf={"reference": "Encounter/enc-505"},
            location=[{"location": {"reference": "Location/l"}}],
        ),
        {
            "resourceType": "Patient",
            "id": "pat-606",
            "birthDate": "1950-02",
            "identifier": [{"value": "7"}],
            "link": [link],
        },
        m.observation(
            hour,
            2,
            component=parts,
            encounter={"reference": "Encounter/enc-505"},
            specimen={"reference": "#m"},
        ),
        m.infusion(hour, hour + 3, 0.1, dosage=ratio | {"dose": {"value": 1, "unit": "mg"}}),
        m.infusion(
            hour,
            None,
            9,
            "m2",
            medicationCodeableConcept={},
            medicationReference={"reference": "#m"},
            contained=[drug],
        ),
        m.resource(
            "Procedure",
            "p",
            "completed",
            code=m.concept("428311008", "SCT"),
            performedPeriod=m.period(hour, 25),
        ),
        location,
    ]
    whole = m.bundle(*chance.sample(resources, 3))
    urls = "Observation/obs-1", "Encounter/unit", "Procedure?identifier=%7C"
    whole["entry"][0]["request"] = {"method": chance.choice(["PUT", "DELETE"]), "url": chance.choice(urls)}
    whole["entry"][1]["fullUrl"] = "urn:uuid:1"
    return [*resources, whole]


def damaged_text(chance, text):
    pieces = re.split(r"([|^~&\r])", text)
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(pieces))
        replacements = [[chance.choice(WORDS)]] * 5 + [
            [],
            [chance.choice("|^~&\r")],
            pieces[at : at + 30] * 2,
        ]
        pieces[at : at + 1] = chance.choice(replacements)
    data = "".join(pieces).encode()
    return data if chance.random() < 0.95 else data[: chance.randrange(len(data))] + chance.randbytes(3)


def slots(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from slots(value[key])


def damaged_resource(chance, resource):
    resource = copy.deepcopy(resource)
    for _ in range(chance.randrange(3)):
        holder, key = chance.choice(list(slots(resource)))
        if chance.random() < 0.25:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(VALUES))
    return resource


def check_events(gateway):
    events, rejects, _ = decode(gateway.messages, None)
    assert len(events) > 20
    assert {one.reason for one in rejects} <= {"implausible", "bad_unit", "missing_unit", "bad_time"}, rejects
    for event in map(json.loads, gateway.messages):
        assert "Quixote" not in str(
            {name: value for name, value in event.items() if name not in ("ward", "bed")}
        )
    admitted = [one["stay_id"] for one in gateway.events("admit")]
    assert len(admitted) == len(set(admitted))
    assert {one["stay_id"] for one in gateway.events("discharge", "transfer")} <= set(admitted)


@pytest.mark.parametrize("seed", SEEDS)
def test_hl7(start, seed, caplog):
    chance, gateway = (
        random.Random(seed),
        start(icu=["ICU"], timezone=[None, "Europe/Berlin"][seed % 2], identify=seed > 0),
    )
    for _ in range(500):
        content = damaged_text(chance, chance.choice(hl7_messages(chance)))
        reply = gateway.run(mllp.answer(gateway.context, content))
        assert "fault" not in caplog.text, content
        assert reply is None or (reply.count(b"\rMSA") == 1 and not set(reply) & set(b"\x0b\x1c"))
    check_events(gateway)


@pytest.mark.parametrize("seed", SEEDS)
def test_fhir(start, seed, tmp_path):
    chance, gateway = (
        random.Random(seed),
        start(icu=["ICU" if seed % 2 else "*"], timezone="UTC", identify=seed > 0),
    )
    resources = [damaged_resource(chance, chance.choice(fhir_resources(chance))) for _ in range(400)]
    for resource in resources:
        assert gateway.request("POST", "/fhir", json=resource)[0] in (200, 400), resource
    check_events(gateway)
    (tmp_path / "all.ndjson").write_text("\n".join(map(json.dumps, [m.encounter(0), *resources])))
    try:
        assert len(
            read_source(tmp_path / "all.ndjson", ReadOptions(icu_locations="*", origins=seed > 0)).events
        )
    except UnusableInput as refusal:
        assert "rejected" in str(refusal)


@pytest.mark.parametrize("seed", SEEDS)
def test_hl7_archives(seed, tmp_path):
    """Damage to messages and to the files around them: a refusal, or the sound patient's result."""
    chance = random.Random(seed)
    sound = m.adt("A01", 0, "ICU^9", "SOUND", "VS") + m.creatinine(1, 4, patient="SOUND")
    (tmp_path / "sound.hl7").write_bytes(sound.encode())
    between = [
        b"",
        b"\r",
        b"\n",
        b"\r\n",
        b"\x1c\r\x0b",
        b"\rBTS|1\rBHS|^~\\&|X\r",
        b"\rFTS\r",
        b"\xef\xbb\xbf",
        b"\0",
    ]
    read = 0
    for _ in range(12):
        messages = [damaged_text(chance, chance.choice(hl7_messages(chance))) for _ in range(15)]
        data = b"".join(message + chance.choice(between) for message in messages) + b"\x1c\r"
        data = gzip.compress(data, mtime=0) if chance.random() < 0.2 else data
        at = chance.randrange(len(data))
        data = chance.choice(
            [data, data, data[:at], data[at:], data[:at] + chance.randbytes(8) + data[at + 8 :]]
        )
        (tmp_path / "damaged.hl7").write_bytes(data)
        try:
            source = read_source(tmp_path, ReadOptions(icu_locations="ICU", origins=chance.random() < 0.5))
        except UnusableInput as refusal:
            assert re.search("damaged.hl7|rejected", str(refusal))
            continue
        events, read = source.events, read + 1
        assert 4 in events.value[events.stay == list(events.stay_ids).index("VS")]
        assert all(one.why for one in source.left_out())
    assert read
