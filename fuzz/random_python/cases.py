"""A case is a program with a back end and a series of calls. All of it follows from one seed."""

import ast
import contextlib
import copy
import itertools
import linecache
import random
import sys
import types
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import effects
from .writer import Writer

BACKENDS = {"numpy": 58, "native": 31.5, "jax": 10.5}  # how many cases in a hundred
_FLOATS = ("s", "x", "y", "a", "single")
_LARGEST_VALUE = 1e6
_MOST_CHARACTERS = 700  # in a function, since a few long ones would take most of the time
_MOST_DRAFTS = 20
_MODULE_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Call:
    """One call at the sizes n and m. If it is `changed`, the program's `change` runs before it."""

    n: int
    m: int
    changed: bool = False


@dataclass(frozen=True)
class Case:
    seed: int
    backend: str
    calls: tuple
    text: str

    @property
    def is_exported(self):
        """Whether the function is also exported, which does not depend on the back end."""
        return self.backend == "numpy" and self.seed % 2 == 0

    @classmethod
    def of(cls, seed, backend=None, longer=0):
        """Make the case for a seed. `longer` adds statements, and `backend` changes no text."""
        choices = random.Random(seed)
        usual, large, is_hosted = _traits(choices)
        first = _sizes(choices, large)
        other = [Call(*_sizes(choices, large=False))] * (choices.random() < 0.08)
        may_raise, longest = choices.random() < 0.3, _MOST_CHARACTERS * (1 + longer / 3)
        for _ in range(_MOST_DRAFTS):
            text = Writer(choices, large, is_hosted).program(longer)
            # The second call takes the shortcut that the first has set up.
            calls = [Call(*first), Call(*first)]
            calls += [Call(*first)] * 2 * is_hosted  # which may leave the path of the prologue
            calls += [Call(*first, changed=True)] * ("def change" in text) + other
            case = cls(seed, backend or usual, tuple(calls), text)
            if len(text.partition("def f(")[2]) < longest and case._is_tame(may_raise):
                break
        return case

    def _is_tame(self, may_raise):
        """Tell whether the first call gives numbers of a moderate size in CPython."""
        with loaded(self.text) as module:
            answer = in_cpython(module.f, self.arguments(0))
        if isinstance(answer, Exception):
            return may_raise
        return all(np.all(np.abs(each) < _LARGEST_VALUE) for each in leaves(answer))

    @cached_property
    def parameters(self):
        functions = (each for each in ast.parse(self.text).body if getattr(each, "name", "") == "f")
        return [each.arg for each in next(functions).args.args]

    @property
    def wrt(self):
        return tuple(position for position, name in enumerate(self.parameters) if name in _FLOATS)

    @property
    def has_singles(self):
        return "single" in self.parameters or "float32" in self.text

    def arguments(self, position, variant=0):
        """Give the arguments of the call at this position. Some arrays are not contiguous."""
        n, m = self.calls[position].n, self.calls[position].m
        draw, layout = np.random.default_rng([self.seed, position, variant]), self.seed % 8
        values = {
            "s": float(draw.normal()),
            "x": draw.normal(size=2 * n)[::-2] if layout == 0 else draw.normal(size=n),
            "y": draw.normal(size=m),
            "a": draw.normal(size=(m, n)).T if layout == 1 else draw.normal(size=(n, m)),
            "single": draw.normal(size=n).astype(np.float32),
            "k": self.seed // 8 % 5,
            "at": draw.integers(-n, max(n, 1), size=m),
            "counts": draw.integers(-2, 6, size=n, dtype=np.int32),
            "keep": draw.random(n) < 0.6,
        }
        return [values[name] for name in self.parameters]


def _traits(choices):
    """Choose a case's usual back end, whether it is large, and whether it is hosted."""
    (usual,) = choices.choices(list(BACKENDS), list(BACKENDS.values()))
    large = usual == "native" and choices.random() < 0.1
    # Effects unroll the loops around them, which takes too long if those are large.
    return usual, large, not large and choices.random() < 0.5


def seeds_with(seeds, **wanted):
    """Yield the seeds with the wanted `backend`, `large` or `hosted`, without writing programs."""
    for seed in seeds:
        found = zip(("backend", "large", "hosted"), _traits(random.Random(seed)), strict=True)
        if wanted.items() <= set(found):
            yield seed


def _sizes(choices, large):
    """Choose sizes. Native code makes those up to 16 constants, and gives large loops threads."""
    if large:
        return choices.randint(5_000, 9_000), choices.randint(2, 5)
    small = [1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8]
    sizes = [choices.choice(small), choices.choice([*small, 15, 16, 16, *range(17, 26), 33, 40])]
    choices.shuffle(sizes)
    return tuple(sizes)


@contextlib.contextmanager
def loaded(text):
    """Run a text as a module whose source can be found, as a notebook does with a cell."""
    module = types.ModuleType(f"random_program_{next(_MODULE_NUMBERS)}")
    file = f"<{module.__name__}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    sys.modules[module.__name__] = module
    try:
        exec(compile(text, file, "exec"), vars(module))
        yield module
    finally:
        del sys.modules[module.__name__]
        linecache.cache.pop(file, None)


def in_cpython(function, arguments):
    """Give what the function returns or raises for copies of the arguments and of its state."""
    return with_effects(function, arguments, effects.state_of(function.__globals__))[0]


def with_effects(function, arguments, state):
    """Give the function's answer and its effects, if its module were in this state."""
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        effects.on_a_copy(function.__globals__, state),
        effects.watched(function.__globals__) as done,
    ):
        try:
            return function(*copy.deepcopy(arguments)), done
        except Exception as error:
            return error, done


def leaves(value):
    """Give the numbers and arrays in nested tuples. A list of numbers counts as one array."""
    if isinstance(value, tuple):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]
