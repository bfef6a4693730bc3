"""Write comparisons of two indices as `np.eye` and `np.tri`, and choices by those as triangles."""

from __future__ import annotations

from chad._export import places
from chad._export.code import Code, Form, call, form
from chad._export.context import lend_name
from chad._export.space import Lane, Recipe, Space, Value, in_order, transposed
from chad.lang import ir
from chad.lang.ir import BOOL, F64
from chad.lang.ir.ranges import Polynomial


def _diagonal(space: Space, gap: Polynomial) -> tuple[Lane, Lane, int, int] | None:
    """Return a row, a column, a sign and `k`, if the gap is `sign * (row - column + k)`."""
    if len(lanes := places.lanes_of(space, gap)) != 2:
        return None
    row, column = sorted(lanes, key=lambda each: each.depth)
    sign, rest = gap.split(row.variable)
    other, rest = rest.split(column.variable)
    if sign.constant not in (1, -1) or (sign + other).constant != 0:
        return None
    offset = ((row.start - column.start) + sign * rest).constant
    return None if offset is None else (row, column, sign.constant or 1, offset)


def _sizes(space: Space, row: Lane, column: Lane) -> list[Code]:
    return list(dict.fromkeys(space.lengths([row, column])))


def comparison(space: Space, result: ir.Var, op: ir.Apply) -> Value | None:
    """Return the matrix for a comparison of the indices of two lanes, or else None."""
    facts, is_equality = space.facts, op.primitive == "equal" and space.facts.are_plain(op)
    gap = (
        facts.of(op.arguments[0]) - facts.of(op.arguments[1]) if is_equality else facts.gap(result)
    )
    if not (gap and (found := _diagonal(space, gap))):
        return None
    row, column, sign, k = found
    if is_equality and k:
        return None
    k -= sign < 0 and not is_equality  # the upper triangle is all but a lower one
    kind, sizes = (
        "eye" if is_equality else "lower" if sign > 0 else "upper",
        _sizes(space, row, column),
    )
    options = f"{f', k={k}' * bool(k)}, dtype=bool)"
    code = Form(
        call("np.eye" if is_equality else "np.tri", *sizes).template[:-1] + options, tuple(sizes)
    )
    recipe = Recipe(kind, (Value(Form(str(k)), (), ir.I64, constant=k),), (row, column))
    code = form("~{}", code) if kind == "upper" else code
    matrix = space.let(code, (row, column), BOOL, recipe=recipe)
    has_diagonal = (k >= 0) == (kind == "lower")
    word = "diagonal" if is_equality else kind if has_diagonal else f"strictly_{kind}"
    lend_name(matrix, ir.Name(f"is_{word}"))
    return matrix


def simpler(space: Space, name: str, operands: list[Value]) -> Value | None:
    """Return a cast of such a matrix, or a choice between it and 0, if that has a name in NumPy."""
    if not (recipe := operands[0].recipe) or recipe.kind not in ("eye", "lower", "upper"):
        return None
    lanes = recipe.lanes
    if name == "f64" and recipe.kind == "eye":
        made = Recipe("identity", (operands[0],))
        identity = space.let(call("np.eye", *_sizes(space, *lanes)), lanes, F64, recipe=made)
        lend_name(identity, ir.Name("identity"))
        return identity
    zeros = [each.constant == 0 for each in operands[1:]]
    if name != "where" or recipe.kind == "eye" or sum(zeros) != 1:
        return None
    kept, k = operands[1 + zeros[0]], int(recipe.operands[0].constant or 0)
    if not set(lanes) <= set(kept.axes):
        return None
    is_lower = (recipe.kind == "lower") != zeros[0]
    axes, k = [*in_order(set(kept.axes).difference(lanes)), *lanes], k + (not is_lower)
    template = f"np.{'tril' if is_lower else 'triu'}({{}}{f', {k}' * bool(k)})"
    made = Recipe("where", tuple(operands))
    return space.let(
        form(template, transposed(kept, axes)), axes, kept.dtype, "triangle", recipe=made
    )
