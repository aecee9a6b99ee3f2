"""Inner loops, compiled by numba on first use and cached on disk.

Only this file imports numba and llvmlite. It uses private parts of both, so their versions are capped.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import event
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., object])

VECTOR_BYTES = 64
trailing_zeros = numbers.trailing_zeros


def _constants_digest(function: Callable[..., object]) -> int:
    constants = [
        (name, value)
        for name, value in function.__globals__.items()
        if name.isupper() and isinstance(value, int | float | np.number | np.dtype)
    ]
    return zlib.crc32(repr(constants).encode())


def kernel(function: Function) -> Function:
    """Compile `function`. It may call only kernels of its own file, as the cache watches no other."""
    # Imported constants are compiled in. The name is the cache's key, so a changed constant compiles anew.
    function.__qualname__ += f"_{_constants_digest(function):08x}"
    try:
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, tell: Callable[[], None]) -> None:
        self._untold = [tell]

    def on_start(self, _: object) -> None:
        if self._untold:
            self._untold.pop()()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_compiling(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` once, as soon as a kernel has to be compiled because it is not in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(tell)):
        yield


def inlined(function: Function) -> Function:
    """Compile a helper that only kernels call. It must create no array: reference counting is off in it."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@intrinsic  # type: ignore[untyped-decorator]
def equal_bytes(typing: Any, text: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `at` that equals `byte`, in one vector comparison."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        block = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1)
        equal = builder.icmp_unsigned("==", block, ir.Constant(vector, [byte.literal_value] * VECTOR_BYTES))
        return builder.bitcast(equal, ir.IntType(VECTOR_BYTES))

    return (types.int64(text, types.intp, byte), generate) if isinstance(byte, types.Literal) else None


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)
