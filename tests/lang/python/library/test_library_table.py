"""Compare every entry of the library's table with the real function, on seeded random calls.

The tests are made from the table, so a new entry is covered at once. `fuzz/library.py` runs the
same checks on many more calls.
"""

import zlib
from collections import Counter

import numpy as np
import pytest
from library_calls import ENTRIES, call_of, misplaced_parameters
from library_checks import Fault, check_slopes, check_value

from chad.lang.ops.primitives import special_rows
from chad.lang.python.values import registry

MOST_CALLS = 40
# The rows of special functions share one model, and have tests of their own, so a sample is enough.
ROWS = {each.python for each in special_rows().values()}
TESTED = [each for each in ENTRIES if each not in ROWS or zlib.crc32(each.encode()) % 10 == 0]


def verdicts_of(check, entry, backend="reference", at_least=1):
    """Count the verdicts on an entry's calls. Go on past `at_least` until one call has agreed."""
    verdicts = Counter()
    for seed in range(MOST_CALLS):
        verdicts[check(call_of(entry, seed, smooth=check is check_slopes), backend)] += 1
        if verdicts["agreed"] and seed + 1 >= at_least:
            break
    return verdicts


def assert_values_agree(entry, backend="reference", at_least=1):
    verdicts = verdicts_of(check_value, entry, backend, at_least)
    assert verdicts["agreed"], (
        f"no call of {entry} agreed: {dict(verdicts)}."
        " If it needs special arguments, describe them in fuzz/library_arguments.py."
    )


def assert_slopes_agree(entry, backend="reference"):
    verdicts = verdicts_of(check_slopes, entry, backend)
    has_none = verdicts.keys() - {"rejected"} == {"without slopes"}
    assert verdicts["agreed"] or has_none, f"no slope of {entry} agreed: {dict(verdicts)}"


@pytest.mark.parametrize("entry", TESTED)
def test_values(entry):
    # The first three calls have round, extreme and smooth numbers.
    assert_values_agree(entry, at_least=3)


@pytest.mark.parametrize("entry", TESTED)
def test_slopes(entry):
    assert_slopes_agree(entry)


def test_positional_parameters_are_in_their_real_places():
    entries = {*ENTRIES, *(each for each in registry.MODELS if each.startswith("scipy."))}
    assert not {each: names for each in entries if (names := misplaced_parameters(each))}


def share(backend, one_in):
    """Pick entries by their names, so that adding one does not change which others are picked."""
    picked = (each for each in TESTED if zlib.crc32(f"{backend} {each}".encode()) % one_in == 0)
    return [(backend, each) for each in picked]


@pytest.mark.parametrize(
    ("backend", "entry"), [*share("numpy", 12), *share("native", 30), *share("jax", 40)]
)
def test_a_share_on_the_other_back_ends(backend, entry):
    assert_values_agree(entry, backend)
    assert_slopes_agree(entry, backend)


@pytest.mark.parametrize("entry", [each for _, each in share("complex", 12)])
def test_a_share_with_complex_operands(entry):
    """Many functions refuse them, but none may give another result."""
    calls = (call_of(entry, seed, is_complex=True) for seed in range(2))
    assert all(check_value(each) for each in calls)


# The checks must be able to fail. Each function below is a wrong model of `np.flipud`.


def not_flipped(m, /):
    return np.flip(np.flip(m, 0), 0)


def always_floats(m, /):
    return np.asarray(np.flip(m, 0), float)


def copied(m, /):
    return np.flip(m, 0).copy()


def accepts_numbers(m, /):
    return np.flip(m, 0) if np.ndim(m) else m


def rounded(m, /):
    """The values are right to six digits, and the slopes are zero."""
    return np.rint(np.flip(m, 0) * 1e6) / 1e6


def always_refused(state, m, /):
    state.fail("this model refuses every call")


@pytest.fixture
def plant(monkeypatch):
    """Return a function that replaces the model of an entry for the rest of the test."""

    def replace(entry, model, decorator=registry.written):
        for table in (registry.MODELS, registry.FUNCTIONS):
            monkeypatch.setitem(table, entry, table[entry])  # so that it is put back
        decorator(entry)(model)

    return replace


@pytest.mark.parametrize(
    ("model", "check", "kinds"),
    [
        (not_flipped, check_value, {"value"}),
        (always_floats, check_value, {"dtype"}),
        (copied, check_value, {"value", "argument"}),
        (accepts_numbers, check_value, {"not rejected"}),
        (rounded, check_slopes, {"first slope"}),
    ],
)
def test_a_wrong_model_is_caught(plant, model, check, kinds):
    plant("numpy.flipud", model)
    with pytest.raises(Fault) as caught:
        verdicts_of(check, "numpy.flipud", at_least=MOST_CALLS)
    assert caught.value.kind in kinds


def test_a_model_that_refuses_every_call_is_caught(plant):
    plant("numpy.flipud", always_refused, registry.builtin)
    with pytest.raises(AssertionError, match=r"no call of.*left to CPython"):
        assert_values_agree("numpy.flipud")
    with pytest.raises(AssertionError, match="no slope of"):
        assert_slopes_agree("numpy.flipud")


def test_a_misplaced_parameter_is_caught(plant):
    plant("numpy.var", lambda a, axis=None, ddof=0: a)  # NumPy's third parameter is `dtype`
    assert misplaced_parameters("numpy.var") == ["ddof"]
