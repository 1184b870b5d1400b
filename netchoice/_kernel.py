"""The one decorator for compiled code."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import is_jitted


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, keep the result on disk and release the GIL."""
    # numba renews a cache only when the function's own file changes, although callees from
    # other files are compiled into it. The cache is named after the function, so a digest of
    # the callees' files in that name renews it then too.
    digest = 0
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if callee is not None and is_jitted(callee):
            source = Path(callee.py_func.__code__.co_filename).read_bytes()
            digest = zlib.crc32(source + callee.py_func.__qualname__.encode(), digest)
    function.__qualname__ += f"_{digest:08x}"
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A small kernel for inner loops, copied into its callers. It cannot make arrays."""
    # Otherwise numba counts references to the arguments, which costs more than the work.
    return kernel(function, _nrt=False, forceinline=True)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that the compiler can vectorise them."""
    return kernel(function, fastmath={"reassoc", "contract"})
