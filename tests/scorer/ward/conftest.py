import json
import time
from contextlib import ExitStack

import pytest

from scorer.store.store import Store, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward import feed
from scorer.ward.page import WardPage
from tests.scorer.ward.building import publisher
from tests.support.browser import browser, tab
from tests.support.kafka import idle_workers
from tests.support.waiting import until

__all__ = ["browser", "tab"]


@pytest.fixture(autouse=True)
def _quick_probes(monkeypatch):
    monkeypatch.setattr(feed, "_PROBE_SECONDS", 0.05)


@pytest.fixture
def ward(kafka):
    with idle_workers(kafka), WardPage(kafka, 0) as page:
        until(lambda: page._feed.status().state == "live")
        yield page


@pytest.fixture
def publish(kafka, ward):
    """Publishes rows, and returns once the ward server has read them."""
    send = publisher(kafka)

    def send_and_wait(*rows):
        send(*rows)
        ward.catch_up()

    return send_and_wait


class StoredWard:
    """A ward server on a store, which starts sooner than one on a broker."""

    def __init__(self, store, stack):
        self.store, self._stack = store, stack

    def start(self, limits=None, port=0, **options):
        rows = feed.StoreFeed(self.store, limits or AlertLimits(), time.monotonic)
        self.page = self._stack.enter_context(WardPage(rows, port, **{"store": self.store} | options))
        self.page.catch_up()
        return self.page.url

    def stop(self):
        self._stack.close()

    def add(self, log, records):
        values = [json.dumps(one).encode() for one in records]
        log.append([one["stay_id"] for one in records], values, [now_ms()] * len(values))

    def publish(self, *rows):
        self.add(self.store.risk, rows)
        if hasattr(self, "page"):
            self.page.catch_up()


@pytest.fixture
def stored(tmp_path):
    with Store(tmp_path, create=True) as store, ExitStack() as stack:
        yield StoredWard(store, stack)
