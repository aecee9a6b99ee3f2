"""A reading that the gateway cannot score must show in the row, and not only in a list or an answer."""

import json

import pytest

from tests.support.hospital_messages import (
    adt,
    concept,
    encounter,
    infusion,
    iso,
    observation,
    obx,
    oru,
    pump,
    rxa,
)
from windows.catalogue import ORGANS

SITE = '[labels]\ncreatinine = ["S-Krx"]\n[units]\n"Mio/ml" = "10^9/L"\n[codes.L]\nignore = ["K9"]'
SITE += '\n[drugs]\nignore = ["study drug"]'


@pytest.fixture
def site(start, tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    return start(codes=tmp_path / "site.toml")


def post(gateway, *readings):
    events = [{"stay_id": "A", "time": iso(1)} | one for one in ({"code": "admit"}, *readings)]
    return gateway.request("POST", "/events", data=json.dumps(events))[1]


def test_a_posted_reading_that_is_rejected_leaves_a_refusal(site):
    reply = post(site, {"code": "creatinine", "value": 480}, {"code": "platelets", "value": "clotted"})
    assert (reply["accepted"], len(reply["rejected"])) == (1, 2)
    assert sorted(site.values("refused")) == [(1, "creatinine"), (1, "platelets")]
    assert "clotted" not in str(site.events())


def test_posted_events_may_use_the_words_of_the_sites_file(site):
    reply = post(
        site,
        {"code": "S-Krx", "value": 5.5, "unit": "mg/dL"},
        {"code": "platelets", "value": 18, "unit": "Mio/ml"},
    )
    row = site.rows().iloc[-1]
    assert (reply["rejected"], row.renal, row.coagulation) == ([], 4, 4)


@pytest.mark.parametrize(
    ("result", "refused"),
    [
        (obx("F7^FiO2^L", 80, "%"), ["fio2"]),
        (obx("K1^Creatinine^L", 480, "umol/L"), ["creatinine"]),
        (obx("K1^Creatinine^L", 480, "umol/L", "W"), []),
        (obx("K2^Creatinine^L", 90, "mL/min"), []),
        (obx("K3^Creatinine, urine^L", 90, "mg/dL"), []),
        (obx("K9^Creatinine^L", 90, "mg/dL"), []),
        (obx("99999-9^Creatinine^LN", 90, "mg/dL"), []),
        (obx("N1^Sodium^L", 140, "mmol/L"), []),
    ],
)
def test_an_unmapped_code_with_the_label_of_an_input_leaves_a_refusal(site, result, refused):
    site.send(adt("A01", 0), oru(1, result))
    assert [value for _, value in site.values("refused")] == refused
    assert not site.events("fio2", "creatinine")


@pytest.mark.parametrize(
    ("given", "is_named"),
    [
        (rxa(1, "7^Pressorol^L", 0.3, "mcg/kg/min"), True),
        (rxa(1, "7^NA 4 mg in NaCl 0.9%^L", 12, "mL/h"), True),
        (rxa(1, "7^^L", 2, "mg", f12="H1"), True),
        (rxa(1, "7^Pressorol^L", 0, "mcg/kg/min"), False),
        (rxa(1, "7^Pressorol^L", 0.3, "mcg/kg/min", f9="Stopped"), False),
        (rxa(1, "7^Pressorol^L", 5, "mg"), False),
        (rxa(1, "7^Heparin 25000 units in dextrose 5%^L", 900, "units/h"), False),
        (rxa(1, "7^Sodium chloride 0.9%^L", 80, "mL/h"), False),
        (rxa(1, "7^Study drug^L", 8, "mL/h"), False),
        (pump(1, "Pressorol", 0.3), True),
        (pump(1, "", 0.3), True),
        (pump(1, "Pressorol", 0.3, status="not-infusing"), False),
        (pump(1, "Insulin", 2), False),
    ],
)
def test_an_unknown_drug_at_a_rate_may_be_a_vasopressor(site, given, is_named):
    site.send(adt("A01", 0), given)
    assert site.values("refused") == ([(1, "other_vasoactive")] if is_named else [])
    assert not site.events("other_vasoactive")


def test_an_unknown_infusion_is_named_in_the_row_until_it_is_deleted(site):
    site.send(adt("A01", 0), rxa(1, "7^Pressorol^L", 0.3, "mcg/kg/min"), oru(2, obx("8478-0", 80, "mm[Hg]")))
    assert site.rows().iloc[-1].refused == 1 << ORGANS.index("cardiovascular")
    site.send(rxa(1, "7^Pressorol^L", 0.3, "mcg/kg/min", f21="D"))
    assert not site.values("refused")


def test_an_unknown_infusion_in_fhir_is_named_until_it_is_withdrawn(site):
    site.send(
        encounter(0, None, ("ICU", 0)), infusion(1, None, 0.3, drug="1"), infusion(2, None, 0, "b", "1")
    )
    assert site.values("refused") == [(1, "other_vasoactive")]
    site.send(infusion(1, None, 0.3, drug="1", status="entered-in-error"))
    assert not site.values("refused")


def test_an_unmapped_result_of_urine_leaves_no_refusal(site):
    site.send(adt("A01", 0), oru(1, obx("K1^Creatinine^L", 90, "mg/dL"), "SPM|1|||UR^Urine^HL70487"))
    assert not site.values("refused")


def test_an_unmapped_verbal_response_is_not_taken_as_normal(site):
    site.send(adt("A01", 0), oru(1, obx("9267-6", 1), obx("9268-4", 1), obx("V^Verbal response^L", 1)))
    assert site.rows().iloc[-1].gcs == 3


def test_an_unmapped_observation_leaves_a_refusal_until_it_is_withdrawn(site):
    local = {"code": concept("F7", "urn:local", "FiO2")}
    site.send(encounter(0, None, ("ICU", 0)), observation(1, 80, unit="%") | local)
    assert site.values("refused") == [(1, "fio2")]
    site.send(observation(1, 80, unit="%", status="entered-in-error") | local)
    assert not site.values("refused")
