"""Many steps of Adam as one program, which keeps the best parameters as it goes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chad._calling.bound import Bound
from chad._calling.flat import Flat, Positions
from chad._fitting.adam import Adam, moved
from chad._fitting.objective import Objective
from chad.lang import ir
from chad.lang.errors import RunError
from chad.lang.ir import F64, I64, ONE, ZERO, Atom, Var
from chad.lang.ir.builder import Builder
from chad.lang.ir.regions import Steps
from chad.lang.ops.formulas import Term, call, where

_MOST_STEPS = 1024  # in one call
_CALL_SECONDS = 0.1  # Ctrl-C loses the steps of one call
_UNTIMED_STEPS = 32
_ROWS_DRAWN = 1 << 16
_SHORTEST_MEMORY = 10  # steps, of the mean by which minibatches are judged
_GOING, _CONVERGED, _NOT_FINITE = range(3)


class _Progress(NamedTuple):
    """The numbers that go from step to step, all in f64."""

    steps: Any
    outcome: Any
    score: Any  # the loss, or its running mean
    best_score: Any
    best_value: Any
    best_norm: Any


def _program(gradient: Flat, active: Positions, over: Positions) -> ir.Function:
    """Build a program that takes many steps of Adam in one call. `descend` shows its arguments."""
    leaves = gradient.function.parameters
    moving = [Var(leaves[at].dtype, leaves[at].shape) for _ in range(4) for at in active]
    starts = [*moving, *(Var(F64) for _ in _Progress._fields)]
    whole = [Var(leaves[at].dtype, (Var(I64), *leaves[at].shape[1:])) for at in over]
    rows, offset, count = Var(I64, (Var(I64),)), Var(I64), Var(I64)
    numbers = tolerance, memory, *settings = [Var(F64) for _ in range(6)]
    context = gradient.context([*leaves, *starts, *whole, rows, offset, count, *numbers])
    builder, size = context.builder, len(active)
    record = builder.zeros((ir.constant(_MOST_STEPS),), F64)
    loop = Steps(builder, None)
    _, taken, losses, *states = map(loop.carry, (ir.TRUE, ZERO, record, *starts))
    x, means, squares, best = (states[k * size : (k + 1) * size] for k in range(4))
    old = _Progress(*(Term(builder, each) for each in states[4 * size :]))
    with builder.inside(loop.scope):
        given: dict[Atom, Atom] = {leaves[at]: each for at, each in zip(active, x, strict=True)}
        for at, data in zip(over, whole, strict=True):
            start = Term(builder, offset) + Term(builder, taken) * Term(
                builder, leaves[at].shape[0]
            )
            given[leaves[at]] = _batch(
                builder, data, Term(builder, rows), start, leaves[at].shape[0]
            )
        loss, *slopes = gradient.replayed(context, given)
        value, norm = call("f64", Term(builder, loss)), _norm(builder, slopes)
        finite = call("abs", value) + norm < math.inf
        converged = call("less_equal", norm, Term(builder, tolerance))
        outcome = where(
            finite,
            where(converged, Term(builder, ir.constant(_CONVERGED, F64)), _GOING),
            _NOT_FINITE,
        )
        goes, steps = call("equal", outcome, _GOING), old.steps + 1
        share = call("max", 1 / steps, 1 / Term(builder, memory))
        score = share * value + (1 - share) * old.score
        better = call("logical_and", finite, call("logical_or", score < old.best_score, converged))
        kept = builder.branch(better.atom, lambda holds: x if holds else best)
        columns = zip(x, means, squares, slopes, strict=True)
        updated = [moved(context, each, steps.atom, settings, goes.atom) for each in columns]
        bests = [where(better, *pair) for pair in zip((score, value, norm), old[3:], strict=True)]
        following = builder.apply("add", taken, ONE)
        results = [
            builder.apply("logical_and", goes.atom, builder.apply("less", following, count)),
            following,
            builder.update(losses, [taken], [False], value.atom),
            *(each[k] for k in range(3) for each in updated),
            *kept,
            *(each.atom for each in (steps, outcome, score, *bests)),
        ]
    return builder.finish(loop.finish(results)[1:])


def _batch(builder: Builder, data: Atom, rows: Term, start: Term, size: Atom) -> Atom:
    return builder.array(
        (size,), lambda at: builder.index(data, [rows[start + Term(builder, at[0])].atom])
    )


def _norm(builder: Builder, slopes: Sequence[Atom]) -> Term:
    def squares(slope: Atom) -> Atom:
        def square(at: tuple[Atom, ...]) -> Atom:
            element = builder.cast(builder.index(slope, at), F64)
            return builder.apply("multiply", element, element)

        return builder.total(slope.shape, square)

    return call("sqrt", Term(builder, builder.fold("add", map(squares, slopes))))


class _Rows:
    """One shuffle of all the rows after another. A batch may span two."""

    def __init__(self, count: int, batch: int, seed: int) -> None:
        self._count, self.batch, self._random = count, batch, np.random.default_rng(seed)
        self._room = max(2 * count, _ROWS_DRAWN) if batch else 0
        self._spare = self.drawn = np.zeros(0, np.int64)
        self.offset = 0

    def batches_left(self) -> int:
        if not self.batch:
            return _MOST_STEPS
        if len(self.drawn) - self.offset < self.batch:
            parts = [self.drawn[self.offset :], self._spare]
            lacking = self._room - sum(map(len, parts))
            shuffles = np.tile(np.arange(self._count), (max(-(-lacking // self._count), 0), 1))
            stream = np.concatenate([*parts, self._random.permuted(shuffles, axis=1).ravel()])
            self.drawn, self._spare, self.offset = stream[: self._room], stream[self._room :], 0
        return (len(self.drawn) - self.offset) // self.batch


def _compiled(objective: Objective, sample: Bound) -> Callable[..., Any]:
    active, over = objective.active, objective.over
    gradient = sample.flat.with_gradient(active)
    program = gradient.derived("adam", over, lambda: _program(gradient, active, over))
    return program.compiled(objective.backend)


def descend(objective: Objective, adam: Adam, steps: int, seed: int) -> None:
    """Run Adam. However the run ends, `objective` has been told of the best parameters."""
    sample, over, size = objective.sample, bool(objective.batch), len(objective.active)
    x, whole = objective.start, [objective.data[at] for at in objective.over]
    leaves = [
        sample.leaves[at] if at in objective.over else it for at, it in enumerate(objective.data)
    ]
    # Processes that run one program must cut it into the same calls, which clocks would not.
    timed = not any(
        getattr(each, "sharding", None) and not each.sharding.is_fully_addressable
        for each in leaves + whole
    )
    rows = _Rows(objective.rows, objective.batch, seed)
    zeros = [np.zeros(each.shape, each.dtype) for each in x]
    arrays, progress = [*x, *zeros, *zeros, *x], _Progress(0.0, 0.0, 0.0, math.inf, 0.0, 0.0)
    memory = max(objective.rows / objective.batch, _SHORTEST_MEMORY) if over else 1
    # No gradient of a batch says that the whole has converged.
    tolerance = -1.0 if over else float(objective.tolerance or 0)
    wanted, count = steps + (not over), 1  # the last pass only tries the last parameters
    try:
        while progress.steps < wanted and progress.outcome == _GOING:
            count = min(count, wanted - int(progress.steps), rows.batches_left(), _MOST_STEPS)
            if objective.is_rebound:
                chosen = rows.drawn[rows.offset : rows.offset + rows.batch] if over else None
                sample, count = objective.bound_at(arrays[:size], chosen), 1
                leaves = sample.leaves
            run, began = _compiled(objective, sample), time.perf_counter()
            try:
                taken, losses, *found = run(
                    *leaves,
                    *arrays,
                    *progress,
                    *whole,
                    rows.drawn,
                    rows.offset,
                    count,
                    tolerance,
                    float(memory),
                    *adam._settings,
                )
            except RunError:
                if count == 1:
                    raise
                count //= 2  # so as to keep the steps before the one that fails
                continue
            growth = min(4, _CALL_SECONDS / (time.perf_counter() - began))
            count = math.ceil(count * growth) if timed else _UNTIMED_STEPS
            arrays, progress = found[: 4 * size], _Progress(*map(float, found[4 * size :]))
            if not over and progress.outcome != _NOT_FINITE:
                # The first call takes one step, so the default comes from the starting point.
                tolerance = float(objective.settle_tolerance(*progress[-2:]))
                if progress.best_norm <= tolerance:
                    progress = progress._replace(outcome=_CONVERGED)
            rows.offset += int(taken) * rows.batch
            objective.steps = int(progress.steps) - (not over or progress.outcome != _GOING)
            objective.record(np.asarray(losses)[: int(taken)])
    finally:
        if over:  # the losses of batches can only suggest
            objective.candidates = [arrays[3 * size :], arrays[:size]]
        elif progress.best_score < math.inf:
            objective.offer(arrays[3 * size :], progress.best_value, progress.best_norm)
            if not progress.best_norm:  # its squares may only have been too small for a float
                objective.candidates = [arrays[3 * size :]]
    if progress.outcome == _NOT_FINITE:
        objective.not_finite(arrays[:size], rows.drawn[rows.offset - rows.batch : rows.offset])
