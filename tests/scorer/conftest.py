import pytest

from tests.support.commands import msofa
from tests.support.drivers import driver, on_store
from tests.support.gateway import Gateway
from tests.support.kafka import apache_kafka, embedded_broker, kafka, restart_broker

__all__ = ["apache_kafka", "driver", "embedded_broker", "kafka", "msofa", "on_store", "restart_broker"]


@pytest.fixture
def start(tmp_path):
    started = []

    def start_gateway(state=None, **options):
        started.append(Gateway(state or tmp_path / f"state-{len(started)}.sqlite", **options))
        return started[-1]

    yield start_gateway
    for gateway in started:
        gateway.close()


@pytest.fixture
def gateway(start):
    return start(icu=["*ICU"])
