"""Creating and checking topics, which the embedded broker cannot do."""

import uuid
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka.admin import AdminClient

from scorer.kafka.client import Client, Metadata, TopicMetadata
from scorer.kafka.models import ModelArchive
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.storage import allow_compaction
from scorer.kafka.topics import connect, declare, limit_training, topic_configs
from tests.support.kafka import client_config, create_again
from tests.support.waiting import until


class Admin:
    """Stands in for a cluster of five brokers that has only the events topic."""

    kafka = Kafka("unused:1")
    metadata = Metadata(
        "", dict.fromkeys(range(5)), 0, {kafka.events: TopicMetadata("", dict.fromkeys(range(7)))}
    )

    def __init__(self, **settings):
        self.settings, self.created = settings, {}

    def create_topic(self, name, partitions, replication, config, timeout):
        self.created[name] = (
            partitions,
            replication,
            config["min.insync.replicas"],
            config["cleanup.policy"],
        )

    def set_topic_config(self, name, setting, value, timeout):
        self.settings[setting] = value

    def close(self):
        pass

    def topic_config(self, name, timeout):
        return topic_configs(self.kafka)[name] | self.settings


def test_missing_topics_are_declared_to_match_the_events_topic():
    declare(admin := Admin(), Admin.kafka, Admin.metadata, 12, None)
    assert admin.created == {
        "msofa.risk": (7, 3, "2", "delete"),
        "msofa.rejects": (7, 3, "2", "delete"),
        "msofa.coefficients": (1, 3, "2", "compact"),
        "msofa.patients": (1, 3, "2", "compact"),
        "msofa.changelog": (7, 3, "2", "compact"),
        "msofa.training": (7, 3, "2", "compact,delete"),
    }


WRONG = [("cleanup.policy", "compact", "delete"), ("message.timestamp.type", "CreateTime", "LogAppendTime")]


@pytest.mark.parametrize(("setting", "wrong", "right"), WRONG)
def test_a_wrong_setting_is_named(setting, wrong, right):
    with pytest.raises(BrokerError, match=f"msofa.events has {setting}={wrong}, but needs {right}"):
        declare(Admin(**{setting: wrong}), Admin.kafka, Admin.metadata, 12, None)


@pytest.mark.parametrize(("setting", "wrong", "right"), WRONG)
def test_a_wrong_setting_is_refused_at_the_start(apache_kafka, setting, wrong, right):
    create_again(apache_kafka, apache_kafka.events, **{setting: wrong})
    with pytest.raises(BrokerError, match=f"{setting}={wrong}, but needs {right}"):
        connect(apache_kafka)


def test_new_topics_can_be_used_at_once(apache_kafka):
    admin = AdminClient(client_config(apache_kafka))
    for _ in range(20):
        kafka = replace(apache_kafka, prefix=f"test-{uuid.uuid4().hex[:12]}")
        connect(kafka, partitions=4)
        with closing(ModelArchive(kafka)) as archive, closing(Client(kafka)) as client:
            assert len(client.offsets(kafka.training, 30)) == 4
            archive.write("key", b"value")
            archive.refresh()
            assert archive.records == {"key": b"value"}
        for deleted in admin.delete_topics(list(topic_configs(kafka))).values():
            deleted.result()


def test_a_refusal_to_create_a_topic_is_named(apache_kafka):
    with pytest.raises(BrokerError, match=r"cannot create topic .*\.events: .*eplication factor"):
        connect(replace(apache_kafka, prefix=f"{apache_kafka.prefix}-b"), replication=99)


DAY_MS = 86_400_000


@pytest.mark.parametrize(
    ("kept", "option", "then"),
    [(1825, None, 1095), (-1, None, 1095), (1095, None, 1095), (365, None, 365), (1095, 1825, 1825)],
)
def test_the_training_topic_is_limited_but_never_lengthened_unasked(kept, option, then, monkeypatch):
    admin = Admin(**{"retention.ms": str(max(kept * DAY_MS, -1))})
    monkeypatch.setattr("scorer.kafka.topics.Client", lambda kafka: admin)
    limit_training(Admin.kafka, option)
    assert admin.settings == {"retention.ms": str(then * DAY_MS)}


def test_limiting_the_training_topic_leaves_its_other_settings(apache_kafka):
    limit_training(apache_kafka, 40)
    with closing(Client(apache_kafka)) as client:
        until(lambda: client.topic_config(apache_kafka.training, 30)["retention.ms"] == str(40 * DAY_MS), 10)
        assert client.topic_config(apache_kafka.training, 30)["cleanup.policy"] == "compact,delete"


def test_every_partition_of_a_quiet_topic_gets_a_write_that_stores_nothing(kafka):
    allow_compaction(kafka)
    with TopicReader(kafka, kafka.training) as reader:
        assert [len(held) for held in reader.offsets().values()] == [1] * 4
        assert reader.latest_values() == {}
