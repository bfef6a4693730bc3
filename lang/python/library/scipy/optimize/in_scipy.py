"""Have SciPy itself solve a problem, on callbacks that are compiled as programs of their own.

Where it can be, that is a step of the prologue, so the program can be printed and cached. Inside a
compiled loop or branch it is a callback (Note [Callbacks]). The *drivers* below run in CPython.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from chad.lang import ir, nested
from chad.lang.arrays import coercion
from chad.lang.frozen import frozen
from chad.lang.ir import Atom, Var
from chad.lang.ir.fingerprint import fingerprint
from chad.lang.ir.routines import Routine
from chad.lang.python.host.steps import Role
from chad.lang.python.library import called_back, changes, live_values
from chad.lang.python.library.scipy.callables import Traced, intrinsic
from chad.lang.python.values import lookups
from chad.lang.python.values.objects import Object
from chad.lang.python.values.state import ReaderState
from chad.lang.python.values.trees import Tree

# The integers that every driver gives. `message` is a position in `_texts`.
COUNTS = ("success", "message", "status", "nit", "nfev", "njev", "nhev")
ABSENT = -(1 << 30)
_texts: dict[str, int] = {}


def text_at(position: int) -> str:
    return list(_texts)[position]


@frozen(eq=False)
class _Solve:
    """A call of a driver. Its operands are the leaves of its settings, and then its callbacks'."""

    driver: Callable[..., Sequence[Any]]
    settings: Tree
    callbacks: Mapping[str, tuple[Callable[..., Any], int]]  # each with its count of operands

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        given = iter(operands)
        named = live_values.value(self.settings, given, [])
        for name, (stage, count) in self.callbacks.items():
            named[name] = partial(_evaluated, stage, [*itertools.islice(given, count)])
        found, *arrays = self.driver(**named)
        found = {**found, "message": _texts.setdefault(str(found["message"]), len(_texts))}
        counts = [ABSENT if found.get(each) is None else int(found[each]) for each in COUNTS]
        return np.array(counts), *(np.array(each, float) for each in arrays)

    def called_back(self, dtypes: Sequence[Any], operands: Sequence[Any], _: object) -> Any:
        return self(*map(np.asarray, operands, dtypes))


def _evaluated(stage: Callable[..., Any], operands: Sequence[Any], x: Any) -> Any:
    return np.array(stage(*operands, np.asarray(x, float))[0])[()]


def _program(routine: Routine) -> ir.Function:
    given = [*routine.others, *routine.floats, routine.point]
    sizes = {size for each in given for size in each.shape}
    parameters = tuple(each for each in given if each not in sizes)
    return ir.Function(parameters, ir.Block(routine.body.statements, routine.body.results))


@intrinsic
def solved(
    state: ReaderState, driver: Any, likes: tuple[Object, ...], /, **settings: Object
) -> Object:
    """Call a driver. Return its `COUNTS`, and then arrays of floats with the shapes of `likes`."""
    builder, host, title = state.builder, state.host, driver.__name__
    programs = {
        name: _program(each.routine) for name, each in settings.items() if isinstance(each, Traced)
    }
    plain = {name: each for name, each in settings.items() if name not in programs}
    form = changes.snapshot(state, state.new_dict(plain))
    if not live_values.can_be_made(form):
        state.fail(f"an option of `{title}` holds a function that SciPy cannot be given here")
    compiled = host.run.journal.compiled
    callbacks = {name: (compiled(it), len(it.parameters) - 1) for name, it in programs.items()}
    solve = _Solve(driver, form, callbacks)
    operands = [*changes.atoms(form), *(it for f in programs.values() for it in f.parameters[:-1])]
    wanted = [Var(ir.I64, (ir.constant(len(COUNTS)),))]
    wanted += [Var(ir.F64, state.numeric(each, title).atom.shape) for each in likes]
    found: Sequence[Atom]
    if host.is_at_top and not state.store.has_stand_ins and host.stages.can_give(operands):
        # A step is known by the identity of its function, so each reading must have the same one.
        texts = [fingerprint(each).text for each in programs.values()]
        key = (driver, state.call_chain, *settings, *texts, *map(_outline, nested.nodes(form)))
        solve = host.run.journal.made.setdefault(key, solve)
        given = host.call(solve, [*map(state.wrap, operands)], {}, title, Role.PURE)
        assert isinstance(given, tuple)
        found = [
            _resized(state, state.numeric(each).atom, like)
            for each, like in zip(given, wanted, strict=True)
        ]
    else:
        evaluate = partial(solve.called_back, [each.dtype.numpy for each in operands])
        problem = f"this result of `{title}` has no slope"
        found = called_back.emit(builder, title, evaluate, operands, wanted, problem)
    return tuple(map(state.wrap, found))


def _outline(node: Tree) -> Hashable:
    own = lookups.key_of(node.value) if node.kind == "static" else None
    return node.outline, own, node.leaf and (node.leaf.atom.dtype, node.leaf.weak)


def _resized(state: ReaderState, atom: Atom, like: Atom) -> Atom:
    for sizes in zip(atom.shape, like.shape, strict=True):
        state.same_size(*sizes, "SciPy's result has another size")
    return coercion.resize(state.context, atom, like.shape)


# The drivers. Each returns a mapping with some of the `COUNTS`, and then its floats.


def bracketed(name: str, **given: Any) -> Any:
    x, found = getattr(optimize, name)(full_output=True, **given)
    counts = {"nit": found.iterations, "nfev": found.function_calls}
    return {"success": found.converged, "message": found.flag, **counts}, x


def fsolve(is_quiet: bool, **given: Any) -> Any:
    x, found, status, message = optimize.fsolve(full_output=True, **given)
    if status != 1 and not is_quiet:
        optimize.fsolve(**given)  # which warns or raises
    return {**found, "success": status == 1, "status": status, "message": message}, x


def root(**given: Any) -> Any:
    return (found := optimize.root(**given)), found.x


def minimize(lower: Any, upper: Any, **given: Any) -> Any:
    bounds = None if lower is None else optimize.Bounds(lower, upper)
    return (found := optimize.minimize(bounds=bounds, **given)), found.x


def minimize_scalar(**given: Any) -> Any:
    return (found := optimize.minimize_scalar(**given)), found.x


def least_squares(options: Any, **given: Any) -> Any:
    found = optimize.least_squares(**given, **options)
    jacobian = found.jac.toarray() if hasattr(found.jac, "toarray") else found.jac
    return found, found.x, jacobian, found.grad, found.optimality, found.active_mask


def curve_fit(f: Any, options: Any, jac: Any, **given: Any) -> Any:
    slopes = (lambda _, *p: jac(p)) if callable(jac) else jac
    x, covariance = optimize.curve_fit(lambda _, *p: f(p), None, jac=slopes, **given, **options)
    return {"success": True, "message": ""}, x, covariance  # after a failure it raises
