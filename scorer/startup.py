"""What keeps a short run short."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is not loaded in this command", name=name)


@contextmanager
def without_pandas() -> Iterator[None]:
    """Arrow loads pandas if it can, only to see whether an array is a Series. That takes half a second."""
    blocker = _NoPandas()
    sys.meta_path.insert(0, blocker)
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)
