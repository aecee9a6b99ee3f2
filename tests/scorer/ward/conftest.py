import pytest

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
