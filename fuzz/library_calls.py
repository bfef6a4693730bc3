"""Make random calls of each entry in the library's table, as the text of a Python function."""

import bisect
import cmath
import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
import linecache
import math
import operator
import random
import re
import statistics
import typing
import warnings
from dataclasses import dataclass
from inspect import Parameter

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial
import scipy.special
import scipy.stats
from library_arguments import DTYPES, Argument, Draw, array, data, pool_for

import chad
from chad.lang.python import library
from chad.lang.python.values.registry import MODELS, PROPERTIES

assert library.manual()  # which fills the tables


def _exists(name):
    """Tell whether the installed version of the library has this function."""
    try:
        return bool(MODELS[name].real_function)
    except AttributeError:
        return False


# Subscripts of objects such as `np.r_`, and other uses that are no plain call. Each is a template,
# whose fields name the parameters.
_FORMS = {
    "form:r_": "np.r_[{pieces}]",
    "form:c_": "np.c_[{pieces}]",
    "form:s_": "np.asarray({array})[np.s_[{subscript}]]",
    "form:index_exp": "np.asarray({array})[np.index_exp[{subscript}] + (None,)]",
    "form:mgrid": "np.mgrid[{ranges}]",
    "form:ogrid": "np.ogrid[{ranges}]",
    "form:flat": "np.asarray({array}).flat[{subscript}]",
    "form:flat_assigned": "assigned_flat({target}, np.s_[{subscript}], {values})",
    "form:vectorize": "np.vectorize({pyfunc}, {otypes}, None, {excluded})({a}, q={b})",
}

# chad's own derivatives and SciPy's solvers take functions, and have tests of their own.
_TAKE_FUNCTIONS = re.compile(r"chad\.|scipy\.(optimize\.|integrate\.((dbl)?quad|odeint|solve_ivp))")
ENTRIES = [
    *(name for name in MODELS if not _TAKE_FUNCTIONS.match(name) and _exists(name)),
    *_FORMS,
    *(f"property:{name}" for name in PROPERTIES),
]
_MOST_DRAWS = 60
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

# What to compare where the result itself is a function or an iterator, or is partly undefined.
_OBSERVED = {
    "numpy.empty": "np.zeros_like({})",
    "numpy.empty_like": "np.zeros_like({})",
    "numpy.ndarray": "np.zeros_like({})",
    "numpy.broadcast": "(lambda it: (it.shape, it.size, it.ndim, it.numiter))({})",
    "numpy.result_type": "np.zeros(1, {})",
    "scipy.stats.pearsonr": "tuple({})",
    "numpy.vectorize": "{}(np.arange(1.0, 4.0), 2)",
    "array:__array_namespace__": "{}.ones(2)",
    "property:device": "{} == 'cpu'",
    "property:flat": "list({})",
    "numpy.finfo": "(lambda info: (info.eps, info.max, info.tiny))({})",
    "functools.partial": "{}(0.5)",
    "functools.update_wrapper": "{}(0.5)",
    "functools.wraps": "{}(lambda v: 2 * v)(0.5)",
    "operator.itemgetter": "{}((0.5, 1.5, 2.5))",
    "operator.attrgetter": "{}(Point(0.5, Point(1.5, 2.5)))",
    "operator.methodcaller": "{}(np.array([0.5, 1.5]))",
    "itertools.count": "itertools.islice({}, 3)",
    "itertools.repeat": "itertools.islice({}, 3)",
    "dataclasses.fields": "[each.name for each in {}]",
    "builtins.super": "{}.parts()",
    "inspect.getattr_static": "callable({})",
    "builtins.slice": "np.arange(6)[{}]",
    "builtins.type": "[{} is each for each in (int, float, bool, list, tuple, np.ndarray)]",
    "property:dtype": "np.zeros(1, {})",
}


@dataclass
class Point:
    x: object
    y: object

    def parts(self):
        return self.x, self.y


@dataclass
class Swapped(Point):
    def parts(self):
        return self.y, self.x


_NAMES = {
    **{each.__name__: each for each in (chad, copy, dataclasses, functools, itertools, math)},
    **{each.__name__: each for each in (bisect, cmath, inspect, statistics, typing)},
    "np": np,
    "numpy": np,
    "scipy": scipy,
    "operator": operator,
    "Point": Point,
    "Swapped": Swapped,
    "nan": math.nan,
    "inf": math.inf,
    "__name__": __name__,
}
_files = itertools.count()


def defined(text):
    """Run the text, and return its function `case`. Keep the source where chad can find it."""
    name, space = f"<library case {next(_files)}>", dict(_NAMES)
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), space)
    return space["case"]


_NAMES["assigned_flat"] = defined(
    "def case(a, key, values):\n    a.flat[key] = values\n    return a\n"
)


def outcome(function, *arguments):
    """Return the result of a call, or the exception that it raises."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return function(*arguments)
        except Exception as error:
            return error


@dataclass(frozen=True)
class Call:
    """One call of an entry of the table, with its arguments as Python text."""

    entry: str
    positional: tuple[Argument, ...]
    keywords: tuple[tuple[str, Argument], ...]
    flavour: str

    @functools.cached_property
    def passed(self):
        """Map the name of each parameter of the test function to the text of its argument."""
        every = (*self.positional, *(each for _, each in self.keywords))
        return {f"a{k}": each.text for k, each in enumerate(every) if not each.inline}

    def values(self):
        """Return fresh values of the arguments that are passed to the test function."""
        return [eval(text, _NAMES) for text in self.passed.values()]

    @functools.cached_property
    def bare_expression(self):
        labelled = (*(("", each) for each in self.positional), *self.keywords)
        words = [
            (f"{label}=" if label else "") + (each.text if each.inline else f"a{k}")
            for k, (label, each) in enumerate(labelled)
        ]
        if self.entry in _FORMS:
            names = (each.name for each in parameters_of(self.entry))
            return _FORMS[self.entry].format(**dict(zip(names, words, strict=True)))
        owner, _, name = self.entry.replace("numpy.ufunc.", "ufunc:").rpartition(":")
        if owner:
            name = f"({words.pop(0)}).{name}"
        name = name.removeprefix("builtins.")
        return name if owner == "property" else f"{name}({', '.join(words)})"

    @functools.cached_property
    def expression(self):
        return _OBSERVED.get(self.entry, "{}").format(self.bare_expression)

    def source(self, *lines):
        """Return the text of a test function that has these lines as its body."""
        return "\n    ".join([f"def case({', '.join(self.passed)}):", *lines]) + "\n"

    def real_outcome(self):
        """Return what the call gives in CPython, or the exception that it raises."""
        names = dict(zip(self.passed, self.values(), strict=True))
        return outcome(eval, self.expression, _NAMES | names)

    def real_warnings(self):
        """Return the text of the warnings that the real call gives."""
        names = dict(zip(self.passed, self.values(), strict=True))
        with warnings.catch_warnings(record=True, action="always") as given:
            with contextlib.suppress(Exception):
                eval(self.expression, _NAMES | names)
        return "\n".join(f"{each.category.__name__}: {each.message}" for each in given)


@functools.cache
def parameters_of(entry):
    """Return the real function's parameters, and the keywords that only the model lists.

    If Python cannot tell the real signature, use the model's with one more positional parameter.
    That one shows whether a surplus argument is rejected.
    """
    if entry.startswith("property:"):
        return [Parameter("self", Parameter.POSITIONAL_ONLY)]
    if entry in _FORMS:
        fields = re.findall(r"{(\w+)}", _FORMS[entry])
        return [Parameter(each, Parameter.POSITIONAL_ONLY) for each in fields]
    model = MODELS[entry]
    own = list(model.signature.parameters.values())
    own += [Parameter(each, Parameter.KEYWORD_ONLY, default=None) for each in model.options]
    if model.real_signature is None:
        slots = sum(each.kind is not Parameter.KEYWORD_ONLY for each in own)
        spare = Parameter("spare", Parameter.POSITIONAL_ONLY, default=None)
        return [*own[:slots], spare, *own[slots:]]
    found = list(model.real_signature.parameters.values())
    if any(each.kind is Parameter.VAR_KEYWORD for each in found):
        found += [
            Parameter(each.name, Parameter.KEYWORD_ONLY, default=None)
            for each in own
            if each.default is not Parameter.empty
            and each.kind is not Parameter.POSITIONAL_ONLY
            and each.name not in model.real_signature.parameters
        ]
    return found


@functools.cache
def _pool(entry, name, position):
    if entry.startswith("property:"):
        return lambda draw: (array if draw.chance(0.8) else data)(draw)
    return pool_for(entry, name, position)


@np.errstate(all="ignore")
def _drawn(entry, draw, chosen, by_position):
    """Return a call with the required parameters and the `chosen` optional ones."""
    positional, keywords, parameters = [], [], parameters_of(entry)
    last_slot = max(
        (
            k
            for k, each in enumerate(parameters)
            if k in chosen
            and each.kind in _POSITIONAL
            and (by_position or each.kind is Parameter.POSITIONAL_ONLY)
        ),
        default=-1,
    )
    for k, each in enumerate(parameters):
        is_required = each.default is Parameter.empty or (
            k == 0 and re.search(":|vectorize", entry)
        )
        if each.kind is Parameter.VAR_POSITIONAL:
            for _ in range(draw.one_of(0, 1, 1, 1, 2, 2, 3)):
                positional.append(_pool(entry, each.name, len(positional))(draw))
        elif each.kind is Parameter.VAR_KEYWORD:
            if draw.chance(0.1):
                name = draw.one_of("x", "key")
                keywords.append((name, _pool(entry, name, None)(draw)))
        elif k in chosen or is_required or k < last_slot:
            keeps_default = k not in chosen and isinstance(each.default, int | float | str | None)
            position = k if each.kind in _POSITIONAL else None
            value = (
                Argument(repr(each.default))
                if keeps_default and draw.chance(0.8)
                else _pool(entry, each.name, position)(draw)
            )
            by_name = each.kind is Parameter.POSITIONAL_OR_KEYWORD and k > last_slot
            if each.kind is Parameter.KEYWORD_ONLY or (
                by_name and (keywords or not is_required or (k and draw.chance(0.1)))
            ):
                keywords.append((each.name, value))
            else:
                positional.append(value)
    return Call(entry, tuple(positional), tuple(keywords), draw.flavour)


def _with_fitting_out(call, chance, always):
    """Give `out` the shape and the dtype of the result, which a random array seldom has.

    A call with `where` always gets an `out` if it is elementwise, since the elements that it leaves
    out are otherwise undefined.
    """
    given, model = dict(call.keywords), MODELS.get(call.entry)
    is_elementwise = call.entry.endswith(("clip", "ufunc.outer")) or (
        model and isinstance(model.real_function, np.ufunc)
    )
    is_needed = is_elementwise and "where" in given
    if not (is_needed or ("out" in given and (always or chance.random() < 0.7))):
        return call
    others = tuple(each for each in call.keywords if each[0] != "out")
    result = dataclasses.replace(call, keywords=others).real_outcome()
    if is_needed and len(call.positional) > getattr(model.real_function, "nin", 3):
        return dataclasses.replace(call, keywords=tuple(it for it in others if it[0] != "where"))
    if not isinstance(result, np.ndarray | np.generic | tuple):
        return call
    outs = [
        f"np.full({np.shape(each)}, 1.25, '{np.asarray(each).dtype}')"
        for each in (result if isinstance(result, tuple) else (result,))
    ]
    out = Argument(f"({', '.join(outs)})", inline=chance.random() < 0.5)
    return dataclasses.replace(call, keywords=(*others, ("out", out)))


def _optional(entry):
    """Return the positions of all optional parameters, and of those that the model supports."""
    parameters = list(enumerate(parameters_of(entry)))
    every = [k for k, each in parameters if each.default is not Parameter.empty]
    if entry not in MODELS:
        return every, []
    model = MODELS[entry]
    own = {*model.signature.parameters, *model.options}
    return every, [
        k for k, each in parameters if k in every and (each.name in own or k < model.slots)
    ]


def call_of(entry, seed, smooth=False, is_complex=False):
    """Return the call of this entry with this seed.

    Successive seeds go through the dtypes, the flavours and the optional parameters. Four calls in
    five are drawn again until the real function accepts them, and the rest are left to chance.
    """
    chance = random.Random(f"{entry} {seed} {smooth}")
    every, modelled = _optional(entry)
    chosen = {each for each in modelled if seed and chance.random() < 1 / (len(modelled) + 0.5)}
    if every and seed % 4 == 3 and not smooth:
        chosen.add(every[seed // 4 % len(every)])
    flavour = "smooth" if smooth else ("round", "extreme", "smooth")[seed % 3]
    dtype = "f8" if smooth else DTYPES[seed * 3 % len(DTYPES)]
    if is_complex:  # NumPy's own rules for complex infinities differ between its versions
        flavour = "smooth" if smooth or seed % 2 else "round"
        dtype = "c8" if seed % 4 == 2 and not smooth else "c16"
    # An `out` that does not fit is refused, and then no slope would be compared.
    has_out = any(parameters_of(entry)[k].name == "out" for k in every)
    by_position = chance.random() < 0.4 and not (smooth and has_out)
    for attempt in range(_MOST_DRAWS):
        if attempt == _MOST_DRAWS // 2 and not (smooth or is_complex):
            dtype = chance.choice(DTYPES)
        call = _drawn(
            entry,
            Draw(
                chance, flavour, dtype, mixes=entry.startswith(("numpy", "scipy", "array", "form"))
            ),
            chosen,
            by_position,
        )
        call = _with_fitting_out(call, chance, always=smooth)
        if (seed % 5 == 4 and not smooth) or not isinstance(call.real_outcome(), Exception):
            break
    return call


def misplaced_parameters(entry):
    """Return the names of the model's positional parameters that are not in their real places."""
    model = MODELS.get(entry)
    if model is None or model.real_signature is None:
        return []
    real = list(model.real_signature.parameters.values())
    if any(each.kind is Parameter.VAR_POSITIONAL for each in real):
        return []
    names = [each.name for each in real if each.kind in _POSITIONAL]
    own = [each.name for each in model.signature.parameters.values() if each.kind in _POSITIONAL]
    return [
        name
        for k, name in enumerate(own[: len(names)])
        if name != names[k] and (k >= model.slots or name in names)
    ]
