"""Names for values that the user left unnamed."""

from __future__ import annotations

from chad.lang import ir
from chad.lang.primitives import CASTS

_WORDS = {
    "add": "total",
    "add_terms": "total",
    "subtract": "difference",
    "negative": "opposite",
    "multiply": "product",
    "product": "product",
    "scale": "term",
    "divide": "ratio",
    "floor_divide": "quotient",
    "remainder": "remainder",
    "power": "power",
    "where": "choice",
    "max": "largest",
    "min": "smallest",
    "argmax": "best",
    "argmin": "best",
    "argsort": "order",
    "prod": "product",
    "sqrt": "root",
    "stop_gradient": "fixed",
}
_BY_FORM: dict[type, str] = {
    ir.Index: "element",
    ir.Fill: "filled",
    ir.Reshape: "reshaped",
    ir.If: "choice",
}


def default_name(statement: ir.Statement, result: ir.Var) -> ir.Name:
    return result.name or ir.Name(_word(statement, result))


def _word(statement: ir.Statement, result: ir.Var) -> str:
    op = statement.op
    if isinstance(op, ir.Apply | ir.Sweep):
        name = op.primitive if isinstance(op, ir.Apply) else op.kind
        if result.dtype is ir.BOOL:
            return "test"
        if name in _WORDS or name in CASTS:
            return _WORDS.get(name, "number")
        operand = ir.operands(op)[-1]
        subject = operand.name if isinstance(operand, ir.Var) else None
        return f"{name}_{subject.text if subject else 'value'}"
    if isinstance(op, ir.For):
        position = statement.results.index(result)
        value = op.body.results[position]
        if op.summed[position]:
            return "total"
        if isinstance(value, ir.Var) and value in op.body.definitions:
            return default_name(op.body.definitions[value], value).text
    return _BY_FORM.get(type(op), "values")
