"""A `Flat` as a JAX primitive, whose derivatives and batches are more of the same.

On the CPU, compiled JAX code calls back into our own back ends. On other devices, on several, or
if the back end is jax, the primitive becomes JAX operations.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AxisType, NamedSharding, PartitionSpec, auto_axes

from chad._flat import Flat, Positions
from chad._foreign import Framework
from chad.interp import jax_backend, jax_devices
from chad.interp.jax_tracing import Tracer
from chad.interp.plans import Planner
from chad.interp.vectorise import Overflow
from chad.lang import ir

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
    arrays = [
        jnp.asarray(leaf, _dtype_in_jax(each))
        for leaf, each in zip(leaves, parameters, strict=True)
    ]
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


def _bind(flat: Flat, known: Known, leaves: Sequence[Any]) -> list[Any]:
    return list(_call.bind(*leaves, flat=flat, known=known))


def _is_known(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer)


def _dtype_in_jax(leaf: Any) -> Any:
    """Unless JAX has 64-bit types switched on, they are rounded on the way in and out."""
    return jax.dtypes.canonicalize_dtype(leaf.dtype.numpy)


def _results(*leaves: Any, flat: Flat, known: Known) -> list[Any]:
    shapes = flat.result_shapes([each.shape for each in leaves], dict(known))
    results = flat.function.body.results
    return [
        jax.core.ShapedArray(*pair)
        for pair in zip(shapes, map(_dtype_in_jax, results), strict=True)
    ]


def _on_host(flat: Flat, dtypes: Sequence[Any], *leaves: Any) -> list[Any]:
    compiled = flat.compiled("auto" if flat.backend == "jax" else flat.backend)
    return [
        np.asarray(*pair) for pair in zip(compiled(*map(np.asarray, leaves)), dtypes, strict=True)
    ]


def _eagerly(*leaves: Any, flat: Flat, known: Known) -> list[Any]:
    """A failed check is raised as it is, which compiled code cannot do."""
    dtypes = [_dtype_in_jax(each) for each in flat.function.body.results]
    devices = {
        device for each in leaves if isinstance(each, jax.Array) for device in each.devices()
    }
    on_one_cpu = len(devices) <= 1 and all(each.platform == "cpu" for each in devices)
    if flat.backend == "jax" or (flat.backend == "auto" and not on_one_cpu):
        results = flat.compiled("jax")(*leaves)
    else:
        results = _on_host(flat, dtypes, *leaves)
    return [jnp.asarray(*pair) for pair in zip(results, dtypes, strict=True)]


def _lowered(on_cpu: bool, context: Any, *operands: Any, flat: Flat, known: Known) -> Any:
    wanted = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in context.avals_out]
    count = getattr(context.module_context.axis_context, "num_devices", 1)

    def calling_back(*leaves: Any) -> Any:
        return jax.pure_callback(
            partial(_on_host, flat, [each.dtype for each in wanted]), wanted, *leaves
        )

    def inline(*leaves: Any) -> Any:
        # XLA has yet to say what is split, so any first axis may be.
        split = frozenset(each.shape[0] for each in leaves if each.shape and count > 1)
        device = jax_devices.devices("cpu" if on_cpu else None)[0]
        situation = jax_backend.Situation(device, count, split, True, flat.recipe.placement.tf32)
        planner = Planner(function := flat.recipe.program().function, jax_backend.target(situation))
        if not set(planner.static) <= (sizes := dict(known)).keys():
            return calling_back(*leaves)
        plan = planner.plan(
            [
                np.asarray(sizes[at]) if at in planner.static else each
                for at, each in enumerate(leaves)
            ]
        )
        traced, tracer = jax_backend.exact(cache(plan.runnable), situation)
        if any(isinstance(each, Overflow) for each in tracer.checks) or not tracer.region.results:
            return calling_back(*leaves)  # which can try again with more room
        status, found = traced(
            [a.astype(b.dtype.numpy) for a, b in zip(leaves, function.parameters, strict=True)]
        )
        results = [
            jnp.asarray(each[tuple(map(slice, like.shape))], like.dtype).reshape(like.shape)
            for each, like in zip(found, wanted, strict=False)
        ]
        return _unless_failed(tracer, status, results) if tracer.checks else results

    if flat.backend == "jax" or (flat.backend == "auto" and (count > 1 or not on_cpu)):
        with jax.enable_x64(True):
            return mlir.lower_fun(inline)(context, *operands)
    return mlir.lower_fun(calling_back)(context, *operands)


def _unless_failed(tracer: Tracer, status: Any, results: list[Any]) -> list[Any]:
    """Only the status goes to the host, as bytes, since JAX may have no 64-bit types there."""

    def report(raw: Any) -> Any:
        failure, details = tracer.stop(np.array(raw).ravel().view(np.int64)).args
        raise failure.error(details)

    raw, answer = jax.lax.bitcast_convert_type(status, np.uint8), jax.ShapeDtypeStruct((), bool)
    fine = jax.lax.cond(status.any(), lambda: jax.pure_callback(report, answer, raw), lambda: True)
    return [jnp.where(fine, each, jnp.zeros_like(each)) for each in results]


def _jvp(leaves: Sequence[Any], tangents: Sequence[Any], *, flat: Flat, known: Known) -> Any:
    results = _bind(flat, known, leaves)
    active = tuple(
        at
        for at, each in enumerate(flat.function.parameters)
        if each.dtype.is_float and type(tangents[at]) is not ad.Zero
    )
    found = {}
    if active and flat.float_results:
        pushed = _bind(flat.pushed(active), known, [*leaves, *(tangents[at] for at in active)])
        found = dict(zip(flat.float_results, pushed, strict=True))
    return results, [
        found[at] if at in found else ad.Zero(jax.typeof(each).to_tangent_aval())
        for at, each in enumerate(results)
    ]


def _transpose(cotangents: Sequence[Any], *leaves: Any, flat: Flat, known: Known) -> list[Any]:
    linear: Positions = tuple(at for at, each in enumerate(leaves) if ad.is_undefined_primal(each))
    seeds = [ad.instantiate_zeros(cotangents[at]) for at in flat.float_results]
    point = [
        jnp.zeros(a.aval.shape, a.aval.dtype) if ad.is_undefined_primal(a) else a for a in leaves
    ]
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

FRAMEWORK = Framework(
    lambda value: isinstance(value, jax.Array),
    lambda array: np.dtype(array.dtype),
    _is_known,
    lambda rows: jnp.stack([*map(jnp.asarray, rows)]),
    _run,
)
