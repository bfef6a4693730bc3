"""What a call does besides giving an answer: what it prints, and the state that it leaves."""

import contextlib
import copy
import io
import re
from dataclasses import dataclass

import numpy as np

from .surroundings import WRITTEN

_NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]\d+)?)")
_PRINTED_DIGITS = 1e-7  # NumPy prints eight


@dataclass
class Effects:
    printed: str = ""
    state: dict | None = None

    def difference(self, wanted, tolerance):
        """Say how these effects differ from the wanted ones, or give None."""
        words = (_words(each.printed) for each in (self, wanted))
        if not _agree(*words, max(tolerance, _PRINTED_DIGITS)):
            return "another output"
        return None if _agree(self.state, wanted.state, tolerance) else "another state"


def state_of(space):
    """Give the globals that a program may write to."""
    return {name: space[name] for name in WRITTEN if name in space}


@contextlib.contextmanager
def watched(space):
    """Yield the effects of a block on a module's globals. They are filled in at its end."""
    effects = Effects()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            yield effects
        finally:
            effects.printed, effects.state = output.getvalue(), _contents(state_of(space))


@contextlib.contextmanager
def on_a_copy(space, state):
    """Let a block write to a copy of `state`, and leave the module's own objects as they are."""
    own = state_of(space)
    space.update(copy.deepcopy(state))
    try:
        yield
    finally:
        space.update(own)


def _contents(value):
    """Copy a value into nested dicts, lists and arrays."""
    if isinstance(value, np.random.Generator):
        return str(value.bit_generator.state)
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, list | tuple):
        return [*map(_contents, value)]
    if isinstance(value, dict):
        return {key: _contents(each) for key, each in value.items()}
    return _contents(vars(value)) if hasattr(value, "__dict__") else copy.copy(value)


def _words(text):
    """Split a text into numbers and the rest. NumPy's padding depends on the last digits."""
    parts = _NUMBER.split(text)
    return [float(each) if at % 2 else each.replace(" ", "") for at, each in enumerate(parts)]


def _agree(found, wanted, tolerance):
    if isinstance(wanted, dict):
        return (
            isinstance(found, dict)
            and found.keys() == wanted.keys()
            and all(_agree(found[key], wanted[key], tolerance) for key in wanted)
        )
    if isinstance(wanted, list):
        return (
            isinstance(found, list)
            and len(found) == len(wanted)
            and all(_agree(*pair, tolerance) for pair in zip(found, wanted, strict=True))
        )
    if isinstance(wanted, str) or np.asarray(found).dtype.kind not in "fib":
        return isinstance(found, str) and found == wanted
    scale = np.abs(np.nan_to_num(np.asarray(wanted, float), posinf=0, neginf=0)).max(initial=1)
    return np.shape(found) == np.shape(wanted) and np.allclose(
        found, wanted, rtol=0, atol=tolerance * scale, equal_nan=True
    )
