"""chad differentiates Python functions, and a small typed array language, from source to source.

    def loss(w, x):
        return np.tanh(w @ x)

    value, d_w = chad.value_and_grad(loss)(w, x)

The names below are the whole public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from chad._api import (
        Module,
        compile,
        export,
        function,
        grad,
        hessian,
        hvp,
        jacobian,
        jvp,
        load,
        parse,
        to_jax,
        to_torch,
        value_and_grad,
        vjp,
    )
    from chad._calling.function import Function
    from chad._calling.trap import trap_nan
    from chad._calling.variants import Left, Right, Some
    from chad._fitting.adam import Adam
    from chad._fitting.fit import fit
    from chad._fitting.gradcheck import GradientCheck, gradcheck
    from chad._fitting.result import Fit
    from chad.lang.custom import custom_jvp, custom_vjp, stop_gradient
    from chad.lang.errors import CompileError, Error, InputError, RunError

# Each is loaded on first use: NumPy and the compiler together take tenths of a second.
_HOMES = {
    "_fitting.adam": "Adam",
    "_api": "Module compile export function grad hessian hvp jacobian jvp load parse to_jax"
    " to_torch value_and_grad vjp",
    "_fitting.fit": "fit",
    "_fitting.result": "Fit",
    "_calling.function": "Function",
    "_fitting.gradcheck": "GradientCheck gradcheck",
    "_calling.trap": "trap_nan",
    "_calling.variants": "Left Right Some",
    "lang.custom": "custom_jvp custom_vjp stop_gradient",
    "lang.errors": "CompileError Error InputError RunError",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                with _import_module("chad.lang.compiling").COLLECTION_THRESHOLD:
                    found = globals()[name] = getattr(_import_module(f"chad.{home}"), name)
                return found
        raise AttributeError(f"module 'chad' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "Adam",
    "CompileError",
    "Error",
    "Fit",
    "Function",
    "GradientCheck",
    "InputError",
    "Left",
    "Module",
    "Right",
    "RunError",
    "Some",
    "compile",
    "custom_jvp",
    "custom_vjp",
    "export",
    "fit",
    "function",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "parse",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "trap_nan",
    "value_and_grad",
    "vjp",
]
