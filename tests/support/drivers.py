"""The two drivers behind one interface, so that a test runs on Kafka and on the store alike."""

import json
import logging
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from confluent_kafka import Producer

from coefficients.model.file import load_model
from scorer.kafka.storage import compacted
from scorer.replay.worker_process import WorkerProcess
from scorer.runtime.http import Listener
from scorer.runtime.logs import JsonLines
from scorer.server.erasure import erase_from_topics, erase_stays
from scorer.server.scoring import ScoringOptions, scoring
from scorer.store.store import Store, filling, now_ms
from tests.support.kafka import broker_options, producer_config, read_json
from tests.support.latest_rows import LatestRows
from tests.support.waiting import wait_until_drained
from tests.support.workers import worker_options


def get(url):
    """The status and the text."""
    try:
        with urlopen(url, timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def stored_json(log):
    return [json.loads(value) for values in log.values() for value in values]


class _Driver:
    def rows(self):
        return LatestRows(self.read("risk"))

    def table(self, topic):
        with closing(compacted(self.storage, topic)) as table:
            return table.latest_values()


class OnKafka(_Driver):
    """Each worker is a process."""

    def __init__(self, kafka):
        self.storage, self.options = kafka, broker_options(kafka)

    @contextmanager
    def worker(self, frozen=True, learn_from_test=False, **scoring_options):
        options = [option for option in worker_options(self.storage) if frozen or option != "--frozen"]
        options += [f"--{name}={value}" for name, value in scoring_options.items()]
        with WorkerProcess(self.storage, options + ["--learn-from-test"] * learn_from_test) as worker:
            worker.wait_until_ready()
            yield worker
            assert worker.stop() == 0

    def deliver(self, messages, worker=None, arrivals_ms=None):
        config = {"enable.idempotence": False, "max.in.flight": 1, "message.max.bytes": 2_000_000}
        producer = Producer(producer_config(self.storage) | config)
        for at, (key, value, *_) in enumerate(messages):
            producer.produce(self.storage.events, value, key, timestamp=arrivals_ms[at] if arrivals_ms else 0)
        assert producer.flush(60) == 0
        if worker:
            wait_until_drained(self.storage, worker.check)

    def read(self, topic):
        return read_json(self.storage, getattr(self.storage, topic))

    def erase(self, stay_ids):
        assert erase_from_topics(self.storage, stay_ids, wait_seconds=120) == []


class OnStore(_Driver):
    """Each worker is a thread of this process."""

    def __init__(self, store):
        self.storage, self.options = store, ["--data", store.directory]

    @contextmanager
    def worker(self, frozen=True, learn_from_test=False, model=None, **scoring_options):
        options = ScoringOptions(load_model(model), **scoring_options)
        with (
            _logging() as log,
            filling(self.storage.directory, "run", None) as store,
            scoring(store, options, Listener(), frozen, learn_from_test) as running,
        ):
            running.wait_until_scored()
            url = running.metrics_url.removesuffix("/metrics")
            yield SimpleNamespace(
                get=lambda path: get(url + path), check=running.check, log=log, running=running
            )

    def deliver(self, messages, worker=None, arrivals_ms=None):
        stay_ids = [(message.key or b"none").decode() for message in messages]
        values = [message.value or b"" for message in messages]
        self.storage.events.append(stay_ids, values, arrivals_ms or [now_ms()] * len(values))
        if worker:
            worker.running.wait_until_scored()

    def read(self, topic):
        return stored_json(getattr(self.storage, topic))

    def erase(self, stay_ids):
        erase_stays(self.storage.directory, stay_ids)


@contextmanager
def _logging():
    lines, handler, logger = [], logging.Handler(), logging.getLogger("scorer")
    handler.emit = lambda record: lines.append(json.loads(JsonLines().format(record)))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@pytest.fixture
def on_store(tmp_path):
    with filling(tmp_path / "data", "run", None):
        pass
    with Store(tmp_path / "data") as store:
        yield OnStore(store)


@pytest.fixture(params=["kafka", "store"])
def driver(request):
    if request.param == "store":
        return request.getfixturevalue("on_store")
    return OnKafka(request.getfixturevalue("kafka"))
