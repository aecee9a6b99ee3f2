"""Broker fixtures for any test folder: `from tests.support.kafka import kafka`."""

import json
import os
import uuid

import pytest
from confluent_kafka.admin import AdminClient

from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect, topic_configs


@pytest.fixture
def kafka():
    """Empty topics of this test's own: on the broker that MSOFA_TEST_BROKER names, else an embedded one."""
    prefix = f"test-{uuid.uuid4().hex[:12]}"
    if not (address := os.environ.get("MSOFA_TEST_BROKER")):
        with EmbeddedBroker(prefix=prefix) as embedded:
            yield embedded.kafka
        return
    settings = Kafka.from_options(address, prefix)
    cluster = connect(settings, partitions=4)
    yield settings
    if not cluster.embedded:
        admin = AdminClient(settings.client_config())
        for deleted in admin.delete_topics(list(topic_configs(settings))).values():
            deleted.result()


@pytest.fixture
def embedded_broker():
    """Always the embedded broker, for tests that cut it off or overfill it."""
    with EmbeddedBroker() as embedded:
        yield embedded


def broker_options(kafka):
    """What points a command at the fixture's topics."""
    return ["--broker", kafka.address, "--prefix", kafka.prefix]


def read_json(kafka, topic):
    """All that a topic holds now, parsed."""
    with TopicReader(kafka, topic) as reader:
        return [json.loads(record.value) for records in reader.catch_up() for record in records]
