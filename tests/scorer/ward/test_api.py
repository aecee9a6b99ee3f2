import json
import socket
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

import pytest
from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.riskassessment import RiskAssessment
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from scorer.errors import UnusableInput
from scorer.kafka.client import RecordsLost
from scorer.kafka.reader import TopicReader
from scorer.ward import page
from scorer.ward.page import WardPage
from tests.scorer.ward.building import names, publisher, row, scored_stay, silent, withdrawal
from tests.support.kafka import broker_options
from tests.support.waiting import until


def get(url):
    try:
        with urlopen(url, timeout=30) as response:
            return response.status, json.load(response)
    except HTTPError as refusal:
        return refusal.code, json.load(refusal)


def test_every_answer_is_as_the_description_says(stored):
    first, *later = scored_stay(
        stored, [(0, "bilirubin", 3, "mg/dL"), (1.5, "norepinephrine", 0.5, "ug/kg/min")]
    )
    scores = {"unmeasured": ["liver"], "expired": ["liver"], "saps2": 40, "saps2_complete": True}
    stored.publish(first | {"sofa": 0}, first | {"revision": 2}, later[0], later[1] | scores)
    stored.publish(silent("B", ward="South"))
    stored.start(identify=names({"A": ("17", "Doe")}))
    ward = stored.page
    _, description = get(f"{ward.url}/openapi.json")
    validate(description)
    seen = []
    for path, item in description["paths"].items():
        for stay_id in ("A", "B", "nobody") if "{" in path else [""]:
            if path == "/api/updates":
                with urlopen(ward.url + path) as stream:
                    status, body = stream.status, json.loads(stream.readline().removeprefix(b"data: "))
            else:
                status, body = get(ward.url + path.format(stay_id=stay_id, hour=1))
            (content,) = item["get"]["responses"][str(status)]["content"].values()
            schema = content["schema"].get("contentSchema", content["schema"])
            OAS31Validator(schema | {"components": description["components"]}).validate(body)
            seen.append(status)
    assert seen == [200, 200, 200, 404, 200, 200, 404, 200, 404, 404, 200, 200, 200, 404, 200]
    assert [stay["stay_id"] for stay in get(f"{ward.url}/api/stays?ward=South")[1]["stays"]] == ["B"]


def test_any_text_can_be_a_stays_id(ward, publish):
    ids = ["007", "a/b", "a/fhir", "100%", "%2F", "{x}", "é ?#&+", "a\nb", "x" * 256]
    publish(*map(row, ids))
    for name in ids:
        address = f"{ward.url}/api/stays/{quote(name, safe='')}"
        assert get(address)[1]["summary"]["stay_id"] == name
        assert get(f"{address}/fhir")[1]["encounter"]["identifier"]["value"] == name


def test_a_risk_assessment_is_valid_fhir_and_gives_a_percentage(ward, publish):
    publish(row(risk=0.234, patient_id="p1", unmeasured=["liver"], test=True), silent("B"))
    assessment = RiskAssessment.model_validate(get(f"{ward.url}/api/stays/A/fhir")[1])
    assert float(assessment.prediction[0].probabilityDecimal) == 23.4
    assert assessment.prediction[0].outcome.text == "Death in the ICU"
    assert (assessment.status, assessment.subject.identifier.value) == ("preliminary", "p1")
    assert assessment.meta.security[0].code == "HTEST"
    assert "liver" in assessment.note[0].text
    assert RiskAssessment.model_validate(get(f"{ward.url}/api/stays/B/fhir")[1]).prediction is None
    assert (
        OperationOutcome.model_validate(get(f"{ward.url}/api/stays/C/fhir")[1]).issue[0].code == "not-found"
    )


def test_the_past_is_not_shown_while_the_topic_is_read(kafka, monkeypatch):
    publisher(kafka)(row(), row(hour=1, discharged=True))
    poll = TopicReader.poll

    def only_the_first_record(reader, timeout=0.1, most=1):
        return time.sleep(timeout) or [] if reader.next_offsets else poll(reader, timeout, 1)

    monkeypatch.setattr(TopicReader, "poll", only_the_first_record)  # the discharge never comes
    with WardPage(kafka, 0) as ward:
        until(ward.stays)
        assert [get(ward.url + path)[0] for path in ("/api/stays", "/api/stays/A")] == [503, 503]
        with urlopen(f"{ward.url}/api/updates") as stream:
            assert json.loads(stream.readline()[6:])["stays"] == []


def test_after_a_gap_in_the_topic_the_ward_is_rebuilt(ward, publish, monkeypatch):
    publish(row("kept"))
    before, poll = ward._feed.board, TopicReader.poll
    before.read([(json.dumps(row("discharged in the gap")).encode(), time.time())])
    until(lambda: len(ward.stays()) == 2)

    def lose(*_):
        monkeypatch.setattr(TopicReader, "poll", poll)
        raise RecordsLost

    monkeypatch.setattr(TopicReader, "poll", lose)
    until(lambda: ward._feed.board is not before)
    ward.catch_up()
    assert [stay.stay_id for stay in ward.stays()] == ["kept"]
    assert ward._feed.status().state == "behind", "the other stay may only have lost its rows"
    publish(row("discharged in the gap", discharged=True))
    until(lambda: ward._feed.status().state == "live")


def test_a_taken_port_is_refused_if_named_and_avoided_if_not(kafka, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UnusableInput, match="cannot listen"), WardPage(kafka, port):
            pass
        monkeypatch.setattr(page, "PORT", port)
        with WardPage(kafka, None) as ward:
            ward.catch_up()
            assert get(f"{ward.url}/api/stays")[0] == 200


def test_the_command_rebuilds_the_ward_from_the_topic_and_stops_cleanly(kafka, tmp_path):
    publisher(kafka)(row(risk=0.1), row("B"), row("B", 1, discharged=True))
    command = [
        sys.executable,
        "-m",
        "scorer",
        "ward",
        *broker_options(kafka),
        "--port",
        "0",
        "--high-risk",
        "0.1",
        "--data",
        str(tmp_path),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            until(lambda: get(f"{url}/api/stays")[0] == 200)
            answer = get(f"{url}/api/stays")
            assert [(stay["stay_id"], stay["high"]) for stay in answer[1]["stays"]] == [("A", True)]
            until(lambda: len(get(f"{url}/api/stays/B/course")[1].get("rows", ())) == 2)
            assert json.loads((tmp_path / "audit.jsonl").read_text())["stay_id"] == "B"
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as careless:
                careless.sendall(b"GET /api/stays/ICU 0048213 HTTP/1.1\r\n\r\n")
                assert b"400" in careless.recv(100)
            updates = urlopen(f"{url}/api/updates")
        finally:
            process.terminate()
        log = process.communicate(timeout=30)[1]
        assert "0048213" not in log
        assert ([json.loads(line)["logger"] for line in log.splitlines()], process.returncode) == (
            ["aiohttp.server"],
            0,
        )
        assert updates.read().endswith(b"\n\n"), "an open page's stream is ended, not cut off"


def test_an_erased_stay_is_forgotten_whole(ward, publish):
    publish(row(), row(hour=1), row("B"))
    publish(withdrawal(revision=2) | {"erased": True})
    assert [stay.stay_id for stay in ward.stays()] == ["B"]
    assert get(f"{ward.url}/api/stays/A")[0] == 404


def test_a_ward_with_a_drug_running_does_not_load_the_engine():
    code = f"""
import sys, scorer.ward.page, scorer.ward.board
board = scorer.ward.board.Board(scorer.ward.board.AlertLimits())
board.read([({json.dumps(row(norepinephrine=0.5)).encode()}, 0)])
assert board.stay("A", 0)[0].alerts and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
