"""Make up names for the values that the user has not named, which say what they hold.

A value that comes straight from named ones says how, as `sigma_squared` and `X_dot_beta` do. Any
other says which part it is of the formula of a named value, as `exp_in_kernel` does. The
reverse pass describes its function first, so that each cotangent can be named after its value.
"""

from __future__ import annotations

from chad.lang import ir
from chad.lang.ir import Atom, Name, Statement, Var
from chad.lang.ops.operations import OPERATIONS
from chad.lang.ops.primitives import CASTS, COMPARISONS, PRODUCTS

_LONGEST = 24
# A word for the result, and patterns for it from two named operands and from one beside a constant.
_WORDS = {
    **dict.fromkeys(("add", "add_terms"), ("sum", "{}_plus_{}", "shifted_{}")),
    **dict.fromkeys(PRODUCTS, ("product", "{}_times_{}", "scaled_{}")),
    **dict.fromkeys(COMPARISONS, ("test", "", "{}_test")),
    **dict.fromkeys(("logical_and", "logical_or"), ("test", "", "")),
    "subtract": ("difference", "{}_minus_{}", "shifted_{}"),
    "divide": ("ratio", "{}_over_{}", "scaled_{}"),
    "floor_divide": ("quotient", "", "{}_quotient"),
    "remainder": ("remainder", "", "{}_remainder"),
    "power": ("power", "", "{}_power"),
    "negative": ("opposite", "", "minus_{}"),
    "less": ("test", "{}_below_{}", "{}_is_low"),
    "greater": ("test", "{}_above_{}", "{}_is_high"),
    "equal": ("test", "{}_is_{}", "{}_matches"),
    "logical_not": ("test", "", "not_{}"),
    "isnan": ("is_nan", "", "{}_is_nan"),
    "where": ("cases", "{}_or_{}", "masked_{}"),
    "argsort": ("order", "", "{}_order"),
}


def describe(block: ir.Block) -> None:
    """Name every variable of a block that has no name yet, at every depth."""
    goals: dict[Atom, Name] = {}
    _find_goals(block, goals)
    _describe(block, goals)


def default_name(statement: Statement, result: Var) -> Name:
    """Return the result's own name, or else make one up from its statement."""
    return result.name or _Describer(None).name(statement, result)


def tape_name(name: Name) -> Name:
    """Return the name for an array that saves a variable's values for the reverse pass."""
    return Name(f"{name.text.removesuffix('_tape')}_tape")


def _find_goals(block: ir.Block, goals: dict[Atom, Name]) -> None:
    """Note for each value the first of the user's that is computed from it."""
    for statement in reversed(block.statements):
        op = statement.op
        made = [op.accumulator] if isinstance(op, ir.Add) else statement.results
        own = [it.name if it.name and it.name.is_users else goals.get(it) for it in made]
        for inner in ir.blocks(op):
            goals.update((it, goal) for it, goal in zip(inner.results, own, strict=False) if goal)
            _find_goals(inner, goals)
        if own and own[0]:
            goals.update(dict.fromkeys(ir.operands(op), own[0]))


def _describe(block: ir.Block, goals: dict[Atom, Name]) -> None:
    for statement in block.statements:
        if isinstance(op := statement.op, ir.Loop):
            for state, start, last in zip(op.states, op.starts, statement.results, strict=False):
                state.name = state.name or last.name or _Describer(None).same_as(start, "state")
        for inner in ir.blocks(op):
            _describe(inner, goals)
        for result in statement.results:
            result.name = result.name or _Describer(goals.get(result)).name(statement, result)


def _name_of(atom: Atom) -> Name | None:
    return atom.name if isinstance(atom, Var) else None


def _is_plain(name: Name | None) -> bool:
    """Tell whether a name may be part of another."""
    return bool(name and name.subject in ("", name.text))


class _Describer:
    """Names one value. `goal` is the name of the value in whose formula it is."""

    def __init__(self, goal: Name | None) -> None:
        self._goal = goal

    def same_as(self, atom: Atom, word: str) -> Name:
        if not (name := _name_of(atom)):
            return self._made(word, "")
        return Name(name.text, subject=name.subject or name.text)

    def _made(self, word: str, pattern: str, *operands: Atom) -> Name:
        """Fill the pattern with the operands' names if they are plain, and else use the word."""
        names = [name for each in operands if (name := _name_of(each))]
        texts = [each.text for each in names]
        if names and all(map(_is_plain, names)) and pattern.count("{}") == len(set(texts)):
            if len(text := pattern.format(*texts)) <= _LONGEST:
                return Name(text, subject=texts[0])
        subject = next((each.subject or each.text for each in names), "")
        if self._goal:
            return Name(f"{word}_in_{self._goal.text}", subject=self._goal.text)
        is_told = subject and subject not in word.split("_") and subject != "value"
        return Name(f"{word}_from_{subject}" if is_told else word, subject=subject or "value")

    def name(self, statement: Statement, result: Var) -> Name:
        op, position = statement.op, statement.results.index(result)
        match op:
            case ir.Apply():
                return self._of_primitive(op.primitive, op.arguments)
            case ir.Sweep():
                return self._of_primitive(op.kind, op.vectors[-1:])
            case ir.Call():
                word = OPERATIONS[op.name].gives[position].name
                if word == "solution":
                    return self._of_solve(op)
                return self._made(word, f"{{}}_{word}", op.operands[0])
            case ir.Index():
                return self._of_read(op)
            case ir.Fill():
                word = (
                    "zeros" if ir.equals(op.value, 0) else "ones" if ir.equals(op.value, 1) else ""
                )
                return (
                    Name(word, subject="value")
                    if word
                    else self._made("filled", "all_{}", op.value)
                )
            case ir.Stack():
                return self._made("table", "stacked_{}", *op.elements)
            case ir.Reshape():
                return self._made("reshaped", "reshaped_{}", op.array)
            case ir.Update() | ir.Open() | ir.Close() | ir.Copy():
                found = self.same_as(ir.operands(op)[0], "total")
                return self._made("total", "") if found.text == "zeros" else found
            case ir.Ruled():
                return self.same_as(op.values[position], "value")
            case ir.Loop() if position < len(op.states):
                return self.same_as(op.states[position], "state")
            case ir.For() | ir.Loop():
                return self._of_loop(op, position)
            case ir.If():
                sides = (op.then.results[position], op.otherwise.results[position])
                named = [each for each in sides if _name_of(each)]
                return self.same_as(named[0], "") if named else self._made("cases", "")
        return self._made("value", "")

    def _of_solve(self, op: ir.Call) -> Name:
        word = {"solve_lower": "forward_solved", "solve_upper": "back_solved"}.get(
            op.name, "solved"
        )
        right = _name_of(op.operands[-1])
        subject = (right.subject or right.text) if right else "value"
        return Name(word if subject == "value" else f"{word}_{subject}", subject=subject)

    def _of_read(self, op: ir.Index) -> Name:
        fixed = [str(it.value) for it in op.indices if isinstance(it, ir.Const) and it.value >= 0]
        found = self.same_as(op.array, "element")
        if len(fixed) < len(op.indices) or not _is_plain(found):
            return found
        return Name(text := "_".join([found.text, *fixed]), subject=text)

    def _of_primitive(self, primitive: str, operands: tuple[Atom, ...]) -> Name:
        first, last = operands[0], operands[-1]
        if primitive in CASTS or primitive == "stop_gradient":
            return self.same_as(first, "number")
        if primitive == "where" and last.dtype.is_integer:
            return self._made("index", "{}_index", last)
        if (primitive == "power" and ir.equals(last, 2)) or (
            primitive in PRODUCTS and first is last
        ):
            return self._made("square", "{}_squared", first)
        if primitive == "divide" and isinstance(first, ir.Const):
            return self._made("inverse", "inverse_{}", last)
        operands = operands[primitive == "where" :]
        if (
            primitive == "where"
            and ir.equals(operands[0], 0)
            and "solved" in self.same_as(last, "").text
        ):
            return self.same_as(last, "")
        usual = (primitive, f"{primitive}_{{}}_{{}}", f"{primitive}_{{}}")
        word, pair, single = _WORDS.get(primitive, usual)
        return self._made(
            word, pair if len([*filter(_name_of, operands)]) > 1 else single, *operands
        )

    def _of_loop(self, op: ir.For | ir.Loop, position: int) -> Name:
        value = op.body.results[position]
        maker = op.body.definitions.get(value) if isinstance(value, Var) else None
        made, name = maker.op if maker else None, _name_of(value)
        if isinstance(op, ir.For) and op.summed[position]:
            if name and name.subject and isinstance(made, ir.For):
                return name
            if name and name.subject and isinstance(made, ir.Apply) and made.primitive in PRODUCTS:
                return self._made("dot", "{}_dot_{}", *made.arguments)
            is_exp = isinstance(made, ir.Apply) and made.primitive == "exp"
            return self._made("sum_exp" if is_exp else "total", "sum_{}", value)
        if isinstance(made, ir.Index):
            is_transpose = len(made.indices) == 2 and made.indices[0] is op.index
            return self._made("part", "{}_t" if is_transpose else "{}_part", made.array)
        return name.passed_on() if name else self._made("values", "")
