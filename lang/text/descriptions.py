"""Make up names for the values that the user has not named, which say what they hold.

Such a name tells how the value comes from one or two named ones, as `exp_rate`, `sigma_squared` and
`X_dot_beta` do. It remembers its *subject*, the name at its core, so that names do not grow along a
chain of operations. The reverse pass describes its function first, so that each cotangent can be
named after its value.
"""

from __future__ import annotations

from chad.lang import ir
from chad.lang.ir import Atom, Name, Statement, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import CASTS, PRODUCTS

_LONGEST_PART = 14  # a longer name stands in another as just its subject
_LONGEST = 26
# How to name a result of two named operands, and of one beside a constant.
_PATTERNS = {
    "add": ("{}_plus_{}", "shifted_{}"),
    "add_terms": ("{}_plus_{}", "shifted_{}"),
    "subtract": ("{}_minus_{}", "shifted_{}"),
    **dict.fromkeys(PRODUCTS, ("{}_times_{}", "scaled_{}")),
    "divide": ("{}_over_{}", "scaled_{}"),
    "floor_divide": ("{}_over_{}", "{}_quotient"),
    "remainder": ("{}_mod_{}", "{}_remainder"),
    "power": ("{}_to_{}", "{}_power"),
    "negative": ("", "minus_{}"),
    "less": ("{}_below_{}", "{}_is_low"),
    "less_equal": ("{}_below_{}", "{}_is_low"),
    "greater": ("{}_above_{}", "{}_is_high"),
    "greater_equal": ("{}_above_{}", "{}_is_high"),
    "equal": ("{}_is_{}", "{}_matches"),
    "not_equal": ("{}_is_not_{}", "{}_differs"),
    "logical_and": ("{}_and_{}", "{}"),
    "logical_or": ("{}_or_{}", "{}"),
    "logical_not": ("", "not_{}"),
    "isnan": ("", "{}_is_nan"),
    "where": ("{}_or_{}", "masked_{}"),
    "argsort": ("", "{}_order"),
    "stop_gradient": ("", "{}"),
    **dict.fromkeys(CASTS, ("", "{}")),
}


def describe(block: ir.Block) -> None:
    """Name every variable of a block that has no name yet, at every depth."""
    for statement in block.statements:
        op = statement.op
        if isinstance(op, ir.Loop):
            for state, start, last in zip(op.states, op.starts, statement.results, strict=False):
                state.name = state.name or last.name or _after(start, "{}", "state")
        for inner in ir.blocks(op):
            describe(inner)
        for result in statement.results:
            result.name = default_name(statement, result)


def default_name(statement: Statement, result: Var) -> Name:
    """Return the result's own name, or else make one up from its statement."""
    return result.name or _described(statement, result)


def tape_name(name: Name) -> Name:
    """Return the name for an array that saves a variable's values for the reverse pass."""
    return Name(f"{name.text.removesuffix('_tape')}_tape")


def _name_of(atom: Atom) -> Name | None:
    return atom.name if isinstance(atom, Var) else None


def _part(name: Name) -> str:
    return name.subject if name.subject and len(name.text) > _LONGEST_PART else name.text


def _after(atom: Atom, pattern: str, otherwise: str) -> Name:
    """Put an atom's name in a pattern, or use `otherwise` if it has none."""
    if (name := _name_of(atom)) is None:
        return Name(otherwise, subject=otherwise)
    before, _, after = pattern.partition("{}")
    is_said = pattern == "{}" or (name.text.startswith(before) and name.text.endswith(after))
    text = name.text if is_said else before + _part(name) + after
    return Name(text, subject=name.subject or name.text)


def _of_pair(a: Atom, b: Atom, pattern: str) -> Name | None:
    first, second = _name_of(a), _name_of(b)
    if not (first and second and pattern):
        return None
    subject = first.subject or first.text
    texts = (
        pattern.format(first.text, second.text),
        pattern.format(_part(first), second.subject or second.text),
        pattern.format(subject, second.subject or second.text),
    )
    return Name(next((each for each in texts if len(each) <= _LONGEST), texts[-1]), subject=subject)


def _described(statement: Statement, result: Var) -> Name:
    op, position = statement.op, statement.results.index(result)
    match op:
        case ir.Apply():
            return _of_primitive(op.primitive, op.arguments)
        case ir.Sweep():
            return _of_primitive(op.kind, op.vectors[-1:])
        case ir.Call():
            word = OPERATIONS[op.name].gives[position].name
            if word == "solution":
                return _after(op.operands[-1], "solved_{}", word)
            return _after(op.operands[0], f"{{}}_{word}", word)
        case ir.Index():
            fixed = [str(each.value) for each in op.indices if isinstance(each, ir.Const)]
            is_fixed = len(fixed) == len(op.indices) and "-" not in "".join(fixed)
            return _after(op.array, "_".join(["{}", *fixed * is_fixed]), "element")
        case ir.Fill():
            word = "zeros" if ir.equals(op.value, 0) else "ones" if ir.equals(op.value, 1) else ""
            return _after(op.value, "repeated_{}", word or "constants")
        case ir.Stack():
            return _after(op.elements[0], "stacked_{}", "table")
        case ir.Reshape():
            return _after(op.array, "reshaped_{}", "reshaped")
        case ir.Update() | ir.Open() | ir.Close() | ir.Copy():
            found = _after(ir.operands(op)[0], "{}", "total")
            return Name("total", subject="total") if found.text == "zeros" else found
        case ir.Ruled():
            return _after(op.values[position], "{}", "value")
        case ir.Loop() if position < len(op.states):
            return _after(op.states[position], "{}", "state")
        case ir.For() | ir.Loop():
            return _of_loop(op, position)
        case ir.If():
            sides = (op.then.results[position], op.otherwise.results[position])
            if not result.shape and isinstance(sides[0], Var) != isinstance(sides[1], Var):
                return _of_primitive("where", (op.condition, *sides))
            return _after(
                next((each for each in sides if _name_of(each)), sides[0]), "{}", "chosen"
            )
    return Name("value", subject="value")


def _of_primitive(primitive: str, operands: tuple[Atom, ...]) -> Name:
    if primitive == "where":
        if not operands[1].dtype.is_float and _name_of(operands[2]):
            return _after(operands[2], "{}_index" if operands[1].dtype.is_integer else "{}", "")
        if not any(map(_name_of, operands[1:])):
            return _after(operands[0], "{}_mask", "mask")
        operands = operands[1:]
    first, last = operands[0], operands[-1]
    pair, single = _PATTERNS.get(primitive, (f"{primitive}_{{}}_{{}}", f"{primitive}_{{}}"))
    if (primitive == "power" and ir.equals(last, 2)) or (primitive in PRODUCTS and first is last):
        return _after(first, "{}_squared", "square")
    if primitive == "divide" and isinstance(first, ir.Const):
        return _after(last, "inverse_{}", "inverse")
    if primitive == "equal" and ir.equals(last, 0):
        return _after(first, "{}_is_zero", "is_zero")
    found = _of_pair(first, last, pair) if len(operands) == 2 else None
    named = next((each for each in reversed(operands) if _name_of(each)), last)
    return found or _after(named, single, single.replace("{}", "value"))


def _of_loop(op: ir.For | ir.Loop, position: int) -> Name:
    value = op.body.results[position]
    maker = op.body.definitions.get(value) if isinstance(value, Var) else None
    made = maker.op if maker else None
    if isinstance(op, ir.For) and op.summed[position]:
        name = _name_of(value)
        is_described = not name or bool(name.subject)
        if isinstance(made, ir.Apply) and made.primitive in PRODUCTS and is_described:
            if found := _of_pair(*made.arguments[:2], "{}_dot_{}"):  # type: ignore[call-arg]
                return found
        return _after(
            value, "{}" if isinstance(made, ir.For) and is_described else "sum_{}", "total"
        )
    if isinstance(made, ir.Index):
        is_transpose = len(made.indices) == 2 and made.indices[0] is op.index
        return _after(made.array, "{}_t" if is_transpose else "{}_part", "part")
    name = _name_of(value)
    return name.passed_on() if name else Name("values", subject="values")
