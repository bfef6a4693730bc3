"""The functions that `import chad` offers."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from chad._autodiff.derivations import Derivation
from chad._calling.compiling import as_function, configured
from chad._calling.function import Function
from chad._calling.options import Options, Running, check_names, setting_of
from chad._calling.pipeline import Recipe
from chad._calling.program_function import ProgramFunction
from chad.lang.ad import frontend, modules
from chad.lang.errors import Error, Source, suggestion
from chad.lang.parameters import Wrt


class Module:
    """The `def`s of a .ad file, each an attribute that is a `Function`."""

    def __init__(self, module: modules.Module) -> None:
        self.__module = module
        for name, home in module.definition_homes.items():
            vars(self)[name] = ProgramFunction(Recipe(home, name))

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
    check_names(options, Running)
    return as_function(f, options)


def function(f: Callable[..., Any] | None = None, /, **options: Unpack[Running]) -> Any:
    """Compile a function by decorating it, as in `@chad.function(backend="native")`."""
    return partial(compile, **options) if f is None else compile(f, **options)


def export(f: Function) -> str:
    """Return a compiled function as the text of a Python module that needs only NumPy and SciPy.

    A Python function takes its types from its latest call, so call it first.
    """
    from chad._export import driver

    return driver.export(f)


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` for JAX. It then works under `jit`, `grad`, `jvp` and `vmap`, in any order."""
    from chad._interop.to_jax import JaxFunction

    return JaxFunction(f)


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` to take PyTorch tensors, so that autograd can differentiate it to any order."""
    if not importlib.util.find_spec("torch"):
        raise Error("`to_torch` needs PyTorch; install it with `pip install torch`")
    from chad._interop.to_torch import TorchFunction

    return TorchFunction(f)


def grad(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Return a function of the same arguments that gives the gradient of `f`, a float function.

    `f` is a `def` of a .ad file, a plain Python function, or a derivative of either.
    `wrt` is a parameter's name or position, or a tuple of them, which gives a tuple of gradients.
    Every derivative takes the options of `compile`, which default to those of `f`, and these:

    has_aux: `f` gives `(result, extra)`. The extra is not differentiated, and comes back with
        the value where there is one, else as `(derivative, extra)`.
    accum: "all", "let", "case" or "none". The answer is the same, and only "all" is sure to cost
        a small multiple of `f`.
    checkpoint: if True, long loops take memory for the square root of their length, and run once
        more. By default they do so where they would take too much memory, and if False, never.
    """
    return _derivative(f, wrt, "grad", options)


def value_and_grad(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Return a function like that of `grad`, but which gives `(value, gradient)`."""
    return _derivative(f, wrt, "value_and_grad", options)


def vjp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Return a function that gives `(value, gradient)` for an `f` whose result has any type.

    It takes one more argument, the cotangent, which has a weight for each float of the result.
    """
    return _derivative(f, wrt, "vjp", options)


def jvp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Return a function that gives the value of `f` and its derivative in one direction.

    It takes one more argument, the direction, which is shaped like the argument `wrt`.
    """
    return _derivative(f, wrt, "jvp", options)


def hvp(f: Callable[..., Any], wrt: Wrt = 0, **options: Unpack[Options]) -> Function:
    """Return a function that multiplies the Hessian of `f` by a vector, its extra last argument.

    It never forms the Hessian, and costs a small multiple of `f`.
    """
    return _derivative(f, wrt, "hvp", options)


def jacobian(
    f: Callable[..., Any], wrt: Wrt = 0, *, sparse: bool = False, **options: Unpack[Options]
) -> Function:
    """Return a function that gives all first derivatives of `f`, with the result's axes first.

    It uses forward mode or reverse mode, whichever is cheaper for the sizes of a call.

    sparse: it gives one `scipy.sparse.csr_array`, with a row for each float of the result and a
        column for each float of the arguments in `wrt`. The pattern is found from the program.
    """
    return _derivative(f, wrt, "jacobian", options, sparse)


def hessian(
    f: Callable[..., Any], wrt: Wrt = 0, *, sparse: bool = False, **options: Unpack[Options]
) -> Function:
    """Return a function that gives all second derivatives of `f`, whose result must be a float.

    If `wrt` is a tuple, the result is a tuple of rows, and each row is a tuple of blocks.

    sparse: it gives one `scipy.sparse.csr_array`, as for `jacobian`.
    """
    return _derivative(f, wrt, "hessian", options, sparse)


def _derivative(
    f: Callable[..., Any], wrt: Wrt, kind: str, options: Options, sparse: bool = False
) -> Function:
    function, wrt = configured(f, options), tuple(wrt) if isinstance(wrt, list) else wrt
    derivation = Derivation(kind, wrt, setting_of(options), options.get("has_aux", False))
    if not sparse:
        return function._derived(derivation)
    from chad._sparse.function import SparseFunction  # SciPy is slow to import

    return SparseFunction(function, derivation)
