"""Write the scalar primitives as NumPy's operators and functions, on all lanes at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from chad._export.code import Code, Form, Live, call, form, holes
from chad._export.space import Recipe, Space, Value, aligned, common_axes, literal, zero
from chad.lang.ir import BOOL, F64, I64, DType
from chad.lang.ops.primitives import CASTS, COMPARISONS, PRIMITIVES
from chad.lang.ops.special.rows import from_scipy
from chad.lang.ops.spellings import UfuncLoop

_ON_NUMBERS = {"logical_and": "{} and {}", "logical_or": "{} or {}", "logical_not": "not {}"}
_ON_ARRAYS = {"logical_and": "{} & {}", "logical_or": "{} | {}", "logical_not": "~{}"}
# Python's own numbers raise in these, or turn complex, where NumPy's give an infinity or a NaN.
_MAY_RAISE = ("divide", "floor_divide", "remainder", "power")
_FORMULAS = {
    "abs": "np.abs({})",
    "sech2": "1 / np.cosh({}) ** 2",
    "expit": "special.expit({})",
    "scale": "scale({}, {})",
    "power": "np.power({}, {})",
}
_OPPOSITES = {"equal": "not_equal", "not_equal": "equal"}
_ORDER_OPPOSITES = {"less": "greater_equal", "greater": "less_equal"}
_ORDER_OPPOSITES |= {b: a for a, b in _ORDER_OPPOSITES.items()}
_LARGE = 1 << 31


def apply(space: Space, name: str, *operands: Value) -> Value:
    if name == "stop_gradient":
        return operands[0]
    if name in CASTS:
        return cast(space, operands[0], DType(name))
    if found := _simpler(space, name, operands):
        return found
    primitive, axes = PRIMITIVES[name], common_axes(operands)
    dtype, recipe = primitive.gives or operands[-1].dtype, Recipe(name, operands)
    is_weak = False
    given: Sequence[Value]
    if name in _ON_ARRAYS:
        template, given, is_weak = (_ON_ARRAYS if axes else _ON_NUMBERS)[name], operands, True
    elif name == "where":
        template, given, is_weak = _choice(space, operands, bool(axes))
    elif primitive.symbol and not _needs_numpy(name, operands):
        given = _beside_each_other(space, operands, keeps_casts=name == "power")
        template = f"{{}} {primitive.symbol} {{}}" if operands[1:] else "-{}"
        is_weak = all(each.is_weak for each in operands) and dtype in (F64, I64, BOOL)
    elif name in ("max", "min") and not axes and dtype is I64:
        template, given, is_weak = f"{name}({{}}, {{}})", operands, True
    else:
        template, given = _function(space, name, operands)
    code = Form(template, tuple(aligned(each, axes) for each in given))
    return space.let(code, axes, dtype, "is_true" if dtype is BOOL else "term", is_weak, recipe)


def cast(space: Space, value: Value, dtype: DType) -> Value:
    if value.dtype is dtype:
        return value
    is_weak = value.is_weak and dtype in (F64, I64) and not value.dtype.is_float
    if dtype.is_integer and value.dtype.is_float:
        code = call("truncated", value.code, space.type_of(dtype))
    elif value.axes:
        code = form("{}.astype({})", value.code, space.type_of(dtype, is_brief=True))
    elif is_weak:
        code = call("float" if dtype is F64 else "int", value.code)
    else:
        given = space.strong(value) if dtype.is_integer or value.dtype.is_float else value
        code = form("{}({})", space.type_of(dtype), given.code)
    return space.let(code, value.axes, dtype, "numbers", is_weak, Recipe("cast", (value,)))


def _uncast(value: Value) -> Value:
    """Return what was cast, if NumPy would convert that in the same way beside such a value."""
    for source in value.made_by("cast"):
        if value.dtype is F64 and not source.dtype.is_float:
            return source
        if source.dtype is BOOL and source.axes:
            return source
    return value


def _short(value: Value) -> Value:
    """Write `2.0` as `2`."""
    number = value.constant
    if number is None or not value.dtype.is_float or not abs(number) < 1e6 or number % 1:
        return value
    return value if str(number) == "-0.0" else replace(value, code=Form(str(int(number))))


def _beside_each_other(
    space: Space, operands: Sequence[Value], keeps_casts: bool = False
) -> list[Value]:
    """Leave out the conversions that one operand makes NumPy do to the others."""
    plain = [each if keeps_casts else _uncast(each) for each in operands]
    pairs = zip(operands, plain, strict=True)
    if any(a is b and a.constant is None and not a.is_weak for a, b in pairs):
        return [*map(_short, plain)]
    if operands[-1].dtype is F64:
        return plain if any(each.dtype is F64 for each in plain) else [operands[0], *plain[1:]]
    if not all(each.is_weak for each in operands):
        return list(operands)
    is_large = any(abs(each.constant or 0) >= _LARGE for each in operands)
    first = space.strong(operands[0]) if is_large else space.typed(operands[0])
    return [first, *operands[1:]]


def _needs_numpy(name: str, operands: Sequence[Value]) -> bool:
    if name not in _MAY_RAISE or not all(_uncast(each).is_weak for each in operands):
        return False
    return name == "power" or (operands[1].dtype.is_float and not _is_moderate(operands[1]))


def _choice(
    space: Space, operands: Sequence[Value], has_axes: bool
) -> tuple[str, list[Value], bool]:
    test, *sides = operands
    if not has_axes:
        then, otherwise = map(space.typed, sides)
        return "{} if {} else {}", [then, test, otherwise], then.is_weak or otherwise.is_weak
    return "np.where({}, {}, {})", [test, *_beside_each_other(space, sides, True)], False


def _function(space: Space, name: str, operands: Sequence[Value]) -> tuple[str, list[Value]]:
    """Return the template and the operands for a primitive that is no operator."""
    primitive, dtype = PRIMITIVES[name], operands[-1].dtype
    evaluate, arguments = primitive.evaluate, holes(len(operands))
    given = _beside_each_other(space, operands, keeps_casts=name == "power")
    if primitive.costly and len(operands) == 1 and _uncast(operands[0]).dtype is I64:
        given = [_uncast(operands[0])]
    if name in _FORMULAS:
        return _FORMULAS[name], given
    if isinstance(evaluate, np.ufunc):
        return f"np.{evaluate.__name__}({arguments})", given
    template, loop = "", primitive.native
    if name == "polygamma" and operands[0].constant == 1:
        template, given = "special.polygamma(1, {})[()]", [operands[1]]
    elif isinstance(evaluate, partial) and evaluate.func is from_scipy:
        template, given = f"special.{evaluate.args[0]}({arguments})", [*map(space.typed, operands)]
    elif isinstance(loop, UfuncLoop) and set(loop.types) <= set("d->"):
        result = f"[{loop.result}]" * loop.types.endswith("dd")
        template, given = f"special.{loop.name}({arguments}){result}", list(operands)
    if template and not template.startswith("special._"):
        narrowing = [] if dtype is F64 else [Value(space.type_of(dtype), (), dtype)]
        return template + ".astype({})" * len(narrowing), [*given, *narrowing]
    function = Value(Live(evaluate, name, space.location), (), dtype)
    return f"{{}}({arguments})", [function, *map(space.strong, operands)]


# Forms that a person would write


def negated(space: Space, value: Value) -> Value:
    inner = value.made_by("negative")
    return inner[0] if inner else apply(space, "negative", value)


def _is_moderate(value: Value) -> bool:
    """Tell whether a factor is known to be finite and not 0, so that it needs no `scale`."""
    if parts := value.made_by("divide", "product", "multiply"):
        return any(each.is_count for each in parts) and all(map(_is_moderate, parts))
    return value.is_count or bool(value.constant and math.isfinite(value.constant))


def _simpler(space: Space, name: str, operands: Sequence[Value]) -> Value | None:
    first, last = operands[0], operands[-1]
    if name == "where" and first.constant is not None:
        return operands[1 if first.constant else 2]
    if name == "where" and first.dtype is last.dtype is BOOL:
        for at, joiner in ((1, "logical_or"), (2, "logical_and")):
            if (operands[at].code, operands[at].axes) == (first.code, first.axes):
                return apply(space, joiner, first, operands[3 - at])
    if name in ("logical_and", "logical_or"):
        for known, other in (operands, operands[::-1]):
            if known.constant is not None:
                return other if known.constant == (name == "logical_and") else known
    if name == "negative" and first.constant and first.dtype.is_float:
        return literal(-first.constant, first.dtype)
    if name == "logical_not":
        return _opposite(space, first)
    if name in COMPARISONS:
        return _tested(space, name, first, last)
    if name in ("add", "add_terms") and (inner := last.made_by("negative")):
        return apply(space, "subtract", first, inner[0])
    if name in ("product", "multiply", "scale"):
        for at, factor in enumerate(operands):
            if inner := factor.made_by("negative"):
                pair = (first, inner[0]) if at else (inner[0], last)
                return negated(space, apply(space, name, *pair))
        if name == "product" and (ratio := last.made_by("divide")) and ratio[0].constant == 1:
            return apply(space, "divide", first, ratio[1]) if ratio[1].is_count else None
    if name == "subtract" and (inner := last.made_by("negative")):
        return apply(space, "add", first, inner[0])
    if name in ("exp", "expit") and (inner := first.made_by("negative")):
        if (gap := inner[0].made_by("subtract")) and gap[0].constant == 0:
            return apply(space, name, gap[1])  # the sign of a zero makes no difference here
    if name == "scale":
        if _is_moderate(first) or _is_moderate(last):
            return apply(space, "product", first, last)
        for factor, other in (operands, operands[::-1]):
            if (flags := factor.made_by("cast", "identity")) and flags[0].dtype is BOOL:
                return apply(space, "where", flags[0], other, zero(other.dtype))
    return None


def _opposite(space: Space, test: Value) -> Value | None:
    if test.constant is not None:
        return literal(not test.constant, BOOL)
    if not (recipe := test.recipe):
        return None
    if recipe.kind == "logical_not":
        return recipe.operands[0]
    opposites = _OPPOSITES | ({} if recipe.operands[0].dtype.is_float else _ORDER_OPPOSITES)
    name = opposites.get(recipe.kind)
    return apply(space, name, *recipe.operands) if name else None


def _tested(space: Space, name: str, a: Value, b: Value) -> Value | None:
    """Recognise `np.isfinite`, `np.isinf` and `np.any`."""
    if b.constant == math.inf and name in ("less", "equal") and (inner := a.made_by("abs")):
        code = call("np.isfinite" if name == "less" else "np.isinf", inner[0].code)
        return space.let(code, inner[0].axes, BOOL, "is_finite")
    if not (name == "greater" and b.constant == 0 and a.recipe and a.recipe.kind == "sum"):
        return None
    for flags in a.recipe.operands[0].made_by("cast"):
        if flags.dtype is BOOL and set(a.recipe.lanes) <= set(flags.axes):
            for held in flags.made_by("logical_not"):
                every = reduced(space, "np.all", held, a.recipe.lanes)
                return apply(space, "logical_not", every)
            return reduced(space, "np.any", flags, a.recipe.lanes)
    return None


def reduced(
    space: Space, function: str, value: Value, axes: Sequence[object], *options: Code
) -> Value:
    """Apply a function such as `np.sum` along some axes. The `options` are for its `dtype`."""
    places = tuple(at for at, each in enumerate(value.axes) if each in axes)
    kept = [each for each in value.axes if each not in axes]
    along = f", axis={places if places[1:] else places[0]}" * bool(kept)
    template = f"{function}({{}}{along}{', dtype={}' * len(options)})"
    word = {"np.sum": "summed", "np.any": "is_any", "np.all": "are_all"}[function]
    return space.let(form(template, value.code, *options), kept, value.dtype, word)
