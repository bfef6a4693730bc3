"""Run the vectoriser's graph as one `jit` function.

JAX's global settings are left alone: 64-bit types are switched on around each call.

Note [Staying on the device]
A call that is given JAX arrays leaves its results on the device. It waits for them only if the
program has a check that can fail. The test for NaN of Note [Optimism] in `vector.graph` would make
it wait in every case. So here the careful graph runs in place of the quick one if it costs about
the same. Otherwise it runs after the quick one, under a condition that the device tests.

Both ways take longer to compile or to run. So on a CPU, where the device is the host, a call with
much work does wait for the test.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from chad.interp.jax import devices
from chad.interp.jax.convolutions import MOST_WINDOWS
from chad.interp.jax.interrupts import interruptibly
from chad.interp.jax.passes.driver import for_xla
from chad.interp.jax.tracing import Setting, Tracer
from chad.interp.jax.tuning import elements_computed, options_for
from chad.interp.jax.workspace import Workspace, worth_keeping
from chad.interp.numpy.kernels import VIEWS
from chad.interp.vector.graph import NotANumber, Region, walk
from chad.interp.vector.plans import Executable, Graphs, Target

_LARGEST_PACKED = 1 << 14  # the most elements of a packed result; see `_NumpyCall`
_TOLERATED_COST = 1.5  # the careful graph "costs about the same" up to this ratio
_LARGE_WORK = 1 << 19  # in elements computed; beside these, waiting for a CPU costs nothing

Traced = Callable[..., tuple[Any, list[Any]]]


@dataclass(frozen=True)
class Situation:
    """The facts about a call's devices and settings that a plan depends on, beside the shapes."""

    device: Any
    count: int = 1  # the number of devices
    split: frozenset[int] = frozenset()  # the lengths of the axes that are split over devices
    stays: bool = False  # see Note [Staying on the device]
    tf32: bool = False

    @classmethod
    def of(cls, leaves: Sequence[Any], tf32: bool = False) -> Situation:
        """Find the situation of a call with these arguments."""
        homes = [each.sharding.device_set for each in leaves if hasattr(each, "sharding")]
        found = max(homes, key=len, default=jax.local_devices()[:1])
        device = min(found, key=lambda each: (each.process_index != jax.process_index(), each.id))
        return cls(device, len(found), devices.split_lengths(leaves), bool(homes), tf32)

    @property
    def on_cpu(self) -> bool:
        return bool(self.device.platform == "cpu")

    def tracer(self, graphs: Graphs, careful: bool, tuned: bool = False) -> Tracer:
        setting = Setting(self.on_cpu, tuned, self.tf32, bool(self.split))
        return Tracer(graphs(careful), careful, setting)


@functools.lru_cache(64)
def target(situation: Situation) -> Target:
    """Return the `Target` that makes a `Planner` run its graphs with JAX in this situation."""
    budget = devices.budget(situation.device, situation.count)
    prepare, rewrite = partial(_prepare, situation), partial(for_xla, situation.on_cpu)
    return Target(prepare, False, budget, situation.split, rewrite, MOST_WINDOWS * situation.on_cpu)


def exact(graphs: Graphs, situation: Situation, tuned: bool = False) -> tuple[Traced, Tracer]:
    """Return a function to trace that never needs a second call because of a NaN.

    Also return the tracer that can interpret its status. See Note [Staying on the device].
    """
    quick = situation.tracer(graphs, False, tuned)
    if not quick.checks:
        return quick, quick
    careful = situation.tracer(graphs, True, tuned)
    costs = (_cost, _multiplications)
    if all(cost(careful.region) <= _TOLERATED_COST * cost(quick.region) for cost in costs):
        return careful, careful

    def either(arguments: Sequence[Any]) -> tuple[Any, list[Any]]:
        status, results = quick(arguments)
        fine = careful.no_failure()
        return jax.lax.cond(status.any(), lambda: careful(arguments), lambda: (fine, results))  # type: ignore[no-any-return]

    return either, careful


def _cost(region: Region) -> int:
    """Estimate a graph's cost as the size of its largest array.

    XLA fuses elementwise operations, so their number matters little.
    """
    return max((node.size for node in walk(region) if node.op not in VIEWS), default=0)


def _multiplications(region: Region) -> int:
    """Count the multiplications in a graph's matrix products."""
    total = 0
    for node in (each for each in walk(region) if each.op == "contract"):
        (a, b), (left, right, _) = node.arguments, node.attributes
        total += math.prod(dict(zip(left + right, a.shape + b.shape, strict=True)).values())
    return total


def _prepare(situation: Situation, graphs: Graphs, careful: bool) -> Executable:
    """Make the executable for the quick or the careful graph."""
    tracer = situation.tracer(graphs, careful, tuned=situation.on_cpu)
    region, alone = tracer.region, situation.on_cpu and situation.count == 1
    kept = worth_keeping(region, tracer.stored) if alone else {}
    is_large = situation.on_cpu and (bool(kept) or elements_computed(region) >= _LARGE_WORK)
    checks_only_nan = all(isinstance(each, NotANumber) for each in tracer.checks)
    run: Callable[..., list[Any]]
    if situation.stays and checks_only_nan and not (alone and is_large):
        traced, _ = exact(graphs, situation, tuned=is_large)
        # Only a function without options can be called while JAX traces another.
        if situation.on_cpu and (is_large or tracer.has_ties):
            run = partial(_untraced, _call, _jit(region, lambda given: traced(given)[1]))
        else:
            run = partial(_call, jax.jit(lambda given: traced(given)[1]))
    else:
        jit: Callable[..., Any] = partial(_jit, region) if situation.on_cpu else jax.jit
        jit = partial(Workspace, kept, jit) if kept else jit
        if situation.stays:
            run = partial(_untraced, _call_checked, tracer, jit(tracer))
        else:
            run = partial(_untraced, _NumpyCall(tracer, jit))
        if tracer.long and situation.count == 1:
            return lambda arguments: interruptibly(partial(run, arguments))
    return partial(_on_many_devices, run) if situation.count > 1 else run


def _jit(region: Region, function: Callable[..., Any], **options: Any) -> Any:
    """Compile the function of a graph for a CPU."""
    return jax.jit(function, compiler_options=options_for(region), **options)


def _untraced(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on real arrays, even if JAX is in the middle of tracing something else."""
    with jax.core.eval_context():
        return function(*arguments)


def _call(compiled: Callable[..., Any], arguments: Sequence[Any], *flag: Any) -> Any:
    if jax.enable_x64.value:
        return compiled(arguments, *flag)
    with jax.enable_x64(True):
        return compiled(arguments, *flag)


def _call_checked(tracer: Tracer, compiled: Traced, arguments: Sequence[Any], *flag: Any) -> Any:
    """Call a compiled graph, wait for its status, and raise if a check failed."""
    status, results = _call(compiled, arguments, *flag)
    if np.asarray(jax.block_until_ready(status)).any():  # waiting raises if memory ran out
        raise tracer.stop(status)
    return results


def _on_many_devices(run: Executable, arguments: Sequence[Any]) -> list[Any]:
    """Run on sharded arguments, and let XLA decide how the values in between are sharded."""
    mesh = devices.explicit_mesh(arguments)
    arguments = [getattr(each, "padded", each) for each in arguments]
    if mesh is None:
        return run(arguments)
    with jax.enable_x64(True):
        with jax.set_mesh(free := devices.automatic(mesh)):
            results = run([devices.on_mesh(each, free) for each in arguments])
        return [devices.on_mesh(each, mesh) for each in results]


class _NumpyCall:
    """Calls a compiled graph, and fetches its results as NumPy arrays.

    Each fetch costs microseconds, whatever its size. So the small results of one float type are
    packed into one array, after a flag that says whether a check failed.
    """

    def __init__(self, tracer: Tracer, jit: Callable[..., Any]) -> None:
        self._tracer, self._compiled, results = tracer, jit(self._trace), tracer.region.results
        self._type = (
            np.float32 if any(each.dtype.numpy == np.float32 for each in results) else np.float64
        )
        self._places: list[tuple[slice | None, tuple[int, ...]]] = []
        self._size = 1
        for node in results:
            packed = node.dtype.numpy == self._type and node.size <= _LARGEST_PACKED
            self._places.append(
                (slice(self._size, self._size + node.size) if packed else None, node.shape)
            )
            self._size += node.size * packed
        self._large = _cost(tracer.region) > _LARGEST_PACKED
        self._separate = [k for k, (place, _) in enumerate(self._places) if not place]

    def __call__(self, arguments: Sequence[Any], *flag: Any) -> list[Any]:
        packed, *others = _call(self._compiled, arguments, *flag)
        # JAX computes on another thread, so the work before the first fetch costs no time.
        fetched = np.empty(self._size, self._type)
        results = [place and fetched[place].reshape(shape) for place, shape in self._places]
        if self._large:  # fetching from a call that ran out of memory would wait for ever
            packed.block_until_ready()
        fetched[...] = np.asarray(packed)
        if fetched[0]:
            raise self._tracer.stop(others[-1:] and others[-1])
        for position, array in zip(self._separate, others, strict=False):
            results[position] = np.asarray(array).copy()  # `np.array` is ten times slower
        return results

    def _trace(self, arguments: Sequence[Any], *flag: Any, **lent: Any) -> list[Any]:
        status, results = self._tracer(arguments, *flag, **lent)
        small, large = [jnp.reshape(status.any(), 1).astype(self._type)], []
        for result, (place, _) in zip(results, self._places, strict=True):
            if place:
                small.append(jnp.ravel(result))
            else:
                large.append(result)
        return [jnp.concatenate(small), *large, *[status] * self._tracer.detailed]
