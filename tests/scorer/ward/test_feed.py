"""The page is live only on fresh evidence that the broker and the workers are there."""

import signal
import subprocess
import sys
import time

import pytest

from scorer.kafka.producer import EventProducer
from scorer.kafka.settings import Kafka
from scorer.ward import feed
from scorer.ward.page import WardPage
from tests.scorer.ward.building import publisher, row
from tests.scorer.ward.test_api import get
from tests.support.kafka import add_partitions, idle_workers, odd_records
from tests.support.waiting import until
from tests.support.workers import ready_worker


def state(ward):
    return get(f"{ward.url}/api/stays")[1].get("feed", {}).get("state")


def never_live(ward, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert state(ward) != "live"
        assert get(f"{ward.url}/api/stays/A/fhir")[0] == 503
        time.sleep(0.02)


def sofas(ward):
    return {stay.stay_id: stay.sofa for stay in ward.stays()}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(feed, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(feed, "UNSCORED_SECONDS", 1)


def test_without_the_broker_the_page_is_never_live_and_then_recovers(embedded_broker, impatient):
    kafka = embedded_broker.kafka
    publisher(kafka)(row())
    with idle_workers(kafka), WardPage(kafka, 0) as ward:
        until(lambda: state(ward) == "live")
        embedded_broker.set_reachable(False)
        until(lambda: state(ward) == "disconnected")
        never_live(ward, 3)
        embedded_broker.set_reachable(True)
        publisher(kafka)(row(revision=2, liver=4))
        until(lambda: state(ward) == "live" and sofas(ward) == {"A": 4})


def test_a_hung_broker_is_like_an_absent_one(impatient):
    command = [sys.executable, "-m", "scorer", "broker"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as broker:
        try:
            kafka = Kafka(broker.stdout.readline().strip())
            publisher(kafka)(row())
            with idle_workers(kafka), WardPage(kafka, 0) as ward:
                until(lambda: state(ward) == "live")
                broker.send_signal(signal.SIGSTOP)
                try:
                    until(lambda: state(ward) == "disconnected")
                    never_live(ward, 6)
                finally:
                    broker.send_signal(signal.SIGCONT)
                publisher(kafka)(row(revision=2, liver=4))
                until(lambda: state(ward) == "live" and sofas(ward) == {"A": 4})
        finally:
            broker.kill()


def test_a_real_worker_keeps_a_quiet_page_live_and_its_silence_shows(kafka, monkeypatch):
    assert feed.UNSCORED_SECONDS < 15
    publisher(kafka)(row())
    with WardPage(kafka, 0) as ward, ready_worker(kafka, "--checkpoint-seconds", "60") as worker:
        until(lambda: state(ward) == "live")
        with EventProducer(kafka) as producer:
            producer.publish(["A"], [b"{}"])
        published = time.monotonic()
        until(lambda: ward._feed._scored_at > published, 50)  # before the next checkpoint
        worker.stop()
        monkeypatch.setattr(feed, "UNSCORED_SECONDS", 2)
        until(lambda: state(ward) == "unscored")
        never_live(ward, 0.5)
    with WardPage(kafka, 0) as restarted:
        never_live(restarted, 2.5)
        assert state(restarted) == "unscored"


def test_live_workers_that_leave_events_unscored_are_reported(kafka, impatient):
    with WardPage(kafka, 0) as ward:
        with idle_workers(kafka):
            until(lambda: state(ward) == "live")
            with EventProducer(kafka) as producer:
                producer.publish(["A"], [b"{}"])
            until(lambda: state(ward) == "unscored")
            never_live(ward, 0.5)
        with idle_workers(kafka, scored=1):
            until(lambda: state(ward) == "live")


def test_no_record_stops_the_ward(kafka, ward, publish):
    odd_records(kafka, kafka.risk, b"no row")
    publish(row(liver=2), row("B", drivers=5, pf_ratio=[], age={}, discharge_time=3, unrecorded=7))
    assert sofas(ward)["A"] == 2
    assert get(f"{ward.url}/api/stays")[0] == 200


def test_rows_on_added_partitions_are_shown(apache_kafka, ward, publish):
    names = [f"S{number}" for number in range(20)]
    publish(*map(row, names))
    add_partitions(apache_kafka, apache_kafka.risk, 12)
    publisher(apache_kafka)(*(row(name, revision=2, liver=4) for name in names))
    until(lambda: sofas(ward) == dict.fromkeys(names, 4), 10)


def test_the_ward_recovers_from_a_brokers_restart(apache_kafka, restart_broker, ward, publish):
    for revision in (1, 2, 3):
        restart_broker()
        publish(row(revision=revision, liver=revision))
        until(lambda: state(ward) == "live")
        assert sofas(ward) == {"A": revision}
