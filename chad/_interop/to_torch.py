"""Run a `Flat` program as an operation of PyTorch's autograd. On a CPU, no array is copied."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from chad._calling.flat import Flat
from chad._interop.foreign import Framework, Wrapper
from chad._interop.splits import Half, split_of
from chad._interop.torch_operator import as_tensor, call_operator, is_eager, is_known
from chad.lang.errors import InputError, RunError


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(flat: Flat, *leaves: Any) -> tuple[Any, ...]:
        return call_operator(flat, leaves)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        flat, *leaves = inputs
        ctx.flat, leaves = flat, leaves[: flat.takes]
        tensors = [each if torch.is_tensor(each) else None for each in leaves]
        ctx.others = [None if torch.is_tensor(each) else each for each in leaves]
        ctx.likes = [(each.shape, each.dtype, each.device) for each in output]
        ctx.save_for_backward(*tensors, *output[flat.gives :])
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)  # which would make zeros for the residuals too
        fixed = (each for at, each in enumerate(output) if at not in flat.float_results)
        ctx.mark_non_differentiable(*fixed)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        flat, (leaves, residuals) = ctx.flat, _saved(ctx)
        active, found = _floats(flat, ctx.needs_input_grad[1:]), {}
        seeds = [
            _zeros(*ctx.likes[at]) if cotangents[at] is None else cotangents[at]
            for at in flat.float_results
        ]
        if isinstance(flat, Half) and flat.rest and flat.active == active:
            pulled = _run(flat.rest, [*leaves, *seeds, *residuals])
            found = dict(zip(active, pulled, strict=True))
        elif active:
            found = dict(zip(active, _run(flat.pulled(active), [*leaves, *seeds]), strict=True))
        return None, *(found.get(at) for at in range(len(ctx.needs_input_grad) - 1))

    @staticmethod
    def jvp(ctx: Any, _: Any, *tangents: Any) -> tuple[Any, ...]:
        flat = ctx.flat
        active = _floats(flat, [each is not None for each in tangents])
        if active:
            pushed = _run(flat.pushed(active), [*_saved(ctx)[0], *(tangents[at] for at in active)])
        else:
            pushed = [_zeros(*ctx.likes[at]) for at in flat.float_results]
        found = dict(zip(flat.float_results, pushed, strict=True))
        return tuple(found.get(at) for at in range(len(ctx.likes)))

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], flat: Flat, *leaves: Any) -> tuple[Any, ...]:
        axes = in_dims[1:]
        moved = [
            a if axis is None else a.movedim(axis, 0) for a, axis in zip(leaves, axes, strict=True)
        ]
        batched = tuple(at for at, axis in enumerate(axes) if axis is not None)
        results = _run_saving(flat.mapped(batched), moved)
        return results, (0,) * len(results)


def _saved(ctx: Any) -> tuple[list[Any], Sequence[Any]]:
    """Return the leaves of a call, and any residuals."""
    tensors = ctx.saved_tensors
    pairs = zip(tensors, ctx.others, strict=False)
    leaves = [other if tensor is None else tensor for tensor, other in pairs]
    return leaves, tensors[len(leaves) :]


def _zeros(shape: Any, dtype: Any, device: Any) -> Any:
    return torch.zeros(shape, dtype=dtype, device=device)


def _floats(flat: Flat, wanted: Sequence[bool]) -> tuple[int, ...]:
    leaves = flat.function.parameters[: flat.takes]
    return tuple(at for at, each in enumerate(leaves) if wanted[at] and each.dtype.is_float)


def _run(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    return tuple(_Call.apply(flat, *leaves))


def _run_saving(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    """Run a program so that a backward pass need not run it again. See Note [Running once]."""
    active = _floats(flat, [torch.is_tensor(it) and it.requires_grad for it in leaves])
    if active and torch.is_grad_enabled() and (split := split_of(flat, active)):
        known = {at: int(it) for at, it in enumerate(leaves) if _is_known_integer(it)}
        if split.fits(leaves, known, is_eager()):
            with suppress(RunError):  # if the fault is the function's own, it comes again
                return _run(split.forward, leaves)[: flat.gives]
    return _run(flat, leaves)


def _is_known_integer(leaf: Any) -> bool:
    if torch.is_tensor(leaf):
        return not (leaf.shape or leaf.is_floating_point()) and is_known(leaf)
    return not np.shape(leaf) and np.asarray(leaf).dtype.kind != "f"


def _run_first(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    """Run the user's own call. NumPy arrays are copied if a backward pass may read them later."""
    if torch.is_grad_enabled():
        leaves = [each.copy() if isinstance(each, np.ndarray) else each for each in leaves]
    return _run_saving(flat, leaves)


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
