"""A short share of the random Python programs that `make fuzz` compares with CPython."""

import itertools

import pytest
from python_planted import FAULTS, first_to_find, planted
from random_python.cases import Case, loaded, seeds_with, with_effects
from random_python.comparison import judge
from random_python.effects import state_of
from random_python.surroundings import needed_by


def assert_agree(count, share=0.85, **traits):
    outcomes = []
    for case in map(Case.of, itertools.islice(seeds_with(itertools.count(), **traits), count)):
        verdict = judge(case)
        assert verdict.outcome != "fault", f"seed {case.seed}:\n{case.text}\n{verdict.details}"
        outcomes.append(verdict.outcome)
    assert outcomes.count("agreed") >= share * count, "too few cases were decided"


@pytest.mark.parametrize(("backend", "count"), [("numpy", 80), ("native", 40), ("jax", 14)])
def test_programs_agree_with_cpython(backend, count):
    assert_agree(count, backend=backend, hosted=False)


@pytest.mark.parametrize(("backend", "count"), [("numpy", 24), ("native", 5)])
def test_programs_with_effects_agree_with_cpython(backend, count):
    assert_agree(count, share=0.7, backend=backend, hosted=True)


@pytest.mark.parametrize(
    ("line", "other", "problem"),
    [
        ("print(0.5, 'a')", "print(0.5, 'b')", "another output"),
        ("print(0.5)", "print(0.501)", "another output"),
        ("print(np.array([0.5, 1.0]))", "print(np.array([0.5, 1 + 1e-13]))", None),
        ("generator.normal()", "generator.normal(size=2)", "another state"),
        ("METER.bins[0] = 1", "METER.bins[0] = 2", "another state"),
        ("HISTORY.append(1)", "HISTORY.extend([1, 1])", "another state"),
    ],
)
def test_effects_are_compared(line, other, problem):
    text = f"def f():\n    {line}\ndef g():\n    {other}\n"
    with loaded("\n".join([*needed_by(text), text])) as module:
        state = state_of(vars(module))
        first, again, second = (
            with_effects(it, (), state)[1] for it in (module.f, module.f, module.g)
        )
    assert first.difference(again, 1e-9) is None
    assert first.difference(second, 1e-9) == problem


def test_large_programs_agree_on_threads():
    assert_agree(7, large=True)


def test_a_program_depends_only_on_its_seed():
    assert [Case.of(seed) for seed in range(20)] == [Case.of(seed) for seed in range(20)]


@pytest.mark.parametrize("description", FAULTS)
def test_each_fault_can_still_be_planted(description):
    with planted(description):
        verdict = judge(Case.of(0, "numpy"))
    assert not verdict.reason.startswith("crash"), verdict.details


def test_a_planted_fault_is_found():
    assert first_to_find("a slice is a copy") is not None
