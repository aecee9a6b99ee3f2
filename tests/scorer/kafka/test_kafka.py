import random
import shutil
import subprocess
import sys
from functools import partial

import pytest
import uvloop

from scorer.errors import UnusableInput
from scorer.kafka import topics
from scorer.kafka.client import RecordsLost
from scorer.kafka.producer import EventProducer
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import BrokerError, Kafka, Security
from scorer.worker.outputs import home_partitions
from tests.scorer.kafka.secure_front import PASSWORD, USERNAME, secure_front
from tests.support.waiting import wait_until_drained
from tests.support.workers import event, latest_rows, ready_worker


def published_on_a_loop(kafka, *steps):
    """As the gateway publishes. A step is a message of the stay A, or a function to call in between."""

    async def publish():
        with EventProducer(kafka, hold_back="once-scored") as producer:
            for step in steps:
                step() if callable(step) else await producer.apublish(["A"], [step], 60)
            await producer.disconnect()

    uvloop.run(publish())


def test_a_producer_on_an_event_loop_outlasts_a_lost_connection(embedded_broker):
    switches = (partial(embedded_broker.set_reachable, reachable) for reachable in (False, True))
    published_on_a_loop(embedded_broker.kafka, b"1", *switches, b"2")
    with TopicReader(embedded_broker.kafka, embedded_broker.kafka.events) as reader:
        assert [each.value for part in reader.catch_up() for each in part] == [b"1", b"2"]


def test_the_producer_puts_each_stay_where_the_workers_expect_it(kafka):
    stay_ids = [f"stay {number} ü" * (1 + number % 3) for number in range(200)]
    with EventProducer(kafka) as producer:
        producer.publish(stay_ids, [b"{}"] * len(stay_ids))
    with TopicReader(kafka, kafka.events) as reader:
        found = {each.key.decode(): each.partition for part in reader.catch_up() for each in part}
    assert found == dict(zip(stay_ids, home_partitions(stay_ids, 4).tolist(), strict=True))


def test_the_embedded_broker_is_never_overfilled_and_a_gap_is_an_error(embedded_broker):
    kafka, chance = embedded_broker.kafka, random.Random(1)
    flood = ["A"] * 80, [chance.randbytes(100_000) for _ in range(80)]
    with EventProducer(kafka) as producer, pytest.raises(BrokerError, match="no worker reads it"):
        producer.publish(*flood, timeout=2)
    with TopicReader(kafka, kafka.events) as reader:
        assert {held.start for held in reader.offsets().values()} == {0}
    with EventProducer(kafka, hold_back=False) as producer:
        producer.publish(*flood)
    with TopicReader(kafka, kafka.events, dict.fromkeys(range(4), 0)) as reader, pytest.raises(RecordsLost):
        list(reader.catch_up())


def test_an_absent_broker_is_one_clear_error(embedded_broker, monkeypatch):
    monkeypatch.setattr(topics, "_PATIENCE_SECONDS", 0.5)
    with EventProducer(embedded_broker.kafka) as producer:
        embedded_broker.set_reachable(False)
        with pytest.raises(BrokerError, match="did not take the events in time"):
            producer.publish(["A"], [b"{}"], timeout=0.3)
    with pytest.raises(BrokerError, match=f"cannot reach the broker at {embedded_broker.address}: .*refused"):
        topics.connect(embedded_broker.kafka)


def test_addresses_are_read_or_refused_without_being_echoed():
    assert Kafka.from_options("kafka://a, b:1,[::1]:2", "site.").events == "site.events"
    assert Kafka.from_options("kafka://a, b:1,[::1]:2").address == "a:9092,b:1,[::1]:2"
    chance = random.Random(2)
    for _ in range(2000):
        address = "".join(chance.choices(["a", ":", ",", "[", "]", "9", "65536", "user:secret@", "٣"], k=4))
        try:
            assert all(
                0 < int(each.rpartition(":")[2]) < 65536
                for each in Kafka.from_options(address).address.split(",")
            )
            assert "secret" not in address
        except UnusableInput as error:
            assert "secret" not in str(error)


def test_a_password_comes_from_a_file_turns_tls_on_and_is_never_shown(tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfs3cret \r\n")
    monkeypatch.setenv("MSOFA_KAFKA_USERNAME", "scorer")
    with pytest.raises(UnusableInput, match="needs both"):
        Security.from_environment()
    monkeypatch.setenv("MSOFA_KAFKA_PASSWORD_FILE", str(tmp_path / "password"))
    kafka = Kafka.from_options("broker")
    assert "s3cret" not in repr(kafka)
    settings = kafka.security.for_aiokafka()
    assert (settings["security_protocol"], settings["sasl_mechanism"]) == ("SASL_SSL", "SCRAM-SHA-512")
    assert settings["sasl_plain_password"] == "s3cret "
    assert settings["ssl_context"].check_hostname
    monkeypatch.setenv("MSOFA_KAFKA_TLS", "off")
    assert Security.from_environment().protocol == "SASL_PLAINTEXT"


def test_the_worker_runs_over_mutual_tls_and_sasl(embedded_broker, tmp_path, monkeypatch, require):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = require(shutil.which("openssl"), "openssl")
    subprocess.run(
        [openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    with secure_front(embedded_broker, certificate, key) as address:

        def refusal(**settings):
            for name, value in settings.items():
                monkeypatch.setenv(f"MSOFA_KAFKA_{name}", value)
            command = [sys.executable, "-m", "scorer", "serve", "--broker", address, "--port", "0"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert (done.returncode, done.stderr.count("\n")) == (2, 1)
            assert "a guess" not in done.stderr
            return done.stderr

        assert "certificate verify failed" in refusal(
            USERNAME=USERNAME, PASSWORD="a guess", SASL_MECHANISM="plain"
        )
        assert "wrong password" in refusal(CA_FILE=certificate, CERT_FILE=certificate, KEY_FILE=key)
        assert "needs a SASL sign-in (PLAIN)" in refusal(USERNAME="", PASSWORD="", SASL_MECHANISM="")
        monkeypatch.setenv("MSOFA_KAFKA_USERNAME", USERNAME)
        monkeypatch.setenv("MSOFA_KAFKA_SASL_MECHANISM", "plain")
        monkeypatch.setenv("MSOFA_KAFKA_PASSWORD", PASSWORD)
        kafka = Kafka.from_options(address)
        with ready_worker(kafka, "--clock", "event") as worker, EventProducer(kafka) as producer:
            producer.publish(["A"], [event("A", 0, "admit").value])
            published_on_a_loop(kafka, event("A", 0, "gcs", 3).value)
            wait_until_drained(kafka, worker.check)
        assert latest_rows(kafka).rows["A", 0]["sofa"] == 4
