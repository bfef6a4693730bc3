"""The start of an exported function, which converts its arguments and checks their shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from chad._export.code import Code, Form, Let, Live, Variable, call, form, joined, tuple_of
from chad._export.space import Space, Value
from chad.lang import ir
from chad.lang.errors import NOWHERE
from chad.lang.ir import BOOL, I64, DType, Name, Var


class Parameter(NamedTuple):
    variable: Variable
    is_keyword_only: bool = False
    default: Live | None = None


class Head:
    """Emits the statements that come before the program's own."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._scalars: set[Var] = set()  # the arguments that must not be given arrays

    def let(self, code: Code, name: Name | str, has_effects: bool = False) -> Variable:
        made = Variable(name if isinstance(name, Name) else Name(name), is_borrowed=True)
        self.space.emit(Let([made], [code], self.space.location, has_effects=has_effects))
        return made

    def unpack(self, code: Code, names: Sequence[Name]) -> list[Variable]:
        made = [Variable(each, is_borrowed=True) for each in names]
        self.space.emit(Let(made, [code], self.space.location, has_effects=True, unpacks=True))
        return made

    def require(self, fails: Code, subject: str) -> None:
        """Refuse a call for which the program would have been another one."""
        is_own = self.space.location is not NOWHERE
        self.space.check(Value(fails, (), BOOL), ValueError, f"exported for {subject}", is_own)

    def converted(self, code: Code, leaf: Var) -> Code:
        space = self.space
        if not leaf.dtype.is_float:
            return call("integers", code, space.type_of(leaf.dtype, is_brief=True))
        if leaf.shape:
            return call("np.asarray", code, space.type_of(leaf.dtype, is_brief=True))
        return form("{}({})", space.type_of(leaf.dtype), code)

    def give(self, leaf: Var, code: Code) -> None:
        """Make some code, which has the right type, the value of a parameter of the program."""
        if isinstance(code, Variable):
            code.is_array = bool(leaf.shape)
        self.space.values[leaf] = Value(code, tuple(range(len(leaf.shape))), leaf.dtype)

    def convert(self, given: dict[Var, Code]) -> None:
        """Convert what is given for some parameters. The arrays of one float type share a line."""
        self._scalars.update(each for each in given if not each.shape)
        groups: dict[DType | Var, list[Var]] = defaultdict(list)
        for leaf, code in given.items():
            is_plain = leaf.shape and leaf.dtype.is_float and isinstance(code, Variable)
            groups[leaf.dtype if is_plain else leaf].append(leaf)
        for leaves in groups.values():
            codes = [given[each] for each in leaves]
            names = [
                it.name if isinstance(it, Variable) and it.is_given else leaf.name or Name("part")
                for it, leaf in zip(codes, leaves, strict=True)
            ]
            if len(leaves) < 2:
                made = [
                    self.let(self.converted(given[it], it), name)
                    for it, name in zip(leaves, names, strict=True)
                ]
            else:
                each = self.converted(Form("each"), leaves[0])
                made = self.unpack(form("({} for each in {})", each, tuple_of(codes)), names)
            for leaf, variable in zip(leaves, made, strict=True):
                self.give(leaf, variable)

    def measure(self, leaves: Sequence[Var]) -> None:
        """Bind the sizes of some parameters, and check that their shapes agree."""
        space, tests, shapes = self.space, [], []
        for leaf in sorted((it for it in leaves if it.shape), key=lambda it: -len(it.shape)):
            array = space.values[leaf].code
            new = [
                it
                for it in dict.fromkeys(leaf.shape)
                if isinstance(it, Var) and it not in space.values
            ]
            names = [
                each.name or Name(f"{leaf.name.text if leaf.name else 'axis'}_size") for each in new
            ]
            if len(new) == len(leaf.shape):
                found = self.unpack(form("{}.shape", array), names)
            else:
                lengths = (leaf.shape.index(each) for each in new)
                codes = [
                    form(f"{{}}.shape[{it}]", array) if it else call("len", array) for it in lengths
                ]
                found = [*map(self.let, codes, names)]
            for size, variable in zip(new, found, strict=True):
                variable.is_array = False
                space.values[size] = Value(variable, (), I64, is_weak=True)
            if len(new) < len(leaf.shape):
                sizes = [space.size(space.facts.of(each)) for each in leaf.shape]
                tests.append(form("{}.shape != {}", array, tuple_of(sizes)))
        tests += [
            form("{}.shape != ()", space.values[it].code) for it in leaves if it in self._scalars
        ]
        if tests:
            shapes = [_shape_text(each) for each in leaves if each.shape or each in self._scalars]
            self.require(joined("or", tests), f"the shapes {', '.join(shapes)}")


def _shape_text(leaf: Var) -> str:
    sizes = (
        str(it.value) if isinstance(it, ir.Const) else it.name.text if it.name else "_"
        for it in leaf.shape
    )
    return f"{leaf.name.text if leaf.name else ''}[{', '.join(sizes)}]"
