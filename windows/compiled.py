"""Inner loops, compiled by numba on first use and cached on disk."""

import zlib
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])


def _constants_digest(function: Callable[..., object]) -> int:
    constants = [
        (name, value)
        for name, value in function.__globals__.items()
        if name.isupper() and isinstance(value, int | float | np.number | np.dtype)
    ]
    return zlib.crc32(repr(constants).encode())


def kernel(function: Function) -> Function:
    """Compile `function`. It may call only kernels of its own file: the cache watches no other."""
    # Imported constants are compiled in too. The name files the cache, so an upgrade cannot keep old values.
    function.__qualname__ += f"_{_constants_digest(function):08x}"
    try:
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A step that only kernels call. It makes no array, so it is spared the counting of references."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
