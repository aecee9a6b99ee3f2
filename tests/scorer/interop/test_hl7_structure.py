"""Where HL7 says a result's specimen and time stand, and what the acknowledgement says of each OBX."""

import asyncio

import pytest

from scorer.gateway import mllp
from tests.support.hospital_messages import (
    CREATININE,
    MAP,
    URINE,
    adt,
    creatinine,
    message,
    obx,
    oru,
    pid,
    segment,
    stamp,
)

ARTERIAL, VENOUS = "SPM|1|||BLDA^^HL70487", "SPM|2|||BLDV^^HL70487"


@pytest.fixture
def icu(start, tmp_path):
    (tmp_path / "site.toml").write_text('[codes.L]\ncreatinine = ["CREA"]')
    gateway = start(codes=tmp_path / "site.toml")
    gateway.send(adt("A01", 0))
    return gateway


def gas(value, **fields):
    return obx("11556-8^pO2^LN", value, "mm[Hg]", **fields)


def request(hours, number, name="GAS^Gas panel^L"):
    return segment("OBR", f3=number, f4=name, f7=stamp(hours))


def named(reply):
    errors = [one for one in reply if str(one[0]) == "ERR"]
    assert all(str(one[4]) == "W" for one in errors)
    return [(str(one[2]), str(one[5])) for one in errors]


@pytest.mark.parametrize(
    ("kind", "leads"),
    [("OUL^R22", True), ("OUL^R23", True), ("OUL^R24", False), ("ORU^R01", False), ("ORU^R01", True)],
)
def test_each_order_has_its_own_specimen(icu, kind, leads):
    step = 1 if leads else -1
    first, second = [ARTERIAL, request(1, "A")][::step], [VENOUS, request(1.1, "B")][::step]
    icu.send(message(kind, 2, pid(), *first, gas(95), *second, gas(38)))
    assert icu.values("pao2") == [(1, 95)]


def test_an_order_for_cultures_takes_the_time_of_the_specimen_before_it(icu):
    def specimen(hours, number):
        return segment("SPM", f4="BLD", f17=stamp(hours)), "ORC|NW", request(None, number, "BC^Blood culture")

    icu.send(message("OML^O33", 9, pid(), *specimen(1, "A"), *specimen(2, "B"), *specimen(None, "C")))
    assert icu.values("culture") == [(1, None), (2, None)]


def test_the_control_that_follows_an_order_cancels_that_one(icu):
    icu.send(*(creatinine(hour, hour, order=f"N{hour}", f4="K") for hour in (1, 2)))
    icu.send(message("OUL^R24", 3, pid(), request(1, "N1", "K"), "ORC|OC", request(2, "N2", "K"), "ORC|SC"))
    assert icu.values("creatinine") == [(2, 2)]


@pytest.mark.parametrize("name", ["31208-2^^LN", "66746-9^^LN", "T^Sample type^L", "SRC^Source^L"])
def test_a_gas_names_its_source_in_a_sibling(icu, name):
    def source(said, **fields):
        return obx(name, said, f2="ST", **fields)

    icu.send(oru(1, gas(90), source("Arterial")), oru(2, source("Venous"), gas(40), f4="G^Arterial gas"))
    icu.send(oru(3, source("Venous", at=3), gas(41, at=3), source("Arterial", at=4), gas(91, at=4)))
    assert icu.values("pao2") == [(1, 90), (4, 91)]
    assert icu.request("GET", "/unmapped")[1] == []


def test_a_gas_that_turns_out_to_be_venous_is_withdrawn_but_not_its_arterial_twin(icu):
    icu.send(oru(1, gas(90), ARTERIAL, order="A"), oru(1, gas(40), ARTERIAL, order="B"))
    icu.send(oru(1, gas(40, status="C"), VENOUS, order="B", sent=2))
    assert icu.values("pao2") == [(1, 90)]


@pytest.mark.parametrize(
    ("label", "more", "of_order", "counts"),
    [
        ("CREA^Creatinine^L", ["SPM|1|||UR^Urine^HL70487"], {}, False),
        ("CREA^Creatinine^L", ["SPM|1|||122575003^^SCT"], {}, False),
        ("CREA^Creatinine^L", [], {"f15": "DRN&Drain&HL70070"}, False),
        ("CREA^Creatinine^L", [], {"f4": "U1^Urine electrolytes^L"}, False),
        ("CREA^Creatinine, pleural fluid^L", [], {}, False),
        (CREATININE, ["SPM|1|||^Peritoneal fluid"], {}, False),
        ("CREA^Creatinine^L", ["SPM|1|||SER^Serum"], {"f4": "CL^Creatinine clearance, urine^L"}, True),
        (CREATININE, [], {"f4": "CL^Creatinine clearance, urine^L"}, True),
        ("CREA^Creatinine^L", [], {"f4": "UE^Ur and Cr^L"}, True),
        ("CREA^Creatinine^L", [], {"f4": "FB^Fluid balance and labs^L"}, True),
        ("CREA^Creatinine^L", ["SPM|1|||BLDV"], {}, True),
    ],
)
def test_only_blood_gives_a_blood_result(icu, label, more, of_order, counts):
    reply = icu.answer(oru(1, obx(label, 3.2, "mg/dL"), *more, **of_order))
    assert (icu.values("creatinine"), named(reply)) == (
        ([(1, 3.2)], []) if counts else ([], [("OBX^1", "not_blood")])
    )


def test_urine_over_a_period_is_timed_at_its_end(icu):
    volume = obx(URINE, 100, "mL")
    icu.send(oru(1, volume, obx(CREATININE, 1, "mg/dL"), f8=stamp(2)))
    icu.send(
        oru(3, obx(URINE, 100, "mL", at=3), f8=stamp(4)), oru(5, obx(URINE, 100, "mL", at=6), f8=stamp(7))
    )
    icu.send(oru(None, volume, segment("SPM", f4="UR", f17=f"{stamp(8)}^{stamp(9)}"), sent=10))
    assert ([hour for hour, _ in icu.values("urine")], icu.values("creatinine")) == ([2, 4, 6, 9], [(1, 1)])


@pytest.mark.parametrize("path", ["1.1.1.0", "1.1.0.0", "1.0.0.0", "1.1.1", "1"])
def test_an_item_takes_the_time_of_the_channel_that_it_is_in(icu, path):
    channel = obx("70687^MDC_DEV_PRESS_BLD_NONINV_CHAN^MDC", "", status="X", at=1, f4=path)
    items = obx(MAP, 52, "", "R", f4="1.1.1.3"), obx("147842^^MDC", 80, "", "R", f4="2.1.1.1")
    icu.send(oru(2, channel, *items), oru(14, channel, *items))
    assert (icu.values("map"), icu.values("heart_rate")) == ([(1, 52)], [(2, 80), (14, 80)])


def test_a_pressure_in_the_lungs_or_the_heart_is_no_map(icu):
    channel = obx("150044^MDC_PRESS_BLD_ART_PULM^MDC", "", status="X", f4="1.1.1.0")
    icu.send(oru(1, channel, obx("8478-0^^LN", 25, f4="1.1.1.1"), obx("8478-0^^LN", 80, f4="1.1.2.1")))
    icu.send(oru(2, obx("8478-0^^LN^150087^^MDC", 21), obx("8478-0^^LN", 22, f20="^Pulmonary artery")))
    assert icu.values("map") == [(1, 80)]


@pytest.mark.parametrize(("kind", "value"), [("ST", "70/40"), ("SN", "^70^/^40")])
def test_a_pressure_without_a_mean(icu, kind, value):
    icu.send(oru(1, obx("55284-4^Blood pressure^LN", value, "mm[Hg]", f2=kind)))
    assert (icu.values("sbp"), icu.values("dbp")) == ([(1, 70)], [(1, 40)])


def test_a_range_counts_as_its_worse_end(icu):
    icu.send(oru(1, obx("777-3", "^15^-^25", f2="SN"), obx(CREATININE, "1^3", "mg/dL", f2="NR")))
    assert (icu.values("platelets"), icu.values("creatinine")) == ([(1, 15)], [(1, 3)])


@pytest.mark.parametrize("unit", [r"\XB5\mol/L", r"\XC2B5\mol/L", r"\XC2\\XB5\mol/L", r"\H\umol\N\/L"])
def test_escape_sequences(icu, unit):
    icu.send(oru(1, obx(CREATININE, 460, unit)))
    assert icu.rows().renal[1] == 4


@pytest.mark.parametrize("segment_end", ["\r", "\n", "\r\n"])
@pytest.mark.parametrize("line_end", ["\r", "\n", "\r\n", "\n\n"])
def test_a_line_end_in_a_note_costs_no_result(icu, segment_end, line_end):
    note = "Repeated.@GFR: 9 mL/min@CKD@PID-3 checked"
    sent = oru(1, f"NTE|1||{note}", obx(CREATININE, 5, "mg/dL"), obx("X^Note", note, f2="TX"), obx(MAP, 50))
    icu.send(sent.replace("\r", segment_end).replace("@", line_end))
    assert (icu.values("creatinine"), icu.values("map")) == ([(1, 5)], [(1, 50)])


@pytest.mark.parametrize(
    "document",
    [
        obx("PDF^Report^L", "^AP^PDF^Base64^" + "QUJD" * 1_500_000, f2="ED"),
        obx("PDF^Report^L", "^AP^PDF^Base64^" + ("QUJD" * 19 + "\r\n") * 40_000, f2="ED"),
        "\r".join([obx("PDF^Report^L", "^AP^PDF^Base64^" + "QUJD" * 1000, f2="ED")] * 700),
        "ZPD|1|PDF|" + "QUJD" * 1_000_000,
    ],
    ids=["whole", "wrapped", "in pieces", "own segment"],
)
def test_an_embedded_document_costs_no_result(icu, document):
    async def exchange(content):
        async with mllp.listening(icu.context, mllp.MllpListener()) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(mllp.START + content.encode() + mllp.END + b"\r")
            reply = await reader.readuntil(mllp.END)
            writer.close()
            return reply

    assert b"MSA|AA" in icu.run(exchange(oru(1, obx(CREATININE, 5, "mg/dL"), document, obx(MAP, 50))))
    assert (icu.values("creatinine"), icu.values("map")) == ([(1, 5)], [(1, 50)])


@pytest.mark.parametrize("segment_end", ["\r", "\n"])
def test_no_result_is_lost_without_a_word(icu, segment_end):
    def sent(hour, segment):
        return icu.answer(oru(hour, segment).replace("\r", segment_end))

    assert sent(1, "  " + obx(MAP, 50))["MSA.F1"] == "AA"
    assert sent(2, "\ufeff" + obx(MAP, 60))["MSA.F1"] == "AE"
    assert named(sent(3, f"OBX|1|NM|{MAP}")) == [("OBX^1", "bad_value")]
    assert named(sent(4, obx(MAP, ""))) == []
    assert sent(4, "OB")["MSA.F3"] == "left out: no_result"
    assert named(sent(5, obx("", 70))) == [("OBX^1", "unmapped")]
    assert (icu.values("map"), icu.skipped("bad_value"), icu.skipped("unmapped")) == ([(1, 50)], 1, 1)


def test_a_corrected_order_withdraws_a_number_and_a_later_number_ends_the_refusal(icu):
    icu.send(creatinine(1, 6.1, order="K"), creatinine(1, "Hemolyzed", order="K", sent=2, f25="C"))
    assert (icu.values("creatinine"), icu.values("refused")) == ([], [(1, "creatinine")])
    icu.send(creatinine(1, 1.1, "C", order="K", sent=3))
    assert (icu.values("creatinine"), icu.values("refused")) == ([(1, 1.1)], [])


def test_the_acknowledgement_names_each_observation_that_gives_no_score(icu):
    observations = [
        obx(MAP, 60),
        obx("X1^Unknown^L", 1),
        obx(CREATININE, "Quixote", "mg/dL"),
        obx("777-3", 9000),
        obx("1975-2", 2),
        obx("1975-2", 2, "furlongs"),
        gas(50),
        obx(MAP, 30, f8="INV"),
        obx(URINE, 50, "mL", at=900_000),
    ]
    reply = icu.answer(oru(1, *observations))
    reasons = "unmapped bad_value implausible missing_unit bad_unit no_specimen flagged_invalid ahead_of_time"
    assert named(reply) == [(f"OBX^{at}", reason) for at, reason in enumerate(reasons.split(), 2)]
    assert reply["MSA.F1"] == "AA" and "up to 3000" in str(reply) and "Quixote" not in str(reply)
    assert {"creatinine", "pao2"} <= {value for _, value in icu.values("refused")}


def test_an_old_version_gets_one_error_segment(icu):
    reply = icu.answer(oru(1, obx(MAP, 900), obx("X1", 1)).replace("|2.5.1", "|2.3"))
    assert str(reply.segment("ERR")) == "ERR|OBX^1^^implausible&&L~OBX^2^^unmapped&&L"
