"""The functions that `import chad` offers."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from chad._derivations import Derivation, Kind
from chad._function import Function
from chad._gradient import check_wrt, differentiated_part, needs_cotangent
from chad._pipeline import Recipe, setting
from chad.lang import frontend, modules, syntax, types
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


def compile(
    f: Callable[..., Any],
    *,
    backend: str | None = None,
    threads: int | None = None,
    simplify: bool | None = None,
) -> Function:
    """Compile a Python function, or move a compiled one to another back end.

    `backend` is "auto", "native", "numpy", "jax" or "reference".
    """
    if type(f) is not Function:
        return _of_python(f, None, backend=backend, threads=threads, simplify=simplify)
    recipe = f._recipe
    recipe = recipe if simplify is None else replace(recipe, simplify=simplify)
    return Function(
        recipe, backend or f._backend, f._names, f._threads if threads is None else threads
    )


def function(
    f: Callable[..., Any] | None = None,
    /,
    *,
    backend: str | None = None,
    threads: int | None = None,
) -> Any:
    """`compile` as a decorator: `@chad.function`, or `@chad.function(backend="native")`."""
    decorate = partial(compile, backend=backend, threads=threads)
    return decorate if f is None else decorate(f)


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` for JAX arrays. It works under `jit`, `grad`, `jvp` and `vmap`, in any combination."""
    from chad import _foreign, _to_jax

    return _foreign.wrapped(f, _to_jax.FRAMEWORK)


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` for PyTorch tensors, which autograd can differentiate to any order."""
    if not importlib.util.find_spec("torch"):
        raise Error("`to_torch` needs PyTorch; install it with `pip install torch`")
    from chad import _foreign, _to_torch

    return _foreign.wrapped(f, _to_torch.FRAMEWORK)


class Options(TypedDict, total=False):
    has_aux: bool
    backend: str | None
    threads: int | None
    accum: str
    checkpoint: bool
    simplify: bool


def grad(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """The gradient of `f`, whose result must be a float, as a function of the same arguments.

    `f` is a `def` of a .ad file, a plain Python function, or a derivative of either.
    `wrt` is a parameter's name or position, or a tuple of them, which gives a tuple of gradients.
    Every derivative takes these options:

    has_aux: `f` gives `(result, extra)`. The extra is not differentiated, and comes back with
        the value where there is one, else as `(derivative, extra)`.
    backend: that of `f`, unless it is given.
    threads: the most that native code uses. Likewise that of `f`, else CHAD_THREADS, else one for
        each CPU that the process may use.
    accum: "all", "let", "case" or "none". The answer is the same, and only "all" is sure to cost
        a small multiple of `f`.
    checkpoint: long loops take memory for the square root of their length, and run once more.
    simplify: False leaves the simplifier out.
    """
    return _derivative(f, wrt, "grad", **options)


def value_and_grad(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Like `grad`, but the function gives `(value, gradient)`."""
    return _derivative(f, wrt, "value_and_grad", **options)


def vjp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Like `value_and_grad` for a result of any type: the last argument is its cotangent."""
    return _derivative(f, wrt, "value_and_grad", True, **options)


def jvp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Forward mode: the last argument is a change in `wrt`, and it gives `(value, its change)`."""
    return _derivative(f, wrt, "jvp", **options)


def hvp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """The Hessian times the last argument, at a small multiple of the cost of `f`."""
    return _derivative(f, wrt, "hvp", **options)


def jacobian(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """All first derivatives, with the result's axes first. The sizes pick the cheaper mode."""
    return _derivative(f, wrt, "jacobian", **options)


def hessian(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """All second derivatives of a float. A tuple for `wrt` gives a tuple of rows of blocks."""
    return _derivative(f, wrt, "hessian", **options)


def configured(f: Callable[..., Any], options: Options) -> Function:
    """`f` itself, with options for the derivatives that are taken of its flat program."""
    if unknown := options.keys() - Options.__annotations__.keys():
        name = min(unknown)
        raise Error(f"there is no option `{name}`{suggestion(name, Options.__annotations__)}")
    if isinstance(f, Function) and options.keys() <= {"has_aux"}:
        return f
    chosen = setting(options.get("accum", "all"), options.get("checkpoint", False))
    moved = compile(
        f,
        backend=options.get("backend"),
        threads=options.get("threads"),
        simplify=options.get("simplify"),
    )
    if type(moved) is not Function:
        return _of_python(moved, None, setting=chosen)
    return Function(
        replace(moved._recipe, inner=chosen), moved._backend, moved._names, moved._threads
    )


def _of_python(
    f: Callable[..., Any], step: tuple[str, Any, bool] | None, **options: Any
) -> Function:
    """An option that is None stays as it is."""
    from chad._python import Options as Chosen, PythonFunction, Step  # .ad never needs them

    known = (
        (f._function, f._steps, f._options) if isinstance(f, PythonFunction) else (f, (), Chosen())
    )
    changed = replace(
        known[2], **{name: each for name, each in options.items() if each is not None}
    )
    return PythonFunction(known[0], (*known[1], *([Step(*step)] if step else [])), changed)


def _derivative(
    f: Callable[..., Any],
    wrt: Wrt,
    kind: Kind,
    seeded: bool = False,
    /,
    *,
    has_aux: bool = False,
    backend: str | None = None,
    threads: int | None = None,
    accum: str = "all",
    checkpoint: bool = False,
    simplify: bool = True,
) -> Function:
    chosen = setting(accum, checkpoint)
    if type(f) is not Function:
        step = ("vjp" if seeded else kind, tuple(wrt) if isinstance(wrt, list) else wrt, has_aux)
        return _of_python(
            f, step, backend=backend, threads=threads, setting=chosen, simplify=simplify
        )
    recipe = f._recipe
    signature: syntax.Definition | types.Program
    if recipe.derivations:
        signature = recipe.any_program()
        result = signature.result
    else:
        signature = recipe.signature
        frontend.entry_parameters(signature)
        result = recipe.result_type()
    names = _names_of(signature, wrt)
    check_wrt(signature, names)
    name, at = signature.name, signature.location
    is_pair = isinstance(result, types.Struct) and result.kind == "tuple" and len(result.items) == 2
    if has_aux and not is_pair:
        raise CompileError(f"with `has_aux`, `{name}` must give a pair, not {result}", at)
    if not seeded and kind not in ("jvp", "jacobian"):
        if needs_cotangent(differentiated_part(result, has_aux)):
            hint = "`has_aux=True`" if is_pair and not has_aux else "`chad.jacobian`"
            message = f"`{name}` does not give a float, so it needs a cotangent; use `chad.vjp`"
            raise CompileError(f"{message} or {hint}", at)
    derivation = Derivation(kind, names, chosen, seeded, not isinstance(wrt, tuple | list), has_aux)
    inner = recipe.inner if recipe.derivations else chosen
    recipe = replace(
        recipe, derivations=(*recipe.derivations, derivation), simplify=simplify, inner=inner
    )
    added = derivation.added_names(signature.parameters)
    threads = f._threads if threads is None else threads
    return Function(recipe, backend or f._backend, [*f._names, *added], threads)


def _names_of(signature: syntax.Definition | types.Program, wrt: Wrt) -> tuple[str, ...]:
    names, chosen = [each.name for each in signature.parameters], []
    for each in wrt if isinstance(wrt, tuple | list) else [wrt]:
        if isinstance(each, int) and -len(names) <= each < len(names):
            each = names[each]
        if not isinstance(each, str):
            message = f"`{signature.name}` has no parameter at position {each!r}"
            raise CompileError(message, signature.location)
        chosen.append(each)
    return tuple(chosen)
