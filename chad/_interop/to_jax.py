"""Run a `Flat` program as a JAX primitive, whose derivatives and batches are such programs too.

On the CPU, compiled JAX code calls back into our own back ends. On other devices, on several, or
if the back end is jax, the primitive becomes JAX operations.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AxisType, NamedSharding, PartitionSpec, auto_axes

from chad._calling.flat import Flat, Positions
from chad._interop.foreign import Framework, Wrapper
from chad._interop.splits import Half, split_of
from chad._interop.tickets import Ticketed, ticketed
from chad.interp.jax import backend, devices as jax_devices
from chad.interp.jax.callbacks import call_back, halves, joined
from chad.interp.jax.tracing import Tracer
from chad.interp.vector.plans import Planner, static_parameters
from chad.interp.vector.vectorise import Overflow
from chad.lang import ir
from chad.lang.errors import NOWHERE, Location, RunError

Known = tuple[tuple[int, int], ...]  # the scalar integers that are not traced, by position

_call = Primitive("chad")
_call.multiple_results = True


def _run(flat: Flat, leaves: list[Any]) -> Sequence[Any]:
    parameters = flat.function.parameters
    known = tuple(
        (at, int(leaf))
        for at, (leaf, each) in enumerate(zip(leaves, parameters, strict=True))
        if not (each.shape or each.dtype.is_float) and _is_known(leaf)
    )
    arrays = [*map(_operand, leaves, parameters)]
    shardings = [jax.typeof(each).sharding for each in arrays]
    mesh = next(
        (each.mesh for each in shardings if AxisType.Explicit in each.mesh.axis_types), None
    )
    if mesh is None:
        return _bind(flat, known, arrays)
    # With explicit sharding we must say how results are split: each axis as the inputs have it.
    split = {
        cast(ir.Atom, size): each.spec[axis]
        for parameter, each in zip(parameters, shardings, strict=True)
        for axis, size in enumerate(parameter.shape[: len(each.spec)])
        if each.spec[axis] and isinstance(size, ir.Var)
    }
    results = [
        NamedSharding(mesh, PartitionSpec(*map(split.get, each.shape[:1])))
        for each in flat.function.body.results
    ]
    found: list[Any] = auto_axes(lambda *given: _bind(flat, known, given), out_sharding=results)(
        *arrays
    )
    return found


def _operand(leaf: Any, parameter: ir.Var) -> Any:
    """Make a JAX array of a leaf, and lose nothing that its parameter could hold."""
    if isinstance(leaf, jax.Array):
        return leaf.astype(_dtype_in_jax(parameter)) if parameter.dtype.is_float else leaf
    array = np.array(leaf, parameter.dtype.numpy)  # a copy, since JAX may keep it for a gradient
    return jnp.asarray(array if array.dtype == _dtype_in_jax(parameter) else halves(array))


def _is_in_halves(leaf: Any, parameter: ir.Atom) -> bool:
    """Tell whether a 64-bit array travels as pairs of uint32. See Note [Halves]."""
    return bool(leaf.ndim > len(parameter.shape))


def _bind(flat: Flat, known: Known, leaves: Sequence[Any]) -> list[Any]:
    if leaves and jax.sharding.get_abstract_mesh().manual_axes:
        leaves = _varying_alike(leaves)
    return list(_call.bind(*leaves, flat=flat, known=known))


def _varying_alike(leaves: Sequence[Any]) -> list[Any]:
    """Under `shard_map`, mark every leaf as varying over each axis that any of them varies over.

    JAX then sums the gradient of a replicated leaf over the devices. Its own operations mark
    their operands in this way, so one that changes no value does the work in every version.
    """
    never = reduce(operator.or_, (jnp.zeros_like(each, bool, shape=()) for each in leaves))
    return [jax.lax.select(never, jnp.zeros_like(each), each) for each in leaves]


def _is_known(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer)


def _dtype_in_jax(leaf: Any) -> Any:
    """Give the type that JAX has for this leaf or result, which by default has 32 bits."""
    return jax.dtypes.canonicalize_dtype(leaf.dtype.numpy)


def _result_dtypes(flat: Flat) -> list[Any]:
    """Give JAX's type for each result, or None for a residual that must travel in halves."""
    results = flat.function.body.results
    return [
        None if at >= flat.gives and dtype != results[at].dtype.numpy else dtype
        for at, dtype in enumerate(map(_dtype_in_jax, results))
    ]


def _results(*leaves: Any, flat: Flat, known: Known) -> list[Any]:
    pairs = zip(leaves, flat.function.parameters, strict=True)
    shapes = flat.result_shapes([a.shape[: len(b.shape)] for a, b in pairs], dict(known))
    types = [
        ((*shape, 2), np.dtype(np.uint32)) if dtype is None else (shape, dtype)
        for shape, dtype in zip(shapes, _result_dtypes(flat), strict=True)
    ]
    if leaves and (mesh := leaves[0].sharding.mesh).manual_axes:  # they vary as the leaves do
        whole = NamedSharding(mesh, PartitionSpec())
        return [leaves[0].update(*pair, weak_type=False, sharding=whole) for pair in types]
    return [jax.core.ShapedArray(*pair) for pair in types]


def _whole(flat: Flat, leaves: Sequence[Any]) -> list[Any]:
    """Join the leaves that are in halves, on the host."""
    return [
        joined(leaf, each.dtype.numpy) if _is_in_halves(leaf, each) else leaf
        for leaf, each in zip(leaves, flat.function.parameters, strict=True)
    ]


def _narrowed(value: Any, dtype: Any, at: Location) -> Any:
    """Convert a value to JAX's type for it. A float is rounded, and an integer has to fit."""
    array = np.asarray(value)
    if dtype is None:
        return halves(array)
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype, copy=False)
    if narrow is not array and array.dtype.kind == "i" and (cut := narrow != array).any():
        problem = f"the integer {array[cut].flat[0]} does not fit in JAX's {dtype}"
        raise RunError(f'{problem}; call `jax.config.update("jax_enable_x64", True)` first', at)
    return narrow


def _on_host(flat: Flat, dtypes: Sequence[Any], *leaves: Any) -> list[Any]:
    def run(program: Flat, given: Sequence[Any]) -> list[Any]:
        return list(program.compiled("auto" if flat.backend == "jax" else flat.backend)(*given))

    arrays = [*map(np.asarray, _whole(flat, leaves))]
    results = flat.on_host(run, arrays) if isinstance(flat, Ticketed) else run(flat, arrays)
    return [_narrowed(*pair, flat.program.location) for pair in zip(results, dtypes, strict=True)]


def _eagerly(*leaves: Any, flat: Flat, known: Known) -> list[Any]:
    """Run a program outside `jit`, where a failed check can be raised as it is."""
    dtypes = _result_dtypes(flat)
    devices = {
        device for each in leaves if isinstance(each, jax.Array) for device in each.devices()
    }
    on_one_cpu = len(devices) <= 1 and all(each.platform == "cpu" for each in devices)
    if flat.backend == "jax" or (flat.backend == "auto" and not on_one_cpu):
        results = flat.compiled("jax")(*_whole(flat, leaves))
        for each, dtype in zip(results, dtypes, strict=True):
            if dtype is not None and _may_be_cut(each, dtype):
                _narrowed(each, dtype, flat.program.location)
        with jax.enable_x64(True):
            results = [_halved(a) if b is None else a for a, b in zip(results, dtypes, strict=True)]
    else:
        results = _on_host(flat, dtypes, *leaves)
    return [jnp.asarray(*pair) for pair in zip(results, dtypes, strict=True)]


def _halved(array: Any) -> Any:
    return jax.lax.bitcast_convert_type(array, np.uint32)


def _may_be_cut(value: Any, dtype: Any) -> bool:
    """Tell whether converting it to an integer of this type could change a number."""
    return bool(dtype.kind == "i" and not np.can_cast(value.dtype, dtype))


def _lowered(on_cpu: bool, context: Any, *operands: Any, flat: Flat, known: Known) -> Any:
    wanted = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in context.avals_out]
    pairs = zip(wanted, flat.function.body.results, strict=True)
    dtypes = [None if _is_in_halves(like, each) else like.dtype for like, each in pairs]
    count = getattr(context.module_context.axis_context, "num_devices", 1)

    def calling_back(*leaves: Any) -> Any:
        return call_back(partial(_on_host, flat, dtypes), wanted, *leaves)

    def inline(*leaves: Any) -> Any:
        pairs = list(zip(leaves, flat.function.parameters, strict=True))
        if any(_may_be_cut(a, b.dtype.numpy) for a, b in pairs if not _is_in_halves(a, b)):
            return calling_back(*leaves)  # which checks that each number fits
        leaves = tuple(
            jax.lax.bitcast_convert_type(a, b.dtype.numpy) if _is_in_halves(a, b) else a
            for a, b in pairs
        )
        # XLA has yet to say what is split, so any first axis may be.
        split = frozenset(each.shape[0] for each in leaves if each.shape and count > 1)
        device = jax_devices.devices("cpu" if on_cpu else None)[0]
        situation = backend.Situation(device, count, split, True, flat.recipe.options.tf32)
        ladder, sizes = flat.compiled("jax")._compile(ir.F64), dict(known)
        static = static_parameters(ladder.program.function)
        if not set(static) <= sizes.keys():
            return calling_back(*leaves)
        given = [np.asarray(sizes[at]) if at in static else it for at, it in enumerate(leaves)]
        function = ladder.rung_for(given, "jax", situation).program.function
        plan = Planner(function, backend.target(situation)).plan(given)
        traced, tracer = backend.exact(cache(plan.runnable), situation)
        if any(isinstance(each, Overflow) for each in tracer.checks) or not tracer.region.results:
            return calling_back(*leaves)  # which can try again with more room
        status, found = traced(
            [a.astype(b.dtype.numpy) for a, b in zip(leaves, function.parameters, strict=True)]
        )
        shapes = (a.shape[: a.ndim - (b is None)] for a, b in zip(wanted, dtypes, strict=True))
        found = [
            each[tuple(map(slice, shape))].reshape(shape)
            for each, shape in zip(found, shapes, strict=False)
        ]
        found = _unless_failed(tracer, status, found) if tracer.checks else found
        at = flat.program.location
        return [
            _halved(each) if dtype is None else _narrowed_on_device(each, dtype, at)
            for each, dtype in zip(found, dtypes, strict=True)
        ]

    is_light = isinstance(flat, Half) and flat.is_light
    if is_light or flat.backend == "jax" or (flat.backend == "auto" and (count > 1 or not on_cpu)):
        with jax.enable_x64(True):
            return mlir.lower_fun(inline)(context, *operands)
    return mlir.lower_fun(calling_back)(context, *operands)


def _narrowed_on_device(array: Any, dtype: Any, at: Location) -> Any:
    """Do what `_narrowed` does in traced code. Only a number that does not fit goes to the host."""
    narrow = jnp.asarray(array, dtype)
    if not (_may_be_cut(array, dtype) and array.size):
        return narrow
    cut, wanted = (narrow != array).ravel(), [jax.ShapeDtypeStruct((), dtype)]

    def report() -> Any:
        first = array.ravel()[cut.argmax()]
        return call_back(lambda number: [_narrowed(number, dtype, at)], wanted, first)[0]

    return narrow + jax.lax.cond(cut.any(), report, lambda: jnp.zeros((), dtype))


def _unless_failed(tracer: Tracer, status: Any, results: list[Any]) -> list[Any]:
    """Raise from compiled code if a check failed, and else return the results.

    Only the status goes to the host, as bytes, since JAX may have no 64-bit types there.
    """

    def report(raw: Any) -> Any:
        failure, details = tracer.stop(np.array(raw).ravel().view(np.int64)).args
        raise failure.error(details)

    raw, answer = jax.lax.bitcast_convert_type(status, np.uint8), jax.ShapeDtypeStruct((), bool)
    fine = jax.lax.cond(status.any(), lambda: jax.pure_callback(report, answer, raw), lambda: True)
    return [jnp.where(fine, each, jnp.zeros_like(each)) for each in results]


def _jvp(leaves: Sequence[Any], tangents: Sequence[Any], *, flat: Flat, known: Known) -> Any:
    active = tuple(
        at
        for at, each in enumerate(flat.function.parameters[: flat.takes])
        if each.dtype.is_float and type(tangents[at]) is not ad.Zero
    )
    moving, found = [*leaves[: flat.takes], *(tangents[at] for at in active)], {}
    # Tangents that are only being recorded will be transposed. If this errs, it only costs time.
    is_reverse = any(type(tangents[at]).__name__ == "JaxprTracer" for at in active)
    if is_reverse and (saving := _run_saving(flat, active, known, leaves)):
        linear, results = saving
        results, residuals = results[: flat.gives], results[flat.gives :]
        pushed = _bind(linear, known, [*moving, *residuals])
        found = dict(zip(flat.float_results, pushed, strict=True))
    else:
        results = _bind(flat, known, leaves)
        if active and flat.float_results:
            pushed = _bind(flat.pushed(active), known, moving)
            found = dict(zip(flat.float_results, pushed, strict=True))
    return results, [
        found[at] if at in found else ad.Zero(jax.typeof(each).to_tangent_aval())
        for at, each in enumerate(results)
    ]


def _run_saving(
    flat: Flat, active: Positions, known: Known, leaves: Sequence[Any]
) -> tuple[Half, list[Any]] | None:
    """Run a forward half if there is one that suits. See Note [Running once]."""
    if not (split := split_of(flat, active)):
        return None
    is_on_host = flat.backend not in ("auto", "jax") or (
        flat.backend == "auto" and jax.default_backend() == "cpu" and not _are_spread(leaves)
    )
    if is_on_host and not split.is_light:
        forward, linear = ticketed(flat, split)
        return linear, _bind(forward, known, leaves)
    pairs = zip(leaves, flat.function.parameters, strict=True)
    likes = [jax.ShapeDtypeStruct(a.shape[: len(b.shape)], a.dtype) for a, b in pairs]
    if split.fits(likes, dict(known), False):
        with suppress(RunError):  # if the fault is the function's own, it comes again
            return split.linear, _bind(split.forward, known, leaves)
    return None


def _are_spread(leaves: Sequence[Any]) -> bool:
    return any(jax.typeof(each).sharding.mesh.size > 1 for each in leaves)


def _transpose(cotangents: Sequence[Any], *leaves: Any, flat: Flat, known: Known) -> list[Any]:
    linear: Positions = tuple(at for at, each in enumerate(leaves) if ad.is_undefined_primal(each))
    seeds = [ad.instantiate_zeros(cotangents[at]) for at in flat.float_results]
    point = [
        jnp.zeros(a.aval.shape, a.aval.dtype) if ad.is_undefined_primal(a) else a for a in leaves
    ]
    if isinstance(flat, Half):
        count = flat.takes - len(flat.active)
        if flat.is_linear and linear == tuple(range(count, flat.takes)):
            given = [*point[:count], *seeds, *point[flat.takes :]]
            assert flat.rest
            found = dict(zip(linear, _bind(flat.rest, known, given), strict=True))
            return [found.get(at) for at in range(len(leaves))]
        own = _transpose(cotangents, *leaves[: flat.takes], flat=flat.meaning(), known=known)
        return own + [None] * (len(leaves) - flat.takes)
    pulled = None
    if flat.tangent_of:  # then the transpose is plain reverse mode, with no forward mode inside it
        original, active = flat.tangent_of
        if (count := len(original.function.parameters)) <= linear[0]:
            pulled, point = (
                original.pulled(tuple(active[at - count] for at in linear)),
                point[:count],
            )
    found = dict(
        zip(linear, _bind(pulled or flat.pulled(linear), known, [*point, *seeds]), strict=True)
    )
    return [found.get(at) for at in range(len(leaves))]


def _batch(leaves: Sequence[Any], axes: Sequence[Any], *, flat: Flat, known: Known) -> Any:
    batched = tuple(at for at, axis in enumerate(axes) if axis is not None)
    moved = [
        a if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(leaves, axes, strict=True)
    ]
    results = _bind(flat.mapped(batched), known, moved)
    return results, [0] * len(results)


_call.def_impl(_eagerly)
_call.def_abstract_eval(_results)
mlir.register_lowering(_call, partial(_lowered, False))
mlir.register_lowering(_call, partial(_lowered, True), platform="cpu")
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch


def _dtype(array: Any) -> np.dtype[Any]:
    """Give the type to compute in. A Python integer that `jit` has traced keeps its 64 bits."""
    is_python_integer = array.dtype == np.int32 and jax.typeof(array).weak_type
    return np.dtype(np.int64 if is_python_integer else array.dtype)


def _stack(rows: list[Any]) -> Any:
    def in_jax(row: Any) -> Any:
        if isinstance(row, jax.Array):
            return row
        return _narrowed(row, jax.dtypes.canonicalize_dtype(row.dtype), NOWHERE)

    return jnp.stack([*map(in_jax, rows)])


class JaxFunction(Wrapper):
    """What `chad.to_jax` gives."""

    framework = Framework(lambda each: isinstance(each, jax.Array), _dtype, _is_known, _stack, _run)
