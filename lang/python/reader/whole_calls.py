"""Choose between reading a call, and making it in CPython as one step. See Note [Host values].

A call is read first, since compiled code is faster. If that is refused, or needs steps with
effects, and nothing differentiated reaches the call, it is given to CPython as a whole.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from chad.lang import limits
from chad.lang.errors import CompileError
from chad.lang.python.host.exports import Contents
from chad.lang.python.host.host import Activation, RunWholeError
from chad.lang.python.host.steps import Role
from chad.lang.python.reader.part import Part
from chad.lang.python.values import libraries
from chad.lang.python.values.decisions import RestartError, RunWhole
from chad.lang.python.values.objects import DeadEndError, LayoutError, Object
from chad.lang.python.values.scopes import Closure

if TYPE_CHECKING:
    from chad.lang.python.reader.reader import Reader


class WholeCalls(Part):
    def __init__(self, reader: Reader) -> None:
        super().__init__(reader)
        self._counts: Counter[Hashable] = Counter()  # of the calls at each site
        self._around: Hashable = None  # the call that is being read, within which those count

    def read_or_run(
        self,
        read: Callable[[], Object],
        function: Object,
        arguments: Sequence[Object],
        keywords: Mapping[str, Object],
    ) -> Object:
        state, host, location = self.state, self.state.host, self.builder.location
        is_ours = libraries.is_ours(function.home if isinstance(function, Closure) else function)
        if is_ours or not (self.reader.calls.depth and host.is_at_top):
            return read()
        operands = [function, *arguments, *keywords.values()]
        if state.tensor_class and self._has_arrays(operands):
            return read()  # CPython would get NumPy's arrays, whose methods have other meanings
        site = (
            self._around,
            state.call_chain,
            location,
            self.reader.calls.depth,
            id(type(function)),
        )
        self._counts[site] += 1
        decision = RunWhole((site, self._counts[site]))
        was_decided = decision in state.decisions
        if not (was_decided and host.can_run_whole(operands, may_withhold=host.run.is_repeating)):
            activation = Activation(operands, host.run.effects, may_run_whole=not was_decided)
            since, is_spent = self.store.writes_so_far(), False
            host.activations.append(activation)
            outer, self._around = self._around, hash(decision)
            try:
                return read()
            except RunWholeError as error:
                if error.activation is not activation:
                    raise
            except CompileError as error:
                has_effects = host.run.effects != activation.effects
                if was_decided or has_effects or isinstance(error, DeadEndError | LayoutError):
                    raise
                if not host.can_run_whole(operands):
                    raise
                is_spent = isinstance(error, limits.LimitError)
            finally:
                host.activations.pop()
                self._around = outer
            state.decisions.add(decision)
            if is_spent or self.store.has_written_since(since):
                raise RestartError
        self.builder.location = location
        title = getattr(function.node, "name", "lambda") if isinstance(function, Closure) else ""
        return host.call(function, arguments, keywords, title, Role.EFFECT)

    def _has_arrays(self, operands: Sequence[Object]) -> bool:
        contents = Contents.of(self.state.host, operands, is_lenient=True)
        return any(each.shape for each in contents.atoms)
