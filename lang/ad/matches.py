"""Elaborate `match` on a `Maybe` or an `Either`."""

from __future__ import annotations

from collections.abc import Callable

from chad.lang.ad import syntax
from chad.lang.arrays import coercion, types
from chad.lang.arrays.values import UNIT, Absent, Compound, Context, Value, describe
from chad.lang.errors import CompileError


def match(
    context: Context,
    node: syntax.Match,
    subject: Value,
    evaluate: Callable[[syntax.Arm, Value], Value],
) -> Value:
    """Emit a `match` as a branch on the subject's tag. `evaluate` runs an arm on its payload."""
    if not isinstance(subject, Compound) or subject.kind not in types.CONSTRUCTORS or subject.rank:
        context.fail(f"`match` needs a Maybe or an Either, not {describe(subject)}")
    arms = _arms(node, types.CONSTRUCTORS[subject.kind])
    tag, payloads = subject.items[0], (*subject.items[1:], UNIT)

    def side(first: bool) -> Value:
        return evaluate(arms[not first], payloads[not first])

    for position in (0, 1):
        if isinstance(payloads[position], Absent) and arms[position].pattern:
            return side(position == 1)  # the other arm is never taken, and its payload has no type
    test = coercion.condition(context, tag)
    return coercion.branch(context, test, side, "the arms of a `match`")


def _arms(node: syntax.Match, names: tuple[str, str]) -> list[syntax.Arm]:
    """Return the arm for each of the two constructors. Fail if one is missing or repeated."""
    arms: dict[str, syntax.Arm] = {}
    for arm in node.arms:
        if arm.constructor not in (*names, "_"):
            message = f"expected `{names[0]}`, `{names[1]}` or `_`, not `{arm.constructor}`"
            raise CompileError(message, arm.location)
        if (arm.pattern is None) != (arm.constructor in ("None", "_")):
            needs = "has no payload" if arm.pattern else "needs a pattern for its payload"
            raise CompileError(f"`{arm.constructor}` {needs}", arm.location)
        if arm.constructor in arms and arms[arm.constructor].constructor != "_":
            raise CompileError(f"`{arm.constructor}` is matched twice", arm.location)
        for name in names if arm.constructor == "_" else [arm.constructor]:
            arms.setdefault(name, arm)
    for name in names:
        if name not in arms:
            raise CompileError(f"this `match` does not cover `{name}`", node.location)
    return [arms[name] for name in names]
