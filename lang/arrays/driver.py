"""Define `grad`, `value_and_grad`, `vjp`, `jvp`, `hvp`, `jacobian` and `hessian`, once for all.

There are three ways to ask for a derivative, and each of them ends in `Differentiation.derive`:

- a built-in function of .ad, as in `grad(f, x)`: `lang/arrays/library.py`;
- `chad.grad(f)` of a `def`, and `chad grad`: `chad/_autodiff/derivations.py`;
- `chad.grad(f)` of a Python function, or inside one: `lang/python/library/derivatives.py`.

Each of those only presents its function as one from a `Value` to a `Value`, and converts the
answer back. The two modes that everything is made of are in `derivatives.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from chad.lang.arrays import derivatives
from chad.lang.arrays.derivatives import Call
from chad.lang.arrays.values import Compound, Context, Value, tuple_of

Part = Literal["result", "extra", "derivative"]


class Kind(NamedTuple):
    """What the front ends need to know about one kind of derivative."""

    # The derivative is nested like the first of these, with the second at each of its floats.
    nested_like: tuple[Literal["x", "result"], ...]
    seed: str = ""  # the name of its extra last argument, a tangent or a cotangent, if it has one
    gives_value: bool = False  # it gives `(value, derivative)`
    needs_float: bool = False  # the function's result must be one float
    is_gradient: bool = False  # it is one reverse pass, and is printed as `{value, grad}`


KINDS = {
    "grad": Kind(("x",), needs_float=True, is_gradient=True),
    "value_and_grad": Kind(("x",), gives_value=True, needs_float=True, is_gradient=True),
    "vjp": Kind(("x",), "ct", gives_value=True, is_gradient=True),
    "jvp": Kind(("result",), "dx", gives_value=True),
    "hvp": Kind(("x",), "v", needs_float=True),
    "jacobian": Kind(("result", "x")),
    "hessian": Kind(("x", "x"), needs_float=True),
}


@dataclass
class Differentiation:
    """A function `f`, and the point `x` at which to take one kind of derivative of it."""

    context: Context
    kind: str
    f: Call
    x: Value
    tangent: Value | None = None  # of `x`, for `jvp` and `hvp`
    # Of the result. It may be a function of the result, and None stands for the 1 of a gradient.
    cotangent: Value | Call | None = None
    has_aux: bool = False  # `f` gives `(result, extra)`, and the extra is not differentiated

    def derive(self) -> tuple[Value | None, Value]:
        """Emit the derivative. Return `f(x)` (None if the answer omits it) and the derivative."""
        context, x, value = self.context, self.x, None
        if KINDS[self.kind].is_gradient:
            value, derivative = self.value_and_gradient()
        elif self.kind == "jvp":
            assert self.tangent is not None
            value, change = derivatives.jvp(context, self.f, x, self.tangent)
            derivative = self._without_extra(change)
        elif self.kind == "hvp":
            assert self.tangent is not None
            derivative = derivatives.jvp(context, self._gradient, x, self.tangent)[1]
        elif self.kind == "hessian":
            derivative = derivatives.jacobian(context, self._gradient, x, forward=True)
        else:
            derivative = derivatives.jacobian(context, self._result, x)
        return self.f(x) if value is None and self.has_aux else value, derivative

    def answer(self, present: Callable[[Part, Value], Any] = lambda part, value: value) -> Any:
        """Emit the derivative, and return it alone or in a Python tuple, as its kind gives it.

        That is `(value, derivative)`, or else `(derivative, extra)` with `has_aux`. A value with an
        extra is a pair itself. `present` converts each of those parts for the caller's front end.
        """
        value, found = self.derive()
        derivative = present("derivative", found)
        if value is None or not (self.has_aux or KINDS[self.kind].gives_value):
            return derivative
        if not self.has_aux:
            return present("result", value), derivative
        result, extra = _items(value)
        if KINDS[self.kind].gives_value:
            return (present("result", result), present("extra", extra)), derivative
        return derivative, present("extra", extra)

    def answer_as_value(self) -> Value:
        """Emit the derivative, and return what `answer` does with the tuples of .ad."""
        return _as_value(self.answer())

    def value_and_gradient(self) -> tuple[Value, Value]:
        """Emit one reverse pass at `x`."""
        return derivatives.vjp(self.context, self.f, self.x, self.cotangent, self.has_aux)

    def _gradient(self, point: Value) -> Value:
        return derivatives.vjp(self.context, self._result, point, self.cotangent)[1]

    def _result(self, point: Value) -> Value:
        return self._without_extra(self.f(point))

    def _without_extra(self, value: Value) -> Value:
        return _items(value)[0] if self.has_aux else value


def _items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, Compound)
    return value.items


def _as_value(answer: Any) -> Value:
    return tuple_of([*map(_as_value, answer)]) if isinstance(answer, tuple) else answer
