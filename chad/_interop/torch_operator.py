"""Run a `Flat` as a registered operator of PyTorch.

PyTorch records a graph by watching its operators. Work done in NumPy behind its back would be
recorded as a constant, by `torch.func.linearize` and `make_fx` among others.
"""

from __future__ import annotations

import functools
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from chad._calling.flat import Flat
from chad.lang.errors import Error

_MOST_NAMED = 60  # an operator may have 64 arguments; more leaves than this go in one list

_LIBRARY = torch.library.Library("chad", "FRAGMENT")
# A graph can hold only a program's name. The names are random, since graphs are cached on disk.
_names: weakref.WeakKeyDictionary[Flat, str] = weakref.WeakKeyDictionary()
_programs: weakref.WeakValueDictionary[str, Flat] = weakref.WeakValueDictionary()
_recorded: set[Flat] = set()  # those that a graph may name, which have to live on


def call_operator(flat: Flat, leaves: Sequence[Any]) -> tuple[Any, ...]:
    """Run it on tensors and NumPy values, and give a tuple of tensors."""
    if (name := _names.get(flat)) is None:
        _programs[name := uuid.uuid4().hex] = flat
        _names[flat] = name
    if _is_watched():
        _recorded.add(flat)
    tensors = [*map(as_tensor, leaves)]
    operator = _operator(len(tensors), len(flat.function.body.results))
    found = operator(name, tensors) if len(tensors) > _MOST_NAMED else operator(name, *tensors)
    return (found,) if torch.is_tensor(found) else tuple(found or ())


def _is_watched() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack())


def is_eager() -> bool:
    """Tell whether a call will simply run: nothing records it, and `torch.func` is not at work."""
    return not (_is_watched() or torch._C._are_functorch_transforms_active())


def as_tensor(value: Any) -> Any:
    """Make a tensor of a NumPy value or a number, with no copy where PyTorch allows."""
    if torch.is_tensor(value):
        return value
    array = np.asarray(value)
    if not (array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def is_known(tensor: Any) -> bool:
    """Tell whether the element of a scalar can be read, as it cannot under `vmap` or in a graph."""
    try:
        return isinstance(tensor.item(), int | float)
    except RuntimeError:
        return False


@functools.cache
def _operator(leaves: int, results: int) -> Any:
    """Register an operator for these counts.

    The batching behind `vectorize=True` loops over any operator that has no list of tensors.
    """
    name, listed = f"call_{uuid.uuid4().hex[:8]}", leaves > _MOST_NAMED
    takes = ", Tensor[] leaves" if listed else "".join(f", Tensor x{at}" for at in range(leaves))
    _LIBRARY.define(f"{name}(str program{takes}) -> ({', '.join(['Tensor'] * results)})")

    def kernel(compute: Any, program: str, *given: Any) -> Any:
        if (flat := _programs.get(program)) is None:
            raise Error("a graph that calls a chad function runs only in the process that made it")
        tensors = given[0] if listed else given
        devices = (each.device for each in tensors if each.device.type != "cpu")
        found = compute(flat, tensors, next(devices, "cpu"))
        return found[0] if results == 1 else tuple(found) or None

    _LIBRARY.impl(name, functools.partial(kernel, _computed), "CompositeExplicitAutograd")
    torch.library.register_fake(f"chad::{name}", lambda *all_: kernel(_blank, *all_), lib=_LIBRARY)
    return getattr(torch.ops.chad, name).default


def _computed(flat: Flat, tensors: Sequence[Any], device: Any) -> list[Any]:
    results = flat.compiled(flat.backend)(*(each.numpy(force=True) for each in tensors))
    return [as_tensor(each).contiguous().to(device) for each in results]


def _blank(flat: Flat, tensors: Sequence[Any], device: Any) -> list[Any]:
    """Give tensors of the right shapes and types, for a trace that has no data."""
    known = {
        at: int(each.item())
        for at, each in enumerate(tensors)
        if not (each.shape or each.is_floating_point()) and is_known(each)
    }
    shapes = flat.result_shapes([[*map(int, each.shape)] for each in tensors], known)
    return [
        torch.empty(shape, dtype=getattr(torch, each.dtype.numpy.name), device=device)
        for shape, each in zip(shapes, flat.function.body.results, strict=True)
    ]
