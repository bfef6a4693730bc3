"""A sparse derivative of one flat program, as users see it: with its extra, and complex parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from chad._autodiff.derivations import Derivation
from chad._calling.bound import Bound
from chad._calling.pipeline import placed
from chad._calling.results import Assembler
from chad._sparse.closure import TooDenseError
from chad._sparse.colouring import rows_of
from chad._sparse.jacobian import SparseJacobian
from chad._sparse.patterns import Shapes
from chad.lang import ir, nested
from chad.lang.arrays import types
from chad.lang.errors import CompileError, RunError


class SparseDerivative:
    """It takes the leaves of any call that the program of `bound` serves."""

    def __init__(self, bound: Bound, derivation: Derivation) -> None:
        flat, names, at = bound.flat, bound.names(derivation.wrt), bound.location
        self._flat, self._split, self._assemble = flat, bound.split, bound.assemble
        self._active = active = bound.differentiated(names)
        self._has_aux, leaves = derivation.has_aux, flat.function.body.results
        count = _differentiated_leaves(bound, derivation.has_aux)
        results = tuple(each for each in flat.float_results if each < count)
        rows, columns = set[int](), set[int]()
        if bound.reading:
            rows = _imaginary(bound.assemble, leaves)
            for name in names:
                columns |= _imaginary(partial(bound.value, name), flat.function.parameters)
        # For the rows and for the columns, which of their arrays are imaginary parts
        self._marks = [each in rows for each in results], [each in columns for each in active]
        if derivation.kind == "hessian":
            if count != 1 or not results or leaves[0].shape:
                problem = f"a Hessian needs a function that gives one float, and `{flat}` does not"
                raise CompileError(f"{problem}; sum the result, or use `has_aux`", at)
            flat, results = flat.with_gradient(active), tuple(range(1, 1 + len(active)))
            self._marks = self._marks[1], self._marks[1]
        if not results:
            raise CompileError(f"`{flat}` gives no float to differentiate", at)
        if all(map(any, self._marks)):
            problem = "this derivative of complex values by complex values has four parts"
            raise CompileError(f"{problem}; pass the real and imaginary parts apart", at)
        self._jacobian = SparseJacobian(flat, active, results)

    def __call__(self, leaves: Sequence[Any]) -> Any:
        flat = self._flat
        if (backend := flat.backend_for(leaves)) == "jax":
            leaves = placed(leaves, self._split, flat.recipe.options)
        try:
            found, shapes = self._jacobian(leaves, backend)
        except (TooDenseError, MemoryError):
            problem = "there is not enough memory for the pattern of this derivative"
            advice = "if it is dense, use `jvp`, `vjp` or `hvp` for its products with vectors"
            raise RunError(f"{problem}; {advice}", flat.program.location) from None
        if any(map(any, self._marks)):
            found = self._as_complex(found, shapes, [np.shape(leaves[at]) for at in self._active])
        if self._has_aux:
            return found, self._assemble(flat.compiled(backend)(*leaves))[1]
        return found

    def _as_complex(self, found: csr_array, *shapes: Shapes) -> Any:
        """Add each array of imaginary parts, times i, to that of real parts just before it."""
        (row, is_row), (column, is_column) = map(_merged, shapes, self._marks)
        i, j = rows_of(found), found.indices
        turned = is_row[i] | is_column[j]
        data = nested.complex_of(np.where(turned, 0, found.data), np.where(turned, found.data, 0))
        return coo_array((data, (row[i], column[j])), (np.sum(~is_row), np.sum(~is_column))).tocsr()


def _differentiated_leaves(bound: Bound, has_aux: bool) -> int:
    """Count the leaves of the result that come before any extra."""
    if not bound.reading:
        return len(types.leaves(types.differentiated_part(bound.flat.program.result, has_aux)))
    form = bound.reading.result
    if has_aux and not (form.kind == "tuple" and len(form.items) == 2):
        raise CompileError(f"with `has_aux`, `{bound.flat}` must give a pair", bound.location)
    return sum(each.leaf is not None for each in nested.nodes(form.items[0] if has_aux else form))


def _imaginary(assemble: Assembler, leaves: Sequence[ir.Atom]) -> set[int]:
    """Return the positions of the leaves that `assemble` takes for imaginary parts."""
    marked = [np.full((1,) * len(each.shape), at, float)[()] for at, each in enumerate(leaves)]
    parts = nested.nodes(nested.take_apart(assemble(marked), is_leaf=nested.is_complex))
    return {int(np.ravel(each)[0].imag) for each in parts if nested.is_complex(each)}


def _merged(shapes: Shapes, marks: list[bool]) -> tuple[Any, Any]:
    """Return the position of each float among the numbers, and whether it is an imaginary part."""
    lengths = np.array([math.prod(each) for each in shapes])
    skipped = np.repeat(np.cumsum(lengths * marks), lengths)
    return np.arange(len(skipped)) - skipped, np.repeat(marks, lengths)
