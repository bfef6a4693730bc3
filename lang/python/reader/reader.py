"""Put the reader together from its parts, one for each kind of syntax."""

from __future__ import annotations

from chad.lang import limits
from chad.lang.arrays.values import Context
from chad.lang.python.reader.assignments import Assignments
from chad.lang.python.reader.calls import Calls
from chad.lang.python.reader.complex_calls import ComplexCalls
from chad.lang.python.reader.comprehensions import Comprehensions
from chad.lang.python.reader.exceptions import Exceptions
from chad.lang.python.reader.expressions import Expressions
from chad.lang.python.reader.generators import Generators
from chad.lang.python.reader.iteration import Iteration
from chad.lang.python.reader.managers import Managers
from chad.lang.python.reader.statements import Statements
from chad.lang.python.reader.whole_calls import WholeCalls
from chad.lang.python.values.decisions import Decisions
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState


class Reader:
    """One attempt to read a function. Start it with `state.call(function, *arguments)`."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        self.state, self.growth = ReaderState(context, decisions, self._call), limits.Growth()
        self.expressions = Expressions(self)
        self.comprehensions = Comprehensions(self)
        self.assignments = Assignments(self)
        self.statements = Statements(self)
        self.iteration = Iteration(self)
        self.calls = Calls(self)
        self.whole_calls, self.complex_calls = WholeCalls(self), ComplexCalls(self)
        self.generators = Generators(self)
        self.exceptions = Exceptions(self)
        self.managers = Managers(self)

    def _call(self, function: Object, /, *arguments: Object, **keywords: Object) -> Object:
        return self.calls.call(function, *arguments, **keywords)
