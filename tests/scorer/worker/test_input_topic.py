"""What others can do to the events topic: odd records, transactions, and changes to the topic itself."""

import json
import os
import re
import signal
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from coefficients.model.file import to_json
from scorer.kafka.producer import RecordWriter, key_hash
from scorer.kafka.reader import TopicReader
from scorer.replay.worker_process import WorkerFailed, WorkerProcess
from tests.scorer.worker.owners import NEW, OLD
from tests.support.faults import gauge
from tests.support.kafka import add_partitions, create_again, odd_records, producer_config, read_json
from tests.support.messy_feed import Message
from tests.support.paths import ROOT
from tests.support.waiting import until, wait_until_drained
from tests.support.workers import deliver, event, latest_rows, ready_worker, worker_options

STAYS = [f"S{number}" for number in range(12)]
FIRST = [
    event(stay, 0, code, value) for stay in STAYS for code, value in (("admit", None), ("platelets", 15))
]
LATER = [event(stay, hour, "map", 90) for stay in STAYS for hour in range(1, 12)]
EVENT_CLOCK = ("--clock", "event")


def test_no_record_stops_a_worker_or_its_learner(kafka):
    options = [option for option in worker_options(kafka, *EVENT_CLOCK) if option != "--frozen"]
    for topic in (kafka.risk, kafka.changelog, kafka.coefficients, kafka.training, kafka.patients):
        odd_records(kafka, topic, b"\xff", partition=key_hash("A") % 4 if topic == kafka.risk else 0)
    odd_records(kafka, kafka.events, event("A", 0, "gcs", 3).value)
    with WorkerProcess(kafka, options) as worker:
        deliver(kafka, [event("A", 0, "admit"), event("A", 1, "discharge", "alive")], worker)
        until(lambda: gauge(worker, "msofa_unreadable_rows") == 20, 60)
    rows = [json.loads(value) for value in _values(kafka, kafka.risk) if value and value.startswith(b"{")]
    assert max(rows, key=lambda row: row["revision"])["cns"] == 4


def _values(kafka, topic):
    with TopicReader(kafka, topic) as reader:
        return [record.value for records in reader.catch_up() for record in records]


def test_wrapped_messages_are_read_or_named(kafka):
    envelope = {"schema": {"type": "struct"}, "payload": json.loads(event("A", 0, "platelets", 15).value)}
    values = [
        b"\xef\xbb\xbf" + event("A", 0, "admit").value,
        json.dumps(envelope).encode(),
        b"\0\0\0\0\7" + event("A", 0, "gcs", 3).value,
    ]
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        deliver(kafka, [Message(b"A", value) for value in values], worker)
    assert latest_rows(kafka).rows["A", 0]["sofa"] == 4
    [reject] = read_json(kafka, kafka.rejects)
    assert "schema registry" in reject["detail"]


def test_a_backlog_of_large_messages_is_taken_a_few_at_a_time(kafka, require):
    require(Path("/proc/self/status").exists(), "Linux, to read a process's peak memory")
    with closing(RecordWriter(kafka, kafka.events)) as writer:
        large = event("A", 0, "gcs", 3, note=" " * 900_000).value
        writer.write([("A", event("A", 0, "admit").value), *[("A", large)] * 1000])
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        wait_until_drained(kafka, worker.check)
        peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1]
    assert latest_rows(kafka).rows["A", 0]["cns"] == 4
    assert int(peak_kb) < 900_000  # the messages alone are 900 MB


def test_closed_hours_keep_their_model_when_the_checkpoints_are_lost(kafka, tmp_path):
    (tmp_path / "new.json").write_bytes(to_json(NEW))
    deliver(kafka, FIRST + LATER)
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        wait_until_drained(kafka, worker.check)
    before = latest_rows(kafka).rows
    with TopicReader(kafka, kafka.changelog) as reader:
        saved = reader.compacted()
    producer = Producer(producer_config(kafka))
    for partition, records in saved.items():
        for key in records:
            producer.produce(kafka.changelog, None, key, partition)
    producer.flush()
    with ready_worker(kafka, *EVENT_CLOCK, "--model", str(tmp_path / "new.json")) as worker:
        until(lambda: NEW.version in {row["model"] for row in latest_rows(kafka).rows.values()})
        wait_until_drained(kafka, worker.check)
    after = latest_rows(kafka)
    closed = [key for key, row in before.items() if row["closed"]]
    assert len(closed) > 100
    assert {after.rows[key]["model"] for key in closed} == {OLD.version}
    assert not after.ties


def halts(worker, cause, partitions):
    with pytest.raises(WorkerFailed, match=f"{cause}.*new --prefix"):
        until(worker.check, 30)
    until(lambda: gauge(worker, "msofa_halted_partitions") >= partitions, 30)
    assert (gauge(worker, "msofa_partitions"), worker.get("/readyz")[0]) == (0, 503)


@pytest.mark.parametrize("meanwhile", ["stopped", "frozen"])
def test_a_new_topic_under_the_old_name_halts_every_partition(apache_kafka, meanwhile):
    kafka = apache_kafka
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        deliver(kafka, FIRST, worker)
        before = latest_rows(kafka).rows
        worker.stop() if meanwhile == "stopped" else worker.process.send_signal(signal.SIGSTOP)
        create_again(kafka, kafka.events)
        deliver(kafka, LATER)
        if meanwhile == "frozen":
            worker.process.send_signal(signal.SIGCONT)
            halts(worker, "deleted and created again", 4)
    with WorkerProcess(kafka, worker_options(kafka, *EVENT_CLOCK)) as worker:
        halts(worker, "deleted and created again", 4)
    assert latest_rows(kafka).rows == before


def test_added_partitions_halt_every_partition_now_and_after_a_restart(apache_kafka):
    kafka = apache_kafka
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        deliver(kafka, FIRST, worker)
        before = latest_rows(kafka).rows
        add_partitions(kafka, kafka.events, 8)
        halts(worker, "had 4 partitions and now has 8", 4)
    deliver(kafka, [event(stay, 0, "admit") for stay in STAYS] + LATER)
    refused = WorkerProcess(kafka, worker_options(kafka, *EVENT_CLOCK))
    with refused, pytest.raises(WorkerFailed, match="new --prefix"):
        refused.wait_until_ready()
    add_partitions(kafka, kafka.changelog, 8)
    with WorkerProcess(kafka, worker_options(kafka, *EVENT_CLOCK)) as worker:
        halts(worker, "had 4 partitions and now has 8", 8)
    assert latest_rows(kafka).rows == before


def test_records_behind_an_open_transaction_show_as_lag(apache_kafka):
    kafka = apache_kafka
    producer = Producer(
        producer_config(kafka) | {"transactional.id": kafka.prefix, "message.timeout.ms": 30_000}
    )
    with ready_worker(kafka, *EVENT_CLOCK) as worker:
        deliver(kafka, [event("A", 0, "admit")], worker)
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(kafka.events, event("A", 0, "platelets", 15).value, b"A")
        producer.flush()
        deliver(kafka, [event("A", 0, "gcs", 3)] * 2000)
        until(lambda: gauge(worker, "msofa_blocked_seconds") > 2, 30)
        assert gauge(worker, "msofa_consumer_lag") == 2001
        producer.abort_transaction()
        wait_until_drained(kafka, worker.check)
        until(lambda: gauge(worker, "msofa_blocked_seconds") == gauge(worker, "msofa_consumer_lag") == 0, 30)
    assert latest_rows(kafka).rows["A", 0]["sofa"] == 4


def test_a_hang_in_the_consumers_thread_fails_the_liveness_probe(kafka, tmp_path):
    hang = tmp_path / "hang"
    (tmp_path / "sitecustomize.py").write_text(
        "import asyncio, os\n"
        "from scorer.worker import faust_driver, metrics\n"
        "metrics._STUCK_SECONDS, fetch = 2, faust_driver.FaustDriver._fetch\n"
        "async def fetch_or_hang(*arguments):\n"
        f"    await asyncio.sleep(1000 if os.path.exists({str(hang)!r}) else 0)\n"
        "    return await fetch(*arguments)\n"
        "faust_driver.FaustDriver._fetch = fetch_or_hang\n"
    )
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    with WorkerProcess(kafka, worker_options(kafka), os.environ | {"PYTHONPATH": path}) as worker:
        worker.wait_until_ready()
        until(lambda: worker.get("/healthz")[0] == 200)
        hang.touch()
        until(lambda: worker.get("/healthz") == (503, "the scoring loop is stuck\n"), 30)
        worker.process.kill()


def test_create_time_is_refused_also_where_the_settings_cannot_be_read(apache_kafka, tmp_path):
    create_again(apache_kafka, apache_kafka.events, **{"message.timestamp.type": "CreateTime"})
    (tmp_path / "sitecustomize.py").write_text(  # as for a user who may not read the settings
        "from scorer.kafka import topics\ntopics._REQUIRED_SETTINGS = set()\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    worker = WorkerProcess(apache_kafka, worker_options(apache_kafka), environment)
    with worker, pytest.raises(WorkerFailed, match="needs LogAppendTime"):
        worker.wait_until_ready()
