"""What shortens the start of a command that only scores, and explains a start that is slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder

from scorer.cli.console import say_note

_COMPILING = "compiling the inner loops, which takes some seconds on the first run after an install"


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Within the block, the module seems not to be installed, unless it is imported already."""

    class Finder(MetaPathFinder):
        def find_spec(self, name: str, path: object, target: object = None) -> None:
            if name == module:
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def quick_start() -> Iterator[None]:
    """Not for a command that gives pandas objects to Arrow, which would then take them for plain lists.

    Arrow imports pandas, and numba imports scipy.linalg, once each and only to see whether they are there.
    That is a third of a small run. Any later import of either works as usual.
    """
    import pyarrow as pa

    from windows.compiled import load_array_functions, on_compiling

    with _hidden("pandas"):
        pa.array([0])
    with _hidden("scipy.linalg"):
        load_array_functions()
    with on_compiling(lambda: say_note(_COMPILING)):
        yield
