"""Synthetic rows go into a store, and real receivers take what is sent."""

import json
import random
import ssl
import threading
import time
from dataclasses import replace

import hl7
import pytest
import trustme
from prometheus_client import CollectorRegistry

from scorer.cli.send import sending
from scorer.interop.identity import Identity, LookupFailed, identity_lookup
from scorer.interop.messages import Identifier
from scorer.sending import sender as sender_module
from scorer.sending import transport
from scorer.sending.fhir import FhirDestination
from scorer.sending.hl7 import MllpDestination
from scorer.sending.outbox import drop_numbers
from scorer.sending.sender import Sender
from scorer.sending.transport import Webhook
from scorer.store.database import StoreUnavailable
from scorer.store.store import Store, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from tests.scorer.sending.receivers import hl7_receiver, http_receiver, said
from tests.scorer.ward.building import at, row, silent, withdrawal
from tests.support import hospital_messages as hospital
from tests.support.commands import msofa  # noqa: F401
from tests.support.gateway import Gateway, bytes_in
from tests.support.waiting import until

NOW, HOUR = 40, 3600  # the stays' open hour
SYSTEMS = "HOSP=https://hospital.test/mrn,visit=urn:oid:1.2.3"


class Site:
    """A store whose senders were first started at hour 10 of its stays."""

    def __init__(self, folder):
        self.store, self.revision, self.current_at = Store(folder, create=True), 0, time.monotonic
        self.admitted = time.time() // 1 + HOUR / 2 - NOW * HOUR
        self.known = {
            stay: Identity(
                f"MRN-{stay}", "Quixote", "Alonso", (Identifier(f"MRN-{stay}", "HOSP", True),), "V1"
            )
            for stay in "ABC"
        }
        self.store.save_settings(
            **{f"send.{name}": int(self.admitted + 10 * HOUR) * 1000 for name in ("mllp", "fhir", "webhook")}
        )

    def identify(self, stay_ids):
        return self.known

    def publish(self, stay, hour, make=row, **fields):
        self.revision += 1
        if make is not withdrawal:
            fields = {"window_end": at(self.admitted + hour * HOUR), "closed": hour < NOW} | fields
        record = json.dumps(make(stay, hour, self.revision, **fields)).encode()
        self.store.risk.append([stay], [record], [now_ms()])

    def crash(self, stay, hour=NOW):
        self.publish(stay, hour - 1)
        self.publish(stay, hour, respiration=4, risk=0.4)

    def sender(self, destination, **options):
        return Sender(
            self.store, destination, AlertLimits(), lambda: self.current_at(), self.identify, **options
        )


def drain(sender, waiting=0):
    """The alert rules run at the second step, once the rows are known to be current."""
    sender.step()
    until(lambda: sender.step() is not None and sender.waiting <= waiting, 60, 0.001)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(sender_module, "FIRST_WAIT_SECONDS", 1e-5)
    with (site := Site(tmp_path)).store:
        yield site


def test_an_hour_goes_once_then_as_a_correction_then_as_a_deletion(site, record):
    sender = site.sender(MllpDestination(record.address, "EHR/NORTH"))
    for fields in (
        {"closed": False},
        {"renal": 1, "unmeasured": ["liver"]},
        {"renal": 1, "unmeasured": ["liver"], "platelets": 200},  # it changes nothing that is sent
        {"renal": 2, "unmeasured": ["cns"], "risk": 0.123},
        {"make": withdrawal},
        {"make": withdrawal},
    ):
        site.publish("A", 20, **fields)
        drain(sender)
    first, corrected, deleted = record.accepted
    assert [said(one) for one in record.accepted] == [
        ("MRN-A", "F", "1"),
        ("MRN-A", "C", "2"),
        ("MRN-A", "X", ""),
    ]
    assert [str(first.segment("MSH")[at]) for at in (5, 6, 9, 11)] == ["EHR", "NORTH", "ORU^R01^ORU_R01", "P"]
    assert (str(first.segment("PID")[3]), first["PV1.F19"]) == ("MRN-A^^^HOSP^MR", "V1")
    statuses = ["".join(str(one[11]) for one in message.segments("OBX")) for message in record.accepted]
    assert statuses == ["FFFXFFFF", "CCCCCDCC", "DDDDDDDD"]
    values = {str(one[3][0][0]): str(one[5]) for one in corrected.segments("OBX")}
    assert (values["96828-9"], values["96827-1"], values["msofa-risk"]) == ("2", "", "12.3")
    assert "Unmeasured, and 0 in SOFA: liver." in str(first)
    assert len({(one["OBR.F3"], one["OBR.F7"]) for one in record.accepted}) == 1
    assert len({one["MSH.F10"] for one in (first, corrected, deleted)}) == 3


def test_fhir_names_the_patient_and_encounter_and_corrects_and_deletes(site, web):
    sender = site.sender(FhirDestination(f"{web.url}/fhir", SYSTEMS))
    site.known["A"] = replace(site.known["A"], identifiers=(Identifier("7,8&x=|é", "HOSP"),))
    site.known["B"] = Identity(patient_reference="Patient/7", encounter_reference="Encounter/9")
    site.publish("A", 20, renal=1, unmeasured=["liver"])
    drain(sender)
    observation, assessment = web.resources.values()
    for one in (observation, assessment):
        assert one["subject"] == {
            "reference": "Patient?identifier=https://hospital.test/mrn|7%5C%2C8%26x%3D%5C%7C%C3%A9"
        }
        assert (one["encounter"], one["status"]) == (
            {"reference": "Encounter?identifier=urn:oid:1.2.3|V1"},
            "final",
        )
    assert [one.get("valueQuantity", {}).get("value") for one in observation["component"]] == [
        0,
        0,
        None,
        0,
        0,
        1,
    ]
    assert (observation["valueQuantity"]["value"], assessment["prediction"][0]["probabilityDecimal"]) == (
        1,
        5,
    )
    site.publish("A", 20, silent)
    drain(sender)
    observation, assessment = web.resources.values()
    assert {observation["status"], assessment["status"]} == {"corrected"}
    assert "valueQuantity" not in observation and "prediction" not in assessment
    site.publish("A", 20, withdrawal)
    site.crash("B")
    drain(sender)
    *_, alert = web.resources.values()
    assert {one["subject"]["reference"] for one in web.resources.values()} == {"Patient/7"}
    assert (len(web.resources), alert["encounter"]) == (3, {"reference": "Encounter/9"})
    assert "Lungs" in alert["valueString"] and alert["effectiveDateTime"][:19] <= at(time.time())


def test_a_number_of_an_unknown_issuer_is_never_searched_for_alone(site, web):
    sender = site.sender(FhirDestination(f"{web.url}/fhir"))
    site.known["A"] = replace(site.known["A"], given_name="")
    site.known["B"] = replace(site.known["B"], family_name="de la Mancha&given=")
    site.publish("A", 20)
    site.publish("B", 20)
    drain(sender, waiting=1)
    assert {one["subject"]["reference"] for one in web.resources.values()} == {
        "Patient?identifier=MRN-B&family=de%20la%20Mancha%26given%3D&given=Alonso"
    }
    drain(site.sender(FhirDestination(f"{web.url}/fhir", SYSTEMS)))
    assert len(web.accepted) == 2


def test_text_stays_text(site, record):
    name = "O|Ne^il&~\\\rOBX|9\x1c\x0bü"
    site.known["A"] = Identity("1|2", name, "", (Identifier("1|2", "urn:oid:1.2", True),), "V\n1")
    site.publish("A", 20, model="m|\r1")
    drain(site.sender(MllpDestination(record.address)))
    (message,) = record.accepted
    assert (message["PID.F5"], message["PID.F3"]) == ("O|Ne^il&~\\ OBX|9  ü", "1|2")
    assert message["PID.F3.R1.C4.S2"] == "1.2"
    assert [str(one[0]) for one in message] == ["MSH", "PID", "PV1", "OBR", "NTE", *["OBX"] * 8]


def test_a_first_start_sends_no_history(site, record):
    site.store.save_settings(**{"send.mllp": None})
    site.crash("A", NOW - 1)
    time.sleep(0.002)
    sender = site.sender(MllpDestination(record.address))
    site.publish("A", NOW, respiration=4, risk=0.4)
    site.publish("A", 3, withdrawal)
    for hour in range(NOW):  # a census at go-live
        site.publish("B", hour)
    site.crash("C", NOW - 1)  # charted late
    drain(sender)
    assert sorted(said(one)[0] for one in record.tried) == ["MRN-B"] * 6 + ["MRN-C"] * 3


def test_a_last_hour_is_timed_at_the_discharge(site, web):
    left = at(site.admitted + (NOW - 0.9) * HOUR)
    site.publish("A", NOW, closed=True, discharged=True, discharge_time=left)
    drain(site.sender(FhirDestination(f"{web.url}/fhir", SYSTEMS)))
    observation, assessment = web.resources.values()
    assert observation["effectiveDateTime"] == assessment["occurrenceDateTime"] == f"{left[:19]}Z"


def test_a_false_alert_hides_no_true_one_even_of_its_hour_and_after_a_restart(site, web):
    sender = site.sender(Webhook(web.url))
    site.publish("T", NOW - 1, test=True)
    site.publish("T", NOW, test=True, respiration=4, risk=0.4)
    site.crash("A")
    drain(sender)
    site.publish("A", NOW)
    drain(sender)
    site.publish("A", NOW, cns=4, risk=0.4)
    drain(site.sender(Webhook(web.url)))
    assert [one["text"].split()[0] for one in web.accepted] == ["Lungs", "Brain"]
    assert len({one["id"] for one in web.accepted}) == 2


def test_a_delayed_alert_names_the_present_bed(site, web):
    web.answer, sender = lambda body: (503, ""), site.sender(Webhook(web.url))
    site.crash("A")
    drain(sender, waiting=1)
    site.publish("A", NOW, respiration=4, risk=0.4, bed="new")
    web.answer = lambda body: None
    drain(sender)
    assert (web.tried[0].body["bed"], [one["bed"] for one in web.accepted]) == ("A-bed", ["new"])


def test_test_stays_go_only_on_request_and_marked(site, record, web):
    sender = site.sender(MllpDestination(record.address))
    site.publish("A", 20, test=True)
    drain(sender)
    assert not record.tried
    marking = [
        site.sender(one, takes_test=True)
        for one in (MllpDestination(record.address), FhirDestination(f"{web.url}/fhir", SYSTEMS))
    ]
    site.publish("A", NOW - 1, test=True)
    site.publish("A", NOW, test=True, respiration=4)
    for one in marking:
        drain(one)
    assert [one["MSH.F11"] for one in record.tried] == ["T"]
    assert {one["meta"]["security"][0]["code"] for one in web.resources.values()} == {"HTEST"}


def test_an_alert_pages_once_through_restarts_and_a_full_disk(site, web, monkeypatch):
    sender = site.sender(Webhook(web.url))
    site.crash("A")
    sender.step()  # it stops before it has looked for alerts
    sender = site.sender(Webhook(web.url))

    def full(*arguments):
        raise StoreUnavailable("full")

    with monkeypatch.context() as patch:
        web.answer = lambda body: patch.setattr(site.store, "save_position", full)
        for _ in range(3):
            with pytest.raises(StoreUnavailable):
                drain(sender)
    web.answer = lambda body: None
    drain(sender)
    site.publish("A", NOW, respiration=4, risk=0.41)
    drain(site.sender(Webhook(web.url)))
    (request,) = web.tried
    assert request.body | {"rule": "sofa_rise", "bed": "A-bed", "hour": NOW} == request.body
    assert request.headers["Idempotency-Key"] == request.body["id"] and "MRN" not in str(request.body)


def test_nobody_is_paged_about_the_past(site, web):
    sender = site.sender(Webhook(web.url))
    site.crash("A", NOW - 20)  # a late correction
    for hour in range(NOW - 19, NOW + 1):
        site.publish("A", hour, respiration=4, risk=0.4)
    site.crash("B", NOW - 20)  # the workers have not come further yet
    drain(sender)
    site.current_at = lambda: 0
    site.crash("C")  # in a backlog, whose end takes it back
    drain(sender)
    site.publish("C", NOW)
    site.current_at = time.monotonic
    drain(sender)
    assert not web.tried
    web.answer = lambda body: (503, "")
    site.crash("C")
    drain(sender, waiting=1)
    site.publish("C", NOW, respiration=4, risk=0.4, discharged=True)
    web.answer = lambda body: None
    drain(sender)
    assert web.tried and not web.accepted and sender.outcomes["expired"] == 1


@pytest.mark.parametrize("seed", range(2))
def test_the_record_ends_right_through_outages_and_restarts(site, record, seed):
    chance, faults, wanted = random.Random(seed), random.Random(seed), {}
    record.answer = lambda message: faults.choice(["AA", "AA", "AA", "AR", None])
    sender = site.sender(MllpDestination(record.address))
    for _ in range(60):
        stay, hour, points = chance.choice("ABC"), chance.randint(20, 23), chance.choice([None, 0, 1, 2])
        site.publish(stay, hour, **({"make": withdrawal} if points is None else {"renal": points}))
        wanted[f"MRN-{stay}", time.strftime("%d%H", time.gmtime(site.admitted + hour * HOUR))] = points
        if chance.random() < 0.2:
            sender.destination.close()
            sender = site.sender(MllpDestination(record.address))
        if chance.random() < 0.6:
            sender.step()
    drain(sender)
    filed = {}
    for message in record.accepted:
        patient, status, value = said(message)
        key = patient, message["OBR.F7"][6:10]
        assert (status == "F") == (key not in filed)
        filed[key] = int(value) if value else None
    assert {key: filed.get(key) for key in wanted} == wanted


def test_a_refused_result_is_kept_and_blocks_nobody(site, record, msofa, caplog):  # noqa: F811
    def answer(message):
        if said(message)[0] == "MRN-B":
            return "AA"
        refusal = message.create_ack("AE")
        refusal["MSA.F3"] = "who is Quixote?"
        return refusal

    record.answer, sender = answer, site.sender(MllpDestination(record.address))
    for stay, hour in ("A", 20), ("A", 21), ("A", 22), ("B", 20):
        site.publish(stay, hour)
    drain(sender)
    assert (len(record.accepted), site.sender(sender.destination).refused) == (1, 3)
    assert "set aside" in caplog.text and "Quixote" not in str([vars(one) for one in caplog.records])
    listed = msofa("send", "--data", site.store.directory, "--refused", "list").out.splitlines()
    assert json.loads(listed[0])["refusal"] == "acknowledgement AE who is Quixote?"
    record.answer = lambda message: "AA"
    site.publish("A", 20, liver=1)
    site.publish("A", 21, withdrawal)
    drain(sender)
    assert msofa("send", "--data", site.store.directory, "--refused", "retry").last.endswith("again: 1")
    drain(sender)
    assert [said(one) for one in record.accepted[1:]] == [("MRN-A", "F", "1"), ("MRN-A", "F", "0")]
    assert sender.refused == 0


def test_a_result_that_fails_while_others_pass_is_set_aside_but_an_outage_is_waited_out(site, record):
    sender = site.sender(MllpDestination(record.address))
    record.answer = lambda message: None
    site.publish("A", 20)
    until(lambda: sender.step() is not None and sender.outcomes["failed"] > 12, 60, 0.001)
    assert (sender.waiting, sender.refused) == (1, 0) and sender.delay_seconds() > 0
    record.answer = lambda message: "AA" if said(message)[0] == "MRN-B" else None
    sender = site.sender(sender.destination)
    for hour in range(20, 32):
        site.publish("B", hour)
        enough = len(record.tried) + 2  # B's result, and one more try of A's
        while len(record.tried) < enough and not sender.refused:
            sender.step()
    drain(sender)
    assert (len(record.accepted), sender.refused) == (12, 1)


def test_only_its_own_acknowledgement_counts(site, record, monkeypatch):
    sender = site.sender(MllpDestination(record.address))
    record.answer = lambda message: hl7.parse("MSH|^~\\&|||||||ACK|1|P|2.5\rMSA|AA|another\r")
    site.publish("A", 20)
    with monkeypatch.context() as patch:
        patch.setattr(transport, "TIMEOUT_SECONDS", 0.2)
        sender.step()
    assert sender.waiting == 1
    record.answer, record.hangs_up = lambda message: "AA", True
    site.publish("A", 21)
    drain(sender)
    assert len(record.accepted) == 2 and record.tried[0]["MSH.F10"] == record.accepted[0]["MSH.F10"]


def test_the_patient_is_looked_up_when_sending_and_remembered_for_a_deletion(site, record):
    def away(stay_ids):
        raise LookupFailed("away")

    site.identify = away
    site.publish("A", 20)
    site.sender(MllpDestination(record.address)).step()
    del site.identify
    site.known["A"] = site.known.pop("B")  # a merge
    site.publish("B", 20)
    drain(sender := site.sender(MllpDestination(record.address)), waiting=1)
    del site.known["A"]
    site.publish("A", 20, withdrawal)
    drain(sender, waiting=1)
    assert [said(one)[:2] for one in record.tried] == [("MRN-B", "F"), ("MRN-B", "X")]
    assert b"MRN-B" in bytes_in(site.store.directory) and b"Quixote" not in bytes_in(site.store.directory)
    drop_numbers(site.store)
    assert b"MRN-B" not in bytes_in(site.store.directory)


def test_an_erased_stay_is_not_sent_and_leaves_nothing(site, record):
    record.answer, sender = lambda message: "AR", site.sender(MllpDestination(record.address))
    site.publish("A", 20)
    sender.step()
    site.store.erase(["A"])
    record.answer = lambda message: "AA"
    drain(sender)
    assert not record.accepted and not site.store.table("send.mllp").latest_values()


def test_a_sender_goes_on_from_its_state_of_format_1(site, record):
    """The values are as a sender stored them. Hour 39 was sent, and its deletion waits."""
    hours = '{"20":[1,null,null,false],"39":[2,"","2027-01-04T15:00:00Z",false]}'
    alert = '{"hour":40,"rule":"sofa_rise","steps":1,"level":1,"text":"Lungs 4, up from 0"}'
    identity = """{"record_number":"K7","family_name":"","given_name":"","identifiers":[["K7","HOSP",true]],
        "visit_number":"V1","patient_reference":null,"encounter_reference":null}"""
    stay = f'{{"hours":{hours},"alert":{alert},"identity":{identity},"changed_at":1799078437.3}}'
    result = """{"stay_id":"D","hour":39,"window_end":"2027-01-04T15:00:00Z","test":false,"status":"deleted",
        "revision":2,"record":"","alert":null,"ward":null,"bed":null,"queued_at":1799078437,"refusal":null}"""
    site.store.table("send.mllp").write([("stay/D", stay.encode()), ("000000000001/D", result.encode())])
    site.publish("D", NOW - 2, closed=False)
    site.publish("D", NOW, respiration=4)  # this alert was sent
    drain(site.sender(MllpDestination(record.address)))
    assert [(*said(one), one["OBR.F7"]) for one in record.tried] == [("K7", "X", "", "20270104150000+0000")]


def test_old_stays_are_forgotten(site, record, monkeypatch):
    site.publish("A", 20)
    drain(site.sender(MllpDestination(record.address)))
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    site.publish("A", 20, liver=1)
    drain(site.sender(MllpDestination(record.address)))
    assert len(record.tried) == 1 and not site.store.table("send.mllp").latest_values()


def test_alerts_pass_a_backlog_and_a_destination_that_hangs(site, record, web):
    released, registry = threading.Event(), CollectorRegistry()
    record.answer = lambda message: released.wait(60) and (time.sleep(0.1) or "AA")
    for hour in range(20, 30):
        site.publish("B", hour)
    targets = [MllpDestination(record.address), Webhook(web.url)]
    with sending(site.store, targets, AlertLimits(), time.monotonic, site.identify, False, registry):
        until(lambda: record.tried)
        site.crash("A")
        until(lambda: web.accepted)
        time.sleep(sender_module.POLL_SECONDS)
        assert registry.get_sample_value("msofa_send_waiting", {"destination": "mllp"}) == 10
        released.set()
        labels = {"destination": "mllp", "outcome": "delivered"}
        until(lambda: registry.get_sample_value("msofa_send_total", labels) == 12)
    patients = [said(one)[0] for one in record.accepted]
    assert patients[-1] == "MRN-B" and "Lungs" in "".join(said(one)[2] for one in record.accepted)


@pytest.mark.parametrize(
    ("answer", "is_refused"), [((307, ""), 0), ((401, ""), 0), ((200, "<p>Sign in"), 0), ((422, "{}"), 1)]
)
def test_only_a_confirmed_transaction_counts(site, web, monkeypatch, answer, is_refused):
    monkeypatch.setenv("MSOFA_FHIR_TOKEN", "s3cret")
    web.answer, sender = lambda body: answer, site.sender(FhirDestination(f"{web.url}/fhir", SYSTEMS))
    site.publish("A", 20)
    sender.step()
    assert (sender.waiting, sender.refused) == (1 - is_refused, is_refused)
    assert {(one.path, one.headers["Authorization"]) for one in web.tried} == {("/fhir", "Bearer s3cret")}


def test_tls_is_verified(site, tmp_path, monkeypatch, caplog):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    site.crash("A")
    with hl7_receiver(context) as record, http_receiver(context) as web:

        def senders():
            targets = MllpDestination(f"tls://{record.address}"), Webhook(f"{web.url}/s3cret")
            return map(site.sender, targets)

        for sender in senders():
            drain(sender, waiting=2)
        assert not record.tried and not web.tried
        logged = str([vars(one) for one in caplog.records])
        assert "CERTIFICATE_VERIFY_FAILED" in logged and "s3cret" not in logged
        monkeypatch.setenv("MSOFA_SEND_CA_FILE", str(tmp_path / "ca.pem"))
        for sender in senders():
            drain(sender)
            assert sender.outcomes["failed"] == 0
        assert (len(record.accepted), len(web.accepted)) == (2, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give --mllp, --fhir or --webhook"),
        (["--mllp", "localhost"], "--mllp takes host:port"),
        (["--mllp", "localhost:99999"], "--mllp takes host:port"),
        (["--webhook", "https://me:s3cret@localhost/"], "no user name or password"),
        (["--webhook", "http://pager.invalid/s3cret"], "needs https://"),
        (["--fhir", "https://localhost/", "--fhir-systems", "HOSP"], "ISSUER=URI"),
        (["--fhir", "https://localhost/"], "give --broker"),
        (["--mllp", "localhost:1", "--broker", "localhost:1"], "--mllp needs --identities"),
    ],
)
def test_bad_options_are_named_and_not_quoted(msofa, options, cause):  # noqa: F811
    result = msofa("send", "--data", "state", *options, status=2)
    assert cause in result.last and "s3cret" not in result.err


def test_results_that_come_back_to_the_gateway_are_not_readings(site, record, web, tmp_path):
    gateway = Gateway(tmp_path / "gateway.sqlite", identify=True)
    gateway.send(hospital.adt("A01", 0))
    ((stay,),), site.identify = (
        [{one["stay_id"] for one in gateway.events()}],
        identity_lookup(tmp_path / "gateway.sqlite"),
    )
    targets = MllpDestination(record.address), FhirDestination(f"{web.url}/fhir", SYSTEMS)
    senders, before = list(map(site.sender, targets)), list(gateway.messages)
    for change in (lambda: site.crash(stay), lambda: site.publish(stay, NOW - 1, withdrawal)):
        change()
        for sender in senders:
            drain(sender)
    assert [said(one)[0] for one in record.accepted] == [hospital.MRN] * 3
    for message in record.accepted:
        assert "ERR" not in str(gateway.answer(str(message)))
    gateway.send(*web.accepted)
    assert gateway.messages == before and gateway.skipped("unmapped") == 0
    gateway.close()
