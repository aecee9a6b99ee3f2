"""What a command does before it imports its heavy libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from scorer.errors import UnusableInput

_REPORT_LIBRARIES = ("jinja2", "matplotlib", "statsmodels")


def require_report_extra(command: str) -> None:
    if missing := [name for name in _REPORT_LIBRARIES if find_spec(name) is None]:
        raise UnusableInput(
            f"{command} needs {', '.join(missing)}: in a clone of msofa, run pip install '.[report]'"
        )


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
