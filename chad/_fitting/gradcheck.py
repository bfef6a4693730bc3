"""Compare a gradient with central differences: entry by entry, or along random directions."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from chad._autodiff.activity import activity
from chad._calling.arguments import flatten
from chad._calling.bound import Bound, bind
from chad._calling.compiling import configured
from chad._calling.options import Options
from chad._calling.results import to_json
from chad._fitting.adam import check_number
from chad._fitting.differences import Comparison, Line, Verdict
from chad.lang import ir
from chad.lang.ad import syntax
from chad.lang.arrays import types
from chad.lang.arrays.types import cotangent_type, differentiated_part, needs_cotangent
from chad.lang.errors import InputError, Location, RunError, counted, printable
from chad.lang.ir.variation import dependences, reachable
from chad.lang.parameters import Wrt

_MOST_ENTRIES = 256  # of one array, to be tried one by one
_SAMPLES = 8  # directions, and as many entries, of a larger array
_FLOOR = 1e-3  # of an array's largest slope
_SEVERITY: tuple[Verdict, ...] = ("agrees", "too noisy", "kink", "fault")
_MEANINGS = {
    "fault": "the gradient is wrong; look at any `adjoint`, `stop_gradient` or test for equality",
    "kink": "the function has no derivative here, and the gradient is right on both sides",
    "too noisy": "the differences are rough here, and the gradient is within their error",
}
_ADAPTIVE = (
    "the steps of this loop depend on differentiated values, so the gradient follows its choice of"
    " steps too; if it adapts a step size, pass that through `stop_gradient`"
)


@dataclass(frozen=True)
class GradientCheck:
    """The result of `gradcheck`. It is true unless there is a fault, and `str` gives a report.

    `verdict` is that of the worst `entry`: "agrees", "too noisy", "kink" or "fault". `error` is
    the relative gap between its `gradient` and its `difference`.
    """

    verdict: str
    entry: str
    error: float
    gradient: float
    difference: float
    _summary: str = field(repr=False)
    _hint: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        return self.verdict != "fault"

    def __str__(self) -> str:
        numbers = f"gradient {self.gradient:.10g}, differences {self.difference:.10g}"
        lines = [
            f"{'ok' if self else 'mismatch'}: {self._summary}",
            f"worst: {printable(self.entry)}: {numbers}, relative error {self.error:.1e}",
        ]
        meaning = (
            [f"{self.verdict}: {_MEANINGS[self.verdict]}"] if self.verdict in _MEANINGS else []
        )
        return "\n".join(lines + meaning + [self._hint] * bool(self._hint))


def gradcheck(
    f: Callable[..., Any],
    /,
    *arguments: Any,
    wrt: Wrt | None = None,
    cotangent: Any = None,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> GradientCheck:
    """Compare the gradient of `f(*arguments)` with central differences: `assert gradcheck(f, x)`.

    wrt: by default, every parameter that holds a float.
    cotangent: of a result that is not one float. By default a random one, from `seed`.
    tolerance: relative. By default 1e-6, or 1e-3 if any number is an f32.

    The other options are those of `grad`.
    """
    bound = bind(configured(f, options), arguments, {}, wrt)
    return check(bound, wrt, cotangent, tolerance, seed, options.get("has_aux", False))


def check(
    bound: Bound,
    wrt: Wrt | None,
    cotangent: Any,
    tolerance: float | None,
    seed: int,
    has_aux: bool = False,
) -> GradientCheck:
    check_number("tolerance", tolerance or 0, 0)
    names = (
        [name for name in bound.parameters if bound.floats(name)]
        if wrt is None
        else bound.names(wrt)
    )
    checker = _Checker(bound, bound.differentiated(names), np.random.default_rng(seed))
    checker.choose_cotangent(cotangent, has_aux)
    tolerance = tolerance or (1e-3 if checker.rounding > 1e-10 else 1e-6)
    with np.errstate(all="ignore"):
        found = [each for at in checker.active for each in checker.leaf(at, tolerance)]
    if not found:
        raise InputError("the arrays to differentiate are all empty", bound.location)
    worst, position, index = max(
        found, key=lambda each: (_SEVERITY.index(each[0].verdict), each[0].error)
    )
    entry = bound.entry_name(position, max(index, 0))
    entry = entry if index >= 0 else f"{entry.rpartition('[')[0]} along a random direction"
    directions = sum(each[2] < 0 for each in found)
    tried = counted(len(found) - directions, "entry", "entries")
    tried += f" and {counted(directions, 'direction')}" if directions else ""
    verdicts = Counter(each[0].verdict for each in found)
    counts = ", ".join(f"{name} {verdicts[name]}" for name in _SEVERITY if verdicts[name])
    loop = None if worst.verdict == "agrees" else _adaptive_loop(bound.flat.function, position)
    summary, hint = f"{tried} at {tolerance:g} ({counts})", f"{loop}: {_ADAPTIVE}" if loop else ""
    return GradientCheck(worst.verdict, entry, *worst[1:], summary, printable(hint))


def _adaptive_loop(function: ir.Function, position: int) -> Location | None:
    """Find a loop that a leaf's slope goes through, and whose steps that leaf also decides."""
    inputs, edges = [function.parameters[position]], defaultdict[ir.Atom, list[ir.Atom]](list)
    for statement in function.body.walk():
        for source, target in dependences(statement):
            edges[source].append(target)
    reached, active = reachable(inputs, edges), activity(function.body, inputs)
    for statement in function.body.walk():
        if isinstance(op := statement.op, ir.Loop) and not active.isdisjoint(statement.results):
            flags = [each for each in op.states if each.dtype is ir.BOOL and not each.shape]
            if not reached.isdisjoint([op.bound, *flags]):
                return statement.location
    return None


class _Checker:
    def __init__(self, bound: Bound, active: tuple[int, ...], random: np.random.Generator) -> None:
        flat, self._bound, self.active, self._random = bound.flat, bound, active, random
        backend, self._floats = flat.backend_for(bound.leaves), flat.float_results
        self._leaves = [np.asarray(each) for each in bound.leaves]
        if not self._floats:
            raise InputError(f"the result of `{flat}` holds no float", bound.location)
        self._run, self._pull = flat.compiled(backend), flat.pulled(active).compiled(backend)
        self._values = self._results(self._leaves)
        if any(np.isnan(each).any() for each in self._values):
            raise InputError(f"`{flat}` gives NaN here; trap-nan finds the line", bound.location)
        dtypes = {
            each.dtype for statement in flat.function.body.walk() for each in statement.results
        }
        dtypes.update(each.dtype for each in flat.function.parameters)
        self.rounding = float(np.finfo(np.float32 if ir.F32 in dtypes else np.float64).eps)

    def _results(self, leaves: Sequence[Any]) -> list[Any]:
        results = self._run(*leaves)
        return [np.asarray(results[at]) for at in self._floats]

    def choose_cotangent(self, given: Any, has_aux: bool) -> None:
        result, at = self._bound.flat.program.result, self._bound.location
        result = differentiated_part(result, has_aux)
        kinds = types.leaves(type_ := cotangent_type(result))
        values = self._values[: sum(each.dtype.is_float for each in kinds)]
        if given is not None:
            leaves = flatten([syntax.Parameter(at, "cotangent", type_)], [to_json(given)])
            seeds = [leaf for leaf, kind in zip(leaves, kinds, strict=True) if kind.dtype.is_float]
            if any(
                a.size + b.size and a.shape != b.shape for a, b in zip(seeds, values, strict=True)
            ):
                raise InputError("the cotangent does not have the size of the result", at)
        else:
            seeds = [
                self._random.normal(size=a.shape) if needs_cotangent(result) else np.ones(())
                for a in values
            ]
        seeds += [np.zeros(each.shape) for each in self._values[len(values) :]]
        pairs = zip(seeds, self._values, strict=True)  # differences say nothing of an infinity
        self._seeds = [
            np.where(np.isinf(b), 0, a.reshape(b.shape)).astype(b.dtype) for a, b in pairs
        ]
        self._gradient = dict(
            zip(self.active, self._pull(*self._leaves, *self._seeds), strict=True)
        )

    def leaf(self, position: int, tolerance: float) -> Iterator[tuple[Comparison, int, int]]:
        """Yield each comparison for a leaf, with the leaf and the element (-1 for a direction)."""
        x, slopes = self._leaves[position].ravel(), np.ravel(self._gradient[position])
        sizes = np.where(np.isfinite(x), np.abs(x), 0).astype(float)
        typical = (sizes.mean() if sizes.any() else 1.0) / 16
        scales = 2.0 ** np.round(np.log2(np.maximum(sizes, typical)))
        largest = np.abs(slopes[np.isfinite(slopes)]).max(initial=0)

        def along(at: Any, signs: Any = 1.0) -> Line:
            scale = float(np.linalg.norm(scales[at]))
            reach = max(0, -math.floor(math.log(scales[at].max(), 4)))
            outputs, slope = self._functions(position, at, signs * scales[at])
            return Line(outputs, slope, self.rounding, tolerance, _FLOOR * largest * scale, reach)

        def entry(index: int) -> tuple[Comparison, int, int]:
            found, scale = along([index]).judge(), float(scales[index])
            return (
                found._replace(
                    gradient=found.gradient / scale, difference=found.difference / scale
                ),
                position,
                index,
            )

        if x.size <= _MOST_ENTRIES:
            yield from map(entry, range(x.size))
            return
        yield from map(
            entry,
            [int(np.abs(slopes).argmax()), *self._random.choice(x.size, _SAMPLES - 1).tolist()],
        )
        for _ in range(_SAMPLES):
            at, signs = np.arange(x.size), self._random.choice([-2.0, -1.0, 1.0, 2.0], x.size)
            found = along(at, signs).judge()
            if found.verdict in ("kink", "fault"):
                while len(at) > 1:  # halve the direction, to name an entry
                    first, second = np.array_split(at, 2)
                    at = (
                        first
                        if along(first, signs[first]).judge().verdict == found.verdict
                        else second
                    )
                if (named := entry(int(at[0])))[0].verdict == found.verdict:
                    yield named
                    if found.verdict == "fault":
                        return
                    continue
            yield found, position, -1

    def _functions(
        self, position: int, at: Any, direction: Any
    ) -> tuple[Callable[[float], Any], Callable[[float], float]]:
        def moved(t: float) -> list[Any]:
            leaves = list(self._leaves)
            leaves[position] = np.array(leaves[position], order="C")
            leaves[position].reshape(-1)[at] += t * direction
            return leaves

        def outputs(t: float) -> Any:
            try:
                pairs = list(zip(self._seeds, self._results(moved(t)), strict=True))
            except RunError:
                pairs = []
            if not pairs or any(a.shape != b.shape for a, b in pairs):
                pairs = [(a, np.full(a.shape, np.nan)) for a in self._seeds]
            return np.concatenate([a[a != 0].astype(float) * b[a != 0] for a, b in pairs])

        def slope(t: float) -> float:
            try:
                found = (
                    self._pull(*moved(t), *self._seeds)[self.active.index(position)]
                    if t
                    else self._gradient[position]
                )
            except RunError:
                return math.nan
            return float(np.sum(np.ravel(found)[at] * direction))

        return outputs, slope
