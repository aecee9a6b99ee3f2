"""`msofa send` on a broker, and `msofa run`, as processes."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import contextmanager

from scorer.kafka.reader import TopicReader
from scorer.sending.agent import RiskAgent
from scorer.store.store import Store
from tests.scorer.sending.receivers import said
from tests.scorer.ward.building import publisher, row, withdrawal
from tests.support import hospital_messages as hospital
from tests.support import server
from tests.support.drivers import get
from tests.support.gateway import Gateway
from tests.support.kafka import broker_options
from tests.support.waiting import until


@contextmanager
def sending(kafka, folder, *options):
    command = [sys.executable, "-m", "scorer", "send", f"--data={folder / 'data'}", "--port=0"]
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(
            [*command, *broker_options(kafka), *options], stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            process.url = process.stdout.readline().removeprefix("metrics: ").removesuffix("/metrics\n")
            assert process.url, (folder / "log").read_text()
            yield process
        finally:
            process.kill()


def test_the_agent_delivers_through_an_outage_and_a_restart(kafka, tmp_path, record, web):
    gateway = Gateway(tmp_path / "gateway.sqlite", identify=True)
    gateway.send(hospital.adt("A01", 0))
    stay, publish = gateway.events()[0]["stay_id"], publisher(kafka)
    gateway.close()
    options = (
        f"--mllp={record.address}",
        f"--webhook={web.url}",
        f"--identities={tmp_path / 'gateway.sqlite'}",
    )
    ahead = {"window_end": time.strftime("%Y-%m-%dT%H:00:00Z", time.gmtime(time.time() + 7200))}
    publish(row(stay, 0, 1, closed=True, window_end="2020-01-01T00:00:00Z"))
    record.answer = lambda message: None
    with sending(kafka, tmp_path, *options) as process:
        publish(row(stay, 1, 2, closed=True, **ahead), row(stay, 2, 3, respiration=4, **ahead))
        until(lambda: web.accepted and record.tried)
        until(lambda: 'msofa_send_waiting{destination="mllp"} 2' in get(f"{process.url}/metrics")[1])
        process.terminate()
        assert process.wait(60) == 0
    publish(withdrawal(stay, 1, 4), row(stay, 2, 5, respiration=4, risk=0.06, **ahead))
    record.answer = lambda message: "AA"
    with sending(kafka, tmp_path, *options) as process:
        until(lambda: len(record.accepted) == 3 and get(f"{process.url}/readyz")[0] == 200)
        assert [said(one)[1] for one in record.accepted] == ["F", "F", "X"] and len(web.tried) == 1
        publish(withdrawal(stay, 0, 6) | {"erased": True})
        until(
            lambda: not any(stay.encode() in one.read_bytes() for one in (tmp_path / "data").glob("msofa*"))
        )
    assert "past Faust" not in (log := (tmp_path / "log").read_text()) and stay not in log


def test_what_faust_skips_is_read_again_and_what_is_deleted_is_counted(embedded_broker, tmp_path):
    kafka = embedded_broker.kafka
    publish = publisher(kafka)
    for hour in range(6):
        publish(row("A", hour))
    with TopicReader(kafka, kafka.risk) as reader, Store(tmp_path, create=True) as store:
        records, agent = [one for batch in reader.catch_up() for one in batch], RiskAgent(kafka, store)
        asyncio.run(agent.copy([records[0], records[0], records[1]]))
        embedded_broker.delete_records(kafka.risk, records[0].partition, 3)
        asyncio.run(agent.copy(records[4:]))
        assert [json.loads(one.value)["hour"] for one in store.risk.of_stay("A")] == [0, 1, 3, 4, 5]
        assert agent.losses == 1


def test_run_takes_a_patient_from_the_feed_to_the_record(tmp_path, record, web):
    now, options = server.hours_now(), ["--identify", f"--mllp={record.address}", f"--webhook={web.url}"]
    with server.forked(tmp_path, *options) as process:
        running = server.listening(process, tmp_path)

        def send(message):
            assert server.send_hl7(running, message) == "AA"

        def newest():
            return {one["OBR.F7"]: said(one) for one in record.accepted if one["OBR.F4"] == "96790-1"}

        send(hospital.adt("A01", now - 1.5))
        send(hospital.creatinine(now - 1.4, 1.5))
        until(lambda: newest().get(hospital.stamp(now), "   ")[::2] == (hospital.MRN, "1"))
        send(hospital.creatinine(now - 1.3, 2.5))
        until(lambda: newest()[hospital.stamp(now)] == (hospital.MRN, "C", "2"))
        platelets = hospital.obx("777-3^Platelets^LN", 5, "10*3/uL")
        send(hospital.oru(now + 1 / 3600, platelets))
        until(lambda: web.accepted)
        assert 'msofa_send_refused{destination="mllp"} 0' in get(f"{running.metrics}/metrics")[1]
        send(hospital.adt("A11", now))
        until(lambda: {one[:2] for one in newest().values()} == {(hospital.MRN, "X")})
