"""The functions that `import chad` offers."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from chad._autodiff.cotangents import Setting
from chad._autodiff.derivations import Derivation, Kind
from chad._autodiff.gradient import check_wrt, differentiated_part, needs_cotangent
from chad._calling import parameters
from chad._calling.function import Function
from chad._calling.parameters import Wrt
from chad._calling.pipeline import Placement, Recipe, setting
from chad.lang.ad import frontend, modules, syntax
from chad.lang.arrays import types
from chad.lang.errors import CompileError, Error, Source, suggestion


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


class Running(TypedDict, total=False):
    backend: str | None
    threads: int | None
    device: str | None
    shard: Wrt | None
    tf32: bool | None
    simplify: bool | None


def compile(f: Callable[..., Any], **options: Unpack[Running]) -> Function:
    """Compile a Python function, or give a compiled one other options.

    backend: "auto", "native", "numpy", "jax" or "reference".
    threads: the most that native code uses. By default CHAD_THREADS, else one for each CPU that
        the process may use.
    device: "cpu" or "gpu".
    shard: the parameters whose first axis is split over all the devices.
    tf32: lets a GPU multiply f32 matrices faster, with 10 bits of precision.
    simplify: False leaves the simplifier out.
    """
    _check_options(options, Running)
    backend, threads, simplify = (
        options.get("backend"),
        options.get("threads"),
        options.get("simplify"),
    )
    if type(f) is not Function:
        from chad._calling.python_function import (  # .ad never needs them
            Options as Chosen,
            PythonFunction,
            Step,
        )

        function, steps, chosen = f, tuple[Step, ...](), Chosen()
        if isinstance(f, PythonFunction):
            function, steps, chosen = f._function, f._steps, f._options
        given: dict[str, Any] = {"backend": backend, "threads": threads, "simplify": simplify}
        chosen = replace(chosen, **{name: each for name, each in given.items() if each is not None})
        chosen = replace(chosen, placement=_placement(chosen.placement, options))
        return PythonFunction(function, steps, chosen)
    placement = _placement(f._recipe.placement, options)
    placement = replace(placement, shard=_names_of(f._definition, placement.shard))
    recipe = replace(f._recipe, placement=placement)
    recipe = recipe if simplify is None else replace(recipe, simplify=simplify)
    return Function(
        recipe, backend or f._backend, f._names, f._threads if threads is None else threads
    )


def _check_options(options: Mapping[str, object], kind: type) -> None:
    for name in options.keys() - kind.__annotations__.keys():
        raise Error(f"there is no option `{name}`{suggestion(name, kind.__annotations__)}")


def _placement(before: Placement, options: Running) -> Placement:
    shard, tf32 = options.get("shard"), options.get("tf32")
    names = before.shard if shard is None else parameters.listed(shard)
    return Placement(
        options.get("device") or before.device, names, before.tf32 if tf32 is None else tf32
    )


def function(f: Callable[..., Any] | None = None, /, **options: Unpack[Running]) -> Any:
    """`compile` as a decorator: `@chad.function`, or `@chad.function(backend="native")`."""
    return partial(compile, **options) if f is None else compile(f, **options)


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` for JAX arrays. It works under `jit`, `grad`, `jvp` and `vmap`, in any combination."""
    from chad._interop.to_jax import JaxFunction

    return JaxFunction(f)


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` for PyTorch tensors, which autograd can differentiate to any order."""
    if not importlib.util.find_spec("torch"):
        raise Error("`to_torch` needs PyTorch; install it with `pip install torch`")
    from chad._interop.to_torch import TorchFunction

    return TorchFunction(f)


class Options(Running, total=False):
    has_aux: bool
    accum: str
    checkpoint: bool


def grad(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """The gradient of `f`, whose result must be a float, as a function of the same arguments.

    `f` is a `def` of a .ad file, a plain Python function, or a derivative of either.
    `wrt` is a parameter's name or position, or a tuple of them, which gives a tuple of gradients.
    Every derivative takes the options of `compile`, which default to those of `f`, and these:

    has_aux: `f` gives `(result, extra)`. The extra is not differentiated, and comes back with
        the value where there is one, else as `(derivative, extra)`.
    accum: "all", "let", "case" or "none". The answer is the same, and only "all" is sure to cost
        a small multiple of `f`.
    checkpoint: long loops take memory for the square root of their length, and run once more.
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
    """`f` itself, with options for the derivatives that are taken of it."""
    _check_options(options, Options)
    if isinstance(f, Function) and options.keys() <= {"has_aux"}:
        return f
    running: Any = {name: each for name, each in options.items() if name in Running.__annotations__}
    moved, chosen = compile(f, **running), _setting(options)
    if not options.keys() & {"accum", "checkpoint"}:
        return moved
    return moved._with_setting(chosen)


def _setting(options: Options) -> Setting:
    return setting(options.get("accum", "all"), options.get("checkpoint", False))


def _derivative(
    f: Callable[..., Any], wrt: Wrt, kind: Kind, seeded: bool = False, /, **options: Unpack[Options]
) -> Function:
    chosen, has_aux = _setting(options), options.get("has_aux", False)
    f = configured(f, options)
    if type(f) is not Function:
        from chad._calling.python_function import PythonFunction, Step

        assert isinstance(f, PythonFunction)
        step = Step(
            "vjp" if seeded else kind, tuple(wrt) if isinstance(wrt, list) else wrt, has_aux
        )
        return PythonFunction(f._function, (*f._steps, step), replace(f._options, setting=chosen))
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
    recipe = replace(recipe, derivations=(*recipe.derivations, derivation), inner=inner)
    added = derivation.added_names(signature.parameters)
    return Function(recipe, f._backend, [*f._names, *added], f._threads)


def _names_of(signature: syntax.Definition | types.Program, wrt: Wrt) -> tuple[str, ...]:
    names = [each.name for each in signature.parameters]
    return parameters.chosen(wrt, names, signature.name, signature.location)
