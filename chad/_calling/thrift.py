"""Choose how much memory a gradient saves in a call, and hold the program for each choice.

Note [Budgets]
A gradient is first made to save all that it needs, which is the quickest. If that would take more
memory than the budget allows, the call climbs a ladder of programs that save less and compute more
(`THRIFTS`), each made when it is first needed. The sizes of the arguments usually tell which rung
fits. If they do not, the program stops before it makes a tape that is too large, and the call
starts again on the next rung. So it does if memory runs out.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

from chad._autodiff.checkpoint import THRIFTS
from chad._calling import pipeline, stored
from chad._calling.footprint import Bytes, Footprint
from chad._calling.pipeline import Backend, Recipe
from chad._calling.results import Assembler, assembler
from chad.interp.automatic import Automatic
from chad.lang import ir, limits
from chad.lang.compiling import compiling

_SHARE = 4  # the budget is one part in so many of the memory
# Beyond this, fresh pages and slow memory cost about as much as running a cheap step again.
_CHEAP_TAPES = 256 << 20
_QUICK_TAPES = 64 << 20  # beyond a processor's cache, native arithmetic is quicker than reading
_NEGLIGIBLE = 16 << 20  # bytes, which are not worth asking the system about
_GAIN = 0.7  # a slower rung must need at most this share of the memory
_RUNNERS_KEPT = 16
_SIZES_KEPT = 256


def budget(backend: str = "", situation: Any = None) -> Bytes:
    """Return the bytes that a call may take, on the host or in a `Situation` of JAX's devices."""
    if situation and situation.device.platform != "cpu":
        memory = (situation.device.memory_stats() or {}).get("bytes_limit") or limits.memory_bytes()
        most = memory * (situation.count if situation.split else 1) // _SHARE
        return Bytes(most, most, most)
    most = limits.memory_bytes() // _SHARE
    quick = _QUICK_TAPES if backend == "native" else _CHEAP_TAPES
    return Bytes(min(most, quick), min(most, _CHEAP_TAPES), most)


def is_affordable(needed: Bytes) -> bool:
    """Tell whether this much is within the host's budget."""
    return needed.all < _NEGLIGIBLE or needed.is_within(budget())


class Rung:
    """One simplified program, and the back ends that have run it."""

    def __init__(self, recipe: Recipe, real: ir.DType, height: int) -> None:
        self._options, self._runners = recipe.options, dict[Hashable, Backend]()
        self.program, self.height = stored.program(recipe, real), height

    @cached_property
    def footprint(self) -> Footprint:
        with compiling(self.program.location):
            return Footprint(self.program.function)

    @property
    def may_stop(self) -> bool:
        """Whether it may raise `OverBudgetError`."""
        is_top = self.height == len(THRIFTS) - 1
        return self.program.has_tapes and not (is_top or self.footprint.is_known)

    def runner(self, backend: str, leaves: Sequence[Any]) -> Backend:
        situation = pipeline.situation_of(backend, leaves, self._options)
        if (found := self._runners.get((backend, situation))) is None:
            if len(self._runners) >= _RUNNERS_KEPT:
                self._runners.clear()
            function = self.program.function
            if self.may_stop:
                most = budget(backend, situation)
                most = Bytes(most.all, most.all, most.all) if self.height else most
                function = self.footprint.checked(most)
            found = pipeline.runner(function, backend, self._options.threads, situation)
            self._runners[backend, situation] = found
        return found

    @cached_property
    def automatic(self) -> Automatic:
        return Automatic(self.program.function, self._options.patience)


class Ladder(Rung):
    """The quickest program of a function, for one meaning of `real`, and the rungs above it."""

    def __init__(self, recipes: Callable[[int], Recipe], real: ir.DType) -> None:
        super().__init__(recipes(0), real, 0)
        self._recipes, self._real, self._rungs = recipes, real, dict[int, Rung]()
        self._floors: dict[Hashable, int] = {}  # by sizes: the lowest rung that has not failed

    def _rung(self, height: int) -> Rung:
        if height and height not in self._rungs:
            self._rungs[height] = Rung(self._recipes(height), self._real, height)
        return self._rungs.get(height, self)

    @cached_property
    def assemble(self) -> Assembler:
        return assembler(self.program.result)

    def rung_for(self, leaves: Sequence[Any], backend: str, situation: Any = None) -> Rung:
        """Return the lowest rung that fits the budget, or else the one that comes nearest."""
        if not self.program.has_tapes:
            return self
        best = self._rung(self._floors.get(self.footprint.sizes(leaves), 0))
        needed = best.footprint.of(leaves)
        if needed.all < _NEGLIGIBLE:
            return best
        situation = situation or pipeline.situation_of(backend, leaves, self._options)
        allowed = budget(backend, situation)
        for height in range(best.height + 1, len(THRIFTS)):
            if needed.all <= allowed.all and (height > 1 or needed.is_within(allowed)):
                break
            if (less := self._rung(height).footprint.of(leaves)).all < _GAIN * needed.all:
                best, needed = self._rung(height), less
        return best

    def climbs(self, failed: Rung, leaves: Sequence[Any]) -> bool:
        """Rule out a rung that had too little memory. Tell whether a higher one may do better."""
        if not self.program.has_tapes:
            return False
        needed = failed.footprint.of(leaves).all
        for height in range(failed.height + 1, len(THRIFTS)):
            if failed.may_stop or self._rung(height).footprint.of(leaves).all < _GAIN * needed:
                self.start_at(height, self.footprint.sizes(leaves))
                return True
        return False

    def start_at(self, height: int, sizes: Hashable) -> None:
        if len(self._floors) >= _SIZES_KEPT:
            self._floors.clear()
        self._floors[sizes] = height
