"""chad: a small typed array language whose compiler prints fast, readable gradient programs.

    model = chad.parse("def loss(w: f64[n], x: f64[n]) -> f64 { tanh(dot(w, x)) }")
    value, d_w = chad.value_and_grad(model.loss)(w, x)

The names below are the whole public interface. Every submodule is private.
"""

from chad._api import (
    Module,
    compile,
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
from chad._function import Function
from chad._variants import Left, Right, Some
from chad.lang.errors import CompileError, Error, InputError, RunError

__all__ = [
    "CompileError",
    "Error",
    "Function",
    "InputError",
    "Left",
    "Module",
    "Right",
    "RunError",
    "Some",
    "compile",
    "function",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "parse",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vjp",
]
