"""Stand-ins for distributions that a function freezes (Note [Stand-ins]).

SciPy takes about a millisecond to freeze one, and cannot be given differentiated parameters. One
that is frozen outside the function needs no stand-in, since its methods are read from their source.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from scipy import stats

from chad.lang.python.library.scipy.stats import laws
from chad.lang.python.library.stand_ins.arithmetic import deferred, in_python, refuse
from chad.lang.python.values import containers
from chad.lang.python.values.lookalikes import StandIn
from chad.lang.python.values.objects import Builtin, Object
from chad.lang.python.values.registry import REPLACEMENTS
from chad.lang.python.values.state import ReaderState

_AT_POINTS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
_OF_THE_WHOLE = ("mean", "var", "std", "median", "entropy", "stats", "moment")
_PASSED_ON = (*_AT_POINTS, *_OF_THE_WHOLE, "interval", "support")


def _called(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


class Frozen(StandIn):
    """Keeps the call that makes the real object. CPython makes it for what a subclass lacks."""

    def __init__(self, dist: Any, args: Any, kwds: Any) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def _real(self) -> Any:
        return deferred(_called, self.dist, self.args, self.kwds)

    def _numpy(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        return _in_cpython(function, arguments, keywords)

    def _of_the_real_one(self, name: str) -> Any:
        return getattr(in_python(name, _called, self.dist, self.args, self.kwds), name)

    def __getattr__(self, name: str) -> Any:
        return self._of_the_real_one(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "random_state":
            refuse("give the `random_state` to `rvs`, or freeze the distribution outside")
        object.__setattr__(self, name, value)


_in_cpython: Any = Builtin(
    "in_cpython",
    lambda state, function, given, named: state.host.run_or_refuse(
        function, given, containers.entries_of(state, named)
    ),
)


class _Continuous(Frozen):
    kind: Any = type(stats.uniform())

    @classmethod
    def real_class(cls) -> Any:
        return cls.kind

    def __getattr__(self, name: str) -> Any:
        if name in _PASSED_ON:
            return partial(getattr(self.kind, name), self)
        if name in ("a", "b"):
            shapes = _parameters(self.dist, self.args, self.kwds)[0]
            return laws.own(self.dist, "_get_support", *shapes)[name == "b"]
        return self._of_the_real_one(name)


class _Discrete(_Continuous):
    kind = type(stats.poisson(1))


_parameters: Any = Builtin(
    "parameters",
    lambda state, law, given, named: laws.parameters(
        state, law, given, containers.entries_of(state, named)
    ),
)


def _freeze(state: ReaderState, law: Object, /, *given: Object, **named: Object) -> Object:
    laws.parameters(state, law, given, named)
    kind = _Discrete if isinstance(law, stats.rv_discrete) else _Continuous
    return state.call(kind, law, given, state.new_dict(named))


for _real in (stats.rv_continuous.__call__, stats.rv_continuous.freeze):
    REPLACEMENTS[id(_real)] = Builtin("scipy.stats.freeze", _freeze)
