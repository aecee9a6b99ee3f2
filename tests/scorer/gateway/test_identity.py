"""`--identify`: whose stay it is, and where a name may never be."""

import json

import pytest

from scorer.interop.identity import Identity, LookupFailed, identity_lookup
from scorer.interop.messages import Identifier
from tests.scorer.gateway.test_site_files import census, load
from tests.support.gateway import bytes_in
from tests.support.hospital_messages import (
    MRN,
    VISIT,
    adt,
    bundle,
    concept,
    creatinine,
    encounter,
    iso,
    segment,
)
from windows.arrays import DAY


@pytest.fixture
def icu(start, tmp_path):
    gateway = start(tmp_path / "state.sqlite", icu=["ICU"], identify=True)

    def identities():
        stay_ids = [one["stay_id"] for one in gateway.events("admit")]
        found = identity_lookup(tmp_path / "state.sqlite")([*stay_ids, "unknown"])
        return [found[stay_id] for stay_id in stay_ids if stay_id in found]

    gateway.identities = identities
    gateway.named = lambda: [(one.record_number, one.name, one.visit_number) for one in identities()]
    return gateway


def patient(name, family, number, **fields):
    identifiers = [{"system": "urn:nhs", "value": f"N{number}"}]
    identifiers.append({"system": "urn:MRN", "value": number, "type": concept("MR")})
    names = [{"use": "maiden", "family": "Former"}, {"family": family, "given": ["Ana", "Sol"]}]
    return {"resourceType": "Patient", "id": name, "identifier": identifiers, "name": names} | fields


def test_registration_corrects_a_name_and_a_laboratory_or_an_old_message_does_not(icu):
    names = {"f5": "Sad Face^^^^^^N~Quijano^Alonso^de^^^^L"}
    icu.send(adt("A01", 0, patient=f"77^^^NHS^NH~{MRN}^^^Hosp^MR"))
    assert icu.identities()[0].identifiers == (Identifier(MRN, "Hosp", True), Identifier("77", "NHS"))
    icu.send(adt("A08", 3, of_patient=names), creatinine(4, 1), adt("A08", 2))
    assert icu.named() == [(MRN, "Quijano, Alonso de", VISIT)]


@pytest.mark.parametrize("survivor_is_known", [False, True])
def test_a_merge_gives_the_surviving_number_and_a_late_message_does_not_undo_it(icu, survivor_is_known):
    unknown = {"patient": "TEMP1", "of_patient": {"f5": "Trauma^Alpha"}}
    icu.send(adt("A01", 0, **unknown), *[adt("A04", -99, "CLINIC", visit="V0")] * survivor_is_known)
    assert icu.named() == [("TEMP1", "Trauma, Alpha", VISIT)]
    icu.send(adt("A40", 1, more=["MRG|TEMP1^^^HOSP^MR"]), adt("A08", 2, **unknown))
    assert icu.named() == [(MRN, "Quixote, Alonso", VISIT)]
    icu.send(adt("A50", 3, visit="V2", more=[segment("MRG", f1=f"{MRN}^^^HOSP^MR", f5=VISIT)]), adt("A08", 4))
    assert icu.named() == [(MRN, "Quixote, Alonso", "V2")]


def test_a_moved_visit_is_the_other_patients(icu):
    icu.send(adt("A01", -99, visit="V0"), adt("A03", -90, visit="V0"), adt("A01", 0))
    prior = segment("MRG", f1=f"{MRN}^^^HOSP^MR", f5=VISIT)
    icu.send(adt("A45", 1, patient="B", visit="", of_patient={"f5": "Panza^Sancho"}, more=[prior]))
    assert icu.named() == [(MRN, "Quixote, Alonso", "V0"), ("B", "Panza, Sancho", VISIT)]


def test_a_training_message_renames_nobody(icu):
    icu.send(adt("A01", 0), adt("A08", 1, of_patient={"f5": "Mouse"}).replace("|P|2.5.1", "|T|2.5.1"))
    assert icu.named() == [(MRN, "Quixote, Alonso", VISIT)]


def test_fhir_gives_the_references_also_after_a_merge(icu):
    icu.send(encounter(0, None, ("ICU",), identifier=[{"value": "V9"}]))
    assert icu.identities() == [Identity(None, "", "", (), "V9", "Patient/pat-606", "Encounter/enc-505")]
    icu.send(
        patient("pat-606", "Trauma", "T1"), patient("real", "Toboso", "M1", meta={"lastUpdated": iso(-9)})
    )
    assert icu.named() == [("T1", "Trauma, Ana Sol", "V9")]
    link = [{"type": "replaced-by", "other": {"reference": "Patient/real"}}]
    icu.send(bundle(patient("pat-606", "Trauma", "T1", link=link)))
    numbers = Identifier("M1", "urn:MRN", True), Identifier("NM1", "urn:nhs")
    assert icu.identities() == [
        Identity("M1", "Toboso", "Ana Sol", numbers, "V9", "Patient/real", "Encounter/enc-505")
    ]


@pytest.mark.parametrize("name", ["Toboso", [7], [{"family": ["Toboso"]}]])
def test_a_faulty_name_costs_nothing_else(icu, name):
    icu.send(patient("pat-606", "", "M1", gender="female") | {"name": name}, encounter(0, None, ("ICU",)))
    assert (icu.named(), icu.stays("sex")) == ([("M1", None, None)], [["female"]])


def test_turned_on_later_it_learns_from_the_census_and_from_results(icu, tmp_path):
    rows = census(tmp_path, 'patient_id,ward,admitted,name\n007,ICU,2027-01-01T01:00Z,"Panza, Sancho"\n')
    icu.identify = False
    icu.restart()
    load(icu, rows)
    icu.send(adt("A01", 0))
    assert icu.named() == []
    icu.identify = True
    icu.restart()
    load(icu, rows)
    icu.send(creatinine(1, 1, visit=VISIT))
    assert icu.named() == [(MRN, "Quixote, Alonso", VISIT), ("007", "Panza, Sancho", None)]


@pytest.mark.parametrize("ending", ["turned off", "expired"])
def test_names_are_only_in_the_state_and_leave_no_byte_there(icu, tmp_path, caplog, ending):
    words = [word.encode() for word in ("Quixote", "Toboso", MRN, VISIT, "M1234")]
    icu.send(adt("A01", 0), creatinine(1, 2), adt("A03", 2))
    icu.send(patient("pat-606", "Toboso", "M1234"), encounter(0, 3, ("ICU",)))
    shown = [icu.request("GET", path)[1] for path in ("/metrics", "/unmapped")]
    outside = b"".join(icu.messages) + json.dumps(shown).encode() + caplog.text.encode()
    assert all(word in bytes_in(tmp_path) and word not in outside for word in words)
    if ending == "expired":
        icu.pass_time(191 * DAY)
    else:
        icu.identify = False
    icu.restart()
    assert icu.named() == [] and not [word for word in words if word in bytes_in(tmp_path)]


def test_over_http_only_the_token_gives_names(start, monkeypatch, tmp_path):
    assert start(identify=True).request("POST", "/identities", json=[])[0] == 404
    gateway = start(identify=True, token="a-token-of-this-test")
    gateway.send(adt("A01", 0))
    stay_id = gateway.events("admit")[0]["stay_id"]
    monkeypatch.setenv("MSOFA_TOKEN", "a-token-of-this-test")
    assert gateway.meanwhile(identity_lookup(gateway.url), [stay_id])[stay_id].record_number == MRN
    monkeypatch.setenv("MSOFA_TOKEN", "another-token-of-this-test")
    with pytest.raises(LookupFailed, match="401"):
        gateway.meanwhile(identity_lookup(gateway.url), [stay_id])
    with pytest.raises(LookupFailed, match="missing"):
        identity_lookup(tmp_path / "missing")([stay_id])
