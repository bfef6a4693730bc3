"""Run a `Flat` program as an operation of PyTorch's autograd. On a CPU, no array is copied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from chad._calling.flat import Flat
from chad._interop.foreign import Framework, Wrapper
from chad._interop.torch_operator import as_tensor, call_operator, is_known
from chad.lang.errors import InputError


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(flat: Flat, *leaves: Any) -> tuple[Any, ...]:
        return call_operator(flat, leaves)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.flat, *leaves = inputs
        tensors = [each if torch.is_tensor(each) else None for each in leaves]
        ctx.others = [None if torch.is_tensor(each) else each for each in leaves]
        ctx.count = len(output)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.mark_non_differentiable(*(each for each in output if not each.is_floating_point()))

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        flat, leaves = ctx.flat, _saved(ctx)
        active = _floats(flat, ctx.needs_input_grad[1:])
        seeds = [cotangents[at] for at in flat.float_results]
        found = (
            dict(zip(active, _run(flat.pulled(active), [*leaves, *seeds]), strict=True))
            if active
            else {}
        )
        return None, *(found.get(at) for at in range(len(leaves)))

    @staticmethod
    def jvp(ctx: Any, _: Any, *tangents: Any) -> tuple[Any, ...]:
        flat = ctx.flat
        active = _floats(flat, [each is not None for each in tangents])
        pushed = _run(flat.pushed(active), [*_saved(ctx), *(tangents[at] for at in active)])
        found = dict(zip(flat.float_results, pushed, strict=True))
        return tuple(found.get(at) for at in range(ctx.count))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], flat: Flat, *leaves: Any) -> tuple[Any, ...]:
        axes = in_dims[1:]
        moved = [
            a if axis is None else a.movedim(axis, 0) for a, axis in zip(leaves, axes, strict=True)
        ]
        batched = tuple(at for at, axis in enumerate(axes) if axis is not None)
        results = _run(flat.mapped(batched), moved)
        return results, (0,) * len(results)


def _saved(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
    return [other if tensor is None else tensor for tensor, other in pairs]


def _floats(flat: Flat, wanted: Sequence[bool]) -> tuple[int, ...]:
    return tuple(
        at for at, each in enumerate(flat.function.parameters) if wanted[at] and each.dtype.is_float
    )


def _run(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    return tuple(_Call.apply(flat, *leaves))


def _run_first(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    """Run the user's own call. NumPy arrays are copied if a backward pass may read them later."""
    if torch.is_grad_enabled():
        leaves = [each.copy() if isinstance(each, np.ndarray) else each for each in leaves]
    return _run(flat, leaves)


def _dtype(tensor: Any) -> np.dtype[Any]:
    try:
        return np.dtype(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise InputError(
            f"a tensor of {tensor.dtype} cannot be used; pass its `.float()`"
        ) from None


def _stack(rows: list[Any]) -> Any:
    return torch.stack([*map(as_tensor, rows)])


class TorchFunction(Wrapper):
    """What `chad.to_torch` gives."""

    framework = Framework(torch.is_tensor, _dtype, is_known, _stack, _run_first)

    # `torch.compile` must not trace the compiler, nor skip its checks of globals at a later call.
    __call__ = torch.compiler.disable(Wrapper.__call__)
