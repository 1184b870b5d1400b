"""The decorators for compiled code, and every use of what numba does not make public."""

from __future__ import annotations

import ctypes
import gc
import importlib
import operator
import pickle
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import caching, cgutils, registry, serialize, types
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from netchoice._types import Array, Function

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


def step_kernel(function: Function) -> Any:
    """A large kernel that others call by its address. It cannot make arrays.

    Any other kernel is optimised anew inside each of its callers, and inside theirs. This one is
    compiled once, when it is first reached. It must be annotated to return None, bool or int.
    """
    compiled = kernel(function, _nrt=False)
    if not NO_JIT:
        compiled.as_callee = _ByAddress(function)
    return compiled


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


class _ByAddress:
    """A `step_kernel` as other kernels see it. Each call asks for its address the first time."""

    def __init__(self, function: Function) -> None:
        self.name = function.__module__, function.__name__
        result = {None: types.none, bool: types.boolean, int: types.int64}[
            function.__annotations__["return"]
        ]

        def generic(template: object, args: Sequence[types.Type], keywords: object) -> object:
            # Every kind of integer is passed alike, so that one compiled version serves all calls.
            plain = map(types.unliteral, args)
            return result(*(types.int64 if isinstance(x, types.Integer) else x for x in plain))

        template = type("Call", (templates.AbstractTemplate,), {"key": self, "generic": generic})
        self._numba_type_ = types.Function(template)
        lower_builtin(self, types.VarArg(types.Any))(self._build)

    def _build(self, context: Any, builder: Any, signature: Any, args: object) -> object:
        kind = context.call_conv.get_function_type(signature.return_type, signature.args)
        slot = ir.GlobalVariable(builder.module, _WORD, builder.module.get_unique_name("address"))
        slot.linkage, slot.initializer = "internal", _WORD(0)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
            request = pickle.dumps((*self.name, signature.return_type, signature.args))
            text = context.insert_const_bytes(builder.module, request)
            asks = ir.FunctionType(_WORD, [_WORD, _WORD])
            find = cgutils.get_or_insert_function(builder.module, asks, _FINDER)
            found = builder.call(find, [builder.ptrtoint(text, _WORD), _WORD(len(request))])
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
                context.call_conv.return_user_exc(builder, _Unreached)
            builder.store(found, slot)
        callee = builder.inttoptr(builder.load(slot), kind.as_pointer())
        status, result = context.call_conv.call_function(
            builder, callee, signature.return_type, signature.args, args
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result


class _Unreached(Exception):
    """Raised by a kernel, this raises in its place what stopped another from being compiled."""

    cause: BaseException

    def __init__(self) -> None:
        raise _Unreached.cause


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
def _find_address(request: int, length: int) -> int:
    try:
        module, name, result, args = pickle.loads(ctypes.string_at(request, length))
        compiled = getattr(importlib.import_module(module), name)
        compiled.compile(result(*args))
        code = compiled.overloads[args]
        return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
    except BaseException as error:
        # This may well be a Ctrl-C, which cannot pass through compiled code.
        _Unreached.cause = error
        return 0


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


#: A *vector* is so many floats, which a kernel adds or multiplies in one instruction. The compiler
#: does not find that for itself in so short a loop. In plain Python, a vector is an array.
VECTOR = 8


def load(row: Array) -> Array:
    """In a kernel, return the vector in a contiguous `row`."""
    return row.copy()


def store(row: Array, vector: Array) -> None:
    """In a kernel, put a `vector` in a contiguous `row`."""
    row[:] = vector


def repeated(number: float) -> Array:
    """In a kernel, return the vector that has a `number` in every place."""
    return np.full(VECTOR, number)


def total(vector: Array) -> float:
    """In a kernel, return the sum of a `vector`."""
    return float(vector.sum())


class _VectorType(types.Type):
    """numba's type of a vector."""


_VECTOR, _FLOATS = _VectorType("vector"), ir.VectorType(ir.DoubleType(), VECTOR)
_ROW = types.Array(types.float64, 1, "C", readonly=True)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _teach(function: Function, result: types.Type, *kinds: types.Type, build: Function) -> None:
    """Have numba compile a call of `function` as `build` does it, from a builder and the values."""

    def typer(context: Any) -> Function:
        def fits(*given: types.Type) -> types.Type | None:
            pairs = list(zip(given, kinds, strict=True))
            return result if all(context.can_convert(*pair) for pair in pairs) else None

        return (lambda a: fits(a)) if len(kinds) == 1 else lambda a, b: fits(a, b)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> object:
        values = [
            builder.bitcast(
                context.make_array(kind)(context, builder, x).data, _FLOATS.as_pointer()
            )
            if isinstance(kind, types.Array)
            else x
            for kind, x in zip(signature.args, args, strict=True)
        ]
        built = build(builder, *values)
        return context.get_dummy_value() if result == types.none else built

    type_callable(function)(typer)
    lower_builtin(function, *(types.Array if x == _ROW else x for x in kinds))(lower)


def _build_repeated(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    vector = _FLOATS(None)
    for place in range(VECTOR):
        vector = builder.insert_element(vector, number, cgutils.int32_t(place))
    return vector


def _build_total(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    numbers = [builder.extract_element(vector, cgutils.int32_t(place)) for place in range(VECTOR)]
    while half := len(numbers) // 2:
        numbers = list(map(builder.fadd, numbers[:half], numbers[half:]))
    return numbers[0]


_teach(load, _VECTOR, _ROW, build=lambda builder, row: builder.load(row, align=8))
_teach(store, types.none, _ROW, _VECTOR, build=lambda builder, row, x: builder.store(x, row, 8))
_teach(repeated, _VECTOR, types.float64, build=_build_repeated)
_teach(total, types.float64, _VECTOR, build=_build_total)
# The flag lets a product and a sum become one instruction.
_teach(operator.add, *[_VECTOR] * 3, build=partial(ir.IRBuilder.fadd, flags=["contract"]))
_teach(operator.mul, *[_VECTOR] * 3, build=partial(ir.IRBuilder.fmul, flags=["contract"]))


#: Wraps a Python function of two integers, so that a kernel can `call` it by its address.
Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


def address_of(callback: ctypes._CFunctionType) -> int:
    """Return that of a `Callback`, which must be kept for as long as the address is used."""
    return ctypes.cast(callback, ctypes.c_void_p).value or 0


def _call(typing_context: object, address: object, first: object, second: object) -> Any:
    """In a kernel, call the `Callback` at an address with two integers."""

    def build(context: object, builder: Any, signature: object, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * 2)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return numba.void(*[numba.int64] * 3), build


def _call_in_python(address: int, first: int, second: int) -> None:
    Callback(int(address))(int(first), int(second))


_WORD, _FINDER = ir.IntType(64), "netchoice_find_address"
binding.add_symbol(_FINDER, address_of(_find_address))
call = _call_in_python if NO_JIT else intrinsic(_call)
prefetch: Any = (lambda array, index: None) if NO_JIT else intrinsic(_prefetch)
