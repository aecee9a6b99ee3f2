"""Inner loops, compiled by numba on first use and cached on disk."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile `function`. It may call only kernels of its own file: the cache watches no other."""
    try:
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)
