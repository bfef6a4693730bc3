"""Models of `operator`."""

from __future__ import annotations

import ast
from functools import partial

from chad.lang.python.values import operators
from chad.lang.python.values.objects import Object
from chad.lang.python.values.registry import define
from chad.lang.python.values.state import ReaderState


def _operator(op: ast.AST, state: ReaderState, a: Object, b: Object, /) -> Object:
    return operators.binary(state, op, a, b)


_OPERATORS = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "truediv": ast.Div,
    "matmul": ast.MatMult,
}
for _name, _op in _OPERATORS.items():
    define(f"operator.{_name}", partial(_operator, _op()))
