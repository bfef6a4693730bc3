"""Names for values that the user left unnamed."""

from __future__ import annotations

from chad.lang import ir
from chad.lang.primitives import CASTS, PRIMITIVES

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
    position = statement.results.index(result)
    for block in ir.blocks(op):
        value = block.results[position]
        maker = block.definitions.get(value) if isinstance(value, ir.Var) else None
        if isinstance(op, ir.For) and op.summed[position]:
            return _sum_word(maker.op if maker else None)
        if maker and isinstance(value, ir.Var) and (isinstance(op, ir.For) or value.shape):
            return default_name(maker, value).text
    return _BY_FORM.get(type(op), "values")


def _sum_word(term: ir.Operation | None) -> str:
    if isinstance(term, ir.Index) and isinstance(term.array, ir.Var) and term.array.name:
        return f"sum_{term.array.name.text}"
    if isinstance(term, ir.Apply) and PRIMITIVES[term.primitive].costly:
        return f"sum_{term.primitive}"
    return "total"
