"""One random case, and the ways to run it that must agree.

The oracle is the reference back end on the program as it was elaborated. Every case is also
simplified and run on numpy, and then takes one more route.
"""

import contextlib
import copy
import operator
import random
from dataclasses import dataclass, replace
from functools import cached_property
from unittest.mock import patch

import numpy as np
from native_support import run_as_if
from random_edges import ExactGenerator, SingularGenerator, WideGenerator
from random_loops import LoopGenerator
from random_models import ModelGenerator
from random_programs import SIGNATURE, Generator, ProductGenerator
from random_python.exporting import exported
from support import SETTINGS, define, lowered

import chad
from chad._autodiff.checkpoint import THRIFTS
from chad._calling import thrift
from chad._calling.arguments import flatten, real_type
from chad._calling.bound import bind
from chad._calling.footprint import Bytes, Footprint
from chad._calling.pipeline import runner
from chad._calling.results import assembler
from chad._interop.splits import split_of
from chad.lang import ir, nested
from chad.lang.errors import Source
from chad.lang.ir.verify import verify
from chad.lang.text.formatter import format_source

WRT = (0, 1, 2, 3)
_KINDS = {  # how often, and how deep
    Generator: (16, [2, 2, 2, 3]),
    ProductGenerator: (2, [2]),
    LoopGenerator: (13, [1, 1, 1, 2]),
    WideGenerator: (24, [1, 1, 2]),
    ExactGenerator: (24, [1, 1, 2]),
    SingularGenerator: (16, [1, 1, 2]),
    ModelGenerator: (6, [1]),
}


class DisagreementError(AssertionError):
    pass


class UndecidedError(Exception):
    """The oracle fails, or its answer hangs on rounding."""


@dataclass(frozen=True)
class Case:
    seed: int
    kind: type
    text: str
    route: str
    trace: object = None  # is told of every pass

    @classmethod
    def of(cls, seed, deeper=0, only=None):
        choices = random.Random(seed)
        (kind,) = choices.choices(list(_KINDS), [weight for weight, _ in _KINDS.values()])
        routes = {name: weight for name, (weight, _) in ROUTES.items()}
        (route,) = choices.choices(list(routes), list(routes.values()))
        route = "native" if kind is ProductGenerator and seed % 2 else route
        route = "budget" if kind is LoopGenerator and seed % 5 == 0 else route
        route = only or route
        return cls(
            seed, kind, kind(choices).program(choices.choice(_KINDS[kind][1]) + deeper), route
        )

    @property
    def is_exact(self):
        return issubclass(self.kind, ExactGenerator)

    @cached_property
    def arguments(self):
        draw = np.random.default_rng(self.seed)
        n, m = draw.integers(
            1, 5 + 6 * (self.route in ("native", "chunked") and not self.is_exact), size=2
        )
        if draw.random() < 0.08:
            n, m = draw.permutation([0, draw.integers(3)])
            m *= n > 0 or draw.random() < 0.5
        pool = [0, 0, 1, 1, -1, 2] + [np.inf, -np.inf] * (
            self.kind is SingularGenerator and self.seed % 2
        )
        dtype = np.float32 if draw.random() < 0.15 else np.float64
        shapes = ((), n, m, (n, m))
        drawn = (
            draw.choice(pool, each) if self.is_exact else draw.normal(size=each) for each in shapes
        )
        floats = [np.asarray(each, dtype)[()] for each in drawn]
        return (*floats, draw.integers(max(n, 1), size=m), draw.integers(m + 1, size=n))

    @cached_property
    def function(self):
        return define(self.text)

    @cached_property
    def oracle(self):
        return chad.value_and_grad(self.function, WRT, backend="reference", simplify=False)

    @cached_property
    def wanted(self):
        return self.oracle(*self.arguments)

    @cached_property
    def gradient_is_defined(self):
        """Tell whether all routes must give one gradient.

        Beside an infinity, a plain product would show whether the compiler knew of a zero.
        """
        if self.kind is not SingularGenerator:
            return True
        body = chad.compile(self.function, simplify=False)._recipe.program().function.body
        products = (each.op for each in body.walk() if isinstance(each.op, ir.Apply))
        return not any(
            op.primitive == "product" and len(ir.variables(ir.floats(op.arguments)))
            for op in products
        )

    def directions(self, seed):
        draw = np.random.default_rng([self.seed, seed])
        return tuple(
            draw.normal(size=each.shape).astype(each.dtype)[()] for each in self.arguments[:4]
        )

    def moved(self, by, along):
        return (
            *(each + by * step for each, step in zip(self.arguments, along, strict=False)),
            *self.arguments[4:],
        )

    def agree(self, what, found, wanted, looser=1):
        """Compare where the oracle is finite, since the order of a sum decides what is NaN."""
        eps = np.finfo(np.float32 if "f32(" in self.text else self.arguments[0].dtype).eps
        tolerance = looser * (1e-9 if eps < 1e-10 else 3e-4)
        if _gap(found, wanted) <= tolerance:
            return
        if not self.is_exact:
            for seed in range(3):
                nearby = self.oracle(*self.moved(4 * eps, self.directions(seed)))
                if _gap(nearby, self.wanted) > tolerance / 20:
                    raise UndecidedError
        raise DisagreementError(f"{what} gives\n{found}\nin place of\n{wanted}")

    def agree_with_oracle(self, what, found):
        count = 2 if self.gradient_is_defined else 1
        self.agree(what, found[:count], self.wanted[:count])

    def check(self):
        try:
            self.wanted  # noqa: B018
        except chad.Error as error:
            if not isinstance(error, chad.RunError):
                raise
            with contextlib.suppress(chad.Error):  # another route may drop the error, but not crash
                _simplified(self, compare=False)
            raise UndecidedError from None
        _simplified(self)
        if (
            not self.is_exact
            and self.arguments[0].dtype == np.float64
            and np.isfinite(self.wanted[0])
        ):
            _differences(self)
        ROUTES[self.route][1](self)


def _gap(found, wanted):
    a, b = (
        np.concatenate([np.ravel(leaf) for leaf in nested.flatten(each)])
        for each in (found, wanted)
    )
    if a.shape != b.shape:
        return np.inf
    finite = np.isfinite(b)
    return np.nan_to_num(np.abs(a - b)[finite], nan=np.inf).max(initial=0) / np.abs(b[finite]).max(
        initial=1
    )


def _along(gradients, directions):
    return sum(np.sum(a * b) for a, b in zip(gradients, directions, strict=True))


def _watcher(case):
    def watch(stage, function):
        verify(function)
        if case.trace:
            case.trace(stage, function)

    return watch


def _simplified(case, compare=True):
    step = chad.value_and_grad(case.function, WRT, backend="numpy")
    program = step._recipe.program(
        real_type(step._definition.parameters, case.arguments), _watcher(case)
    )
    leaves = runner(program.function, "numpy")(flatten(program.parameters, case.arguments))
    if compare:
        case.agree_with_oracle("numpy", assembler(program.result)(leaves))


def _differences(case):
    along = case.directions(0)
    slope = _along(case.wanted[1], along)
    for step in (1e-6, 1e-8, 1e-4):
        above, below = (case.oracle(*case.moved(by, along))[0] for by in (step, -step))
        difference = (above - below) / (2 * step)
        if _gap(difference, slope) < 1e-5:
            return
    case.agree("a central difference", difference, slope, 1e4)


def _settings(case):
    options = {
        "accum": SETTINGS[case.seed % 4],
        "checkpoint": case.seed % 3 == 0,
        "simplify": case.seed % 5 > 0,
    }
    step = chad.value_and_grad(
        case.function, WRT, backend=("numpy", "reference")[case.seed % 7 < 3], **options
    )
    case.agree_with_oracle(options, step(*case.arguments))


def _budget(case):
    """Take one rung of the ladder that saves memory, or climb it under a tiny budget."""
    choices = random.Random(case.seed)
    backend = choices.choice(["reference", "reference", "numpy", "numpy", "native"])
    step = chad.value_and_grad(case.function, WRT, backend=backend)
    if rung := choices.randrange(len(THRIFTS)):
        real = real_type(step._definition.parameters, case.arguments)
        program = replace(step._recipe, rung=rung).program(real, _watcher(case))
        verify(function := Footprint(program.function).checked(Bytes(1e9, 1e9, 1e9)))
        found = runner(function, backend)(flatten(program.parameters, case.arguments))
        case.agree_with_oracle(f"{backend} on rung {rung}", assembler(program.result)(found))
        return
    with patch.multiple(thrift, budget=lambda *_: Bytes(8, 8, 16), _NEGLIGIBLE=0):
        case.agree_with_oracle(f"{backend} over budget", step(*case.arguments))


def _halves(case):
    """Run the forward and the backward sweep as two programs, as `to_jax` and `to_torch` do."""
    text = f"{case.text}def g({SIGNATURE}) {{ [f(s, x, y, a, at, counts)] }}"
    bound = bind(define(text), case.arguments, {})
    forward, backend = split_of(bound.flat, WRT).forward, ("reference", "numpy", "native")
    value, *residuals = forward.compiled(backend[case.seed % 3])(*bound.leaves)
    pull = forward.rest.compiled(backend[case.seed % 3])
    case.agree_with_oracle(
        "two halves", (value[0], pull(*bound.leaves, np.ones_like(value), *residuals))
    )


def _chunked(case, backend="numpy"):
    step = chad.value_and_grad(case.function, WRT)
    run, leaves, assemble = lowered(step, backend, *case.arguments, budget=4 << case.seed % 4)
    case.agree_with_oracle(f"{backend} in chunks", assemble(run(leaves)))


def _printed(case):
    text = chad.value_and_grad(case.function, WRT)._recipe.text(_watcher(case))
    if format_source(Source("printed", text)) != text:
        raise DisagreementError(f"the formatter changes\n{text}")
    found = chad.compile(define(text), backend="reference")(*case.arguments)
    case.agree_with_oracle(
        f"the printed program\n{text}", (found["value"], tuple(found["grad"].values()))
    )


def _exported(case):
    """Run the exported gradient, or for some seeds the exported directional derivative."""
    options = {"checkpoint": case.seed % 7 == 0, "simplify": case.seed % 9 > 0}
    if case.seed % 5 == 0 and case.kind is not SingularGenerator:
        along = case.directions(1)
        found = exported(chad.jvp(case.function, WRT))(*case.arguments, along)
        wanted = case.wanted[0], _along(case.wanted[1], along)
        return case.agree("exported forward mode", found, wanted, 10)
    given = copy.deepcopy(case.arguments)
    found = exported(chad.value_and_grad(case.function, WRT, **options))(*given)
    case.agree_with_oracle("exported code", found)
    types = ([np.result_type(it) for it in nested.flatten(each)] for each in (found, case.wanted))
    if not (all(map(np.array_equal, given, case.arguments)) and operator.eq(*types)):
        raise DisagreementError("exported code changes an argument, or gives another type")


def _forward(case):
    along = case.directions(1)
    found = chad.jvp(case.function, WRT, backend="numpy")(*case.arguments, along)
    count = (
        1 if case.kind is SingularGenerator else 2
    )  # the modes meet zeros and infinities in other orders
    case.agree(
        "forward mode", found[:count], (case.wanted[0], _along(case.wanted[1], along))[:count], 10
    )


def _second_order(case):
    if case.kind is SingularGenerator:
        return _settings(case)
    along, slope = case.directions(1), chad.grad(case.function, WRT, backend="numpy")
    pushed, pulled = (each(slope, WRT)(*case.arguments, along)[1] for each in (chad.jvp, chad.vjp))
    if "stop_gradient" not in case.text:  # else the Hessian is not symmetric
        case.agree("reverse over reverse", pulled, pushed, 100)


def _native(case):
    """Run native code as if for other sizes and processors, under a strict allocator."""
    choices, step = (
        random.Random(case.seed),
        chad.value_and_grad(case.function, WRT, backend="native"),
    )
    hints = {size: choices.choice([None, 40, 100, 500, 5000, 5000]) for size in range(1, 12)}
    case.agree_with_oracle(
        "native code", run_as_if(step, case.arguments, hints.get, choices.choice([16, 32, 64]))
    )


def _jax(case):
    import jax

    if case.seed % 3 == 0:
        return _chunked(case, "jax")
    with jax.enable_x64(True):
        given = [jax.numpy.asarray(each) if case.seed % 3 == 1 else each for each in case.arguments]
    case.agree_with_oracle("jax", chad.value_and_grad(case.function, WRT, backend="jax")(*given))


ROUTES = {
    "settings": (30, _settings),
    "budget": (10, _budget),
    "halves": (6, _halves),
    "chunked": (16, _chunked),
    "printed": (14, _printed),
    "exported": (14, _exported),
    "forward": (18, _forward),
    "second order": (4, _second_order),
    "native": (9, _native),
    "jax": (2, _jax),
}
