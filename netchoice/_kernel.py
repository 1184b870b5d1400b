"""The decorators for compiled code, and every use of what numba does not make public."""

import gc
import pickle
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, registry, serialize, types
from numba.extending import intrinsic, register_jitable

from netchoice._types import Function

#: With NUMBA_DISABLE_JIT=1, kernels run as plain Python.
NO_JIT = bool(numba.config.DISABLE_JIT)

#: How many turns of a loop ahead to `prefetch`.
AHEAD = 8

#: Candidates handled at a time, so that they stay in the fastest cache.
TILE = 512


def kernel(function: Function, **options: Any) -> Any:
    """Compile `function` on first use, keep the result on disk and release the GIL."""
    if NO_JIT:
        # Compiled arithmetic overflows and divides by 0 in silence, and kernels rely on that.
        return np.errstate(all="ignore")(function)
    options |= {"nogil": True, "error_model": "numpy", "nopython": True, "no_cfunc_wrapper": True}
    compiled: Any = _Kernel(_stamped(function), targetoptions=options)
    inner = options | {"no_cpython_wrapper": True}
    compiled.as_callee = _Callee(function, targetoptions=inner)
    try:
        compiled._cache = _Cache(function)
    except (RuntimeError, OSError):
        # No folder can be written to, so each process compiles for itself.
        compiled._cache = _NoCache()
    return compiled


def inline_kernel(function: Function) -> Any:
    """A small kernel for inner loops, copied into its callers. It cannot make arrays."""
    # Otherwise numba counts references to the arguments, which costs more than the work.
    return kernel(function, _nrt=False, forceinline=True)


def view_kernel(function: Function) -> Any:
    """A kernel that picks a part of an array, which an `inline_kernel` cannot return."""
    return kernel(function, inline="always")


def exact_kernel(function: Function) -> Any:
    """An inline kernel whose sums keep their order, even inside a `vector_kernel`."""
    return kernel(function, _nrt=False, forceinline=True, fastmath={"contract"})


def loop_kernel(function: Function) -> Any:
    """A `vector_kernel` that is called too often to count references. It cannot make arrays."""
    return kernel(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})


def vector_kernel(function: Function) -> Any:
    """A kernel whose sums may be reordered, so that the compiler can vectorise them."""
    return kernel(function, fastmath={"reassoc", "contract"})


def allocator(function: Function) -> Any:
    """A function that makes arrays, for kernels to call. Python runs it as it is.

    numpy asks the system for large pages, and numba does not. They make a large array quicker
    to fill, and to read out of order.
    """
    vars(function)["py_func"] = function
    return register_jitable(_stamped(function))


def _stamped(function: Function) -> Function:
    # numba renews a cache only when it sees the function's own file change, although callees and
    # constants from other files are compiled into it. The cache is named after the function, so a
    # digest of all those in that name renews it then too.
    parts = [_digest(__file__), _digest(function.__code__.co_filename)]
    for name in function.__code__.co_names:
        value: Any = function.__globals__.get(name)
        if hasattr(value, "py_func"):
            parts.append(value.py_func.__qualname__)
        elif isinstance(value, int | float | tuple | np.ndarray):
            parts.append(repr(np.asarray(value, object).tolist()))
        elif hasattr(value, "_fields"):
            parts.append(repr(value._fields))
    function.__qualname__ += f"_{zlib.crc32(' '.join(parts).encode()):08x}"
    return function


@cache
def _digest(path: str) -> str:
    return f"{zlib.crc32(Path(path).read_bytes()):08x}"


class _Kernel(registry.CPUDispatcher):
    """A kernel as Python calls it. Other kernels get its twin `as_callee`."""

    as_callee: Any

    @property
    def _numba_type_(self) -> Any:
        return self.as_callee._numba_type_

    def compile(self, signature: Any) -> Any:
        # The compiler makes so many objects that looking for garbage takes a fifth of its time.
        was_on = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_on:
                gc.enable()


class _Callee(registry.CPUDispatcher):
    """A kernel as a part of others. It is compiled once, not for each constant that it is given."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template([types.unliteral(arg) for arg in args], keywords)


class _CheckedFiles:
    """numba's `files` of compiled code, each with its key and a checksum of both.

    Damaged machine code would crash the process or compute wrongly, so it must not load. Nor must
    sound code for another signature, to which the index points after a write has failed.
    """

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def save(self, key: object, code: object) -> None:
        content = serialize.dumps((key, code))
        self.files.save(key, (zlib.crc32(content), content))

    def load(self, key: object) -> object:
        if (stored := self.files.load(key)) is None:
            return None
        if zlib.crc32(stored[1]) != stored[0] or (found := pickle.loads(stored[1]))[0] != key:
            raise ValueError("The compiled code is damaged.")
        return found[1]


class _Cache(caching.FunctionCache):
    """numba's cache, in which a file that is damaged or cannot be written costs only time."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:
            # Unpickling a damaged file can raise anything.
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _say_compiling()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _say_compiling()


@cache
def _say_compiling() -> None:
    """Once in a process, and only to a person."""
    if sys.stderr is not None and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        print("netchoice is compiling its routines, which takes a while.", file=sys.stderr)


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


prefetch: Any = (lambda array, index: None) if NO_JIT else intrinsic(_prefetch)
