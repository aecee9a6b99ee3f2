import pytest

from tests.gateway.harness import Gateway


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
