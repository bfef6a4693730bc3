"""Time-stepping loops in NumPy, and a measurement of them that needs a process of its own."""

import re
import resource
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import chad

CAP = 2 * 10**9  # bytes of address space


def counted(u, steps):
    for _ in range(steps):
        u = u + 0.1 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u) * (1 + 0.1 * u)
    return np.sum(u * u)


def until(u, end):
    time = 0.0
    while time < end:
        step = 1 / (1 + 1e-3 * u[0] ** 2)
        u = u + 0.1 * step * (np.roll(u, 1) + np.roll(u, -1) - 2 * u) * (1 + 0.1 * u)
        time += step
    return np.sum(u * u)


def swapped(start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        new[1:-1] = u[1:-1] + 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1]) * (1 + 0.1 * u[1:-1])
        u, new = new, u
    return np.sum(u * u)


def costly(u, steps):
    for _ in range(steps):
        u = u + 1e-3 * np.tanh(np.sin(u) + np.roll(u, 1))
    return np.sum(u * u)


LOOPS = (counted, until, swapped, costly)


def print_time_per_step(f, steps):
    """Print the seconds for each step of the gradient, and the most bytes that the process held."""
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    call = partial(chad.value_and_grad(f), np.sin(np.linspace(0, 30, 10_000)), steps)
    seconds = min(timeit.repeat(call, number=1, repeat=max(2, 20_000 // steps)))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(seconds / steps, 1024 * int(peak))
