"""Write the solve of a derivative as one call.

The rules of `lang/ops/algebra.py` follow such a solve with the steps that make a column of zeros
give zeros. This recognises just those steps, and writes `scale_solve` for them all.
"""

from __future__ import annotations

from collections.abc import Sequence

from chad._export.code import Code, Form, Variable, form, view
from chad._export.space import Space, Value

_SOLVES = ("solve({}, {})", "solve_lower({}, {})", "solve_upper({}, {})")


def _expanded(space: Space, code: Code, depth: int) -> Code:
    """Put in the definitions of the first operands, down to some depth."""
    if depth and isinstance(found := space.definitions.get(code), Form):
        first = [_expanded(space, each, depth - 1) for each in found.parts[:1]]
        return Form(found.template, (*first, *found.parts[1:]), found.is_view)
    return code


def of_derivative(space: Space, operands: Sequence[Value]) -> Value | None:
    """Return the value of a `where` with these operands if it is those steps, and else None."""
    test, nought, solution = operands
    solve, both = space.definitions.get(solution.code), test.made_by("logical_and")
    if not (
        both and nought.constant == 0 and isinstance(solve, Form) and solve.template in _SOLVES
    ):
        return None
    if [(it.code, it.axes) for it in both[1].made_by("isnan")] != [(solution.code, solution.axes)]:
        return None
    if solve not in space.single_solves or both[0].axes != solution.axes[1:]:
        return None
    right = solve.parts[1]
    array, axis = right, ", axis=0" * (len(solution.axes) > 1)
    if (
        isinstance(right, Form)
        and right == view("{}.T", *right.parts)
        and isinstance(right.parts[0], Variable)
    ):
        array, axis = right.parts[0], ", axis=1"
    wanted = form("{} == {}", form(f"np.sum({{}}{axis})", form("np.abs({})", array)), Form("0"))
    if _expanded(space, both[0].code, 3) != wanted:
        return None
    code = form(f"scale_solve({solve.template.partition('(')[0]}, {{}}, {{}})", *solve.parts)
    return space.let(code, solution.axes, solution.dtype, "solved")
