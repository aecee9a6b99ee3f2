import platform

import pytest

from scorer.runtime.memory import release_unused
from tests.support.memory import resident_mb


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is asked")
def test_the_holes_between_logs_are_handed_back():
    logs = [bytes([number % 251]) * 20_000 for number in range(5000)]
    logs = logs[9::10]
    before = resident_mb()
    release_unused()
    assert resident_mb() < before - 50
