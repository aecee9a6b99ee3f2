import time


def until(condition, seconds=120):
    """The condition's first true value. Only a fault should take as long as the limit."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value
