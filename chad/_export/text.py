"""Write the statements of array code as lines, under comments that quote their source."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from chad._export.code import (
    Block,
    Branch,
    Check,
    Code,
    Enter,
    Form,
    Let,
    Repeat,
    Statement,
    Variable,
    Write,
    packed,
    variables_in,
)
from chad._export.syntax import INDENT, WIDTH, Trees, lines_of, text_of
from chad.lang.errors import Location
from chad.lang.text.remarks import Remarks


class Writer:
    """`home` is where the function is defined. The `lines` so far are those of its body."""

    def __init__(self, trees: Trees, names: Mapping[Variable, str], home: Location) -> None:
        self.lines: list[str] = []
        self._trees, self._names, self._remarks = trees, names, Remarks(home)
        self._home = self._around = (
            home  # the place of the loop or the branch that is being written
        )

    def line(self, margin: str, before: str, code: Code, after: str = "") -> None:
        self.lines += lines_of(margin, before, self._trees(code), after)

    def block(self, block: Block, margin: str) -> str:
        """Write the statements, and return the margin of whatever follows them."""
        for statement in block.statements:
            at, room = statement.location, WIDTH - len(margin)
            is_new = self._around is self._home or at.line != self._around.line
            if is_new and not statement.is_bookkeeping():
                if remark := self._remarks.before(at, statement.is_derivative, room):
                    self.lines.append(margin + remark)
            around, self._around = self._around, at
            self._statement(statement, margin)
            self._around = around
            margin += INDENT * isinstance(statement, Enter)
        return margin

    def _statement(self, statement: Statement, margin: str) -> None:
        targets, operands = statement.targets, statement.operands
        if isinstance(statement, Write):
            self._assign(targets, operands[:1], margin)
            effect = self._trees(operands[1])
            if isinstance(effect, ast.Assign) and isinstance(step := effect.value, ast.BinOp):
                if isinstance(step.op, ast.Add | ast.Sub) and text_of(step.left) == text_of(
                    effect.targets[0]
                ):
                    effect = ast.AugAssign(effect.targets[0], step.op, step.right)  # type: ignore[arg-type]
            if isinstance(effect, ast.Assign | ast.AugAssign):
                value, effect.value = effect.value, ast.Name("_")
                self.lines += lines_of(margin, text_of(effect)[:-1], value)
            else:
                self.lines += lines_of(margin, "", effect)
        elif isinstance(statement, Check):
            self.line(margin, "if ", operands[0], ":")
            self.line(margin + INDENT, "raise ", operands[1])
        elif isinstance(statement, Repeat):
            self._assign(targets, operands, margin)
            lead = f"for {self._names[statement.index]} in " if statement.index else "while "
            self.line(margin, lead, statement.header, ":")
            self._inner(statement.blocks[0], targets, margin)
        elif isinstance(statement, Branch):
            self._branch(statement, margin)
        elif isinstance(statement, Enter):
            self.line(margin, "with ", operands[0], f" as {self._names[targets[0]]}:")
        elif len(targets) == 1 and not (isinstance(statement, Let) and statement.unpacks):
            self._assign(targets, operands, margin)
        else:
            pattern = ", ".join(self._names[each] for each in targets)
            pattern = f"({pattern},)" if len(targets) == 1 else pattern
            self.line(margin, pattern + " = " * bool(pattern), operands[0])

    def _inner(self, block: Block, targets: Sequence[Variable], margin: str) -> bool:
        """Write an indented block. Tell whether it does anything."""
        count = len(self.lines)
        self.block(block, margin + INDENT)
        self._assign(targets, block.results, margin + INDENT)
        if is_empty := all(each.lstrip().startswith("#") for each in self.lines[count:]):
            self.lines[count:] = [margin + INDENT + "pass"]
        return not is_empty

    def _branch(self, branch: Branch, margin: str) -> None:
        start = len(self.lines)
        self.line(margin, "if ", branch.operands[0], ":")
        if self._inner(branch.blocks[0], branch.targets, margin):
            start = len(self.lines)
            self.lines.append(f"{margin}else:")
        else:
            del self.lines[start:]
            self.line(margin, "if ", Form("not {}", (branch.operands[0],)), ":")
        other, end = branch.blocks[1], len(self.lines)
        if self.lines[-1] == f"{margin}else:" and self._continues(other, branch.targets):
            self.lines.pop()
            self._statement(other.statements[0], margin)
            if self.lines[end - 1 :]:
                self.lines[end - 1] = f"{margin}el{self.lines[end - 1].lstrip()}"
        elif not self._inner(other, branch.targets, margin):
            del self.lines[start:]

    def _continues(self, block: Block, targets: Sequence[Variable]) -> bool:
        """Tell whether a block is just another branch, and so can be an `elif`."""
        names = [self._names.get(each) for each in block.results]  # type: ignore[arg-type]
        is_one = len(block.statements) == 1 and isinstance(block.statements[0], Branch)
        return is_one and names == [self._names[each] for each in targets]

    def _assign(self, targets: Sequence[Variable], values: Sequence[Code], margin: str) -> None:
        """Assign all at once. Those that need not wait for another get lines of their own."""
        names = self._names
        pairs = zip(targets, values, strict=True)
        moves = {names[a]: b for a, b in pairs if names[a] != names.get(b)}  # type: ignore[arg-type]
        reads = {it: {names[each] for each in variables_in([moves[it]])} for it in moves}
        are_arrays = {names[each] for each in targets if each.is_array}
        while ready := [a for a in moves if not any(a in reads[b] for b in moves if b != a)]:
            name, value = ready[0], moves.pop(ready[0])
            is_step = isinstance(value, Form) and value.template in ("{} + {}", "{} - {}")
            if is_step and name not in are_arrays and names.get(value.parts[0]) == name:  # type: ignore[union-attr, arg-type]
                self.line(margin, f"{name} {value.template[3]}= ", value.parts[1])  # type: ignore[union-attr]
            else:
                self.line(margin, f"{name} = ", value)
        if moves:
            self.line(margin, f"{', '.join(moves)} = ", packed(list(moves.values())))
