"""Sparse Jacobians and Hessians of five-point stencils, beside their functions and CasADi."""

import importlib.util
import time
from functools import partial

import numpy as np
import timing
from programs import stencils

import chad

_START = "import chad, time; from programs.stencils import *; u = grid_of({}); "
_FIRST_CALL = "start = time.perf_counter(); {}(u); print(time.perf_counter() - start)"
_SPARSE = "chad.jacobian(bratu, sparse=True)"


def calls(rounds):
    timing.print_head(
        "A warm call", "Unknowns", "Sparse, ms", "Times the function", "Times the compiled function"
    )
    for derive, f in [
        (chad.jacobian, stencils.bratu),
        (chad.jacobian, stencils.bratu_in_place),
        (chad.hessian, stencils.membrane),
    ]:
        for unknowns in (10**5, 10**6):
            u, title = stencils.grid_of(unknowns), f"{derive.__name__} of {f.__name__}"
            ways = {"sparse": derive(f, sparse=True), "NumPy": f, "compiled": chad.compile(f)}
            named = {f"{title}, {u.size}: {name}": partial(way, u) for name, way in ways.items()}
            own, *others = times = timing.interleaved(named, rounds).values()
            ratios = (f"{own.median() / each.median():.1f}" for each in others)
            timing.print_row(title, u.size, timing.milliseconds(own), *ratios)
            yield from times


def first_calls(rounds):
    timing.print_head("A first call, no cache", "Sparse, s", "A gradient, s", "Memory, MB")
    run = partial(timing.python, "-c")
    for unknowns in (10**5, 10**6):
        start = _START.format(unknowns)
        seconds = [
            np.median([float(run(start + _FIRST_CALL.format(each))) for _ in range(rounds)])
            for each in (_SPARSE, "chad.grad(misfit)")
        ]
        memory = timing.peak_of_process(f"{start}{_SPARSE}(u)") / 1e6
        timing.print_row(unknowns, *(f"{each:.2f}" for each in seconds), f"{memory:.0f}")
    return ()


def _in_casadi(kind, u):
    """Return a call of the Jacobian that converts and allocates nothing, and its entries."""
    import casadi

    symbol, side = getattr(casadi, kind), len(u)
    x = symbol.sym("u", side, side)
    tall = casadi.vertcat(symbol(1, side), x, symbol(1, side))
    wide = casadi.horzcat(symbol(side, 1), x, symbol(side, 1))
    found = tall[2:, :] + tall[:-2, :] + wide[:, 2:] + wide[:, :-2] - 4 * x + 1e-4 * casadi.exp(x)
    function = casadi.Function("bratu", [x], [casadi.jacobian(found, x)])
    (buffer, run), entries = function.buffer(), np.zeros(function.nnz_out(0))
    buffer.set_arg(0, memoryview(u.ravel()))  # the stencil is the same on the transposed grid
    buffer.set_res(0, memoryview(entries))
    return lambda alive=(buffer, function, entries): run(), entries  # it has only their addresses


def casadi(rounds):
    if not importlib.util.find_spec("casadi"):
        print("\nInstall casadi to compare with it.")
        return
    timing.print_head("The Jacobian of bratu", "A first call, s", "A warm call, ms")
    u = stencils.grid_of(10**5)
    first = {
        "chad": float(timing.python("-c", _START.format(u.size) + _FIRST_CALL.format(_SPARSE)))
    }
    named = {"chad": partial(chad.jacobian(stencils.bratu, sparse=True), u)}
    for kind in ("MX", "SX"):
        start, name = time.perf_counter(), f"CasADi {kind}"
        named[name], entries = _in_casadi(kind, u)
        named[name]()
        first[name] = time.perf_counter() - start
        np.testing.assert_allclose(entries, named["chad"]().data)
    for name, each in timing.interleaved(named, rounds).items():
        timing.print_row(name, f"{first[name]:.2f}", timing.milliseconds(each))
        yield each


if __name__ == "__main__":
    timing.forgo_the_cache()
    timing.main("sparse_derivatives", __doc__, calls, first_calls, casadi)
