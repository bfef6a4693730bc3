"""Fits and gradients through `solve_ivp`, beside SciPy's finite differences and diffrax."""

import importlib.util
import os
import tempfile
from functools import partial

import numpy as np
import timing
from programs import equations
from scipy.optimize import least_squares

import chad

MODELS = (equations.epidemic, equations.stiff)
_SCRIPT = """
from programs import equations
from {} import {} as fit
start, measured = equations.case(model := equations.{})
fit(model, start, {})
"""


def _compared(title, ours, theirs, rounds, *more):
    times = timing.interleaved({f"{title}: chad": ours, f"{title}: peer": theirs}, rounds)
    own, other = times.values()
    ratio = f"{own.median() / other.median():.3f}"
    timing.print_row(title, timing.milliseconds(own), timing.milliseconds(other), ratio, *more)
    return own, other


def fits(rounds):
    timing.print_head("A fit, once compiled", "chad, ms", "SciPy, ms", "Ratio")
    for model in MODELS:
        start, measured = equations.case(model)
        ours = partial(chad.fit, model, start, measured)
        theirs = partial(least_squares, model, start, args=(measured,))
        np.testing.assert_allclose(ours().value, 2 * theirs().cost, rtol=1e-4)
        yield from _compared(model.__name__, ours, theirs, rounds)


def processes(rounds):
    timing.print_head("A whole process", "chad, ms", "SciPy, ms", "Ratio", "chad with no cache, ms")
    for name in (each.__name__ for each in MODELS):
        with tempfile.TemporaryDirectory() as cache:
            run = partial(timing.python, "-c", env=os.environ | {"CHAD_CACHE_DIR": cache})
            ours = partial(run, _SCRIPT.format("chad", "fit", name, "measured"))
            script = _SCRIPT.format("scipy.optimize", "least_squares", name, "args=[measured]")
            cold = timing.milliseconds(timing.once(f"{name}: cold", ours))
            yield from _compared(f"{name} in a process", ours, partial(run, script), rounds, cold)


def _with_diffrax(model, solver):
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    is_stiff = model is equations.stiff
    change, times = (
        (equations.binding, equations.HOURS) if is_stiff else (equations.infection, equations.DAYS)
    )

    def loss(logs, measured, rtol, atol):
        p = jnp.exp(logs)
        start = [100.0, 2 * p[3], 0] if is_stiff else [1e6 - p[3], 0, p[3], 0]
        found = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, rates: jnp.array(change(t, y, *rates))),
            getattr(diffrax, solver)(),
            *(0.0, times[-1], None, jnp.array(start), p if is_stiff else p[:3]),
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(rtol, atol),
            max_steps=1 << 16 if is_stiff else 1 << 12,
        ).ys
        seen = found.T[::2].ravel() if is_stiff else found[:, 2]
        return jnp.sum((jnp.log(seen) - measured) ** 2)

    slope = jax.jit(jax.grad(loss))
    return lambda *arguments: np.asarray(slope(*arguments))


def gradients(rounds):
    """Give diffrax our tolerances. Then tighten ours until our gradient is at least as accurate."""
    if not importlib.util.find_spec("diffrax"):
        print("\nInstall diffrax to compare the gradients.")
        return
    timing.print_head("A gradient", "chad, ms", "diffrax, ms", "Ratio", "Errors")
    for model, solver in zip((MODELS[0], *MODELS), ("Tsit5", "Dopri8", "Kvaerno3"), strict=True):
        given, (rtol, atol) = equations.case(model), model.__defaults__
        slope = chad.grad(lambda *arguments, model=model: np.sum(model(*arguments) ** 2))
        exact = slope(*given, 1e-13, 1e-16)
        theirs = partial(_with_diffrax(model, solver), *given, rtol, atol)
        other = np.linalg.norm(theirs() - exact) / np.linalg.norm(exact)
        assert other < 1e-4
        for share in 0.5 ** np.arange(12):
            ours = partial(slope, *given, share * rtol, share * atol)
            if (own := np.linalg.norm(ours() - exact) / np.linalg.norm(exact)) <= other:
                break
        errors = f"{own:.0e} and {other:.0e}"
        yield from _compared(f"{model.__name__}, {solver}", ours, theirs, rounds, errors)


if __name__ == "__main__":
    timing.main("equations", __doc__, fits, processes, gradients)
