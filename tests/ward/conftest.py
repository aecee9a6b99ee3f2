import pytest

from scorer.ward import feed
from scorer.ward.page import WardPage
from tests.browser_fixtures import browser, tab
from tests.kafka_fixtures import embedded_broker, kafka
from tests.ward.building import publisher

__all__ = ["browser", "embedded_broker", "kafka", "tab"]


@pytest.fixture(autouse=True)
def _quick_probes(monkeypatch):
    monkeypatch.setattr(feed, "_PROBE_SECONDS", 0.05)


@pytest.fixture
def ward(kafka):
    with WardPage(kafka, 0) as page:
        yield page


@pytest.fixture
def publish(kafka, ward):
    """Publishes rows, and returns once the ward server has read them."""
    send = publisher(kafka)

    def send_and_wait(*rows):
        send(*rows)
        ward.catch_up()

    return send_and_wait
