"""What users write their own derivative rules with: `stop_gradient`, `custom_jvp`, `custom_vjp`.

Outside a compiled function these only hold the user's functions, so this file imports nothing of
the compiler. Inside one, `lang/python/library/custom_rules.py` gives them their meaning. It reads
the public methods and `_applied` from their source, so those keep to the Python that chad compiles.
"""

from __future__ import annotations

import copyreg
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

from chad.lang.errors import Error

_Value = TypeVar("_Value")
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def stop_gradient(x: _Value) -> _Value:
    """Return `x`, which derivatives then treat as a constant. It may be nested in containers."""
    return x


def initial_fields(fun: object, nondiff_argnums: object, result_like: object) -> dict[str, Any]:
    """Return the attributes of a function that has no rule yet."""
    given = {"fun": fun, "nondiff_argnums": nondiff_argnums, "result_like": result_like}
    return given | dict.fromkeys(("jvp", "jvps", "fwd", "bwd"))


class CustomFunction:
    """A function with a derivative rule of its own. Called from plain Python, it is `fun`."""

    fun: Callable[..., Any]
    nondiff_argnums: tuple[int, ...]
    result_like: Any
    jvp: Any
    jvps: Any
    fwd: Any
    bwd: Any

    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        *,
        result_like: Any = None,
    ) -> None:
        if not callable(fun):
            raise Error(f"expected a function, not a {type(fun).__name__}", raises=TypeError)
        try:
            positions = tuple(map(operator.index, nondiff_argnums))
        except TypeError:
            problem = "`nondiff_argnums` must be a tuple of positions, such as `(0,)`"
            raise Error(problem, raises=TypeError) from None
        functools.update_wrapper(self, fun, updated=())
        vars(self).update(initial_fields(fun, positions, result_like))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.fun(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"<chad.{type(self).__name__} of {self.fun!r}>"

    def _applied(self, arguments: Any, fixed: Any, primals: Any, seed: Any) -> Any:
        """Run the rule. Return the function's result, and what the rule makes of the seed.

        `fixed` and `primals` are the `arguments` that `nondiff_argnums` does and does not list.
        """
        raise NotImplementedError

    def __reduce__(self) -> Any:
        """Go by name if another process can import this, and else by value."""
        name, home, fields = getattr(self, "__qualname__", ""), self.__module__, dict(vars(self))
        fields.pop("_twins_made", None)
        if _named(home, name) is self:
            if home != "__main__":
                return name
            twins = vars(self._twins)
            fields = {field: twins.get(field, each) for field, each in fields.items()}
            if self.jvps:
                fields["jvps"] = tuple(twins.get(f"jvp{k}", it) for k, it in enumerate(self.jvps))
        return copyreg.__newobj__, (type(self),), fields  # type: ignore[attr-defined]

    @property
    def _twins(self) -> SimpleNamespace:
        """This object's functions, under names by which `pickle` finds them here.

        The function's own name now belongs to this object, and a rule is often called `_`.
        """
        made, found = vars(self).setdefault("_twins_made", {}), SimpleNamespace()
        numbered = {f"jvp{k}": each for k, each in enumerate(self.jvps or ())}
        for field, each in (vars(self) | numbered).items():
            if isinstance(each, FunctionType):
                if (field, each) not in made:
                    name = f"{vars(self)['__qualname__']}._twins.{field}"
                    made[field, each] = _twin(each, self.__module__, name)
                setattr(found, field, made[field, each])
        return found


def _named(module: str, qualified_name: str) -> object:
    try:
        return operator.attrgetter(qualified_name)(sys.modules[module])
    except (AttributeError, KeyError):
        return None


def _twin(function: FunctionType, module: str, qualified_name: str) -> FunctionType:
    parts = function.__name__, function.__defaults__, function.__closure__
    twin = FunctionType(function.__code__, function.__globals__, *parts)
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__module__, twin.__qualname__ = module, qualified_name
    vars(twin).update(vars(function))
    return twin


class custom_jvp(CustomFunction):
    """Give a function a rule for forward mode, with `defjvp` or `defjvps`. It serves reverse too.

    nondiff_argnums: the positions of the arguments that have no derivative. The rule gets them
        first.
    result_like: needed only if chad cannot compile the function, and its result is not shaped like
        its first argument. It is an example of the result, or a function of the same arguments
        that gives one.
    """

    def defjvp(self, jvp: _Rule) -> _Rule:
        """Set the rule `jvp(primals, tangents)`, which returns the result and its tangent."""
        self.jvp, self.jvps = jvp, None
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set one rule `jvp(tangent, result, *primals)` for each argument, or None for zero."""
        if self.nondiff_argnums:
            raise TypeError("`defjvps` cannot be used with `nondiff_argnums`; use `defjvp`")
        self.jvp, self.jvps = None, jvps

    def _applied(self, arguments: Any, fixed: Any, primals: Any, seed: Any) -> Any:
        if self.jvps is None:
            pair = self.jvp(*fixed, primals, seed)
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise TypeError("a `jvp` rule must return a pair: the result, and its tangent")
            return pair[0], pair[1]
        if len(self.jvps) != len(primals):
            raise TypeError("`defjvps` needs one rule, or None, for each argument")
        result, total = self(*primals), None
        for rule, tangent in zip(self.jvps, seed, strict=True):
            if rule is not None:
                total = _added(total, rule(tangent, result, *primals))
        return result, total


def _added(a: Any, b: Any) -> Any:
    """Add two nested tangents, in which None stands for zero."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        return {key: _added(a[key], b[key]) for key in a}
    if isinstance(a, (tuple, list)):
        return tuple([_added(x, y) for x, y in zip(a, b, strict=True)])
    return a + b


class custom_vjp(CustomFunction):
    """Give a function a rule for reverse mode, with `defvjp`. If linear, it serves forward too.

    The options are those of `custom_jvp`.
    """

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the rule, in two parts.

        `fwd` takes the function's arguments, and returns `(result, residuals)`.
        `bwd(residuals, cotangent)` returns a tuple with a cotangent, or None, for each argument.
        """
        self.fwd, self.bwd = fwd, bwd

    def _applied(self, arguments: Any, fixed: Any, primals: Any, seed: Any) -> Any:
        pair = self.fwd(*arguments)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError("a `fwd` rule must return a pair: the result, and the residuals")
        found = self.bwd(*fixed, pair[1], seed)
        if not isinstance(found, (tuple, list)) or len(found) != len(primals):
            raise TypeError(
                "a `bwd` rule must return a tuple with one cotangent for each argument"
                " that is not in `nondiff_argnums`"
            )
        return pair[0], tuple(found)
