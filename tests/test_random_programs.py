"""Every way of running a random program gives one answer, and it is the derivative."""

import random

import pytest
import random_programs
from hypothesis import given, note, settings, strategies as st
from native_support import run_as_if
from random_loops import LoopGenerator
from support import (
    SETTINGS,
    assert_close,
    central_difference,
    check_gradient,
    define,
    directions_for,
    float_positions,
    inner_product,
    lowered,
)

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

    step = chad.value_and_grad(f, wrt, accum=accum, checkpoint=seed % 3 == 0)
    chunked = {} if backend == "native" else {"budget": 4}
    run, leaves, assemble = lowered(step, backend, *arguments, **chunked)
    assert_close(assemble(run(leaves)), wanted, 1e-8)
    if backend == "jax":
        return
    unsimplified = chad.value_and_grad(f, wrt, accum=accum, backend=backend, simplify=False)
    assert_close(unsimplified(*arguments), wanted, 1e-8)
    printed = define(step._recipe.text(trace=verified))(*arguments)
    assert_close((printed["value"], tuple(printed["grad"].values())), wanted, 1e-8)


def check_native(text, seed, backend):
    """At sizes that fill lanes and leave some over, with tiles and threads, for every width."""
    choices = random.Random(seed)
    f, arguments = define(text), random_programs.arguments(seed, choices.choice([5, 12, 22]))
    hints = {size: choices.choice([None, 40, 100, 500, 5000]) for size in range(23)}
    options = {"accum": choices.choice([*SETTINGS, "all", "all"]), "checkpoint": seed % 5 == 0}
    step = chad.value_and_grad(f, float_positions(arguments), backend="numpy", **options)
    found = run_as_if(step, arguments, hints.get, choices.choice([16, 32, 64]))
    assert_close(found, step(*arguments), 1e-7)


def check_modes(text, seed, backend):
    """Forward against reverse, and second derivatives against symmetry and finite differences."""
    f, arguments = chad.compile(define(text), backend=backend), random_programs.arguments(seed)
    wrt, u, v = float_positions(arguments), *(directions_for(arguments, each) for each in (1, 2))
    pushed = chad.jvp(f, wrt)
    pushed._recipe.program(trace=verified)
    pulled = chad.vjp(f, wrt)(*arguments, 0.7)[1]
    assert_close(0.7 * pushed(*arguments, tuple(u.values()))[1], inner_product(pulled, u), 1e-8)

    curvature, slope = chad.hvp(f, wrt), chad.grad(f, wrt)
    along_u, along_v = (curvature(*arguments, tuple(each.values())) for each in (u, v))
    assert_close(inner_product(along_u, v), inner_product(along_v, u), 1e-7)
    difference = central_difference(lambda *at: inner_product(slope(*at), v), arguments, u)
    assert_close(inner_product(along_u, v), difference, 1e-4)
    twice = chad.vjp(slope, wrt)(*arguments, tuple(u.values()))[1]
    assert_close(twice, along_u, 1e-7)


@pytest.mark.parametrize(
    ("check_one", "generator", "depth", "backend", "examples"),
    [
        (check_program, random_programs.Generator, 3, "numpy", 40),
        (check_program, random_programs.Generator, 3, "jax", 10),
        (check_program, LoopGenerator, 2, "numpy", 30),
        (check_program, LoopGenerator, 2, "jax", 8),
        (check_program, LoopGenerator, 2, "native", 8),
        (check_native, LoopGenerator, 2, "native", 20),
        (check_native, random_programs.Generator, 3, "native", 15),
        (check_native, random_programs.ProductGenerator, 2, "native", 15),
        (check_modes, LoopGenerator, 2, "numpy", 15),
    ],
)
def test_all_routes_agree(check_one, generator, depth, backend, examples):
    @seeded(examples)
    @given(SEEDS)
    def check(seed):
        text = generator(random.Random(seed)).program(depth)
        note(text)
        check_one(text, seed, backend)

    check()
