"""Turn a syntax tree into IR, and check its types on the way. This step is called elaboration.

The elaborator runs the program on symbolic values, and each operation emits statements through the
builder. Every call is inlined. So functions, tuples, records and sum types all vanish, and the IR
has only scalars and arrays.
"""

from __future__ import annotations

from collections import ChainMap
from functools import partial

from chad.lang import ir, limits
from chad.lang.ad import ascription, matches, syntax
from chad.lang.ad.accumulators import Accumulators, Step
from chad.lang.ad.ascription import OPERATORS, Claim
from chad.lang.ad.modules import Module, free_names
from chad.lang.arrays import adjoints, coercion, notation, sequences, types
from chad.lang.arrays.library import BUILTINS, HELPERS, NONE, NUMBERS
from chad.lang.arrays.values import (
    UNIT,
    Accumulator,
    Compound,
    Context,
    Function,
    Tensor,
    Value,
    check_extent,
    describe,
    give_name,
    is_unit,
    item_of,
    shape_of,
    tuple_of,
)
from chad.lang.errors import CompileError, counted
from chad.lang.frozen import frozen
from chad.lang.ir.builder import Builder
from chad.lang.parameters import in_order


@frozen
class Environment:
    """The names that an expression can see: its local names, then those of its module."""

    module: Module
    names: ChainMap[str, Value]

    def child(self) -> Environment:
        return Environment(self.module, self.names.new_child())

    def frozen(self) -> Environment:
        """Return a copy that later `let`s in the enclosing blocks do not change."""
        return Environment(self.module, ChainMap(dict(self.names)))

    def read_by(self, node: syntax.Node) -> list[Value]:
        """Return the values of the local names that an expression may read."""
        return [self.names[name] for name in free_names(self.module, node) if name in self.names]


class Elaborator:
    """Evaluates syntax nodes to symbolic values, and emits their IR into the context's builder."""

    def __init__(self, context: Context, prelude: Module) -> None:
        self.context = context
        self.prelude = prelude
        self.accumulators = Accumulators(context)
        self._chains: dict[tuple[int, syntax.Node], int] = {}
        self._depth = 0
        self._growth = limits.Growth()

    @property
    def builder(self) -> Builder:
        return self.context.builder

    def evaluate(
        self, node: syntax.Node, scope: Environment, summed: bool = False, may_wait: bool = False
    ) -> Value:
        """Emit the IR of an expression or a statement, and return its value.

        `summed` says that the value's elements are the terms of a sum. Then `*` becomes the
        primitive `product`, whose factors later passes may regroup. `may_wait` says that the caller
        can take a `Pending` array.
        """
        outer = self.builder.location
        self._locate(node, scope)
        self._growth.count(node, len(self.builder.definitions), self.builder.location)
        value = self._evaluate(node, scope, summed)
        if not may_wait:
            value = notation.computed(self.context, value)
        if not isinstance(node, syntax.Identifier | syntax.Field):  # these make no new value
            check_extent(value, self.builder.location)
        if isinstance(value, Accumulator):
            self.context.fail(
                f"the accumulator `{value.name}` can only be added to inside its `accum`"
            )
        self.builder.location = outer
        return value

    def _locate(self, node: syntax.Node, scope: Environment) -> None:
        # A fault inside the prelude is reported at the user's call.
        if scope.module is not self.prelude:
            self.builder.location = node.location
        self.context.place = node.location

    def _evaluate(self, node: syntax.Node, scope: Environment, summed: bool) -> Value:
        context = self.context
        match node:
            case syntax.Identifier():
                return self._look_up(node.name, scope)
            case syntax.Number():
                return context.literal(node.value)
            case syntax.Binary():
                return self._chain(node, scope, summed)
            case syntax.Subscript():
                array = self.evaluate(node.array, scope)
                return notation.read(context, array, self._subscripts(node, scope))
            case syntax.Call():
                return self._call(node, scope)
            case syntax.Block():
                return self._block(node, scope.child(), summed)
            case syntax.Unary(operator="-", operand=syntax.Number(value=number)):
                return context.literal(-number)
            case syntax.Unary():
                name = "negative" if node.operator == "-" else "logical_not"
                operand = self.evaluate(node.operand, scope, summed, may_wait=True)
                return notation.elementwise(context, name, operand, may_wait=True)
            case syntax.Field(owner=syntax.Identifier(name="std")) if self._in_library(node.label):
                return self._from_library(node.label)
            case syntax.Field():
                return item_of(context, self.evaluate(node.owner, scope), node.label)
            case syntax.TupleOf():
                return tuple_of([self.evaluate(item, scope) for item in node.items])
            case syntax.ArrayOf():
                return notation.stack(context, [self.evaluate(item, scope) for item in node.items])
            case syntax.RecordOf():
                items = tuple(self.evaluate(entry.value, scope) for entry in node.entries)
                return Compound("record", items, tuple(entry.name for entry in node.entries))
            case syntax.Lambda():
                closure = scope.frozen()
                call = partial(self._call_lambda, node, closure, context.real)
                return Function("fn", call, partial(closure.read_by, node))
            case syntax.Fold():
                return self._fold(node, scope)
            case syntax.Update():
                array = self.evaluate(node.target.array, scope)
                place = self._subscripts(node.target, scope)
                return sequences.update(context, array, place, self.evaluate(node.value, scope))
            case syntax.For():
                return self._for(node, 0, scope, summed)
            case syntax.If():
                return self._if(node, scope)
            case syntax.Match():
                return self._match(node, scope)
            case syntax.Accum():
                return self._accum(node, scope)
            case syntax.Let():
                self._let(node, scope)
            case syntax.Assert():
                test = coercion.condition(context, self.evaluate(node.condition, scope))
                self.builder.require(test, node.message)
            case syntax.AddTo():
                target, steps = self._target(node.target, scope)
                self.accumulators.add(
                    target, steps, self.evaluate(node.value, scope), node.subtracts
                )
        return UNIT

    # Names

    def _look_up(self, name: str, scope: Environment) -> Value:
        if (value := scope.names.get(name)) is not None:
            return value
        if home := scope.module.definition_homes.get(name):
            return Function(name, partial(self.call_definition, home, home.definitions[name]))
        if scope.module is self.prelude and name in HELPERS:
            return HELPERS[name]
        if not self._in_library(name):
            self.context.fail(f"`{name}` cannot be used as a value")
        return self._from_library(name)

    def _in_library(self, name: str) -> bool:
        return name in BUILTINS or name in NUMBERS or name in self.prelude.definitions

    def _from_library(self, name: str) -> Value:
        if name in NUMBERS:
            return self.context.literal(NUMBERS[name])
        return BUILTINS.get(name) or self._look_up(name, Environment(self.prelude, ChainMap()))

    def _bind(self, pattern: syntax.Pattern, value: Value, scope: Environment) -> None:
        """Bind the names of a pattern in `scope` to the matching parts of the value."""
        if isinstance(pattern, syntax.Bind):
            give_name(value, pattern.name, written=scope.module is not self.prelude)
            if pattern.name != "_":
                scope.names[pattern.name] = value
            return
        parts = pattern.parts
        is_tuple = isinstance(value, Compound) and value.kind == "tuple" and not value.rank
        if isinstance(value, Compound) and is_tuple and len(value.items) == len(parts):
            for part, item in zip(parts, value.items, strict=True):
                self._bind(part, item, scope)
        elif len(parts) == 1:  # brackets that only group
            self._bind(parts[0], value, scope)
        elif parts or not is_unit(value):
            self._locate(pattern, scope)
            self.context.fail(f"cannot unpack {describe(value)} into {counted(len(parts), 'part')}")

    def _scope_with(self, pattern: syntax.Pattern, value: Value, outer: Environment) -> Environment:
        """Return a new scope inside `outer`, in which the pattern is bound to the value."""
        scope = outer.child()
        self._bind(pattern, value, scope)
        return scope

    def _let(self, node: syntax.Let, scope: Environment) -> None:
        value = self.evaluate(node.value, scope)
        if node.type:
            claim = Claim(scope.module.expand(node.type, node.location), value, "the value")
            (value,) = ascription.ascribe(self.context, [claim], scope.names)
        self._bind(node.pattern, value, scope)

    def _block(self, node: syntax.Block, scope: Environment, summed: bool) -> Value:
        for statement in node.statements:
            self.evaluate(statement, scope)
        return self.evaluate(node.value, scope, summed) if node.value else UNIT

    # Operators

    def _chain(self, node: syntax.Binary, scope: Environment, summed: bool) -> Value:
        """Evaluate a chain of operators, such as `a + b + c`, from left to right.

        The tree nests to the left. A loop walks it, since recursion on a sum of thousands of terms
        would take as many stack frames.
        """
        links: list[tuple[syntax.Binary, bool]] = []
        first: syntax.Node = node
        while isinstance(first, syntax.Binary):
            summed = summed and first.operator == "*"
            links.append((first, summed))
            first = first.left
        value = self.evaluate(first, scope, summed, may_wait=True)
        for link, in_sum in reversed(links):
            self._locate(link, scope)
            value = self._operate(link, value, scope, in_sum)
        return value

    def _operate(self, node: syntax.Binary, left: Value, scope: Environment, summed: bool) -> Value:
        context = self.context
        if node.operator in ("and", "or") and not shape_of(left):
            return self._short_circuit(node, left, scope)
        if is_product := node.operator == "@":
            left = notation.computed(context, left)
        right = self.evaluate(node.right, scope, summed, may_wait=not is_product)
        self._locate(node, scope)
        if is_product:
            return notation.matmul(context, left, right)
        name = "product" if summed else OPERATORS[node.operator]
        return notation.elementwise(context, name, left, right, may_wait=True)

    def _short_circuit(self, node: syntax.Binary, left: Value, scope: Environment) -> Value:
        """Emit a scalar `and` or `or` as a branch, so that its right side runs only if needed."""
        context, builder, goes_on = self.context, self.builder, node.operator == "and"
        test = coercion.condition(context, left)
        rest, done = builder.begin_branch(test, goes_on), builder.begin_branch(test, not goes_on)
        with builder.inside(rest):
            right = self.evaluate(node.right, scope)
            if not (isinstance(right, Tensor) and right.dtype is ir.BOOL):
                context.fail(f"`{node.operator}` needs a bool, not {describe(right)}")
        shape = [size if builder.visible(size) else ir.ZERO for size in right.atom.shape]
        with builder.inside(done):
            known = builder.fill(shape, ir.constant(not goes_on, ir.BOOL))
        if goes_on:
            return Tensor(builder.end_branches(test, [rest, done], [(right.atom, known)])[0])
        return Tensor(builder.end_branches(test, [done, rest], [(known, right.atom)])[0])

    def _subscripts(self, node: syntax.Subscript, scope: Environment) -> list[notation.Subscript]:
        found: list[notation.Subscript] = []
        for subscript in node.subscripts:
            if isinstance(subscript, syntax.Slice):
                start, stop = (
                    self._slice_end(end, scope) for end in (subscript.start, subscript.stop)
                )
                found.append(notation.Span(start, stop))
            else:
                value = self._index(subscript, scope)
                found.append(value if isinstance(value, Tensor) else notation.NewAxis())
        return found

    def _slice_end(self, node: syntax.Node | None, scope: Environment) -> ir.Atom | None:
        return (
            coercion.integer(self.context, self._index(node, scope), "the end of a slice")
            if node
            else None
        )

    def _index(self, node: syntax.Node, scope: Environment) -> Value:
        value, problem = self.evaluate(node, scope), ""
        if isinstance(value, Tensor) and value.dtype.is_integer:
            if (
                isinstance(node, syntax.Unary)
                and isinstance(node.operand, syntax.Number)
                and node.operand.value
            ):
                problem = "a negative index is out of bounds; count from the size, as in `a[n - 1]`"
        elif value is not NONE:
            problem = f"an index must be an integer, not {describe(value)}"
        if problem:
            self._locate(node, scope)
            self.context.fail(problem)
        return value

    # Calls

    def _call(self, node: syntax.Call, scope: Environment) -> Value:
        context = self.context
        function = self.evaluate(node.function, scope)
        if not isinstance(function, Function):
            context.fail(f"{describe(function)} is not a function")
        summed = function in (BUILTINS["sum"], BUILTINS["mean"])
        arguments, keywords = [], {}
        for argument in node.arguments:
            if isinstance(argument, syntax.Keyword):
                keywords[argument.name] = self.evaluate(argument.value, scope)
            elif keywords:
                context.fail("an argument without a name cannot follow one with a name")
            else:
                arguments.append(self.evaluate(argument, scope, summed, bool(function.waiting)))
        if self._depth >= limits.CALL_DEPTH:
            context.fail(f"calls nest more than {limits.CALL_DEPTH} deep; recursion is not allowed")
        self._locate(node, scope)
        outer = context.calls
        context.calls = self._chains.setdefault((outer, node), len(self._chains) + 1)
        self._depth += 1
        result = (function.waiting or function.call)(context, arguments, keywords)
        self._depth -= 1
        context.calls = outer
        return result

    def _call_lambda(
        self,
        node: syntax.Lambda,
        closure: Environment,
        real: Tensor,
        context: Context,
        arguments: list[Value],
        keywords: dict[str, Value],
    ) -> Value:
        if keywords or len(arguments) != len(node.patterns):
            context.fail(
                f"this function takes {counted(len(node.patterns), 'argument')}, by position"
            )
        scope = closure.child()
        for pattern, argument in zip(node.patterns, arguments, strict=True):
            self._bind(pattern, argument, scope)
        with context.real_as(real):
            return self.evaluate(node.body, scope)

    def call_definition(
        self,
        module: Module,
        definition: syntax.Definition,
        context: Context,
        arguments: list[Value],
        keywords: dict[str, Value],
    ) -> Value:
        """Inline a call of a `def`: check the arguments against its types, and run its body."""
        name, parameters = definition.name, definition.parameters
        names, at = [each.name for each in parameters], context.builder.location
        values = in_order(arguments, keywords, names, name, at, CompileError)
        pairs = list(zip(parameters, values, strict=True))
        claims = [Claim(each.type, value, f"`{each.name}` of `{name}`") for each, value in pairs]
        scope = Environment(module, ChainMap({each.name: value for each, value in pairs}))
        with context.real_as(ascription.find_real(context, claims)):
            checked = ascription.ascribe(context, claims, scope.names)
            for parameter, value in zip(parameters, checked, strict=True):
                scope.names[parameter.name] = value
                if module is not self.prelude:
                    give_name(value, parameter.name, written=False)
            result = self.run_body(definition, scope)
        give_name(result, name, written=False)
        return result

    def run_body(self, definition: syntax.Definition, scope: Environment) -> Value:
        """Evaluate the body of a `def`, check its result, and attach its `adjoint`, if any."""
        context, outer = self.context, self.builder.location
        result = self.evaluate(definition.body, scope)
        if definition.result:
            self._locate(definition.body.value or definition, scope)
            claim = Claim(definition.result, result, f"the result of `{definition.name}`")
            (result,) = ascription.ascribe(context, [claim], scope.child().names)
            self.builder.location = outer
        if (adjoint := scope.module.adjoints.get(definition.name)) is None:
            return result

        def rule(values: list[Value]) -> Value:
            inner = scope.child()
            for pattern, value in zip(adjoint.patterns, values, strict=True):
                self._bind(pattern, value, inner)
            self._locate(adjoint.body.value or adjoint, inner)
            return self.evaluate(adjoint.body, inner)

        parameters = definition.parameters
        arguments = [scope.names[each.name] for each in parameters]
        sizes = [scope.names[name] for each in parameters for name in types.size_names(each.type)]
        return adjoints.attach(context, definition.name, arguments, sizes, result, rule)

    # Loops and branches

    def _for(self, node: syntax.For, axis: int, scope: Environment, summed: bool) -> Value:
        if axis == len(node.ranges):
            return self.evaluate(node.body, scope, summed)
        name = node.ranges[axis].name
        bound = coercion.integer(
            self.context, self.evaluate(node.ranges[axis].value, scope), "a bound"
        )

        def element(index: ir.Atom) -> Value:
            inner = scope.child()
            inner.names[name] = Tensor(index)
            return self._for(node, axis + 1, inner, summed)

        return notation.build_axis(self.context, bound, element, name)

    def _if(self, node: syntax.If, scope: Environment) -> Value:
        test = coercion.condition(self.context, self.evaluate(node.condition, scope))

        def side(holds: bool) -> Value:
            chosen = node.then if holds else node.otherwise
            return self.evaluate(chosen, scope) if chosen else UNIT

        what = "the sides of an `if`" if node.otherwise else "the sides of an `if` without `else`"
        return coercion.branch(self.context, test, side, what)

    def _match(self, node: syntax.Match, scope: Environment) -> Value:
        def evaluate(arm: syntax.Arm, payload: Value) -> Value:
            inner = self._scope_with(arm.pattern, payload, scope) if arm.pattern else scope
            return self.evaluate(arm.value, inner)

        return matches.match(self.context, node, self.evaluate(node.subject, scope), evaluate)

    def _fold(self, node: syntax.Fold, scope: Environment) -> Value:
        context, over, start = self.context, node.over, self.evaluate(node.start, scope)

        def step(state: Value, index: ir.Atom) -> tuple[Value, Value | None]:
            inner = self._scope_with(node.pattern, state, scope)
            if isinstance(over, syntax.Keyword):
                self._bind(syntax.Bind(over.location, over.name), Tensor(index), inner)
            value = self.evaluate(node.body, inner)
            return sequences.scan_pair(context, value) if node.scans else (value, None)

        def holds(state: Value) -> ir.Atom:
            test = self.evaluate(over, self._scope_with(node.pattern, state, scope))
            return coercion.condition(context, test)

        if not isinstance(over, syntax.Keyword):
            return sequences.fold(context, start, holds, step)[0]
        bound = coercion.integer(context, self.evaluate(over.value, scope), "a bound")
        results = sequences.fold(context, start, bound, step)
        return tuple_of(results) if node.scans else results[0]

    # Accumulators

    def _accum(self, node: syntax.Accum, scope: Environment) -> Value:
        inner, opened = scope.child(), []
        for start in node.starts:
            opened.append(self.accumulators.open(start.name, self.evaluate(start.value, scope)))
            inner.names[start.name] = opened[-1]
        value = self.evaluate(node.body, inner)
        results = [*map(self.accumulators.close, opened), *([] if is_unit(value) else [value])]
        return results[0] if len(results) == 1 else tuple_of(results)

    def _target(self, node: syntax.Node, scope: Environment) -> tuple[Accumulator, list[Step]]:
        """Split the left side of `+=` into its accumulator and the fields and indices after it."""
        if isinstance(node, syntax.Subscript):
            target, steps = self._target(node.array, scope)
            return target, [*steps, self._subscripts(node, scope)]
        if isinstance(node, syntax.Field):
            target, steps = self._target(node.owner, scope)
            return target, [*steps, node.label]
        value = scope.names.get(node.name) if isinstance(node, syntax.Identifier) else None
        if not isinstance(value, Accumulator):
            self.context.fail("only an accumulator can be added to; declare it with `accum`")
        return value, []
