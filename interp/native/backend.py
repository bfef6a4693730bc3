"""Run a function as native code.

A kernel is the machine code of a function, for one class of sizes (see `passes.size_classes`). An
entry is a built-in Python function that checks its arguments and calls a kernel. A kernel is
compiled in these stages:

  lowering    small and tangled sizes become constants, and short loops are unrolled
  gathers     updates of slices and shifted adds become loops that compute whole elements
  recomputing cheap elements are computed where they are read, and loops are fused again
  deferring   the outer products of a sequential loop are added up after it
  optimism    the sums of a gradient use plain products, unless those have given NaN
  powers      each power in a polynomial is computed from the one before
  blocking    matrix products are taken out of their loops, a tile at a time
  sinking     short loops move inside long ones
  interiors   a loop's edges are split from its middle
  joining     the pieces of a long array are made where they end up
  wavefronts  a table whose cells wait for their neighbours is filled along its diagonals
  ahead       costly functions move out of sequential loops, so that they can use lanes
  tuning      adds to one place are merged, and rows that are read often are copied
  schedule    each `for` gets lanes, threads, both or neither
  kernel      LLVM's assembly is written, by `statements`, `loops` and `tasks`
  pieces      LLVM turns that into object code, on several threads
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from chad.interp.blas_threads import ONE_THREAD
from chad.interp.failures import BUILT_IN_RAISES, Failure
from chad.interp.native import availability, runtime
from chad.interp.native.host import Compiled, Loaded, cached, this_host
from chad.interp.native.passes.size_classes import Classifier, SizeClass
from chad.interp.native.runtime import calls
from chad.interp.native.runtime.workers import MOST_THREADS
from chad.interp.reference import Reference
from chad.interp.sizes import given_sizes
from chad.interp.vector.plans import static_parameters
from chad.lang import ir, progress
from chad.lang.compiling import compiling
from chad.lang.errors import NOWHERE, Location
from chad.lang.ir.fingerprint import fingerprint

_KERNELS_KEPT = 64
_ENTRIES_KEPT = 64


class _Code(NamedTuple):
    """A loaded kernel, with what is needed to call it and to report its failures."""

    loaded: Loaded
    failures: list[Failure]
    threaded: bool
    uses_blas: bool


class Native:
    """A function that runs as native code. It compiles kernels and entries on demand."""

    def __init__(self, function: ir.Function, threads: int) -> None:
        self.function, self.threads = function, min(threads, MOST_THREADS)
        self.host, self._static = this_host(), static_parameters(function)
        scalars = [function.parameters[each] for each in self._static]
        self.classify = Classifier(function, {*function.sizes, *scalars})
        self._pinned = _pinned(function, self._static)
        self._text, self._locations, self._raises, _ = fingerprint(function, BUILT_IN_RAISES)
        self._code = lru_cache(_KERNELS_KEPT)(self._compile)
        self._entries: dict[Hashable, calls.Entry] = {}

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        leaves = list(map(_plain, self.function.parameters, arguments))
        results: list[Any] | None = self.entry(leaves)(*leaves)
        if results is None:  # a size overflowed; see `passes.wrapping`
            with compiling(NOWHERE):
                typed = map(
                    np.asarray, leaves, (each.dtype.numpy for each in self.function.parameters)
                )
                return Reference(self.function)(list(typed))
        return results

    def shortcut(self, given: Sequence[Any]) -> calls.Entry | None:
        """Return an entry that takes a caller's own values, or None if they need converting.

        The values must already have passed the checks of their types and sizes.
        """
        for parameter, value in zip(self.function.parameters, given, strict=True):
            plain = _plain(parameter, value)
            if not (plain is value or type(value) in (np.float64, np.int64, np.int32)):
                return None
        return self.entry(given)

    def entry(self, leaves: Sequence[Any], careful: bool = False) -> calls.Entry:
        """Return the entry for arguments like these. See Note [Guards]."""
        guards = [
            calls.guard(leaf, *_range(parameter, leaf, parameter in self._pinned))
            for parameter, leaf in zip(self.function.parameters, leaves, strict=True)
        ]
        key = (careful, *map(tuple, guards))
        if (found := self._entries.get(key)) is None:
            if len(self._entries) >= _ENTRIES_KEPT:
                self._entries.clear()
            found = self._entries[key] = self._new_entry(
                tuple(self._classes(leaves).items()), guards, careful
            )
        return found

    def notes(self, arguments: Sequence[Any]) -> list[tuple[Location, str]]:
        """Describe how each loop runs for these arguments, for `--explain`."""
        from chad.interp.native import kernel
        from chad.interp.native.passes import notes

        with compiling(NOWHERE):
            plan = kernel.schedule_function(self.function, self._classes(arguments), self.host)
            return notes.describe_loops(self.function, plan.function, plan.schedule, self.threads)

    def _classes(self, leaves: Sequence[Any]) -> dict[ir.Atom, SizeClass]:
        return self.classify(given_sizes(self.function, self._static, leaves))

    def _new_entry(
        self, classes: tuple[tuple[ir.Atom, SizeClass], ...], guards: list[list[int]], careful: bool
    ) -> calls.Entry:
        with runtime.COMPILING:
            code = self._code(classes, careful)
            addresses = runtime.SYMBOLS["chad.invoke"], code.loaded.addresses[calls.KERNEL]

        def on_failure(leaves: list[Any], number: int, *details: int) -> Any:
            if (failure := code.failures[number - 1]) == calls.FOUND_NAN:
                return self.entry(leaves, careful=True)(*leaves)
            if failure != calls.WRAPPED:
                raise failure.error(details)
            return None

        threads, count = self.threads if code.threaded else 1, len(self.function.body.results)
        enter = calls.entry(*addresses, threads, guards, count, on_failure)
        return _with_one_blas_thread(enter) if code.uses_blas else enter

    def _compile(self, classes: tuple[tuple[ir.Atom, SizeClass], ...], careful: bool) -> _Code:
        """Compile a kernel, or read it from the cache, and load it with its libraries."""
        host, places = self.host, {each: at for at, each in enumerate(self._locations)}

        def make() -> Compiled:
            from chad.interp.native import kernel, pieces  # code from the cache needs neither

            with compiling(NOWHERE):
                plan = kernel.schedule_function(self.function, dict(classes), host, careful)
                made = kernel.write_kernel(plan)
            failures = [
                (
                    places[each.location],
                    each.message,
                    each.template,
                    self._raises.index(each.raises),
                )
                for each in made.failures
            ]
            facts = (
                failures,
                sorted(made.libraries),
                bool(made.schedule.threaded or made.libraries),
            )
            needed = sorted({"core", *made.libraries} & runtime.LIBRARIES.keys(), reverse=True)
            beside = [partial(runtime.prepared, name) for name in needed]
            return facts, pieces.object_codes(made.module, plan.effort, self.threads, beside)

        description = f"{self._text} {[each for _, each in classes]} {careful}"
        with progress.stage("making machine code for"):
            (failures, libraries, threaded), code = cached(description, host, make)
            availability.require_native()
            for name in libraries:
                runtime.load(name)
        found = [
            Failure(self._locations[place], message, template, self._raises[kind])
            for place, message, template, kind in failures
        ]
        return _Code(
            Loaded(code, runtime.SYMBOLS, [calls.KERNEL]), found, threaded, "blas" in libraries
        )


def _with_one_blas_thread(enter: calls.Entry) -> calls.Entry:
    def held(*leaves: Any) -> Any:
        with ONE_THREAD:
            return enter(*leaves)

    return held


def _plain(parameter: ir.Var, value: Any) -> Any:
    """Convert an argument to a form that an entry accepts.

    That is a Python scalar, or a contiguous and aligned array whose dtype is the very object that
    NumPy uses for that type.
    """
    if not parameter.shape:
        return value if type(value) in (float, int, bool) else np.asarray(value).item()
    dtype, array = parameter.dtype.numpy, np.asarray(value)
    if not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy()
    return array if array.dtype is dtype else array.view(dtype)


def _pinned(function: ir.Function, static: Sequence[int]) -> set[ir.Var]:
    """Return the variables whose values decide the choice of kernel, or the check of a call."""
    body = function.body
    implied = [
        each for each in body.statements if isinstance(each.op, ir.Assert) and each.op.implied
    ]
    steps = implied + body.needed_for(read for each in implied for read in each.free)
    return ir.Block(tuple(steps)).free.union(function.parameters[each] for each in static)


def _range(parameter: ir.Var, leaf: Any, pinned: bool) -> tuple[int, int]:
    """Return the least and the greatest value that an entry accepts for an integer argument."""
    if parameter.shape or parameter.dtype.is_float:
        return 0, 0
    if pinned or parameter.dtype is ir.BOOL:
        return int(leaf), int(leaf)
    limits = np.iinfo(parameter.dtype.numpy)
    return limits.min, limits.max
