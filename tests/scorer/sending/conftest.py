import pytest

from tests.scorer.sending.receivers import hl7_receiver, http_receiver


@pytest.fixture
def record():
    with hl7_receiver() as receiver:
        yield receiver


@pytest.fixture
def web():
    with http_receiver() as receiver:
        yield receiver
