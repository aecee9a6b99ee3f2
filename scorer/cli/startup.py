"""What a command does before it imports its heavy libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Imports make many objects and little garbage, so a search for garbage only slows a short run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.freeze()  # skips the search at exit
        gc.set_threshold(*thresholds)
