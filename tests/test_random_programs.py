"""Every way of running a random program gives one answer, and it is the derivative."""

import random

import pytest
import random_programs
from hypothesis import given, note, settings
from hypothesis import strategies as st
from support import SETTINGS, assert_close, check_gradient, define, float_positions, lowered

import chad
from chad.lang.verify import verify

SEEDS = st.integers(0, 2**32)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def verified(stage, function):
    verify(function)


def check_program(text, seed, backend):
    f, arguments = define(text), random_programs.arguments(seed)
    wanted = check_gradient(f, *arguments, backends=("reference", backend), tolerance=1e-8)
    wrt, accum = float_positions(arguments), SETTINGS[seed % len(SETTINGS)]

    step = chad.value_and_grad(f, wrt, accum=accum)
    run, leaves, assemble = lowered(
        step, backend, *arguments, budget=4
    )  # so that loops are chunked
    assert_close(assemble(run(leaves)), wanted, 1e-8)
    if backend == "jax":
        return
    assert_close(chad.value_and_grad(f, wrt, accum=accum, simplify=False)(*arguments), wanted, 1e-8)
    printed = define(step._recipe.text(trace=verified))(*arguments)
    assert_close((printed["value"], tuple(printed["grad"].values())), wanted, 1e-8)


@pytest.mark.parametrize(("backend", "examples"), [("numpy", 60), ("jax", 15)])
def test_all_routes_agree(backend, examples):
    @seeded(examples)
    @given(SEEDS)
    def check(seed):
        text = random_programs.Generator(random.Random(seed)).program(depth=3)
        note(text)
        check_program(text, seed, backend)

    check()
