"""Many steps of Adam as one program, which keeps the best parameters as it goes."""

from __future__ import annotations

import math
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from chad._calling.bound import Bound
from chad._calling.flat import Flat, Positions
from chad._fitting.adam import Adam, moved
from chad._fitting.batches import MOST_STEPS, Dealer, Rows
from chad._fitting.evaluation import Evaluation
from chad._fitting.objective import NotFiniteError, Objective
from chad._fitting.programs import joined
from chad._fitting.search import NEAR_MINIMUM, Search
from chad.lang import ir
from chad.lang.errors import InputError, RunError
from chad.lang.ir import F64, I64, ONE, ZERO, Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term, call, where

_CALL_SECONDS = 0.1  # Ctrl-C loses the steps of one call
_UNTIMED_STEPS = 32
_SHORTEST_MEMORY = 10  # steps, of the mean by which minibatches are judged
_SMALL_GRADIENT = 1e-6  # by default, Adam first looks for a minimum at this norm
_NEAR = 1e-5  # of the way from the start
_GOING, _CONVERGED, _NOT_FINITE = range(3)


class _Progress(NamedTuple):
    """The numbers that go from step to step, all in f64."""

    steps: Any  # also those of the runs that this one resumes
    outcome: Any
    score: Any  # the loss, or its running mean
    best_score: Any
    best_value: Any
    best_norm: Any


def _program(
    gradient: Flat, active: Positions, over: Positions, is_bounded: bool, is_dealt: bool
) -> ir.Function:
    """Build a program that takes many steps of Adam in one call. `Descent` shows its arguments.

    If `is_dealt`, it gets the batches that `Dealer` makes in place of all the rows.
    """
    leaves = gradient.function.parameters
    moving = [Var(leaves[at].dtype, leaves[at].shape) for _ in range(4) for at in active]
    starts = [*moving, *(Var(F64) for _ in _Progress._fields)]
    whole = [
        Var(each.dtype, (*each.shape[:is_dealt], Var(I64), *each.shape[1:]))
        for each in (leaves[at] for at in over)
    ]
    bounds = [
        Var(leaves[at].dtype, leaves[at].shape) for at in active for _ in range(2 * is_bounded)
    ]
    rows, offset, count = Var(I64, (Var(I64),)), Var(I64), Var(I64)
    numbers = tolerance, memory, last, *settings = [Var(F64) for _ in range(7)]
    context = gradient.context([*leaves, *starts, *whole, *bounds, rows, offset, count, *numbers])
    builder, size = context.builder, len(active)
    record = builder.zeros((ir.constant(MOST_STEPS),), F64)
    loop = Steps(builder, None)
    _, taken, losses, *states = map(loop.carry, (ir.TRUE, ZERO, record, *starts))
    x, means, squares, best = (states[k * size : (k + 1) * size] for k in range(4))
    old = _Progress(*(Term(builder, each) for each in states[4 * size :]))
    with builder.inside(loop.scope):
        given: dict[Atom, Atom] = {leaves[at]: each for at, each in zip(active, x, strict=True)}
        for at, data in zip(over, whole, strict=True):
            numbering = [Term(builder, each) for each in (offset, taken, rows)]
            given[leaves[at]] = _batch(data, leaves[at].shape[0], is_dealt, *numbering)
        loss, *slopes = gradient.replayed(context, given)
        limits = [bounds[2 * k : 2 * k + 2] for k in range(size)]
        if is_bounded:
            slopes = [_unblocked(builder, *each) for each in zip(x, slopes, limits, strict=True)]
        value, norm = call("f64", Term(builder, loss)), _norm(builder, slopes)
        finite = call("abs", value) + norm < math.inf
        converged = call("less_equal", norm, Term(builder, tolerance))
        outcome = where(
            finite,
            where(converged, Term(builder, ir.constant(_CONVERGED, F64)), _GOING),
            _NOT_FINITE,
        )
        goes = call("logical_and", call("equal", outcome, _GOING), old.steps < Term(builder, last))
        steps = old.steps + 1
        share = call("max", 1 / steps, 1 / Term(builder, memory))
        score = share * value + (1 - share) * old.score
        better = call("logical_and", finite, call("logical_or", score < old.best_score, converged))
        kept = builder.branch(better.atom, lambda holds: x if holds else best)
        columns = zip(x, means, squares, slopes, strict=True)
        updated = [
            moved(context, each, steps.atom, settings, goes.atom, limit)
            for each, limit in zip(columns, limits, strict=True)
        ]
        bests = [where(better, *pair) for pair in zip((score, value, norm), old[3:], strict=True)]
        following = builder.apply("add", taken, ONE)
        results = [
            builder.apply("logical_and", goes.atom, builder.apply("less", following, count)),
            following,
            builder.update(losses, [taken], [False], value.atom),
            *(each[k] for k in range(3) for each in updated),
            *kept,
            *(each.atom for each in (where(goes, steps, old.steps), outcome, score, *bests)),
        ]
    return builder.finish(loop.finish(results)[1:])


def _batch(data: Atom, size: Atom, is_dealt: bool, offset: Term, step: Term, rows: Term) -> Atom:
    builder = step.builder

    def row(at: tuple[Atom, ...]) -> Atom:
        if is_dealt:
            return builder.index(data, [at[0], (offset + step).atom])
        place = offset + step * Term(builder, size) + Term(builder, at[0])
        return builder.index(data, [rows[place].atom])

    return builder.array((size,), row)


def _unblocked(builder: Builder, x: Atom, slope: Atom, bounds: Sequence[Atom]) -> Atom:
    """Emit a gradient without the parts that point through a bound."""

    def element(at: tuple[Atom, ...]) -> Atom:
        own, part, lower, upper = (Term(builder, builder.index(a, at)) for a in (x, slope, *bounds))
        return where(call("equal", own, where(part > 0, lower, upper)), 0, part).atom

    return builder.array(x.shape, element)


def _norm(builder: Builder, slopes: Sequence[Atom]) -> Term:
    def squares(slope: Atom) -> Atom:
        def square(at: tuple[Atom, ...]) -> Atom:
            element = builder.cast(builder.index(slope, at), F64)
            return builder.apply("multiply", element, element)

        return builder.total(slope.shape, square)

    return call("sqrt", Term(builder, builder.fold("add", map(squares, slopes))))


def _compiled(objective: Objective, sample: Bound, is_dealt: bool) -> Callable[..., Any]:
    options = objective.active, objective.over, objective.is_bounded, is_dealt
    gradient = objective.loss_of(sample).with_gradient(objective.active)
    program = gradient.derived("adam", options, lambda it: _program(it, *options))
    return program.compiled(objective.backend)


def _checksum(point: Sequence[Any]) -> int:
    return zlib.crc32(joined(point).astype("<f8").tobytes())


class Descent:
    """One run of Adam. `saved` is the `state` of the run that it resumes, if there is one.

    If that has a checksum, it is used only when this run starts from that one's best parameters.
    """

    def __init__(
        self, objective: Objective, lr: float | None, seed: int, saved: dict[str, Any] | None
    ) -> None:
        self._objective, self._size = objective, len(objective.active)
        self._evaluate = Evaluation(objective).with_gradient
        self._search = Search(objective, 0, self._evaluate)
        self._rows = Rows(objective.rows, objective.batch, seed)
        self._candidates: list[Sequence[Any]] = []  # points whose loss is still to be found
        self.verdict = ""
        x, zeros = objective.start, [np.zeros(each.shape, each.dtype) for each in objective.start]
        # The parameters, their two moments, and the best parameters
        self._arrays = [*x, *zeros, *zeros, *x]
        self._progress = _Progress(0.0, _GOING, 0.0, math.inf, 0.0, 0.0)
        if saved and np.array_equal(saved.get("checksum", own := _checksum(x)), own):
            earlier = self._resume(saved)
            lr = earlier if lr is None else lr
        self._adam = Adam() if lr is None else Adam(lr)

    def _resume(self, saved: dict[str, Any]) -> float:
        objective = self._objective
        try:
            steps, lr, score = (float(saved[key]) for key in ("steps", "lr", "score"))
            last, mean, square = vectors = [
                np.array(saved[key], float) for key in ("last", "mean", "square")
            ]
            if any(each.shape != (objective.size,) for each in vectors) or not 0 <= steps < 2**53:
                raise ValueError
        except (KeyError, OverflowError, TypeError, ValueError):
            problem = "the saved state of Adam is damaged, or is for other parameters"
            raise InputError(problem, objective.whole.location) from None
        vectors = [np.clip(last, objective.lower, objective.upper), mean, square]
        self._arrays[: 3 * self._size] = [a for each in vectors for a in objective.point(each)]
        self._progress = self._progress._replace(steps=float(int(steps)), score=score)
        self._rows.skip(int(steps))
        self._candidates.append(objective.start)
        return lr

    def state(self) -> dict[str, Any] | None:
        """Give what another run needs to go on from the last step, which may not be the best."""
        size, progress = self._size, self._progress
        if progress.outcome == _NOT_FINITE:
            return None
        last, mean, square = (joined(self._arrays[k * size : (k + 1) * size]) for k in range(3))
        numbers = {"steps": int(progress.steps), "lr": self._adam.lr, "score": progress.score}
        numbers["checksum"] = _checksum(self._objective.best)
        return {**numbers, "last": last, "mean": mean, "square": square}

    def run(self, steps: int) -> None:
        """However the run ends, the objective has been told of the best parameters."""
        objective, size = self._objective, self._size
        try:
            self._take(steps)
        finally:
            arrays, progress = self._arrays, self._progress
            if objective.batch:  # the losses of batches can only suggest
                self._candidates += [arrays[3 * size :], arrays[:size]]
            elif progress.best_score < math.inf:
                objective.keep(arrays[3 * size :], progress.best_value, progress.best_norm)
                if not progress.best_norm:  # its squares may only have been too small for a float
                    self._candidates.append(arrays[3 * size :])
            for each in self._candidates if len(objective.curve.points()) or not steps else ():
                with suppress(NotFiniteError, RunError, KeyboardInterrupt):
                    if not (point := self._evaluate(joined(each))).value > objective.value:
                        objective.keep(each, point.value, point.norm)
        if progress.outcome == _NOT_FINITE:
            rows = self._rows
            objective.not_finite(arrays[:size], rows.drawn[rows.offset - rows.batch : rows.offset])
        self.verdict = self.verdict or self._judged(objective.best)

    def _judged(self, leaves: Sequence[Any]) -> str:
        if self._objective.tolerance is not None:
            return ""
        with np.errstate(all="ignore"):
            point = self._search.tried(joined(leaves))
            return NEAR_MINIMUM if point and self._search.is_near(point, _NEAR) else ""

    def _take(self, steps: int) -> None:
        objective, size, rows = self._objective, self._size, self._rows
        sample, over = objective.sample, bool(objective.batch)
        whole = [objective.data[at] for at in objective.over]
        leaves = [
            sample.leaves[at] if at in objective.over else each
            for at, each in enumerate(objective.data)
        ]
        sides = map(objective.point, (objective.lower, objective.upper) * objective.is_bounded)
        bounds = [each for pair in zip(*sides, strict=True) for each in pair]
        # Processes that run one program must cut it into the same calls, which clocks would not.
        timed = not any(
            getattr(each, "sharding", None) and not each.sharding.is_fully_addressable
            for each in leaves + whole
        )
        memory = max(objective.rows / objective.batch, _SHORTEST_MEMORY) if over else 1
        tolerance = _SMALL_GRADIENT if objective.tolerance is None else float(objective.tolerance)
        tolerance = -1.0 if over else tolerance  # no batch says that the whole has converged
        dealer = Dealer.of(objective, rows, steps)
        first, count = self._progress.steps, 1
        left = steps + (not over)  # the last pass only tries the last parameters
        while left and self._progress.outcome == _GOING:
            count = min(count, left, rows.batches_left(), MOST_STEPS)
            if objective.is_rebound:
                chosen = rows.drawn[rows.offset : rows.offset + rows.batch] if over else None
                point = [*map(np.asarray, self._arrays[:size])]
                sample, count = objective.bound_at(point, chosen), 1
                leaves = objective.spread(sample)
            drawn, offset = rows.drawn, rows.offset
            if dealer:
                whole, offset, most = dealer.next_batches()
                drawn, count = drawn[:0], min(count, most)
            run, began = _compiled(objective, sample, bool(dealer)), time.perf_counter()
            arrays = [*leaves, *self._arrays, *map(float, self._progress), *whole, *bounds]
            numbers = tolerance, float(memory), first + steps, *self._adam._settings
            try:
                taken, losses, *found = run(*arrays, drawn, offset, count, *numbers)
            except RunError:
                if count == 1:
                    raise
                count //= 2  # so as to keep the steps before the one that fails
                continue
            growth = min(4, _CALL_SECONDS / (time.perf_counter() - began))
            count = math.ceil(count * growth) if timed else _UNTIMED_STEPS
            progress = _Progress(*map(float, found[4 * size :]))
            self._arrays, self._progress = found[: 4 * size], progress
            rows.offset += int(taken) * rows.batch
            objective.steps = int(progress.steps - first)
            left, losses = left - int(taken), np.asarray(losses)[: int(taken)]
            if progress.outcome == _CONVERGED and objective.tolerance is None:
                self.verdict = self._judged(self._arrays[:size])
                if not self.verdict and objective.steps < steps:  # the loss is on a small scale
                    tolerance = progress.best_norm / 100 or -1.0
                    self._progress = progress._replace(outcome=_GOING)
                    left, losses = left + 1, losses[:-1]  # the last pass is made again
            if len(losses):
                objective.record(losses)
