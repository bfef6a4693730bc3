"""Compare a compiled call of a library function with the real one: its value, and its slopes.

Each check raises `Fault`, or returns one of these verdicts:

    agreed          Both sides give the same result.
    left to CPython They do, but a call was not compiled, so the model is untested.
    rejected        Both sides raise. For `check_slopes` it is enough that the real one does.
    refused         Only chad raises, and it names the line.
    undecided       The real function promises nothing here, or is not smooth here.
    without slopes  The call takes no floats or gives none. Only `check_slopes` says this.
"""

import copy
import dataclasses
import random
import re
import textwrap
import traceback
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from functools import partial

import numpy as np
from library_calls import defined, outcome

import chad
from chad.lang import nested

_LAZY = (Iterator, range, KeysView, ValuesView, ItemsView)
# Callers often catch these, so chad's error must have the same class as the real one.
_CAUGHT = (
    np.linalg.LinAlgError,
    ValueError,
    IndexError,
    KeyError,
    ZeroDivisionError,
    OverflowError,
)
# The models of these make the call in CPython themselves.
_ASK_CPYTHON = ("builtins.str", "builtins.repr", "builtins.format", "inspect.getattr_static")
_MIXING = re.compile(r"\.(fft|signal|ndimage|distance)\.")
_TOLERANCE = {4: 2e-5, 8: 1e-11}  # by the size of a float


class Fault(Exception):
    """A difference between chad and the real function, with the code that shows it."""

    def __init__(self, kind, detail, call, source):
        given = "".join(f"{name} = {text}\n" for name, text in call.passed.items())
        lines = f"{call.entry}: {kind}\n{given}{source}{detail}".splitlines()
        super().__init__(
            "\n".join(textwrap.shorten(each, 400) if each[400:] else each for each in lines)
        )
        self.kind = kind


def leaves(value, path):
    """Yield each array and number of a nested value, with the Python text that reaches it."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        for name, each in vars(value).items():
            yield from leaves(each, f"{path}.{name}")
    elif isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}[{key!r}]")
    elif nested.is_complex(value):
        yield from ((f"{path}.{name}", each) for name, each in nested.parts_of(value).items())
    elif isinstance(value, np.ndarray | np.generic | int | float):
        yield path, value


def _mapped(change, value):
    """Return the value with `change` applied to its floats and its arrays of floats."""
    if dataclasses.is_dataclass(value):
        return type(value)(**_mapped(change, vars(value)))
    if isinstance(value, dict):
        return {key: _mapped(change, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(change, each) for each in value)
    if nested.is_complex(value):
        found = nested.map_leaves(lambda part: _mapped(change, part), value)
        return np.asarray(found) if isinstance(value, np.ndarray) else found
    if isinstance(value, float | np.floating) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "f"
    ):
        found = change(value)
        return np.array(found, value.dtype) if isinstance(value, np.ndarray) else type(value)(found)
    return value


def _outline(value):
    """Return the structure of a nested value, without its numbers."""
    if dataclasses.is_dataclass(value):
        return type(value), _outline(vars(value))
    if isinstance(value, dict):
        return [(key, _outline(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return isinstance(value, list), [_outline(each) for each in value]
    if nested.is_complex(value):
        return "a complex number"
    is_number = isinstance(value, np.ndarray | np.generic | int | float)
    return "a number" if is_number else repr(value)


def _both(found, wanted):
    return f"got {found!r}\nwanted {wanted!r}"


def _difference(found, wanted, nearby, mixes):
    """Return the kind and a description of the first difference, or None.

    `nearby` gives real results for inputs that differ by rounding. Their spread is how much the
    order of a sum can matter, so that much is allowed. If the function `mixes` all elements, as
    an FFT does, each is exact only beside the largest. So is each part of a complex number.
    """
    if _outline(found) != _outline(wanted):
        return "structure", _both(found, wanted)
    for (path, own), (_, real) in zip(leaves(found, ""), leaves(wanted, ""), strict=True):
        own, real = np.asarray(own), np.asarray(real)
        if real.dtype == object:  # chad returns a constant of over 64 bits as the nearest float
            real = real.astype(float)
        if own.shape != real.shape:
            return "shape", f"at {path}: {_both(own.shape, real.shape)}"
        if path.startswith("[1]") and not own.dtype == real.dtype == np.float32:
            # A list that is passed in gives its numbers one type.
            own, real = own.astype(float), real.astype(float)
        if own.dtype != real.dtype:
            return "dtype", f"at {path}: {_both(own.dtype, real.dtype)}"
        kind = ("value", "argument", "class of a number")[int(path[1])]
        problem = kind, f"at {path}: {_both(own.tolist(), real.tolist())}"
        if real.dtype.kind != "f":
            if not np.array_equal(own, real):
                return problem
            continue
        tolerance = _TOLERANCE[real.dtype.itemsize]
        tiny = np.finfo(real.dtype).tiny  # jax gives zero for what is smaller
        if mixes or path.endswith((".real", ".imag")):
            whole = np.abs(eval("wanted" + re.sub(r"\.(real|imag)$", "", path)))
            if not np.isfinite(whole).all():
                continue
            tiny += tolerance * np.max(whole, initial=mixes)
        close = np.isclose(own, real, rtol=tolerance, atol=tiny, equal_nan=True)
        for other in () if close.all() else nearby():
            other = np.asarray(dict(leaves(other, "")).get(path, np.nan))
            if other.shape == real.shape:
                spread = np.abs(other - real)
                close |= np.isfinite(spread) & (np.abs(own - real) <= 4 * spread)
        if not close.all():
            return problem
    return None


def _nearby(call, function):
    """Yield the real function's results for inputs that are changed by a few roundings."""
    chance = np.random.default_rng(0)

    def rounded(value):
        return value * (
            1 + 4 * np.finfo(np.asarray(value).dtype).eps * chance.normal(size=np.shape(value))
        )

    for _ in range(6):
        yield outcome(function, *_mapped(rounded, call.values()))


def _probes(call, result):
    """Return the endings to try for the test function, as lists of lines. The plainest is last.

    Every ending returns the result, the arguments, and whether each number is NumPy's or Python's.
    One may first write to the result or to an argument, which shows whether the two share memory.
    """
    given = dict(zip(call.passed, call.values(), strict=True))
    own = list(leaves(result, "result"))[:4]
    kinds = [
        f"isinstance({path}, np.generic), "
        for path, each in own
        if not isinstance(each, np.ndarray)
    ]
    ending = f"return result, ({''.join(f'{name}, ' for name in given)}), ({''.join(kinds)})"
    others = [pair for name, value in given.items() for pair in leaves(value, name)]
    writes = [
        f"{path}[...] = {path} < 0.375"
        for path, each in (*own, *others)
        if isinstance(each, np.ndarray) and each.size
    ]
    has_array = any(isinstance(each, np.ndarray) for _, each in own)
    chance = random.Random(call.expression + "".join(call.passed.values()))
    if not (has_array and writes and chance.random() < 0.6):
        return [[ending]]
    return [[chance.choice([writes[0], chance.choice(writes)]), ending], [ending]]


def _statement(call, result):
    return f"result = {'list' if isinstance(result, _LAZY) else ''}({call.expression})"


def _judge_error(error, wanted):
    """Return the verdict on chad's error, or the kind of fault that it is."""
    if not isinstance(error, chad.Error):
        return "crash"
    if not (error.location and error.location.source.name.startswith("<library case")):
        return "error with no line"
    is_refusal = isinstance(error, NotImplementedError) or (
        isinstance(error, chad.CompileError) and not isinstance(error, _CAUGHT)
    )
    if not isinstance(wanted, Exception):
        return "refused" if is_refusal or error.raises is None else "wrongly rejected"
    is_empty = str(wanted).endswith(("with size 0", "list index out of range"))
    classes = [each for each in _CAUGHT if isinstance(wanted, each)]
    # NumPy sometimes trips over an empty list before it gets to its own check of the arguments.
    is_accident = isinstance(wanted, IndexError) and isinstance(error, ValueError) and is_empty
    if is_refusal or is_accident or not classes or isinstance(error, classes[0]):
        return "rejected"
    return "class of the error"


def _compiled_outcome(derive, function, backend, arguments):
    return outcome(lambda: derive(function, backend=backend)(*arguments))


def _verdict(call, source, found, wanted):
    """Return the verdict on a call in which either side raised, or raise a `Fault`."""
    if not isinstance(found, Exception):
        raise Fault("not rejected", _both(found, wanted), call, source)
    verdict = _judge_error(found, wanted)
    if verdict in ("refused", "rejected"):
        return verdict
    # chad may raise where NumPy only warns, or where NumPy skips a check on an empty array.
    if verdict == "wrongly rejected":
        if call.real_warnings() or any(np.size(each) == 0 for _, each in leaves(wanted, "")):
            return "refused"
    shown = "".join(traceback.format_exception(found, limit=-3)) if verdict == "crash" else ""
    got = shown or f"got {found.message} ({found.raises})"
    raise Fault(verdict, f"{got}\nwanted {wanted!r}", call, source)


def _has_ties(call):
    elements = np.ravel(eval(call.positional[0].text, {"np": np, "nan": np.nan, "inf": np.inf}))
    return len(np.unique(elements)) < len(elements)


def _converts_too_much(call, detail):
    """Tell whether a float that fits no integer was converted to one. NumPy may give no warning."""
    keywords = dict(call.keywords).keys()
    converts = call.entry.endswith((".at", "trace")) or keywords & {"dtype", "casting"}
    return converts and re.search(r"214748364[78]|9\.?2233720368547", detail)


def _is_left_open(call, kind, detail):
    """Tell whether the real function promises nothing about this kind of difference."""
    if "invalid value encountered in cast" in call.real_warnings():
        return True  # it depends on the processor
    if kind in ("value", "argument") and _converts_too_much(call, detail):
        return True
    if kind == "value" and call.entry.endswith("argsort") and "kind" not in dict(call.keywords):
        return _has_ties(call)  # NumPy's default sort orders them as the processor likes
    if kind == "dtype":
        return "[]" in (*call.passed.values(), *(each.text for each in call.positional))
    # Where an elimination or a chain of products overflows depends on the order of its steps.
    is_algebra = re.search("linalg|fft|signal|distance", call.entry) and "norm" not in call.entry
    return kind == "value" and is_algebra and call.flavour == "extreme"


def check_value(call, backend="reference"):
    """Compare the result's values, shapes and types, what it shares, and what the call changes."""
    result = call.real_outcome()
    statement = _statement(call, result)
    if isinstance(result, _LAZY):
        result = outcome(list, result)
    for lines in _probes(call, result):
        function = defined(source := call.source(statement, *lines))
        wanted = outcome(function, *call.values())
        compiled = chad.compile(function, backend=backend)
        found = outcome(compiled, *call.values())
        if isinstance(found, Exception) or isinstance(wanted, Exception):
            verdict = _verdict(call, source, found, wanted)
            continue
        with np.errstate(all="ignore"):
            difference = _difference(
                found, wanted, partial(_nearby, call, function), bool(_MIXING.search(call.entry))
            )
        if difference:
            if _is_left_open(call, *difference):
                return "undecided"
            raise Fault(*difference, call, source)
        steps = compiled._latest.variant.reading.prologue
        is_left = any(step.is_shown and step.title != "a condition" for step in steps)
        return "left to CPython" if is_left and call.entry not in _ASK_CPYTHON else "agreed"
    return verdict


def _flat(value):
    floats = [np.ravel(each) for _, each in leaves(value, "") if np.asarray(each).dtype.kind == "f"]
    return np.concatenate([np.zeros(0), *floats])


def _differences(along):
    """Return the first and second derivative at 0, or None if `along` is not smooth there."""

    def central(step):
        near = {k: along(k * step) for k in (-2, -1, 0, 1, 2)}
        first = (8 * (near[1] - near[-1]) - (near[2] - near[-2])) / (12 * step)
        second = (16 * (near[1] + near[-1]) - (near[2] + near[-2]) - 30 * near[0]) / (12 * step**2)
        return np.array([first, second])

    coarse, fine = central(1e-3), central(5e-4)
    # The two steps may agree by chance, so what rounding can do to a large loss is added.
    rounding = np.finfo(float).eps * abs(along(0)) / np.array([1e-3, 1e-6])
    allowed = np.array([1e-8, 1e-6]) * (1 + np.abs(fine))
    return coarse if (np.abs(coarse - fine) + rounding <= allowed).all() else None


def check_slopes(call, backend="reference"):
    """Compare the gradient, and the Hessian times a vector, with differences along that vector."""
    result, values = call.real_outcome(), call.values()
    wrt = tuple(k for k, each in enumerate(values) if _flat(each).size)
    if not wrt:
        return "without slopes"
    if isinstance(result, Exception):
        return "rejected"
    statement = _statement(call, result)
    result = outcome(list, result) if isinstance(result, _LAZY) else result
    # A function that returns nothing has changed its first argument.
    first = next(iter(call.passed))
    if result is None:
        changed = outcome(defined(call.source(statement, f"return {first}")), *call.values())
    outputs = leaves(changed, first) if result is None else leaves(result, "result")
    terms = [
        f"np.sum((np.ravel({path}) + np.arange({np.size(each)}) / 3) ** 2)"
        for path, each in outputs
        if np.asarray(each).dtype == np.float64
    ]
    if not terms:
        return "without slopes"
    function = defined(source := call.source(statement, f"return {' + '.join(terms[:6])}"))

    def moved(start, by):
        chance = np.random.default_rng(0)
        return _mapped(lambda each: start * each + by * chance.normal(size=np.shape(each)), values)

    with np.errstate(all="ignore"):
        wanted = outcome(_differences, lambda by: function(*copy.deepcopy(moved(1, by))))
    if not isinstance(wanted, np.ndarray):
        return "undecided"
    direction = tuple(moved(0, 1)[k] for k in wrt)
    for order, derive, seeds in ((0, chad.grad, ()), (1, chad.hvp, (direction,))):
        found = _compiled_outcome(partial(derive, wrt=wrt), function, backend, [*values, *seeds])
        if isinstance(found, Exception):
            return _verdict(call, source, found, wanted)
        slope = _flat(found) @ _flat(direction)
        if not abs(slope - wanted[order]) <= (1e-7, 1e-5)[order] * (1 + abs(wanted[order])):
            detail = f"got {slope}, wanted {wanted[order]}, along {direction!r}"
            raise Fault(("first slope", "second slope")[order], detail, call, source)
    return "agreed"
