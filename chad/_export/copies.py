"""Put in the copies that array code needs, so that it can change arrays in place.

An array may be changed if its block made it and nothing reads it afterwards. A view of it that is
read afterwards is copied where it is taken, since that is cheaper. An array is *wanted* if it will
be changed or returned, perhaps under a later name. Only those need to be anyone's own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from chad._export.code import (
    TARGET,
    Block,
    Branch,
    Code,
    Form,
    Let,
    Live,
    Repeat,
    Statement,
    Variable,
    Write,
    form,
    substituted,
    variables_in,
    viewed,
)
from chad._export.tidying import overwritten

_WHOLE_VIEWS = ("{}.T", "{}.mT", "{}.transpose(", "{}.reshape(")


def place_copies(body: Block) -> None:
    _Copier(body).block(body, (), None)


def _copied(code: Code) -> Code:
    return form("{}.copy()", code)


def _rearranged(code: Code) -> Code:
    """Return the array that some code has all the elements of, each once."""
    is_whole = isinstance(code, Form) and code.is_view and code.template.startswith(_WHOLE_VIEWS)
    return _rearranged(code.parts[0]) if isinstance(code, Form) and is_whole else code


class _Copier:
    def __init__(self, body: Block) -> None:
        sources: dict[Code, list[Code]] = defaultdict(list)
        pending = [*map(_rearranged, body.results)]
        for statement in body.walk():
            if isinstance(statement, Write):
                pending.append(statement.operands[0])
            for position, target in enumerate(statement.targets if statement.blocks else ()):
                sources[target] += [each.results[position] for each in statement.blocks]
                sources[target] += statement.operands[position : position + 1] * isinstance(
                    statement, Repeat
                )
        self.wanted: set[Variable] = set()
        while pending:
            if (
                isinstance(item := pending.pop(), Variable)
                and item.is_array
                and item not in self.wanted
            ):
                self.wanted.add(item)
                pending += sources[item]
        self.views: dict[Variable, Let] = {}

    def _bases(self, code: Code) -> list[Code]:
        """Return the arrays that some code may share its memory with, the nearest first."""
        base = viewed(code)
        rest = self._bases(self.views[base].operands[0]) if base in self.views else []
        return (
            [base, *rest]
            if isinstance(base, Live) or (isinstance(base, Variable) and base.is_array)
            else []
        )

    def block(
        self, block: Block, given: Iterable[Variable], targets: list[Variable] | None
    ) -> None:
        """`given` are the arrays from outside that it may change. Its results go to `targets`."""
        owned, end = set(given), len(block.statements)
        last: dict[Variable, int] = {}
        for position, statement in enumerate(block.statements):
            last.update(dict.fromkeys(statement.free(), position))
        last.update(dict.fromkeys(variables_in(block.results), end))
        views: list[Variable] = []
        changes = {it: at for at, each in enumerate(block.statements) for it in overwritten(each)}
        branched = {
            it for each in block.statements if isinstance(each, Branch) for it in each.free()
        }
        changes |= dict.fromkeys(variables_in(block.results), end)

        def takes(array: Code, position: int, read_in: Collection[Variable] = ()) -> bool:
            """Take over an array if that is possible, and copy the views that would change."""
            if not isinstance(array, Variable) or array not in owned or last[array] > position:
                return False
            owned.remove(array)
            for each in reversed(views):
                if each in self.views and (last.get(each, 0) > position or each in read_in):
                    if array in self._bases(each)[1:]:
                        maker = self.views.pop(each)
                        maker.operands = [_copied(maker.operands[0])]
                        owned.add(each)
            return True

        def handed(
            code: Code, target: Variable | None, position: int, read_in: Collection[Variable] = ()
        ) -> Code:
            """Return the code to give to a state or a result. None is the function's own."""
            bases = self._bases(code)
            if not bases or not (
                target is None or target in self.wanted or self.wanted.intersection(bases)
            ):
                return code
            array = _rearranged(code) if target is None else code
            return (
                code if array not in read_in and takes(array, position, read_in) else _copied(code)
            )

        for position, statement in enumerate(block.statements):
            if isinstance(statement, Write):
                old = statement.operands[0]
                is_taken = not self._bases(old) or takes(old, position)
                block.statements[position] = statement = self._in_place(statement, is_taken)
            elif isinstance(statement, Repeat):
                inner = statement.inner_free()
                pairs = zip(statement.operands, statement.targets, strict=True)
                statement.operands = [handed(*each, position, inner) for each in pairs]
                self.block(
                    statement.blocks[0],
                    self.wanted.intersection(statement.targets),
                    statement.targets,
                )
                # A state that nothing changes after its loop may then be shared.
                self.wanted -= {
                    it
                    for it in statement.targets
                    if changes.get(it, 0) <= position and it not in branched
                }
            elif isinstance(statement, Branch):
                inner = statement.inner_free()
                taken = [each for each in inner & self.wanted if takes(each, position, inner)]
                for side in statement.blocks:
                    self.block(side, taken, statement.targets)
            if isinstance(statement, Let) and self._bases(statement.operands[0]):
                self.views[statement.targets[0]] = statement
                views.append(statement.targets[0])
            else:
                owned.update(
                    each
                    for each in statement.targets
                    if each in self.wanted and not each.is_borrowed
                )
        receivers: list[Variable | None] = (
            [*targets] if targets is not None else [None] * len(block.results)
        )
        block.results = [handed(*each, end) for each in zip(block.results, receivers, strict=True)]

    def _in_place(self, write: Write, is_taken: bool) -> Statement:
        (new,), (old, effect) = write.targets, write.operands
        assert isinstance(effect, Form)
        if not is_taken and effect.template in ("{} += {}", "{} -= {}"):
            total = form(effect.template.replace("=", ""), old, effect.parts[1])
            return Let([new], [total], write.location, is_derivative=write.is_derivative)
        same = {TARGET: new, old: new} if is_taken and isinstance(old, Variable) else {TARGET: new}
        write.operands = [old if is_taken else _copied(old), substituted(effect, same)]
        return write
