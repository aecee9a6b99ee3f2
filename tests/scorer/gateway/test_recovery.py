"""A backup of a state in use, and a broker that has lost its topics."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pandas as pd
import pytest

from scorer.gateway.watch import EventsTopic, default_state
from scorer.interop.store import GatewayState, default_path
from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.settings import Kafka
from tests.scorer.gateway.process import conflicts, exchange, running
from tests.support.gateway import standing
from tests.support.hospital_messages import START, adt, creatinine, monitor, obx, oru, pump
from tests.support.kafka import create_again, read_json
from tests.support.waiting import until
from windows.arrays import DAY


def lose_topics(gateway):
    router, perform = gateway.context.dispatcher.router, gateway.context.dispatcher.perform
    gateway.messages.clear()
    gateway.run(perform(lambda: router.recovery.mark_all_as_lost() or []))
    gateway.restart()  # the marks are on the disk
    router, perform = gateway.context.dispatcher.router, gateway.context.dispatcher.perform
    for patient_id in router.recovery.patients_to_send():
        gateway.run(perform(partial(router.send_lost, patient_id)))
    assert router.recovery.patients_to_send() == []


def test_a_backup_of_a_running_gateway_has_every_patient(start, tmp_path):
    gateway = start(tmp_path / "state.sqlite")
    gateway.send(*(adt("A01", 0, f"ICU^{at}", f"P{at}", f"V{at}") for at in range(20)))
    with (
        closing(sqlite3.connect(tmp_path / "state.sqlite")) as live,
        closing(sqlite3.connect(tmp_path / "copy")) as copy,
    ):
        live.backup(copy)
    assert start(tmp_path / "copy").context.dispatcher.router.open_stays() == 20


def test_a_stay_that_is_sent_again_has_the_same_rows_and_can_be_corrected(gateway):
    gateway.send(creatinine(-3, 5, order="L"), adt("A01", 0), creatinine(-3, 2, "C", order="L"))
    gateway.send(creatinine(1, 9, order="W"), creatinine(1, "", "W", order="W"), adt("A02", 2, "ICU^2"))
    gateway.send(pump(1, "Norepinephrine", 0.2), *(monitor(3 + at / 3600, 40 + at) for at in range(1, 20)))
    before = gateway.rows()
    lose_topics(gateway)
    pd.testing.assert_frame_equal(gateway.rows(), before)
    assert json.loads(gateway.messages[-1])["code"] == "admit"
    gateway.send(creatinine(-3, 3, "C", order="L", sent=5))
    assert gateway.stays("creatinine") == [[3]]


def test_an_ended_stay_is_sent_again_only_if_it_opens_again(gateway):
    gateway.send(adt("A01", 0), creatinine(1, 4), adt("A02", 2, "THEATRE"))
    lose_topics(gateway)
    assert gateway.messages == []
    gateway.send(adt("A02", 5))
    assert (gateway.stays(), gateway.stays("creatinine")) == ([(0,)], [[4]])


def test_a_long_stay_keeps_its_results_and_names_the_monitoring_that_is_gone(gateway):
    gateway.send(adt("A01", 0), oru(1, obx("29463-7^^LN", 80, "kg")), creatinine(30, 4))
    gateway.send(monitor(2, 61), monitor(30, 40), monitor(70, 45))
    gateway.pass_time(11 * DAY)
    gateway.send(monitor(120, 80))
    lose_topics(gateway)
    assert [gateway.stays(code) for code in ("weight", "creatinine", "map")] == [[[80]], [[4]], [[61, 80]]]
    assert list(gateway.rows().query("refused != 0").index) == list(range(30, 94))


def test_a_topic_continues_only_with_its_id_and_all_its_records():
    before = EventsTopic("a:1", "cluster", "msofa.events", "id", {0: 5, 1: 0})
    for same in ({"address": "b:1"}, {"ends": {0: 9, 1: 2}}, {"id": None}):
        assert before._replace(**same).continues(before)
    for other in ({"cluster": "new"}, {"name": "new.events"}, {"id": "new"}, {"ends": {0: 4, 1: 9}}):
        assert not before._replace(**other).continues(before)


def test_a_broker_that_was_set_up_anew_keeps_the_state_of_its_address(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with closing(GatewayState(old := default_path("old", "msofa"))) as store:
        store.set_fact("events topic", json.dumps(["kafka:9092", "old", "msofa.events", None, {}]))
    assert default_state(Kafka("kafka:9092", "msofa"), "new") == old
    assert default_state(Kafka("trial:9092", "msofa"), "new") == default_path("new", "msofa")
    assert str(old) in caplog.text


def stays_on(kafka):
    events = standing(read_json(kafka, kafka.events))
    return sorted((one["code"], one.get("value")) for one in events if one["code"] in ("admit", "creatinine"))


@pytest.fixture
def admission():
    hour = (datetime.now(UTC) - START).total_seconds() // 3600
    return adt("A01", hour), creatinine(hour, 4)


def test_after_a_reboot_of_the_embedded_broker_the_open_stays_come_again(kafka, tmp_path, admission):
    with running(kafka, tmp_path, "--state", tmp_path / "state") as gateway:
        assert exchange(gateway.port, *admission) == ["AA"] * 2
    with (
        EmbeddedBroker(prefix=kafka.prefix) as new,
        running(new.kafka, tmp_path, "--state", tmp_path / "state") as gateway,
    ):
        assert conflicts(gateway) == {"lost_topics"}
        until(lambda: stays_on(new.kafka) == [("admit", None), ("creatinine", 4)])


def test_a_running_gateway_notices_a_topic_that_was_deleted(apache_kafka, tmp_path, admission):
    with running(apache_kafka, tmp_path) as gateway:
        assert exchange(gateway.port, *admission) == ["AA"] * 2 and conflicts(gateway) == set()
        create_again(apache_kafka, apache_kafka.events)
        until(lambda: stays_on(apache_kafka) == [("admit", None), ("creatinine", 4)])
        assert conflicts(gateway) == {"lost_topics"}
