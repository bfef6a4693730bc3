"""Arithmetic on whole matrices of IR values, so that one rule serves real and complex numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from chad.lang.ir import Atom
from chad.lang.ops.algebra import solved
from chad.lang.ops.formulas import Term, call, scale, where

if TYPE_CHECKING:
    from chad.lang.ir.builder import Builder


def grid(sizes: Sequence[Term], element: Callable[..., Term]) -> Term:
    """Return the array of `element(i, j, ...)` that has these sizes."""
    builder = sizes[0].builder
    shape = [each.atom for each in sizes]
    return Term(builder, builder.array(shape, lambda at: element(*terms(builder, at)).atom))


def total(size: Term, element: Callable[[Term], Term]) -> Term:
    """Return the sum of `element(i)` for all `i` below `size`."""
    builder = size.builder
    return Term(builder, builder.total([size.atom], lambda at: element(*terms(builder, at)).atom))


def terms(builder: Builder, atoms: Sequence[Atom]) -> list[Term]:
    return [Term(builder, each) for each in atoms]


def sizes_of(array: Term) -> list[Term]:
    return terms(array.builder, array.atom.shape)


def zeros_like(array: Term) -> Term:
    return Term(array.builder, array.builder.zeros(array.atom.shape, array.atom.dtype))


def as_float(number: Term, like: Term) -> Term:
    return call(like.atom.dtype.value, number)


def or_zero(array: Term, *at: Term) -> Term:
    """Return an element of an array, or 0 if the indices are out of its bounds."""
    builder, pairs = array.builder, zip(at, array.atom.shape, strict=False)
    inside = builder.fold("logical_and", [builder.is_within(i.atom, size) for i, size in pairs])
    zero = builder.zeros((), array.atom.dtype)
    return Term(builder, builder.choose(inside, lambda: array[at].atom, lambda: zero))


def holds_for_any(size: Term, test: Callable[[Term], Term]) -> Term:
    return total(size, lambda i: call("i64", test(i))) > 0


def forbid(failure: Term, message: str) -> None:
    failure.builder.require(call("logical_not", failure).atom, message)


class Matrix:
    """A real matrix, or the real and the imaginary part of a complex one. It may be a vector."""

    def __init__(self, parts: tuple[Term, ...]) -> None:
        self.parts = parts

    @staticmethod
    def of(*parts: Term) -> Matrix:
        return Matrix(parts)

    @property
    def real(self) -> Term:
        return self.parts[0]

    @property
    def imaginary(self) -> Term:
        return self.parts[1] if self.is_complex else zeros_like(self.real)

    @property
    def is_complex(self) -> bool:
        return len(self.parts) == 2

    @property
    def rows(self) -> Term:
        return sizes_of(self.real)[0]

    @property
    def columns(self) -> Term:
        return sizes_of(self.real)[1]

    def each(self, change: Callable[[Term], Term]) -> Matrix:
        """Apply a map that is linear and real to each part."""
        return Matrix(tuple(map(change, self.parts)))

    def weighted(self, weight: Callable[..., Term]) -> Matrix:
        """Multiply each element by the real number `weight(i, j)`."""
        return self.each(lambda x: x.shaped(lambda *at: scale(x[at], weight(*at))))

    def kept(self, test: Callable[..., Term]) -> Matrix:
        """Put zeros wherever `test(i, j)` is false."""
        return self.each(lambda x: x.shaped(lambda *at: where(test(*at), x[at], 0)))

    def fitted(self, *sizes: Term) -> Matrix:
        """Cut the matrix down to these sizes, or extend it to them with zeros."""
        if self.real.atom.shape == tuple(each.atom for each in sizes):
            return self
        return self.each(lambda x: grid(sizes, lambda *at: or_zero(x, *at)))

    def diagonal(self) -> Matrix:
        return self.each(lambda x: grid([self.rows], lambda i: x[i, i]))

    def identity(self, size: Term) -> Matrix:
        """Return a real identity matrix with the float type of this matrix."""
        return Matrix.of(grid([size, size], lambda i, j: as_float(call("equal", i, j), self.real)))

    def squared_size(self, *at: Term) -> Term:
        """Return the square of an element's absolute value."""
        first, *rest = (each[at] * each[at] for each in self.parts)
        return sum(rest, first)

    def conjugate(self) -> Matrix:
        return Matrix((self.real, *(-self).parts[1:])) if self.is_complex else self

    def transpose(self) -> Matrix:
        return self.each(lambda x: grid([self.columns, self.rows], lambda i, j: x[j, i]))

    def adjoint(self) -> Matrix:
        return self.transpose().conjugate()

    def hermitian(self) -> Matrix:
        return (self + self.adjoint()).each(lambda x: x.shaped(lambda i, j: 0.5 * x[i, j]))

    def __neg__(self) -> Matrix:
        return self.each(lambda x: x.shaped(lambda *at: -x[at]))

    def __add__(self, other: Matrix) -> Matrix:
        sums = list(map(_sum, self.parts, other.parts))
        return Matrix((*sums, *self.parts[len(sums) :], *other.parts[len(sums) :]))

    def __sub__(self, other: Matrix) -> Matrix:
        return self + -other

    def _bilinear(self, other: Matrix, times: Callable[[Term, Term], Term]) -> Matrix:
        if not self.is_complex:
            return other.each(lambda x: times(self.real, x))
        first = self.each(lambda x: times(x, other.real))
        if not other.is_complex:
            return first
        return first + self.each(lambda x: times(x, other.imaginary)).times_i()

    def times_i(self) -> Matrix:
        return Matrix.of((-Matrix.of(self.imaginary)).real, self.real)

    def __mul__(self, other: Matrix) -> Matrix:
        """Multiply element by element. A vector on the right stands for each row."""

        def times(a: Term, b: Term) -> Term:
            return a.shaped(lambda *at: scale(a[at], b[at[-len(b.atom.shape) :]]))

        return self._bilinear(other, times)

    def __matmul__(self, other: Matrix) -> Matrix:
        def times(a: Term, b: Term) -> Term:
            sizes = [self.rows, *sizes_of(b)[1:]]
            return grid(sizes, lambda i, *j: b.total(lambda k: scale(a[i, k], b[k, *j])))

        return self._bilinear(other, times)

    def solve(self, right: Matrix, kind: str = "solve") -> Matrix:
        """Solve with this matrix. `kind` may name a triangular solve, if that fits."""
        if not self.is_complex:
            return right.each(lambda x: solved(kind, self.real, x))
        whole = beside(Matrix.of(self.real), -Matrix.of(self.imaginary))
        whole = above(whole, beside(Matrix.of(self.imaginary), Matrix.of(self.real)))
        both = solved(
            "solve", whole.real, above(*map(Matrix.of, (right.real, right.imaginary))).real
        )
        size = call("max", self.rows, 0)
        return Matrix.of(
            right.real.shaped(lambda i, j: both[i, j]),
            right.real.shaped(lambda i, j: both[size + i, j]),
        )


def _sum(a: Term, b: Term) -> Term:
    return a.shaped(lambda *at: a[at] + b[at])


def above(top: Matrix, bottom: Matrix) -> Matrix:
    """Join two matrices that have the same parts and the same columns."""
    size = call("max", top.rows, 0)
    sizes = [size + call("max", bottom.rows, 0), top.columns]

    def joined(a: Term, b: Term) -> Term:
        return grid(sizes, lambda i, j: or_zero(a, i, j) + or_zero(b, i - size, j))

    return Matrix(tuple(map(joined, top.parts, bottom.parts)))


def beside(left: Matrix, right: Matrix) -> Matrix:
    return above(left.transpose(), right.transpose()).transpose()


def transposed(
    linear: Callable[[list[Term]], Sequence[Term]],
    like: Sequence[Term],
    seeds: Sequence[Term | None],
) -> list[Term]:
    """Apply the transpose of a linear map of arrays such as `like`. A seed of None is zero."""
    builder = like[0].builder

    def used(given: Sequence[Atom]) -> list[Atom]:
        pairs = zip(linear(terms(builder, given)), seeds, strict=True)
        return [each.atom for each, seed in pairs if seed]

    atoms = [seed.atom for seed in seeds if seed]
    return terms(builder, builder.transposed(used, [each.atom for each in like], atoms))
