"""Translate the operations on whole arrays: sweeps along a vector, and those of `Call`."""

from __future__ import annotations

from collections.abc import Sequence

from chad._export.code import Code, Form, Let, Live, call, form, list_of, packed, view
from chad._export.context import Context
from chad._export.space import Axis, Space, Value, in_order, zero
from chad.lang import ir
from chad.lang.ir import BOOL, I32, I64
from chad.lang.ops.decompositions import Adapter
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.records import ArrayOperation
from chad.lang.ops.sweeps import SWEEPS

_TEMPLATES = {
    "cholesky": "cholesky({})",
    "solve": "solve({}, {})",
    "solve_lower": "solve_lower({}, {})",
    "solve_upper": "solve_upper({}, {})",
    "logdet": "np.linalg.slogdet({}).logabsdet",
    "det_sign": "np.linalg.slogdet({}).sign",
}
_STARTS = {"max": "-np.inf", "min": "np.inf"}


def sweep(context: Context, result: ir.Var, op: ir.Sweep) -> Value:
    space, shape, kind = context.space, op.vectors[0].shape, SWEEPS[op.kind]
    given = context.values(op.vectors)
    axes = in_order({0, *(each for vector in given for each in vector.lanes)})
    axes = given[0].axes if len(given[0].axes) == len(axes) else axes
    vectors = [space.full(each, axes, shape).code for each in given]
    kept = [each for each in axes if each != 0] if kind.reduces else axes
    if op.kind == "recurrence":
        function = Live(kind.evaluate, op.kind, space.location)
        return space.let(
            form(f"{{}}({{}}, {{}}, {axes.index(0)})", function, *vectors), kept, result.dtype
        )
    options = f", axis={axes.index(0)}" * (len(axes) > 1) + ', kind="stable"' * (
        op.kind == "argsort"
    )
    if result.dtype is I32 and op.kind in ("prod", "cumsum", "cumprod"):
        options += ", dtype=np.int32"
    length, may_be_empty = context.facts.of(shape[0]), False
    if op.checked and not context.facts.proves(length - 1):
        space.require_unmasked()
        may_be_empty = bool(space.doubtful_lanes())  # else NumPy's own check will do
    if may_be_empty:
        if all(each.length.key != length.key for each in space.lanes):
            is_empty = Value(space.is_nonnegative(-length), (), BOOL)
            space.check(is_empty, ValueError, f"`{op.kind}` of an empty array")
        if op.kind in _STARTS and result.dtype.is_float:
            options, may_be_empty = f"{options}, initial={_STARTS[op.kind]}", False
    code: Code = form(f"np.{op.kind}({{}}{options})", *vectors)
    if may_be_empty:
        blank = space.strong(space.full(zero(result.dtype), kept))
        code = form("{} if {} else {}", code, space.is_nonnegative(length - 1), blank.code)
    return space.let(code, kept, result.dtype, "swept")


def operation(context: Context, statement: ir.Statement, op: ir.Call) -> list[Value]:
    space, record, given = context.space, OPERATIONS[op.name], context.values(op.operands)
    lanes = {each for operand in given for each in operand.lanes}
    if record.is_callback:  # it warns, so it must see just the lanes that run
        space.require_unmasked()
        lanes = set(space.lanes)
    results, shapes = statement.results, [each.shape for each in op.operands]
    if op.name in _TEMPLATES and len(lanes) == len(shapes[-1]) == 1 and not given[0].lanes:
        axes: Sequence[Axis] = (0, *lanes)  # the lanes share a matrix, and so are its columns
        arrays = [space.whole(given[0], shapes[0]), space.full(given[1], axes, shapes[1])]
        code = form(_TEMPLATES[op.name], *(each.code for each in arrays))
        return [space.let(code, axes, results[0].dtype)]
    operands = [
        space.strong(space.whole(*each, lanes)).code for each in zip(given, shapes, strict=True)
    ]
    layouts = [in_order({*lanes, *range(len(each.shape))}) for each in results]
    if op.name in _TEMPLATES:
        code = form(_TEMPLATES[op.name], *operands)
        space.single_solves.update([code] * (not lanes))
        return [space.let(code, layouts[0], results[0].dtype)]
    blanks = [_blank(space, *each) for each in zip(results, layouts, strict=True)]
    if has_column := len(results[0].shape) < len(record.gives[0].sizes):
        operands[-1], blanks[0] = (view("{}[..., None]", each[-1]) for each in (operands, blanks))
    found = [
        space.variable(each.name, bool(axes))
        for each, axes in zip(record.gives, layouts, strict=True)
    ]
    batch = [Form(str(len(lanes)))] * bool(lanes)
    code = call("attempted", _function(space, record), list_of(operands), list_of(blanks), *batch)
    space.emit(Let(found, [code], space.location))
    codes: Sequence[Code] = [view("{}[..., 0]", found[0])] if has_column else found
    return [*map(Value, codes, layouts, (each.dtype for each in results))]


def _blank(space: Space, result: ir.Var, axes: Sequence[Axis]) -> Code:
    """Return a new array for a result, with what stays in it if the library rejects the values."""
    lengths = space.lengths(axes, result.shape)
    if result.dtype is I64:
        return space.new_array("np.zeros", lengths, I64)
    types = [] if result.dtype is ir.F64 else [space.type_of(result.dtype)]
    return call("np.full", packed(lengths), Form("np.nan"), *types)


def _function(space: Space, record: ArrayOperation) -> Code:
    """Return a function that computes an operation, and needs nothing of chad."""
    if record.name == "sparse_solve":
        return Form("sparse_solve")
    adapter = getattr(record.evaluate, "__self__", None)
    if not isinstance(adapter, Adapter):
        return Live(record.evaluate, record.name, space.location)
    function = Live(adapter.function, record.name.removeprefix("complex_"), space.location)
    counts = Live((adapter.takes.counts[0], *adapter.gives.counts))
    return call("on_real_parts", function, counts)
