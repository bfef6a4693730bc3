"""What the stand-ins share: their operators, and the ways to reach CPython from written code."""

from __future__ import annotations

import operator
from typing import Any

from chad.lang.python.host.steps import Role
from chad.lang.python.library import arrays
from chad.lang.python.values import lookalikes
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.objects import Builtin, Deferred, Object
from chad.lang.python.values.state import ReaderState


def _in_python(state: ReaderState, title: Any, function: Object, /, *operands: Object) -> Object:
    """Make a pure call in CPython. `title` names the user's operation that needs it."""
    if not state.host.can_run(operands):
        state.host.refuse(title, operands)
    return state.host.call(function, operands, {}, title, Role.PURE)


in_python: Any = Builtin("in_python", _in_python)
# Makes a user's own call, which may have effects, or refuses it if it needs a derivative.
in_cpython: Any = Builtin(
    "in_cpython",
    lambda state, function, arguments, keywords: state.host.run_or_refuse(
        function, arguments, state.store.entries(keywords)
    ),
)
# Tells whether CPython can be given a value, so that it is not differentiated.
is_constant: Any = Builtin("is_constant", lambda state, value: state.host.can_run([value]))
deferred: Any = Builtin("deferred", lambda state, function, *given: Deferred(function, given))
# `isinstance` answers for the real class, and this for the stand-in's own.
is_a: Any = Builtin("is_a", lambda state, value, kind: issubclass(state.type_of(value), kind))
plain: Any = Builtin("plain", lookalikes.plain)
linked: Any = Builtin("linked", arrays.linked)
converted: Any = Builtin("converted", lookalikes.converted)
# Unlike `raise NotImplementedError`, this lets the reader unroll a loop, and try CPython then.
refuse: Any = Builtin("refuse", lambda state, message: state.fail(message))
with_plain_operands: Any = Builtin(
    "with_plain_operands",
    lambda state, function, arguments, keywords: lookalikes.with_plain_operands(
        state, function, arguments, state.store.entries(keywords)
    ),
)


class Arithmetic(StandIn):
    """Passes each operator to `_combined(function, left, right)` or to `_mapped(function)`."""

    _combined: Any
    _compared: Any
    _mapped: Any
    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Any) -> Any:
        return self._combined(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return self._combined(operator.add, other, self)

    def __sub__(self, other: Any) -> Any:
        return self._combined(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._combined(operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return self._combined(operator.mul, self, other)

    def __rmul__(self, other: Any) -> Any:
        return self._combined(operator.mul, other, self)

    def __truediv__(self, other: Any) -> Any:
        return self._combined(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._combined(operator.truediv, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return self._combined(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._combined(operator.floordiv, other, self)

    def __mod__(self, other: Any) -> Any:
        return self._combined(operator.mod, self, other)

    def __rmod__(self, other: Any) -> Any:
        return self._combined(operator.mod, other, self)

    def __pow__(self, other: Any) -> Any:
        return self._combined(operator.pow, self, other)

    def __rpow__(self, other: Any) -> Any:
        return self._combined(operator.pow, other, self)

    def __and__(self, other: Any) -> Any:
        return self._combined(operator.and_, self, other)

    def __rand__(self, other: Any) -> Any:
        return self._combined(operator.and_, other, self)

    def __or__(self, other: Any) -> Any:
        return self._combined(operator.or_, self, other)

    def __ror__(self, other: Any) -> Any:
        return self._combined(operator.or_, other, self)

    def __eq__(self, other: Any) -> Any:
        return self._compared(operator.eq, self, other)

    def __ne__(self, other: Any) -> Any:
        return self._compared(operator.ne, self, other)

    def __lt__(self, other: Any) -> Any:
        return self._compared(operator.lt, self, other)

    def __le__(self, other: Any) -> Any:
        return self._compared(operator.le, self, other)

    def __gt__(self, other: Any) -> Any:
        return self._compared(operator.gt, self, other)

    def __ge__(self, other: Any) -> Any:
        return self._compared(operator.ge, self, other)

    def __neg__(self) -> Any:
        return self._mapped(operator.neg)

    def __pos__(self) -> Any:
        return self._mapped(operator.pos)

    def __invert__(self) -> Any:
        return self._mapped(operator.invert)

    def __abs__(self) -> Any:
        return self._mapped(abs)


class InPlace(Arithmetic):
    """Adds the operators in place, which every name of the object sees."""

    _changed: Any  # applies an operator to this object and another, and keeps the result here

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __iadd__(self, other: Any) -> Any:
        return self._changed(operator.add, other)

    def __isub__(self, other: Any) -> Any:
        return self._changed(operator.sub, other)

    def __imul__(self, other: Any) -> Any:
        return self._changed(operator.mul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._changed(operator.truediv, other)

    def __ifloordiv__(self, other: Any) -> Any:
        return self._changed(operator.floordiv, other)

    def __imod__(self, other: Any) -> Any:
        return self._changed(operator.mod, other)

    def __ipow__(self, other: Any) -> Any:
        return self._changed(operator.pow, other)

    def __iand__(self, other: Any) -> Any:
        return self._changed(operator.and_, other)

    def __ior__(self, other: Any) -> Any:
        return self._changed(operator.or_, other)
