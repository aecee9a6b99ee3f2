"""The command, over real sockets and the Kafka protocol."""

import json
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from urllib.request import urlopen

import pytest

from scorer.interop.store import GatewayState
from scorer.replay.pipeline import Pipeline
from tests.scorer.gateway.process import command, exchange, running
from tests.support.gateway import standing
from tests.support.hospital_messages import (
    MAP,
    MRN,
    START,
    VISIT,
    adt,
    creatinine,
    encounter,
    monitor,
    observation,
    obx,
    oru,
    pump,
)
from tests.support.kafka import (
    read_json,
)


def post(url, resource):
    with urlopen(url + "/fhir", json.dumps(resource).encode()) as response:
        return response.status


def test_from_both_protocols_to_the_risk_topic(tmp_path):
    with Pipeline(worker_options=["--clock", "event", "--frozen"], port=0) as pipeline:
        with running(pipeline.kafka, tmp_path, "--icu-locations", "ICU") as gateway:
            seconds = [1 + second / 3600 for second in range(1, 91)]
            messages = [
                *(creatinine(-3, 5.5, order="L"), adt("A01", 0), creatinine(-3, 2.2, "C", order="L")),
                *(pump(0.5, "Norepinephrine", 0.2), monitor(2, 80, patient="", bed="ICU^1^A")),
                *(monitor(at, 30) for at in seconds),
                *(oru(at, obx(MAP, "", status="W")) for at in seconds),
                adt("A03", 3, f36="20"),
            ]
            assert exchange(gateway.port, *messages) == ["AA"] * len(messages)
            assert (
                post(gateway.url, observation(1, 3.6)) == post(gateway.url, encounter(0, 3, ("ICU",))) == 200
            )
        tick = {"stay_id": "last", "time": "2027-01-01T00:00Z", "code": "tick"}
        keys = [f"last-{number}" for number in range(40)]  # behind the gateway's events, on every partition
        pipeline.producer.publish(keys, [json.dumps(tick | {"stay_id": key}).encode() for key in keys])
        pipeline.producer.wait_until_scored(60)
        rows = sorted(read_json(pipeline.kafka, pipeline.kafka.risk), key=lambda row: row["revision"])
        assert read_json(pipeline.kafka, pipeline.kafka.rejects) == []
    last = {row["bed"]: row for row in rows if row["hour"] == 3}
    assert (last["1-A"]["renal"], last["1-A"]["cardiovascular"], last["1-A"]["outcome"]) == (2, 4, "dead")
    assert last["1-A"]["map"] == 80
    assert (last[None]["renal"], last[None]["ward"]) == (3, "ICU")


def test_an_event_too_large_for_the_broker_holds_nothing_up(kafka, tmp_path):
    event = b'{"stay_id":"A","time":"2027-01-01T00:00:00Z","code":"map","value":70,"unit":"mmHg%s"}'
    with running(kafka, tmp_path) as gateway:
        with urlopen(gateway.url + "/events", event % (b" " * (1_000_002 - len(event)))) as response:
            assert [one["reason"] for one in json.load(response)["rejected"]] == ["too_large"]
        assert exchange(gateway.port, adt("A01", 0)) == ["AA"]


def test_a_killed_gateway_knows_its_stays_and_no_identifier_has_passed(kafka, tmp_path):
    hour = (datetime.now(UTC) - START).total_seconds() // 3600
    census = tmp_path / "census.csv"
    census.write_text(f"patient_id,ward,bed,admitted\nMRN60606,ICU,9,{datetime.now(UTC):%Y-%m-%dT%H:00Z}\n")
    with running(kafka, tmp_path, "--census", census) as gateway:
        assert exchange(gateway.port, adt("A01", hour), creatinine(hour, 9, order="ACC90909")) == ["AA"] * 2
    with running(kafka, tmp_path, "--census", census) as gateway:
        misplaced = oru(
            hour, obx("777-3^^LN", "Quixote", "10*3/uL"), obx("1975-2^^LN", 1, "Quixote"), obx("Z^Quixote", 1)
        )
        messages = (
            creatinine(hour, 1, "C", order="ACC90909"),
            monitor(hour, 70, patient="MRN60606"),
            misplaced,
        )
        assert (
            exchange(gateway.port, *messages, "Quixote", adt("A01", 0) + "Quixote") == ["AA"] * 3 + ["AE"] * 2
        )
        post(gateway.url, encounter(hour))
        post(gateway.url, observation(hour, 1, unit="mg/dL{Quixote}", note=[{"text": "Quixote"}]))
        with urlopen(gateway.url + "/metrics") as response:
            metrics = response.read().decode()
        second = subprocess.run(
            command(kafka, "--icu-locations", "*", "--state", *tmp_path.glob("msofa/*.sqlite")),
            capture_output=True,
            text=True,
        )
        assert (second.returncode, second.stderr.count("\n")) == (2, 1) and "another gateway" in second.stderr
        gateway.process.terminate()
        assert gateway.process.wait(10) == 0
    events = read_json(kafka, kafka.events)
    beds = {one["stay_id"]: one.get("bed") for one in events if one["code"] == "admit"}
    readings = {
        (beds[one["stay_id"]], one["value"])
        for one in standing(events)
        if one["code"] in ("map", "creatinine")
    }
    assert (len(beds), readings) == (3, {("1-A", 1), ("9", 70), (None, 1)})
    assert "msofa_gateway_open_stays 3.0" in metrics
    (state,) = tmp_path.glob("msofa/*.sqlite")
    assert state.stat().st_mode & 0o077 == 0
    seen = json.dumps(events) + metrics + (tmp_path / "log").read_text()
    for secret in ("Quixote", "Alonso", MRN, VISIT, "MRN60606", "ACC90909", "pat-606", "obs-1"):
        assert secret not in seen and secret.encode() not in state.read_bytes()
    assert "enc-505" not in seen and "1961-" not in seen


def test_a_damaged_state_stops_it_and_no_message_is_blamed(kafka, tmp_path):
    state = tmp_path / "state"
    with closing(GatewayState(state)) as store:
        store.execute("insert into patients values ('someone', 'Quixote', 1, null)")
        store.execute("insert into identifiers values (?, '', 'someone', 0)", (store.digest(MRN),))
    with running(kafka, tmp_path, "--state", state) as gateway:
        assert exchange(gateway.port, adt("A01", 0)) == []
        assert gateway.process.wait(60) == 2
    log = (tmp_path / "log").read_text()
    assert "state is damaged" in log.splitlines()[-1] and "Traceback" not in log and "Quixote" not in log


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--host", "0.0.0.0"], "token"), (["--mllp-host", "0.0.0.0"], "--mllp-allow")],
)
def test_beyond_loopback_it_refuses_to_start_unguarded(kafka, options, cause, monkeypatch):
    monkeypatch.delenv("MSOFA_TOKEN", raising=False)
    result = subprocess.run(command(kafka, *options), capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and cause in result.stderr
