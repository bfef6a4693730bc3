"""A short share of the fuzzer's run."""

import pytest
import simulations
from programs import fault_of
from routes import ROUTES, Case, UndecidedError


@pytest.mark.parametrize("route", ROUTES)
def test_all_routes_agree(route):
    cases, left = (Case.of(seed) for seed in range(100_000)), 8 if route == "jax" else 30
    for case in (each for each in cases if each.route == route):
        try:
            fault = fault_of(case)
        except UndecidedError:
            continue
        assert not fault, f"seed {case.seed}:\n{case.text}"
        if not (left := left - 1):
            return


@pytest.mark.parametrize("seed", [7, 47, 59, *range(100, 115)])
def test_time_loops_on_native_code(seed):
    simulations.check(seed)
