"""The functions that `import chad` offers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chad._function import Function, Gives
from chad._gradient import check_wrt, needs_cotangent
from chad._pipeline import Recipe
from chad.lang import frontend, modules
from chad.lang.errors import CompileError, Error, Source, suggestion

Wrt = str | int | Sequence[str | int]


class Module:
    """The `def`s of a .ad file, each an attribute that is a `Function`."""

    def __init__(self, module: modules.Module) -> None:
        self.__module = module
        for name, home in module.definition_homes.items():
            vars(self)[name] = Function(Recipe(home, name))

    def __getattr__(self, name: str) -> Function:
        known = [each for each, value in vars(self).items() if isinstance(value, Function)]
        raise AttributeError(f"there is no def named `{name}`{suggestion(name, known)}")

    def __repr__(self) -> str:
        return f"<chad.Module {self.__module.source.name}: {', '.join(self.__module.definitions)}>"


def load(path: str | os.PathLike[str]) -> Module:
    """Read and check a .ad file. Its imports are relative to it."""
    return Module(frontend.load(Path(path)))


def parse(text: str) -> Module:
    """Check .ad text. Its imports are relative to the working directory."""
    return Module(frontend.load(Source("<text>", text.removeprefix("\ufeff"))))


def compile(f: Function, *, backend: str | None = None, simplify: bool | None = None) -> Function:
    """`f` on another back end: "auto", "reference", "numpy" or "jax"."""
    recipe = _recipe(f)
    recipe = recipe if simplify is None else replace(recipe, simplify=simplify)
    return Function(recipe, backend or f._backend, f._gives, f._single)


def grad(
    f: Function,
    wrt: Wrt = 0,
    *,
    backend: str | None = None,
    accum: str = "all",
    simplify: bool = True,
) -> Function:
    """The gradient of `f`, whose result must be a float, as a function of the same arguments.

    `wrt` is a parameter's name or position, or a tuple of them, which gives a tuple of gradients.
    `backend` is that of `f` unless it is given. `accum` is "all", "let", "case" or "none": the
    answer is the same, and only "all" is sure to cost a small multiple of `f`.
    """
    return _derivative(f, wrt, "grad", False, backend, accum, simplify)


def value_and_grad(
    f: Function,
    wrt: Wrt = 0,
    *,
    backend: str | None = None,
    accum: str = "all",
    simplify: bool = True,
) -> Function:
    """Like `grad`, but the function gives `(value, gradient)`."""
    return _derivative(f, wrt, "value_and_grad", False, backend, accum, simplify)


def vjp(
    f: Function,
    wrt: Wrt = 0,
    *,
    backend: str | None = None,
    accum: str = "all",
    simplify: bool = True,
) -> Function:
    """Like `value_and_grad` for a result of any type: the last argument is its cotangent."""
    return _derivative(f, wrt, "value_and_grad", True, backend, accum, simplify)


def _recipe(f: object) -> Recipe:
    if not isinstance(f, Function):
        raise Error(f"expected a `def` from `chad.load` or `chad.parse`, not a {type(f).__name__}")
    return f._recipe


def _derivative(
    f: Function,
    wrt: Wrt,
    gives: Gives,
    seeded: bool,
    backend: str | None,
    accum: str,
    simplify: bool,
) -> Function:
    recipe = _recipe(f)
    definition = recipe.module.definitions[recipe.name]
    if recipe.wrt is not None:
        message = (
            "this is already a derivative; to differentiate it again, `chad.parse` its `.source`"
        )
        raise CompileError(message, definition.location)
    names = [each.name for each in frontend.entry_parameters(definition)]
    chosen = []
    for each in wrt if isinstance(wrt, tuple | list) else [wrt]:
        if not isinstance(each, str) and not (
            isinstance(each, int) and -len(names) <= each < len(names)
        ):
            raise CompileError(
                f"`{recipe.name}` has no parameter at position {each!r}", definition.location
            )
        chosen.append(each if isinstance(each, str) else names[each])
    check_wrt(definition, chosen)
    if not seeded and needs_cotangent(frontend.result_type(recipe.module, recipe.name)):
        message = f"`{recipe.name}` does not give a float, so it needs a cotangent; use `chad.vjp`"
        raise CompileError(message, definition.location)
    recipe = replace(recipe, wrt=tuple(chosen), seeded=seeded, accum=accum, simplify=simplify)
    return Function(recipe, backend or f._backend, gives, single=not isinstance(wrt, tuple | list))
