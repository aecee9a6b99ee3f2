"""Crashes and losses. `python -m benchmarks.faults` is the long run of the first test."""

import time

import pytest
from confluent_kafka import Producer

from scorer.kafka.reader import TopicReader
from scorer.replay.worker_process import WorkerFailed, WorkerProcess
from tests.support.faults import Drill, cut_off, gauge
from tests.support.kafka import producer_config
from tests.support.latest_rows import scored_messages
from tests.support.waiting import until, wait_until_drained
from tests.support.workers import deliver, event, latest_rows, ready_worker, samples, worker_options

# Stays A and B live on different partitions.
FIRST = [event(stay, 0, code, value) for stay in "AB" for code, value in (("admit", None), ("platelets", 15))]
SECOND = [event(stay, 2, "map", 90) for stay in "AB"]


def test_no_row_is_wrong_missing_or_extra_after_faults(embedded_broker, tmp_path):
    drill = Drill(
        embedded_broker.kafka, 7, lambda: cut_off(embedded_broker, 4), 2, burst=50, pause_seconds=0.2
    )
    assert drill.run(["kill", "scale", "freeze", "outage", "kill"], tmp_path) == []
    assert len(drill.latest_rows.rows) > 1000
    assert 0 < sum(bool(row.get("withdrawn")) for row in drill.latest_rows.top.values()) < 1000


def records(kafka, topic):
    with TopicReader(kafka, topic) as reader:
        return [record for part in reader.catch_up() for record in part]


def partition_of(kafka, stay_id):
    return next(each.partition for each in records(kafka, kafka.events) if each.key == stay_id.encode())


def test_a_lost_checkpoint_is_rebuilt_from_the_input_or_else_halts_its_partition(embedded_broker, tmp_path):
    kafka = embedded_broker.kafka
    with ready_worker(kafka, "--clock", "event") as worker:
        deliver(kafka, FIRST, worker)
    producer = Producer(producer_config(kafka))
    for record in records(kafka, kafka.changelog):
        if not record.key.endswith(b"manifest"):
            producer.produce(kafka.changelog, None, record.key, record.partition)
    producer.flush()
    lost = partition_of(kafka, "A")
    assert lost != partition_of(kafka, "B")
    embedded_broker.delete_records(kafka.events, lost, 3)
    deliver(kafka, SECOND)
    left = [each.offset for each in records(kafka, kafka.changelog) if each.partition == lost]

    with WorkerProcess(kafka, worker_options(kafka, "--clock", "event")) as worker:
        until(lambda: ("B", 2) in latest_rows(kafka).rows and gauge(worker, "msofa_halted_partitions"))
        status, text = worker.get("/readyz")
        assert status == 503
        assert f"partition {lost} is halted: the broker no longer has the input from offset 0" in text
        assert worker.get("/healthz")[0] == 200
        assert not [key for key in samples(worker) if "A" in key]
    assert [each.offset for each in records(kafka, kafka.changelog) if each.partition == lost] == left
    assert any(line["level"] == "error" and "unusable" in line["message"] for line in worker.log)
    assert (
        latest_rows(kafka).differences(scored_messages([each.value for each in FIRST + SECOND[1:]], tmp_path))
        == []
    )


def test_deleted_input_halts_its_partition_until_the_loss_is_accepted(embedded_broker):
    kafka = embedded_broker.kafka
    with ready_worker(kafka, "--clock", "event") as worker:
        deliver(kafka, FIRST, worker)
    deliver(kafka, [event("A", 1, "gcs", 3), *SECOND])
    lost = next(each for each in records(kafka, kafka.events) if b"gcs" in each.value)
    embedded_broker.delete_records(kafka.events, lost.partition, lost.offset + 1)

    with WorkerProcess(kafka, worker_options(kafka, "--clock", "event")) as worker:
        with pytest.raises(WorkerFailed, match=f"no longer has the input from offset {lost.offset}"):
            until(worker.check)
        assert worker.get("/readyz")[0] == 503
    assert ("A", 2) not in latest_rows(kafka).rows

    with ready_worker(kafka, "--clock", "event", "--accept-data-loss") as worker:
        wait_until_drained(kafka, worker.check)
        assert latest_rows(kafka).rows["A", 2]["sofa"] == 4
        assert any(line["level"] == "error" and "input is lost" in line["message"] for line in worker.log)

        # With no broker to drain into, SIGTERM still ends it in good order.
        embedded_broker.set_reachable(False)
        time.sleep(0.3)
        assert worker.stop() == 0
