"""A short share of the random Python programs that `make fuzz` compares with CPython."""

import itertools

import pytest
from python_planted import FAULTS, first_to_find, planted
from random_python.cases import Case
from random_python.comparison import judge


def assert_agree(cases, count):
    outcomes = []
    for case in itertools.islice(cases, count):
        verdict = judge(case)
        assert verdict.outcome != "fault", f"seed {case.seed}:\n{case.text}\n{verdict.details}"
        outcomes.append(verdict.outcome)
    assert outcomes.count("agreed") >= 0.85 * count, "too few cases were decided"


@pytest.mark.parametrize(("backend", "count"), [("numpy", 80), ("native", 40), ("jax", 14)])
def test_programs_agree_with_cpython(backend, count):
    cases = map(Case.of, itertools.count())
    assert_agree((each for each in cases if each.backend == backend), count)


def test_large_programs_agree_on_threads():
    cases = map(Case.of, itertools.count(200))
    assert_agree((each for each in cases if each.calls[0].n > 1000), 7)


def test_a_program_depends_only_on_its_seed():
    assert [Case.of(seed) for seed in range(20)] == [Case.of(seed) for seed in range(20)]


@pytest.mark.parametrize("description", FAULTS)
def test_each_fault_can_still_be_planted(description):
    with planted(description):
        verdict = judge(Case.of(0, "numpy"))
    assert not verdict.reason.startswith("crash"), verdict.details


def test_a_planted_fault_is_found():
    assert first_to_find("a slice is a copy") is not None
