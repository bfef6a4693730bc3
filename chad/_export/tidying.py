"""Drop the array code that nothing needs, and write a value that is used once where it is used."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import TypeGuard

from chad._export.code import (
    Block,
    Branch,
    Check,
    Code,
    Form,
    Let,
    Repeat,
    Statement,
    Variable,
    Write,
    flattened,
    substituted,
    variables_in,
    viewed,
    width,
)

_WIDEST = 88  # of the code of one statement, with the name that it binds
_WIDEST_SUM = 170  # a sum of many terms reads better on several lines than under several names
_WIDEST_REPEATED = 32


def drop_dead_code(body: Block) -> None:
    # A variable needs the code that computes it, and the headers of the blocks around that.
    needs: dict[object, list[object]] = defaultdict(list)

    def note(block: Block, around: Statement | None) -> None:
        for statement in block.statements:
            carries = isinstance(statement, Repeat | Branch)
            header = [statement.header] if isinstance(statement, Repeat) else statement.operands
            needs[statement] += [around, *variables_in(header)]
            for position, target in enumerate(statement.targets):
                own = [each.results[position] for each in statement.blocks] if carries else []
                own += statement.operands[position : position + 1] * isinstance(statement, Repeat)
                needs[target] += [statement, *variables_in(own)]
            if isinstance(statement, Check) or (
                isinstance(statement, Let) and statement.has_effects
            ):
                needs[body].append(statement)
            for inner in statement.blocks:
                note(inner, statement)

    note(body, None)
    live, pending = set[object](), [body, *variables_in(body.results)]
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs[item]
    _keep(body, live)


def _keep(block: Block, live: set[object]) -> None:
    block.statements = [each for each in block.statements if each in live]
    for statement in block.statements:
        used = [each in live for each in statement.targets]
        for inner in statement.blocks:
            inner.results = list(compress(inner.results, used))
            _keep(inner, live)
        if statement.blocks:
            statement.targets = list(compress(statement.targets, used))
        if isinstance(statement, Repeat):
            statement.operands = list(compress(statement.operands, used))


def inline(body: Block) -> None:
    uses = Counter(variables_in(body.results))
    for statement in body.walk():
        uses.update(variables_in(statement.operands))
        uses.update(variables_in([statement.header] if isinstance(statement, Repeat) else []))
        uses.update(variables_in(each for inner in statement.blocks for each in inner.results))
    _Inliner(uses).block(body)
    for statement in body.statements:
        _change(statement, flattened)


def overwritten(statement: Statement) -> set[Variable]:
    """Return the arrays that a statement may change in place."""
    count = 1 if isinstance(statement, Write) else None if isinstance(statement, Repeat) else 0
    found = {it for it in map(viewed, statement.operands[:count]) if isinstance(it, Variable)}
    for inner in statement.blocks:
        found.update(each for step in inner.statements for each in overwritten(step))
    return found


def _is_plain(statement: Statement) -> TypeGuard[Let]:
    """Tell whether a statement only gives a name to one value."""
    is_let = isinstance(statement, Let) and not (statement.has_effects or statement.unpacks)
    return is_let and len(statement.targets) == 1


def _is_light(code: Code) -> bool:
    """Tell whether some code is short, and computes nothing but positions."""
    if not isinstance(code, Form):
        return True
    is_free = code.is_view and not code.template.startswith("within")
    is_size = code.template.startswith(("max(", "min(", "len(")) or set(code.template) <= set(
        "{}+-*/ .0123456789"
    )
    is_whole = is_size and not any(each.is_array for each in variables_in(code.parts))
    return (is_free or is_whole) and all(map(_is_light, code.parts))


def _is_sum(code: Code) -> bool:
    return isinstance(code, Form) and code.template in ("{} + {}", "{} - {}")


class _Inliner:
    def __init__(self, uses: Counter[Variable]) -> None:
        self._uses = uses
        self._bases: dict[Variable, Code] = {}  # of the variables that are views

    def _reads(self, code: Code) -> set[Variable]:
        found = set(variables_in([code]))
        return found.union(*(self._reads(self._bases[it]) for it in found if it in self._bases))

    def block(self, block: Block) -> None:
        self._repeat_light_code(block)
        waiting: dict[Variable, Let] = {}  # the values that may yet move to their one use
        moved: set[Statement] = set()
        for statement in block.statements:
            statement.operands = self._filled(statement.operands, statement, waiting, moved)
            if changed := overwritten(statement):
                stuck = (
                    it for it, let in waiting.items() if changed & self._reads(let.operands[0])
                )
                waiting = {it: waiting[it] for it in waiting.keys() - set(stuck)}
            for inner in statement.blocks:
                self.block(inner)
            if isinstance(statement, Let) and statement.has_effects:
                waiting.clear()
            elif _is_plain(statement) and self._uses[statement.targets[0]] == 1:
                waiting[statement.targets[0]] = statement
        block.results = [self._filled([each], None, waiting, moved)[0] for each in block.results]
        block.statements = [each for each in block.statements if each not in moved]

    def _filled(
        self,
        codes: list[Code],
        user: Statement | None,
        waiting: dict[Variable, Let],
        moved: set[Statement],
    ) -> list[Code]:
        """Put waiting values into some code, the shortest first, for as long as there is room."""
        targets = user.targets if user and not user.blocks else []
        counted = codes[:1] if isinstance(user, Check) else codes[isinstance(user, Write) :]
        room = _WIDEST - sum(map(width, [*counted, *targets]))
        found = [waiting.pop(each) for each in variables_in(codes) if each in waiting]
        for let in sorted(found, key=lambda each: width(each.operands[0])):
            (variable,), value = let.targets, let.operands[0]
            growth = width(value) - width(variable)
            is_whole = variable in codes
            if user and not self._may_move(let, user, is_whole):
                continue
            if not user and not (is_whole and variable.is_placeholder and not variable.is_borrowed):
                continue
            extra = (_WIDEST_SUM - _WIDEST) * (_is_sum(value) and _is_sum(codes[0]))
            if growth <= max(room + extra, 0) or (is_whole and isinstance(user, Let | Repeat)):
                codes = [substituted(each, {variable: value}) for each in codes]
                room -= growth
                moved.add(let)
        return codes

    def _may_move(self, let: Let, user: Statement, is_whole: bool) -> bool:
        """A value that has a telling name stays a statement of its own."""
        (variable,), own = let.targets, [each.name.text for each in user.targets]
        if variable.is_borrowed and not any(each.is_borrowed for each in user.targets):
            return isinstance(user, Check) or (isinstance(user, Let) and not user.targets)
        if variable.name.is_users and not variable.is_placeholder:
            return variable.name.text in own and let.location.line == user.location.line
        if isinstance(user, Write) and variable is user.operands[0]:
            return False
        is_named = variable.name.rank and variable.is_array and not variable.is_placeholder
        is_named = is_named and not variable.is_borrowed and variable.name.text not in own
        if is_named or (variable.name.cotangent_of and let.location.line != user.location.line):
            return _is_light(let.operands[0])
        if isinstance(value := let.operands[0], Form) and "solve" in value.template:
            return is_whole
        is_near = let.location.line == user.location.line
        return (
            is_near
            or variable.is_placeholder
            or not any(each.is_array for each in let.free())
            or _is_light(let.operands[0])
            or bool(variable.name.subject)
        )

    def _repeat_light_code(self, block: Block) -> None:
        """Write views and sizes at each of their uses, unless their arrays change before then."""
        last: dict[Variable, int] = {}
        for position, statement in enumerate(block.statements):
            last.update(dict.fromkeys(statement.free(), position))
        last.update(dict.fromkeys(variables_in(block.results), len(block.statements)))
        changed = [*map(overwritten, block.statements)]
        light: dict[Variable, Code] = {}
        kept = []
        for position, statement in enumerate(block.statements):
            if light:
                _change(statement, partial(substituted, values=light))
            if _is_plain(statement) and not statement.targets[0].is_borrowed:
                (variable,), value = statement.targets, statement.operands[0]
                if viewed(value) is not value:
                    self._bases[variable] = viewed(value)
                is_short = _is_light(value) and width(value) <= _WIDEST_REPEATED
                is_sum = isinstance(value, Form) and not (
                    value.is_view or value.template.startswith(("m", "{} //"))
                )
                if (
                    is_short
                    and not variable.name.rank * (not variable.is_placeholder)
                    and not is_sum
                ):
                    reads = self._reads(value)
                    if not any(reads & each for each in changed[position : last[variable] + 1]):
                        light[variable] = value
                        self._uses.update(variables_in([value]) * (self._uses[variable] - 1))
                        continue
            kept.append(statement)
        block.statements = kept
        block.results = [substituted(each, light) for each in block.results]


def _change(statement: Statement, changed: Callable[[Code], Code]) -> None:
    """Change all the code of a statement, at every depth."""
    statement.change(changed)
    if isinstance(statement, Repeat):
        statement.header = changed(statement.header)
    for inner in statement.blocks:
        inner.results = [*map(changed, inner.results)]
        for each in inner.statements:
            _change(each, changed)
