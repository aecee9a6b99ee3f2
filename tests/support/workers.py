"""What the tests of real workers share."""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from scorer.replay.worker_process import WorkerProcess
from tests.support.kafka import producer_config, read_json
from tests.support.latest_rows import LatestRows
from tests.support.messy_feed import Message, iso, send
from tests.support.waiting import wait_until_drained

START = datetime(2024, 3, 1, tzinfo=UTC)


def worker_options(kafka, *options):
    session = "6" if os.environ.get("MSOFA_TEST_BROKER") else "3"  # real brokers allow no less than 6
    return ["--frozen", "--port", "0", "--session-seconds", session, "--checkpoint-seconds", "0.1", *options]


@contextmanager
def ready_worker(kafka, *options):
    with WorkerProcess(kafka, worker_options(kafka, *options)) as worker:
        worker.wait_until_ready()
        yield worker


def event(stay_id, hour, code, value=None, start=START, **fields):
    body = {"stay_id": stay_id, "time": iso(start + timedelta(hours=hour)), "code": code, "value": value}
    return Message(stay_id.encode(), json.dumps(body | fields).encode())


def deliver(kafka, messages, worker=None, **config):
    """Publish, and wait for the worker if one is given."""
    producer = Producer(producer_config(kafka) | {"enable.idempotence": False, "max.in.flight": 1} | config)
    send(producer, kafka, messages)
    assert producer.flush(30) == 0
    if worker:
        wait_until_drained(kafka, worker.check)


def latest_rows(kafka):
    return LatestRows(read_json(kafka, kafka.risk))


def parse_samples(text):
    """{(name, label values in the order of their names): value}, by Prometheus's own parser."""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def samples(worker):
    return parse_samples(worker.get("/metrics")[1])
