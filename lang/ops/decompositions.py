"""Make the records of a function of one matrix, for real and for complex numbers.

The IR has no complex numbers, so the operation `complex_qr` takes and gives each complex array as
two real ones. One signature describes both records. In it, `number` is real in the first and
complex in the second, and `complex` is complex in both.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from chad.lang.ops.formulas import Term
from chad.lang.ops.matrix_formulas import Matrix, transposed, zeros_like
from chad.lang.ops.records import ArrayOperation, Freedom, Rules
from chad.lang.ops.spellings import Own, WithJax

_ARRAY = re.compile(r"(\w+): (\w+)(\[.*?\])?")


class Choice(NamedTuple):
    """A `Freedom` in terms of `Matrix`. Each function takes all the results last."""

    vectors: tuple[int, ...]
    tests: Callable[..., tuple[Term, Term]]
    other: Callable[..., Sequence[Matrix]]
    values: int
    split: Callable[..., Term]
    turn: Callable[..., Sequence[Matrix]]


class _Layout(NamedTuple):
    """How many real arrays stand for each operand, or for each result."""

    counts: tuple[int, ...]

    def grouped(self, flat: Sequence[Any]) -> list[tuple[Any, ...]]:
        rest = iter(flat)
        return [tuple(islice(rest, count)) for count in self.counts]

    def matrices(self, flat: Sequence[Term]) -> list[Matrix]:
        return list(map(Matrix, self.grouped(flat)))

    def positions(self, chosen: Sequence[int]) -> tuple[int, ...]:
        groups = self.grouped(range(sum(self.counts)))
        return tuple(position for k in chosen for position in groups[k])


def _flat(matrices: Sequence[Matrix]) -> list[Term]:
    return [part for each in matrices for part in each.parts]


def _expanded(half: str, is_complex: bool) -> tuple[str, _Layout]:
    """Return one side of a signature with real arrays only, and its layout."""
    groups = []
    for name, kind, sizes in _ARRAY.findall(half):
        is_pair = kind == "complex" or (kind == "number" and is_complex)
        names = [name, f"{name}_imaginary"][: 1 + is_pair]
        groups.append([f"{each}: {'i64' if kind == 'i64' else 'real'}{sizes}" for each in names])
    return ", ".join(map(", ".join, groups)), _Layout(tuple(map(len, groups)))


class Adapter(NamedTuple):
    """Presents functions of complex arrays, and of `Matrix`, as functions of real arrays."""

    takes: _Layout
    gives: _Layout
    function: Callable[..., Any]
    pushforward: Callable[..., Sequence[Matrix]]
    pullback: Callable[..., Matrix] | None

    def _on_parts(self, function: Callable[..., Any], library: Any, given: Sequence[Any]) -> Any:
        parts, *options = self.takes.grouped(given)
        a = parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]
        found = function(library, a, *(each for (each,) in options))
        pairs = zip(
            found if len(self.gives.counts) > 1 else [found], self.gives.counts, strict=True
        )
        # The imaginary part of a real array is read-only, so that is copied.
        return [y for x, count in pairs for y in ((x.real, x.imag.copy()) if count == 2 else (x,))]

    def evaluate(self, *given: Any) -> Any:
        if not all(np.isfinite(each).all() for each in given[: self.takes.counts[0]]):
            raise ValueError("LAPACK may give any numbers for this matrix, or never end")
        found = self._on_parts(self.function, np, given)
        return found if len(found) > 1 else found[0]

    def on_jax(self, function: Callable[..., Any], jax: Any, *given: Any) -> Any:
        """Do the same with JAX. Like NumPy it works in f64, where that is to be had."""
        library, count = jax.numpy, self.takes.counts[0]
        is_finite = library.isfinite(sum(each * 0 for each in given[:count])).all((-2, -1))

        def checked(x: Any, filler: float) -> Any:
            flags = is_finite.reshape(is_finite.shape + (1,) * (x.ndim - is_finite.ndim))
            return library.where(flags, x, filler if x.dtype.kind == "f" else 0)

        wide = [checked(library.asarray(each).astype(float), 0) for each in given[:count]]
        found = [checked(x, np.nan) for x in self._on_parts(function, jax, [*wide, *given[count:]])]
        return found if len(found) > 1 else found[0]

    def _known(self, known: Sequence[Term]) -> list[Matrix]:
        """Return the results, and then the matrix."""
        count = sum(self.gives.counts)
        return [*self.gives.matrices(known[:count]), self.takes.matrices(known[count:])[0]]

    def _tangents(self, known: Sequence[Term], d: Sequence[Term]) -> list[Term]:
        return _flat(self.pushforward(Matrix(tuple(d)), *self._known(known)))

    def push(self, position: int, *given: Any) -> Term:
        count = sum(self.takes.counts)
        like = self._known(given[count:])[-1].parts
        d = [each or zeros_like(part) for each, part in zip(given, like, strict=False)]
        return self._tangents(given[count:], d)[position]

    def pull(self, seeds: Sequence[Term | None], *known: Term) -> list[Term | None]:
        *results, a = self._known(known)
        if self.pullback:
            changes = [
                Matrix(tuple(each or zeros_like(result.real) for each in group))
                if any(group)
                else None
                for group, result in zip(self.gives.grouped(seeds), results, strict=True)
            ]
            found = list(self.pullback(*changes, *results, a).parts)
        else:
            found = transposed(partial(self._tangents, known), a.parts, seeds)
        return [*found[: len(a.parts)], *[None] * (len(self.takes.counts) - 1)]

    def pull_one(self, position: int, d: Term, *known: Term) -> list[Term | None]:
        seeds = [d if k == position else None for k in range(sum(self.gives.counts))]
        return self.pull(seeds, *known)

    def freedom(self, choice: Choice) -> Freedom:
        gives = self.gives

        def tests(results: Sequence[Term], used: Collection[int]) -> tuple[Term, Term]:
            own = [k for k in choice.vectors if not set(gives.positions([k])).isdisjoint(used)]
            return choice.tests(own, *gives.matrices(results))

        return Freedom(
            gives.positions(choice.vectors),
            tests,
            lambda results: _flat(choice.other(*gives.matrices(results))),
            gives.positions([choice.values])[0],
            lambda results: choice.split(*gives.matrices(results)),
            lambda results, d: _flat(choice.turn(Matrix(tuple(d)), *gives.matrices(results))),
        )


def records(
    name: str,
    signature: str,
    function: Callable[..., Any],
    pushforward: Callable[..., Sequence[Matrix]],
    *,
    jax: Callable[..., Any] | None = None,
    pullback: Callable[..., Matrix] | None = None,
    choice: Choice | None = None,
    fuller: str = "",
    native: Own | None = None,
    narrow: Callable[..., Any] | None = None,
    prefixes: Sequence[str] = ("", "complex_"),
    **fields: Any,
) -> Iterator[ArrayOperation]:
    """Yield the real record and the complex one. `fields` are as in `ArrayOperation`.

    `function` takes NumPy, and `jax` takes JAX, and then the operands. Only the first operand, the
    matrix, has a slope. `pushforward` takes its tangent, the results and the matrix, and returns a
    tangent for every result. It is transposed unless there is a `pullback`, which takes a cotangent
    or None for every result, and then the results and the matrix.

    NumPy works in f64 even on f32. `narrow` is a function of one matrix that does not, and gives
    two more records, such as `svd_narrow`.
    """
    if narrow:
        on_batch = partial(_on_batch, narrow)
        yield from records(
            f"{name}_narrow", signature, on_batch, pushforward, choice=choice, **fields
        )
    for prefix in prefixes:
        (left, takes), (right, gives) = (_expanded(x, bool(prefix)) for x in signature.split("->"))
        own = Adapter(takes, gives, function, pushforward, pullback)
        rules = tuple(
            None if kind == "i64" else Rules(partial(own.pull_one, k), partial(own.push, k))
            for k, (_, kind, _) in enumerate(_ARRAY.findall(right))
        )
        yield ArrayOperation(
            prefix + name,
            f"{left} -> {right}",
            own.evaluate,
            rules,
            work=lambda n, m=None: 5 * (m or n) * n * min(m or n, n),
            freedom=own.freedom(choice) if choice else None,
            pullback=own.pull,
            fuller=fuller and prefix + fuller,
            jax=WithJax(partial(own.on_jax, jax)) if jax else None,
            native=None if prefix else native,
            likes_batches=True,
            **fields,
        )


def _on_batch(function: Callable[..., Any], library: Any, a: Any) -> Any:
    return on_each(function, 2, a)


def on_each(function: Callable[..., Any], rank: int, first: Any, *others: Any) -> Any:
    """Apply a function to each member of a batch. `rank` is that of a member of `first`."""
    if not (batch := first.shape[: first.ndim - rank]):
        return function(first, *others)
    found = [function(first[at], *(each[at] for each in others)) for at in np.ndindex(batch)]

    def stacked(members: Sequence[Any]) -> Any:
        return np.reshape(members, (*batch, *np.shape(members[0])))

    is_several = isinstance(found[0], tuple)
    return tuple(map(stacked, zip(*found, strict=True))) if is_several else stacked(found)


def scipy_linalg() -> Any:
    import scipy.linalg  # slow to import, and most programs never need it

    return scipy.linalg
