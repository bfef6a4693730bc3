"""An epidemic, and a stiff model of a drug that binds to its target."""

import numpy as np
from scipy.integrate import solve_ivp

DAYS = np.arange(5.0, 121, 5)
HOURS = np.array([0.1, 0.5, 1, 2, 4, 8, 12, 20, 28])


def infection(t, y, contact, onset, recovery):
    susceptible, exposed, ill, _ = y
    new = contact * susceptible * ill / 1e6
    return [-new, new - onset * exposed, onset * exposed - recovery * ill, recovery * ill]


def binding(t, y, clearance, release, uptake, supply):
    drug, target, bound = y
    rate = 1e3 * drug * target - release * bound
    return [-clearance * drug - rate, supply - 0.5 * target - rate, rate - uptake * bound]


def epidemic(logs, measured, rtol=1e-10, atol=1e-10):
    *rates, first = np.exp(logs)
    start = [1e6 - first, 0, first, 0]
    found = solve_ivp(infection, (0, 120), start, t_eval=DAYS, args=rates, rtol=rtol, atol=atol)
    return np.log(found.y[2]) - measured


def stiff(logs, measured, rtol=1e-8, atol=1e-12):
    rates = np.exp(logs)
    start = [100.0, 2 * rates[3], 0]
    found = solve_ivp(binding, (0, 28), start, "BDF", HOURS, args=rates, rtol=rtol, atol=atol)
    return np.log(found.y[::2]).ravel() - measured


TRUTHS = {epidemic: np.log([0.6, 0.25, 0.15, 10]), stiff: np.log([0.08, 20, 0.2, 3])}


def case(residuals):
    """Return a start that is off by about a third, and measurements with 2% of noise."""
    exact = residuals(TRUTHS[residuals], 0.0)
    measured = exact + 0.02 * np.random.default_rng(0).normal(size=len(exact))
    return TRUTHS[residuals] + [0.3, -0.3, 0.3, -0.3], measured
