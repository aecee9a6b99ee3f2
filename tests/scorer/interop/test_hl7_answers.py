"""Acknowledgements, message syntax, time zones, and the published sample messages."""

import hl7
import pytest

from scorer.interop.clock import Clock, parse_time
from scorer.interop.hl7.message import read_segments
from scorer.io.options import time_zone
from tests.support.hospital_messages import adt, creatinine, message, obx, oru, pid, stamp

# For each sample: the acknowledgement, and the readings once its patient has a stay.
SAMPLES = {
    "valid-pcd01-MaximumRequest2.hl7": ("AA", {"sbp": 140, "map": 100}),
    "valid-pcd01-request.hl7v2": ("AA", {"sbp": 120, "dbp": 80, "map": 100}),
    "valid-pcd01-request2.hl7v2": ("AA", {"heart_rate": 60, "map": 92, "sbp": 120, "dbp": 80}),
    "valid-pcd01-response.hl7v2": ("AA", {}),
    "valid-pcd01-response2.hl7v2": ("AA", {}),
    "LAB-ORU-1.hl7": ("AA", {"hematocrit": 40.1}),
    "LAB-ORU-2.hl7": ("AA", {"hematocrit": 39.7, "hemoglobin": 13.4}),
    "LRI_2.0-NG_CBC_Typ_Message.hl7": (
        "CA",
        {"hemoglobin": 12.5, "hematocrit": 41, "wbc": 105600, "platelets": 210000, "rdw": 10.5},
    ),
    "ORU-R01-01.hl7": ("CA", {"culture": None}),
    "ORU-R01-RMGEAD.hl7": ("AA", {"glucose": 182}),
    **{f"ADT-A0{kind}-0{number}.hl7": ("AA", {}) for kind in (1, 2, 3) for number in (1, 2)},
}
TRAINING_SENDERS = ["SomeSystem", "NIST Test Lab APP/NIST Lab Facility", "ia phims stage"]


def sample(data, name):
    (path,) = data("hl7v2").glob(f"*/{name}")
    return path.read_bytes()


def peer(data):
    return hl7.parse("\r".join(data.decode("utf-8-sig").splitlines()))


def test_every_sample_is_listed(data):
    assert {path.name for path in data("hl7v2").glob("*/*.hl7*")} == set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gets_its_answer_and_gives_its_readings(start, data, name, tmp_path):
    (tmp_path / "site.toml").write_text(f"production_senders = {TRAINING_SENDERS}")
    gateway, content = start(timezone="UTC", codes=tmp_path / "site.toml"), sample(data, name)
    parsed, (code, readings) = peer(content), SAMPLES[name]
    if "ORU" in parsed["MSH.F9"]:
        patient = str(parsed.segment("PID")(3))
        gateway.send(adt("A01", 0, patient=patient, f44="200001010000"))
    reply = gateway.answer(content)
    assert (reply["MSA.F1"], reply["MSA.F2"]) == (code, parsed["MSH.F10"])
    assert str(reply.segment("MSH")(5)) == str(parsed.segment("MSH")(3))
    of_stay = ("admit", "age", "sex")
    assert {
        one["code"]: one.get("value") for one in gateway.events() if one["code"] not in of_stay
    } == readings


@pytest.mark.parametrize("name", SAMPLES)
def test_fields_are_read_as_another_parser_reads_them(data, name):
    content = sample(data, name)
    others = [one for one in peer(content) if len(one) > 1]
    for own, other in zip(read_segments(content), others, strict=True):
        for field in range(3, len(other)):
            expected = other.extract_field(field_num=field).strip() if str(other(field)) else ""
            assert own.get(field) == expected.replace('""', "") or "\\" in own.raw(field)


def test_the_sample_admission_and_discharge(start, data):
    gateway = start()
    gateway.send(*(sample(data, f"ADT-A0{kind}-0{number}.hl7") for kind in (1, 3) for number in (1, 2)))
    admit, discharge = gateway.events("admit", "discharge")
    assert (admit["time"], admit["ward"], admit["bed"]) == (
        "2015-02-08T10:24:19Z",
        "HUH AE OMU",
        "OMU B-Bed 03",
    )
    # Its disposition, "Admitted as Inpatient", does not tell how the visit ended.
    assert (discharge["time"], discharge.get("value")) == ("2015-02-09T10:24:19Z", None)


@pytest.mark.parametrize(
    ("modes", "taken", "refused"),
    [
        ("|", "AA", "AE"),
        ("AL|NE", "CA", "CE"),
        ("NE|AL", "AA", "AE"),
        ("ER|NE", None, "CE"),
        ("NE|NE", None, None),
    ],
)
def test_the_header_chooses_the_acknowledgement(gateway, modes, taken, refused):
    replies = [
        gateway.answer(message("ADT^A01", 0, *segments, tail=f"|||{modes}")) for segments in ([pid()], [])
    ]
    assert [reply and reply["MSA.F1"] for reply in replies] == [taken, refused]


def test_an_acknowledgement_is_not_acknowledged_in_turn(gateway):
    for tail in ("", "|||AL|AL"):
        assert gateway.answer(str(gateway.answer(message("SIU^S12", 0, pid(), tail=tail)))) is None


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        ("", "AE", "MSH"),
        ("PID|||Quixote", "AE", "MSH"),
        ("MSH|^^^^|Quixote", "AE", "MSH"),
        (adt("A01", 0) + "Quixote|1", "AE", "segment 5"),
        (adt("A01", 0) * 2, "AE", "second message"),
        (adt("A01", 0) + "NTE|1\r" * 200_000, "AE", "1 MB"),
        (message("", 0, pid()), "AE", "MSH-9"),
        (message("ADT^A01", None, pid()), "AE", "no time"),
        (adt("A01", 0, patient="7" * 257), "AE", "256"),
        (adt("A01", 0).replace("+0000", ""), "AE", "--timezone"),
    ],
    ids=range(10),
)
def test_a_refusal_names_its_cause_and_quotes_nothing(gateway, content, code, cause):
    reply = gateway.answer(content)
    assert (reply["MSA.F1"], gateway.messages) == (code, [])
    assert cause in reply["MSA.F3"] and cause in reply["ERR.F8"] and "Quixote" not in str(reply)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\r", "\n").encode(),
        lambda text: text.replace("\r", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.translate(str.maketrans("|^~\\&", "!@*$%")).encode(),
        lambda text: text.replace("^~\\&", "^~\\&#").encode(),
        lambda text: text.replace("|2.5.1", "|2.5.1||||||8859/1").encode("latin-1"),
        lambda text: text.replace("\rOBX", "\rNTE|1||two\nlines\rPV2\rOBX").encode(),
    ],
)
def test_other_spellings_of_a_message(gateway, respell):
    gateway.send(respell(adt("A01", 0)), respell(oru(1, obx("14682-9^^LN", 180, "µmol/L"))))
    assert gateway.rows().renal[1] == 2


def test_a_time_without_an_offset_takes_the_headers(gateway):
    gateway.send(adt("A01", -9), creatinine(None, 1, sent=9, f7="202701010300").replace("+0000", "+0200"))
    assert gateway.values("creatinine") == [(1, 1)]


def test_the_hour_that_a_zone_repeats():
    berlin, utc = time_zone("Europe/Berlin"), Clock(None).first
    first_pass, second_pass = utc("202610250030+0000"), utc("202610250130+0000")
    assert Clock(berlin, first_pass + 60_000).first("202610250230") == first_pass
    assert Clock(berlin, second_pass + 60_000).first("202610250230") == second_pass
    # A backlog: the header says when it was sent. A draw from before the change keeps the summer's offset.
    assert Clock(berlin, utc(stamp(0)), parse_time("202610250235+0200")).first("202610250230") == first_pass
    assert Clock(berlin, None, parse_time("202610250800+0100")).first("202610250100") == utc(
        "202610242300+0000"
    )
