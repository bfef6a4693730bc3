"""Draw the minibatches of a fit, and deal them out to the devices if its data is sharded."""

from __future__ import annotations

from typing import Any

import numpy as np

from chad._calling.pipeline import placed
from chad._fitting.objective import Objective

MOST_STEPS = 1024  # in one call
_ROWS_DRAWN = 1 << 16
_DEALT_BYTES = 64 << 20  # at one time


class Rows:
    """One shuffle of all the rows after another. A batch may span two."""

    def __init__(self, count: int, batch: int, seed: int) -> None:
        self._count, self.batch, self._random = count, batch, np.random.default_rng(seed)
        self._room = max(2 * count, _ROWS_DRAWN) if batch else 0
        self._spare = self.drawn = np.zeros(0, np.int64)
        self.offset = 0

    def batches_left(self) -> int:
        if not self.batch:
            return MOST_STEPS
        if len(self.drawn) - self.offset < self.batch:
            parts = [self.drawn[self.offset :], self._spare]
            lacking = self._room - sum(map(len, parts))
            shuffles = np.tile(np.arange(self._count), (max(-(-lacking // self._count), 0), 1))
            stream = np.concatenate([*parts, self._random.permuted(shuffles, axis=1).ravel()])
            self.drawn, self._spare, self.offset = stream[: self._room], stream[self._room :], 0
        return (len(self.drawn) - self.offset) // self.batch

    def skip(self, batches: int) -> None:
        while batches and self.batch:
            taken = min(batches, self.batches_left())
            self.offset, batches = self.offset + taken * self.batch, batches - taken


class Dealer:
    """Gathers the next batches on the host, and gives each device its share of every one.

    A device that gathered from sharded rows would need those of all the others. The batches are
    the same as without sharding. Each array has an axis of steps after its axis of rows.
    """

    def __init__(self, objective: Objective, rows: Rows, steps: int) -> None:
        self._objective, self._rows = objective, rows
        self._sources = [np.asarray(objective.whole.leaves[at]) for at in objective.over]
        batch_bytes = rows.batch * sum(each[0].nbytes for each in self._sources)
        self._room = max(min(_DEALT_BYTES // max(batch_bytes, 1), steps, MOST_STEPS), 1)
        self._dealt: list[Any] = []
        self._drawn, self._first, self._count = rows.drawn, 0, 0  # which batches those are

    @classmethod
    def of(cls, objective: Objective, rows: Rows, steps: int) -> Dealer | None:
        """Return a dealer if the rows are split over devices, and this process can see them all."""
        if objective.backend != "jax":
            return None
        from chad.interp.jax.devices import is_split

        leaves = [objective.whole.leaves[at] for at in objective.over]
        is_at_hand = all(getattr(each, "is_fully_addressable", True) for each in leaves)
        is_sharded = any(is_split(objective.data[at]) for at in objective.over)
        return cls(objective, rows, steps) if is_sharded and is_at_hand else None

    def next_batches(self) -> tuple[list[Any], int, int]:
        """Return the arrays, the step in them that is next, and how many are left from there."""
        objective, rows = self._objective, self._rows
        used = (rows.offset - self._first) // rows.batch
        if rows.drawn is not self._drawn or used >= self._count:
            self._count, used = min(self._room, rows.batches_left()), 0
            self._drawn, self._first = rows.drawn, rows.offset
            chosen = rows.drawn[rows.offset :][: self._count * rows.batch]
            table = np.resize(chosen, (self._room, rows.batch)).T  # of one shape, to compile once
            arrays = [each[table] for each in self._sources]
            # The data comes along, since its devices are the ones to use.
            options = objective.whole.flat.recipe.options
            given = [*arrays, *(objective.data[at] for at in objective.over)]
            self._dealt = placed(given, range(len(arrays)), options)[: len(arrays)]
        return self._dealt, used, self._count - used
