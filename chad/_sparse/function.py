"""The function that `chad.jacobian` and `chad.hessian` return with `sparse=True`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from functools import partial
from types import MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.sparse import coo_array, csr_array

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation
from chad._calling.bound import Bound, bind
from chad._calling.flat import Flat, Positions
from chad._calling.function import Function
from chad._calling.options import Running
from chad._calling.pipeline import placed
from chad._calling.results import Assembler
from chad._sparse.closure import TooDenseError
from chad._sparse.colouring import rows_of
from chad._sparse.jacobian import SparseJacobian
from chad._sparse.patterns import Shapes
from chad.lang import ir, nested
from chad.lang.arrays import types
from chad.lang.errors import CompileError, RunError

_PROGRAMS_KEPT = 16


class _Derivative(NamedTuple):
    """The Jacobian of one flat program. Each list marks the arrays that are imaginary parts."""

    jacobian: SparseJacobian
    active: Positions
    imaginary_rows: list[bool]
    imaginary_columns: list[bool]


class SparseFunction(Function):
    """A Jacobian or a Hessian as one matrix, over all floats of the result and of the arguments."""

    def __init__(self, function: Function, derivation: Derivation) -> None:
        super().__init__(function.__name__, function._location, [derivation])
        self._function, self._derivation = function, derivation
        self._dense = function._derived(derivation)  # this checks `wrt`, and refuses a sparse one
        self._derivatives: dict[Flat, _Derivative] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseFunction, (self._function, self._derivation)

    def __copy__(self) -> Function:
        return SparseFunction(self._function, self._derivation)

    def __repr__(self) -> str:
        return f"{repr(self._dense)[:-1]}, sparse>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._function)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        bound = bind(self._function, arguments, named, self._derivation.wrt)
        flat, leaves = bound.flat, bound.leaves
        if not (derivative := self._derivatives.get(flat)):
            kept = [*self._derivatives.items()][1 - _PROGRAMS_KEPT :]
            self._derivatives = dict([*kept, (flat, derivative := self._derivative(bound))])
        if (backend := flat.backend_for(leaves)) == "jax":
            leaves = placed(leaves, bound.split, flat.recipe.options)
        try:
            found, shapes = derivative.jacobian(leaves, backend)
        except (TooDenseError, MemoryError):
            problem = "there is not enough memory for the pattern of this derivative"
            advice = "if it is dense, use `jvp`, `vjp` or `hvp` for its products with vectors"
            raise RunError(f"{problem}; {advice}", self._location) from None
        if any(derivative.imaginary_rows + derivative.imaginary_columns):
            inputs = [np.shape(leaves[at]) for at in derivative.active]
            found = _as_complex(found, derivative, shapes, inputs)
        if self._derivation.has_aux:
            return found, bound.assemble(flat.compiled(backend)(*leaves))[1]
        return found

    def _derivative(self, bound: Bound) -> _Derivative:
        flat, names = bound.flat, bound.names(self._derivation.wrt)
        active, leaves = bound.differentiated(names), flat.function.body.results
        count, is_pair = self._differentiated_leaves(bound)
        if self._derivation.has_aux and not is_pair:
            raise CompileError(f"with `has_aux`, `{flat}` must give a pair", self._location)
        results = tuple(at for at in flat.float_results if at < count)
        rows, columns = set[int](), set[int]()
        if bound.reading:
            rows = _imaginary(bound.assemble, leaves)
            for name in names:
                columns |= _imaginary(partial(bound.value, name), flat.function.parameters)
        marks = [at in rows for at in results], [at in columns for at in active]
        if self._derivation.kind == "hessian":
            if count != 1 or not results or leaves[0].shape:
                problem = f"a Hessian needs a function that gives one float, and `{flat}` does not"
                raise CompileError(f"{problem}; sum the result, or use `has_aux`", self._location)
            flat, results = flat.with_gradient(active), tuple(range(1, 1 + len(active)))
            marks = marks[1], marks[1]
        if not results:
            raise CompileError(f"`{flat}` gives no float to differentiate", self._location)
        if all(map(any, marks)):
            problem = "this derivative of complex values by complex values has four parts"
            advice = "pass the real and imaginary parts apart"
            raise CompileError(f"{problem}; {advice}", self._location)
        return _Derivative(SparseJacobian(flat, active, results), active, *marks)

    def _differentiated_leaves(self, bound: Bound) -> tuple[int, bool]:
        """Count the leaves of the result before any extra, and tell whether it may have one."""
        has_aux = self._derivation.has_aux
        if not bound.reading:
            own = types.differentiated_part(bound.flat.program.result, has_aux)
            return len(types.leaves(own)), True
        form = bound.reading.result
        is_pair = form.kind == "tuple" and len(form.items) == 2
        form = form.items[0] if has_aux and is_pair else form
        return sum(each.leaf is not None for each in nested.nodes(form)), is_pair

    def _refuse(self, what: str) -> NoReturn:
        problem = f"`{self.__name__}` gives a sparse matrix, so {what}"
        raise CompileError(f"{problem}; leave out `sparse=True`", self._location)

    @property
    def source(self) -> str:
        self._refuse("it cannot be printed as one program")

    def _derived(self, derivation: Derivation) -> Function:
        self._refuse("it cannot be differentiated")

    def _require_one_program(self) -> None:
        self._refuse("it can only be called")

    def _when_read(self) -> object:
        self._refuse("compiled code cannot call it")

    def _ingredients(self) -> tuple[object, ...]:
        return (*self._dense._ingredients(), "sparse")

    def _undifferentiated(self) -> Function:
        return self._function._undifferentiated()

    def _with_options(self, options: Running) -> Function:
        return SparseFunction(self._function._with_options(options), self._derivation)

    def _with_setting(self, setting: Setting) -> Function:
        return SparseFunction(self._function._with_setting(setting), self._derivation)

    def _explanation(self, arguments: Sequence[Any], named: dict[str, Any]) -> list[str]:
        return self._function._explanation(arguments, named)


def _imaginary(assemble: Assembler, leaves: Sequence[ir.Atom]) -> set[int]:
    """Return the positions of the leaves that `assemble` takes for imaginary parts."""
    marked = [np.full((1,) * len(each.shape), at, float)[()] for at, each in enumerate(leaves)]
    parts = nested.nodes(nested.take_apart(assemble(marked), is_leaf=nested.is_complex))
    return {int(np.ravel(each)[0].imag) for each in parts if nested.is_complex(each)}


def _as_complex(found: csr_array, derivative: _Derivative, rows: Shapes, columns: Shapes) -> Any:
    """Add each array of imaginary parts, times i, to that of real parts, which comes before it."""

    def merged(shapes: Shapes, marks: list[bool]) -> tuple[Any, Any]:
        lengths = np.array([math.prod(each) for each in shapes])
        skipped = np.repeat(np.cumsum(lengths * marks), lengths)
        return np.arange(len(skipped)) - skipped, np.repeat(marks, lengths)

    row, is_row = merged(rows, derivative.imaginary_rows)
    column, is_column = merged(columns, derivative.imaginary_columns)
    i, j = rows_of(found), found.indices
    turned = is_row[i] | is_column[j]
    data = nested.complex_of(np.where(turned, 0, found.data), np.where(turned, found.data, 0))
    return coo_array((data, (row[i], column[j])), (np.sum(~is_row), np.sum(~is_column))).tocsr()
