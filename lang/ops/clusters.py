"""Group the values of a decomposition that are equal up to rounding. See Note [Repeated values]."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from chad.lang.ops.formulas import Term, call, where
from chad.lang.ops.matrix_formulas import Matrix, as_float, grid, holds_for_any, total


def resolution(like: Term) -> float:
    """Return the least gap, relative to the largest value, that leaves a third of the digits."""
    return float(np.finfo(like.dtype).eps ** (2 / 3))


def least_gap(values: Term) -> Term:
    """Return the least gap that tells two of these sorted values apart. There must be some."""
    ends = (call("abs", values[at]) for at in (values.length * 0, values.length - 1))
    return resolution(values) * call("max", *ends)


def noise(like: Term, *at: Term | float) -> Term:
    """Return a number from 0.2 to 1 that has no pattern which a program would share."""
    angle = Term(like.builder, like.builder.zeros((), like.atom.dtype))
    for each in at:
        place = as_float(each, like) if isinstance(each, Term) else each
        angle = call("sin", 7.3 * angle + 2.39996 * place + 1)
    return 0.6 + 0.4 * angle


def phases(like: Term, size: Term, seeds: Term | None = None) -> Matrix:
    """Return a vector of complex numbers whose absolute values are 1."""
    angles = grid([size], lambda k: 3 * noise(like, k, seeds[k] if seeds else 0))
    return Matrix.of(
        angles.shaped(lambda k: call("cos", angles[k])),
        angles.shaped(lambda k: call("sin", angles[k])),
    )


class Clusters(NamedTuple):
    """Has an integer for each value, which the members of a cluster share."""

    labels: Term
    like: Term  # a float of the values' type

    @staticmethod
    def of_sorted(values: Term) -> Clusters:
        def starts(k: Term) -> Term:
            gap = call("abs", values[k] - values[call("max", k - 1, 0)])
            return call("i64", call("logical_not", call("less_equal", gap, least_gap(values))))

        builder = values.builder
        return Clusters(Term(builder, builder.sweep("cumsum", values.shaped(starts).atom)), values)

    def share(self, i: Term, j: Term) -> Term:
        return call("equal", self.labels[i], self.labels[j])

    def are_twins(self, i: Term, j: Term) -> Term:
        return call("logical_and", self.share(i, j), call("not_equal", i, j))

    def _sums(self, terms: Term) -> Term:
        """Return, for each value, the sum of the terms of its cluster."""
        size = self.labels.length
        return grid([size], lambda i: total(size, lambda j: where(self.share(i, j), terms[j], 0)))

    def _counts(self) -> Term:
        return self._sums(self.labels.shaped(lambda k: as_float(k * 0 + 1, self.like)))

    def has_twins(self) -> Term:
        counts = self._counts()
        return holds_for_any(counts.length, lambda k: counts[k] > 1)

    def split(self) -> Term:
        """Return numbers that differ within each cluster, and add up to 0 there."""
        places = self.labels.shaped(lambda k: as_float(k, self.like))
        sums, counts = self._sums(places), self._counts()
        return places.shaped(lambda k: places[k] - sums[k] / counts[k])

    def over_gaps(self, values: Term, i: Term, j: Term) -> Term:
        """Return 1 / (values[j] - values[i]), or 0 within a cluster."""
        return where(self.share(i, j), 0, 1 / where(self.share(i, j), 1, values[j] - values[i]))

    def over_splits(self, i: Term, j: Term) -> Term:
        """Return 1 / (split[j] - split[i]) within a cluster, and else 0."""
        return where(self.are_twins(i, j), 1 / as_float(j - i, self.like), 0)

    def reflection(self, seeds: Term | None = None) -> Matrix:
        """Return an orthogonal matrix that mixes each cluster, and leaves single values alone."""
        normal = self.labels.shaped(lambda k: noise(self.like, k, seeds[k] if seeds else 0))
        squares, counts = self._sums(normal.shaped(lambda k: normal[k] ** 2)), self._counts()

        def element(i: Term, j: Term) -> Term:
            mixes = call("logical_and", self.share(i, j), counts[j] > 1)
            return where(mixes, 2 * normal[i] * normal[j] / squares[j], 0)

        mirror = Matrix.of(grid([normal.length] * 2, element))
        return mirror.identity(normal.length) - mirror
