"""What keeps a short run short."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Loaded only to see whether they are there: pandas by Arrow, and scipy's linear algebra by numba.
_PROBED = ("pandas", "scipy.linalg")


class _Unwanted:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _PROBED:
            raise ModuleNotFoundError(f"{name} is not loaded under scorer.startup.lean_start", name=name)


@contextmanager
def lean_start() -> Iterator[None]:
    """For a command that only reads and scores, where these steps save half of a small run's time."""
    blocker, thresholds = _Unwanted(), gc.get_threshold()
    sys.meta_path.insert(0, blocker)
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)
        gc.freeze()  # spares the search for garbage at exit
        gc.set_threshold(*thresholds)
