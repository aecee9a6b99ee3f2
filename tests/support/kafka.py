"""Broker fixtures. Tests speak to the broker with librdkafka, as other people's programs do."""

import json
import os
import subprocess
import threading
import uuid
from contextlib import closing, contextmanager

import pytest
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from scorer.kafka.client import Client
from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.offsets import heartbeat
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect, topic_configs
from tests.support.waiting import until


def client_config(kafka):
    security = kafka.security
    config = {
        "bootstrap.servers": kafka.address,
        "log_level": 0,
        "reconnect.backoff.max.ms": 2000,
        "security.protocol": security.protocol,
        "ssl.ca.location": security.ca_file,
        "ssl.certificate.location": security.cert_file,
        "ssl.key.location": security.key_file,
        "ssl.key.password": security.key_password,
        "sasl.mechanism": security.username and security.mechanism,
        "sasl.username": security.username,
        "sasl.password": security.password,
    }
    return {name: value for name, value in config.items() if value is not None}


def producer_config(kafka):
    return client_config(kafka) | {
        "partitioner": "murmur2_random",  # Java's and aiokafka's; librdkafka's own default differs
        "enable.idempotence": True,
        "compression.type": "lz4",
        "message.timeout.ms": 0,
    }


def consumer_config(kafka, group="tests"):
    return client_config(kafka) | {"group.id": group, "enable.auto.commit": False}


@contextmanager
def idle_workers(kafka, scored=0):
    """Commits heartbeats as workers do, for a test that writes the risk topic itself."""
    stop, partitions = threading.Event(), range(connect(kafka).partitions[kafka.events])
    consumer = Consumer(consumer_config(kafka, kafka.group))

    def beat():
        while not stop.wait(0.05):
            offsets = [TopicPartition(kafka.events, at, 0, heartbeat(scored)) for at in partitions]
            consumer.commit(offsets=offsets)
            consumer.poll(0)

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        consumer.close()


@contextmanager
def new_topics(address, partitions=4):
    """Empty topics under a new prefix: on the broker at this address, or else on an embedded one."""
    prefix = f"test-{uuid.uuid4().hex[:12]}"
    if not address:
        with EmbeddedBroker(partitions, prefix) as embedded:
            yield embedded.kafka
        return
    settings = Kafka.from_options(address, prefix)
    cluster = connect(settings, partitions)
    yield settings
    if not cluster.embedded:
        admin = AdminClient(client_config(settings))
        for deleted in admin.delete_topics(list(topic_configs(settings))).values():
            deleted.result()


@pytest.fixture
def kafka():
    """Topics of this test's own, on the broker that MSOFA_TEST_BROKER names, if any."""
    with new_topics(os.environ.get("MSOFA_TEST_BROKER")) as topics:
        yield topics


@pytest.fixture
def embedded_broker():
    """Always the embedded broker, for tests that cut it off or overfill it."""
    with EmbeddedBroker() as embedded:
        yield embedded


@pytest.fixture
def apache_kafka(request):
    """Like `kafka`, for what the embedded broker cannot do."""
    if not os.environ.get("MSOFA_TEST_BROKER"):
        pytest.skip("needs Apache Kafka: set MSOFA_TEST_BROKER to its host:port")
    return request.getfixturevalue("kafka")


@pytest.fixture
def restart_broker():
    """Gives a function that restarts the broker of `apache_kafka`."""
    if not (command := os.environ.get("MSOFA_TEST_BROKER_RESTART")):
        pytest.skip("needs Apache Kafka: set MSOFA_TEST_BROKER_RESTART to a command that restarts it")
    return lambda: subprocess.run(command, shell=True, check=True, capture_output=True)


def add_partitions(kafka, topic, count):
    admin = AdminClient(client_config(kafka))
    admin.create_partitions([NewPartitions(topic, count)])[topic].result()
    until(lambda: connect(kafka).partitions[topic] == count)


def create_again(kafka, topic, **settings):
    """Deletes a topic, and creates it with these changes to its usual settings."""
    admin, count = AdminClient(client_config(kafka)), connect(kafka).partitions[topic]
    admin.delete_topics([topic])[topic].result()
    new = NewTopic(topic, count, config=topic_configs(kafka)[topic] | settings)
    until(lambda: not admin.create_topics([new])[topic].exception())
    until(lambda: topic in admin.list_topics().topics)


def broker_options(kafka):
    """What points a command at the fixture's topics."""
    return ["--broker", kafka.address, "--prefix", kafka.prefix]


def read_json(kafka, topic):
    """All that a topic holds now, parsed."""
    with TopicReader(kafka, topic) as reader:
        return [json.loads(record.value) for records in reader.catch_up() for record in records]


def odd_records(kafka, topic, value, key=b"A", partition=0):
    """Writes records that a broker takes and that trip parsers. Gives their values."""
    sent = []
    with closing(Client(kafka)) as client:
        for codec in range(5):
            builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 1 << 20)
            odd = [
                (1, key, value, []),
                (1, key, value, [(_RawName(b"\xff\xfe"), b"x"), ("", None)]),
                (-1, b"\xff", value, [(_RawName(b"\xed\xa0\x80"), b"\xff")]),
                (2**42, b"", None, []),
            ]
            for offset, record in enumerate(odd):
                builder.append(offset, *record)
            client.produce(topic, {partition: bytes(builder.build())}, 30)
            sent += [record[2] for record in odd]
    return sent


class _RawName(bytes):
    def encode(self, encoding):
        return bytes(self)
