"""The function that `chad.jacobian` and `chad.hessian` return with `sparse=True`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from types import MethodType
from typing import Any, NoReturn

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation
from chad._calling.bound import Bound, bind, of_variant
from chad._calling.flat import Flat
from chad._calling.function import Function
from chad._calling.options import Running
from chad._calling.program_function import ProgramFunction
from chad._calling.python_function import PythonFunction
from chad._calling.readings import Variant
from chad._sparse.derivative import SparseDerivative
from chad.lang.errors import CompileError
from chad.lang.python.entry import Call, Role


class _OfLeaves(ProgramFunction):
    """Stands in a variant for its program, and gives that program's sparse derivative."""

    def __init__(self, bound: Bound, derivation: Derivation) -> None:
        super().__init__(bound.flat.recipe)
        self.derivative = SparseDerivative(bound, derivation)

    def __call__(self, /, *leaves: Any, **_: Any) -> Any:
        return self.derivative(leaves)


class _OfPython(PythonFunction):
    """Reads a function, and guards its calls, as usual. Only what runs in the end differs."""

    def __init__(self, plain: PythonFunction, derivation: Derivation) -> None:
        super().__init__(plain._function, plain._derivations, plain._options, plain._setting)
        self._derivation = derivation

    def _call_of(self, arguments: Sequence[Any], named: dict[str, Any]) -> Call:
        call = super()._call_of(arguments, named)
        varying = call.leaves_of(self._chosen(self._derivation.wrt, call.names))
        return replace(call, role=Role(varying))

    def _runner(self, call: Call, made: Variant, leaves: list[Any]) -> ProgramFunction:
        return _OfLeaves(of_variant(call, made, leaves), self._derivation)


class SparseFunction(Function):
    """A Jacobian or a Hessian as one matrix, over all floats of the result and of the arguments."""

    def __init__(self, function: Function, derivation: Derivation) -> None:
        super().__init__(function.__name__, function._location, [derivation])
        self._function, self._derivation = function, derivation
        self._dense = function._derived(derivation)  # this checks `wrt`, and refuses a sparse one
        self._derivatives: dict[Flat, SparseDerivative] = {}  # of a `def`, for each `real`
        self._of_python = None
        if isinstance(function, PythonFunction):
            self._of_python = _OfPython(function, derivation)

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
        if self._of_python:
            return self._of_python(*arguments, **named)
        bound = bind(self._function, arguments, named, self._derivation.wrt)
        if bound.flat not in self._derivatives:
            self._derivatives[bound.flat] = SparseDerivative(bound, self._derivation)
        return self._derivatives[bound.flat](bound.leaves)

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
