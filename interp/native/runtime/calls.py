"""The way from Python into a kernel, as a built-in function: no ctypes, and no Python per argument.

Note [Guards]
An entry serves the arguments that are like the ones it was made for: each of the same Python type;
an array of the same dtype and shape, contiguous and aligned; an integer in a given range. Such a
call would pass the same checks, so it needs none. For any other call the entry gives None.

A kernel is `(workspace, inputs, list of results)`, and gives whether it has failed. The inputs are
words: a scalar, or an array's address and then its lengths. It is called with the GIL.
"""

from __future__ import annotations

import ctypes
import functools
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from chad.interp.failures import Failure
from chad.interp.native.assembly import DOUBLE, I1, I8, I32, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime import workers
from chad.interp.native.runtime.workspace import REPORT, Record, Workspace
from chad.lang.errors import NOWHERE

Entry = Callable[..., Any]

KERNEL = "kernel"  # the name of its routine
# These two failures send a call another way. See `codegen.optimism` and `passes.wrapping`.
FOUND_NAN = Failure(NOWHERE, "a plain product has given NaN")
WRAPPED = Failure(NOWHERE, "a size has wrapped around")

_FAST_CALL = 0x80
_CONTIGUOUS_AND_ALIGNED = 0x101
_EMPTY = 184  # the place of PyArray_Empty in NumPy's table, which is part of its stable ABI
_HEAD = object.__basicsize__
_ARRAY, _FLOAT, _INTEGER = range(3)
_DTYPES = {DOUBLE: np.float64, "float": np.float32, I64: np.int64, I32: np.int32, I1: np.bool_}
_PYTHON = (
    "PyErr_CheckSignals PyErr_Clear PyEval_RestoreThread PyEval_SaveThread PyFloat_AsDouble"
    " PyErr_NoMemory PyList_New PyList_SetItem PyLong_AsLongLongAndOverflow PyObject_CallFunction"
    " PyThread_acquire_lock PyThread_acquire_lock_timed PyThread_allocate_lock"
    " PyThread_release_lock PyThread_start_new_thread Py_DecRef Py_IncRef"
)


class _Table(Record):
    FIELDS = ("kernel", "threads", "count", "words", "results", "on failure", "guards")


class _Guard(Record):
    """The check of one argument. For an array, `low` is its dtype and `high` its rank."""

    FIELDS = ("type", "kind", "low", "high", "lengths")


class _Array(Record):
    """The fields of NumPy's PyArrayObject, after the head that every object has."""

    FIELDS = ("data", "rank", "lengths", "strides", "base", "dtype", "flags")

    @classmethod
    def of(cls, array: Value) -> _Array:
        return cls(array.at(_HEAD, I8))


def _python(name: str, result: Any, *parameters: Any) -> Any:
    """Return a function of Python's C API, with a prototype that no other library shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def capsule_address(capsule: Any) -> int:
    name = _python("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    get = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(get(capsule, name))


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def symbols() -> dict[str, int]:
    probe = np.empty((2, 3))
    found = [_word(id(probe) + _HEAD + 8 * _Array.FIELDS.index(each)) for each in ("data", "dtype")]
    if found != [probe.ctypes.data, id(probe.dtype)] or _word(id(probe) + _HEAD - 8) != id(
        np.ndarray
    ):
        raise OSError("it needs a 64-bit CPython, and NumPy 2")
    table = capsule_address(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    functions = {name: getattr(ctypes.pythonapi, name) for name in _PYTHON.split()}
    return {
        "chad.None": id(None),
        "chad.empty": _word(table + 8 * _EMPTY),
        **{f"chad.dtype.{name}": id(np.dtype(each)) for name, each in _DTYPES.items()},
        **{name: ctypes.cast(each, ctypes.c_void_p).value or 0 for name, each in functions.items()},
    }


def guard(value: Any, low: int = 0, high: int = 0) -> list[int]:
    """Return the words of a `_Guard` for a float, an array, or an integer from `low` to `high`."""
    if isinstance(value, np.ndarray):
        return [id(np.ndarray), _ARRAY, id(value.dtype), value.ndim, *value.shape]
    return [id(type(value)), _FLOAT if isinstance(value, float) else _INTEGER, low, high]


@functools.cache
def _definition(invoke: int) -> Any:
    """Return the address of a PyMethodDef. It must outlive every entry, so it is never freed."""
    allocate = _python("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    words = (ctypes.c_int64 * 5).from_address(address := allocate(5, 8))
    words[0], words[1] = address + 32, invoke  # its name is the empty string at its end
    ctypes.c_int.from_address(address + 16).value = _FAST_CALL
    return address


def entry(
    invoke: int,
    kernel: int,
    threads: int,
    guards: Sequence[Sequence[int]],
    results: int,
    on_failure: Callable[..., Any],
) -> Entry:
    """Make the function that checks the guards and calls the kernel.

    If the kernel fails, the entry returns what `on_failure` does, given the call's arguments and
    the words of the report. `on_failure` must keep the kernel alive.
    """

    def report(address: int, *words: int) -> Any:
        return on_failure(list((ctypes.py_object * len(guards)).from_address(address)), *words)

    words = [word for each in guards for word in each]
    head = [kernel, threads, len(guards), len(words), results, id(report)]
    table = np.array([*head, *words], np.int64).view(_Owning)
    table.owned = report
    make = _python("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    return make(_definition(invoke), table, None)  # type: ignore[no-any-return]


class _Owning(np.ndarray):
    owned: object


def new_result(results: Value, position: int, element: str, shape: Sequence[Value]) -> Value:
    """Emit a new NumPy array in the list, which needs the GIL. Return its data, or null."""
    code = results.code
    lengths = code.reserve(I64, len(shape) + 1)
    for axis, length in enumerate(shape):
        lengths.at(axis).store(length)
    dtype = code.external(f"chad.dtype.{element}")
    return code.call("chad.new_result", POINTER, results, position, dtype, len(shape), lengths)


def write(module: Module) -> None:
    code = Routine(module, "chad.new_result", POINTER, [POINTER, I64, POINTER, I64, POINTER])
    results, position, dtype, rank, lengths = code.parameters
    code.call("Py_IncRef", "void", dtype)
    by_rows = code.number(0, I32)
    array = code.call("chad.empty", POINTER, rank.cast("trunc", I32), lengths, dtype, by_rows)
    with code.when(array.equals(0)):
        code.call("PyErr_Clear", "void")
        code.give(array)
    code.call("PyList_SetItem", I32, results, position, array)
    code.finish(_Array.of(array).link("data"))
    _invoke(module)


def _invoke(module: Module) -> None:
    code = Routine(module, "chad.invoke", POINTER, [POINTER, POINTER, I64])
    own, arguments, count = code.parameters
    table = _Table(_Array.of(own).link("data"))
    _insist(count.equals(table["count"]))
    inputs = code.value(POINTER, 1, f"alloca i64, {table['words'].typed}")
    _read_arguments(arguments, count, table.place("guards"), inputs)

    results = code.call("PyList_New", POINTER, table["results"])
    with code.when(results.equals(0)):
        code.give(0)
    idle = code.variable("idle", 1)
    with _alone(code):
        with code.when(idle.load().equals(0)):
            idle.store(code.call("calloc", POINTER, Workspace.WORDS, 8))
        workspace = Workspace(idle.load(POINTER))
        with code.when(workspace.pointer.differs(0)):
            idle.store(workspace["next"])
        with code.when(table["threads"] > 1):
            code.call("chad.hire", "void", table["threads"] - 1)
    with code.when(workspace.pointer.equals(0)):
        code.call("Py_DecRef", "void", results)
        code.give(code.call("PyErr_NoMemory", POINTER))
    workspace["threads"], workspace["raised"], workspace["python"] = table["threads"], 0, 0

    failed = code.call(table.link("kernel"), I1, workspace.pointer, inputs, results)
    with code.when(workspace["python"].differs(0)):
        code.call("PyEval_RestoreThread", "void", workspace.link("python"))
    report, raised = [workspace[name] for name in REPORT], workspace["raised"]
    code.call("chad.tidy", "void", workspace.pointer)
    with _alone(code):
        workspace["next"] = idle.load()
        idle.store(workspace.pointer)
    with code.when(~failed):
        code.give(results)
    code.call("Py_DecRef", "void", results)
    with code.when(raised.differs(0)):
        code.give(0)
    report.insert(0, arguments.cast("ptrtoint", I64))
    code.finish(call_python(table.link("on failure"), report))


def call_python(function: Value, words: Sequence[Value]) -> Value:
    """Emit a call of a Python function on integers, which needs the GIL. Null means it raised."""
    code, name, count = function.code, f"format.{len(words)}", len(words)
    declarations = code.module.declarations
    declarations[name] = f'@{name} = internal constant [{count + 1} x i8] c"{"L" * count}\\00"'
    declarations["call"] = "declare ptr @PyObject_CallFunction(ptr, ptr, ...)"
    given = ", ".join(each.typed for each in (function, code.symbol(name), *words))
    return code.value(POINTER, 1, f"call ptr (ptr, ptr, ...) @PyObject_CallFunction({given})")


@contextmanager
def _alone(code: Routine) -> Iterator[None]:
    """Let one thread at a time run the code inside, which must not call back into Python.

    The GIL does that where there is one. A free-threaded build of Python gets a spin lock.
    """
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        yield
        return
    lock = code.variable("lock", 1)
    with code.repeat() as go_on_if:
        go_on_if(lock.atomic("xchg", 1).differs(0))
        workers.pause(code)
    yield
    lock.atomic("xchg", 0)


def _insist(condition: Value) -> None:
    """Emit a return of None unless the condition holds. See Note [Guards]."""
    code = condition.code
    with code.when(~condition):
        code.call("Py_IncRef", "void", code.external("chad.None"))
        code.give(code.external("chad.None"))


def _read_arguments(arguments: Value, count: Value, guards: Value, inputs: Value) -> None:
    code = count.code
    next_guard, next_input, overflow = code.cell(guards), code.cell(inputs), code.reserve(I32)
    with code.count(count) as position:
        value, wanted = arguments.at(position).load(POINTER), _Guard(next_guard.value)
        place, kind = next_input.value, wanted["kind"]
        _insist(value.at(_HEAD - 8, I8).load().equals(wanted["type"]))
        with code.when(kind.equals(_FLOAT)):
            place.store(code.call("PyFloat_AsDouble", DOUBLE, value))
        with code.when(kind.equals(_INTEGER)):
            number = code.call("PyLong_AsLongLongAndOverflow", I64, value, overflow)
            _insist(overflow.load(I32).equals(0))
            _insist((number >= wanted["low"]) & (number <= wanted["high"]))
            place.store(number)
        rank = kind.equals(_ARRAY).pick(wanted["high"], 0)
        with code.when(kind.equals(_ARRAY)):
            array, flags = _Array.of(value), _CONTIGUOUS_AND_ALIGNED
            _insist(array["dtype"].equals(wanted["low"]))
            _insist(array.place("rank").load(I32).cast("sext", I64).equals(rank))
            _insist((array.place("flags").load(I32) & flags).equals(flags))
            place.store(array["data"])
            with code.count(rank) as axis:
                length = array.link("lengths").at(axis).load()
                _insist(length.equals(wanted.place("lengths").at(axis).load()))
                place.at(axis + 1).store(length)
        next_guard.set(wanted.place("lengths").at(rank))
        next_input.set(place.at(rank + 1))
