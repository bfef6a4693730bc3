"""The way from a kernel back into Python, for an operation that has no native code.

The kernel takes the GIL, and calls the operation's `evaluate` on its arrays. Only the
thread that called the kernel does so: a loop with such a call is never shared among threads. So an
exception, Ctrl-C included, stops the kernel and reaches the caller as it would from NumPy.

The arrays are described by words, first the operands and then the results. Each array has its
address, its element type, its rank, and then its lengths.
"""

from __future__ import annotations

import ctypes
import functools
import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chad.interp.calls import ResultType, on_arrays
from chad.interp.native.assembly import DOUBLE, FLOAT, I1, I64, POINTER, Module, Routine, Value
from chad.interp.native.runtime.calls import call_python
from chad.interp.native.runtime.workspace import INTERRUPTED, Workspace
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.records import ArrayOperation

PREFIX = "operation."  # of the library, and of the symbol, that stands for one operation
_ELEMENTS = (DOUBLE, FLOAT, I64)
_DTYPES = tuple(map(np.dtype, (np.float64, np.float32, np.int64)))

_Place = tuple[int, ResultType]  # an address, and what is there
Array = tuple[Value, str, Sequence[Value]]  # its address, its element type and its lengths


def symbols(library: str) -> dict[str, int]:
    """Return the symbol by which a kernel finds the Python function of one operation."""
    return {f"chad.{library}": id(_function(library.removeprefix(PREFIX)))}


@functools.cache  # which also keeps the function alive
def _function(name: str) -> Callable[[int, int], None]:
    def evaluate(address: int, count: int) -> None:
        operation = OPERATIONS[name]
        arrays = list(_described(iter((ctypes.c_int64 * count).from_address(address)[:])))
        try:
            _evaluate(operation, arrays[: len(operation.takes)], arrays[len(operation.takes) :])
        except BaseException as error:  # whose traceback must not keep a view of freed memory
            traceback.clear_frames(error.__traceback__)
            raise

    return evaluate


def _evaluate(operation: ArrayOperation, given: Sequence[_Place], wanted: Sequence[_Place]) -> None:
    operands = [_viewed(*each) if operation.borrows else _viewed(*each).copy() for each in given]
    with np.errstate(all="ignore"):
        results = on_arrays(operation, operands, [each for _, each in wanted], order="K")
    for result, place in zip(results, wanted, strict=True):
        _viewed(*place)[...] = result


def _viewed(start: int, kind: ResultType) -> Any:
    size = math.prod(kind.shape) * kind.dtype.itemsize
    memory: Any = (ctypes.c_char * size).from_address(start) if size else bytearray()
    return np.frombuffer(memory, kind.dtype).reshape(kind.shape)


def _described(words: Iterator[int]) -> Iterator[_Place]:
    for start in words:
        dtype, rank = _DTYPES[next(words)], next(words)
        yield start, ResultType(tuple(next(words) for _ in range(rank)), dtype)


def evaluate(name: str, workspace: Value, arrays: Sequence[Array]) -> Value:
    """Emit a call of the operation on its operands and results. Return whether Python raised."""
    code = workspace.code
    words: list[Value | int] = []
    for start, element, shape in arrays:
        words += [start, _ELEMENTS.index(element), len(shape), *shape]
    place = code.reserve(I64, len(words))
    for position, word in enumerate(words):
        place.at(position).store(word)
    function = code.external(f"chad.{PREFIX}{name}")
    return code.call("chad.call_back", I1, workspace, function, place, len(words))


def write(module: Module) -> None:
    code = Routine(module, "chad.call_back", I1, [POINTER, POINTER, POINTER, I64])
    own, function, words, count = code.parameters
    workspace = Workspace(own)
    code.call("PyEval_RestoreThread", "void", workspace.link("python"))
    result = call_python(function, [words.cast("ptrtoint", I64), count])
    code.call("Py_DecRef", "void", result)  # which allows null
    code.call("PyEval_SaveThread", POINTER)
    with code.when(result.equals(0)):
        workspace["raised"], workspace["failure"] = 1, INTERRUPTED
    code.finish(result.equals(0))
