"""The decorators for compiled code, and every use of what numba does not make public."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

#: How many turns of a loop ahead to `prefetch`.
AHEAD = 8

#: Candidates handled at a time, so that they stay in the fastest cache.
TILE = 512


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, keep the result on disk and release the GIL."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(_stamped(function))


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A small kernel for inner loops, copied into its callers. It cannot make arrays."""
    # Otherwise numba counts references to the arguments, which costs more than the work.
    return kernel(function, _nrt=False, forceinline=True)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that the compiler can vectorise them."""
    return kernel(function, fastmath={"reassoc", "contract"})


def allocator(function: Callable[..., Any]) -> Any:
    """A function that makes arrays, for kernels to call. Python runs it as it is.

    numpy asks the system for large pages, and numba does not. They make a large array quicker
    to fill, and to read out of order.
    """
    vars(function)["py_func"] = function
    return register_jitable(_stamped(function))


def _stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    # numba renews a cache only when the function's own file changes, although callees from
    # other files are compiled into it. The cache is named after the function, so a digest of
    # the callees' files in that name renews it then too.
    digest = 0
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if callee is not None and hasattr(callee, "py_func"):
            source = Path(callee.py_func.__code__.co_filename).read_bytes()
            digest = zlib.crc32(source + callee.py_func.__qualname__.encode(), digest)
    function.__qualname__ += f"_{digest:08x}"
    return function


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to fetch row `index` of a C-ordered `array`. Any index is safe.

    A read out of order from a large array waits for memory as long as hundreds of sums take.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        view = context.make_array(array)(context, builder, args[0])
        row = context.cast(builder, args[1], index, numba.intp)
        offset = builder.mul(row, builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.void(array, index), build


prefetch: Any = intrinsic(_prefetch)
