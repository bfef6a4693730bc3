"""Compare native gradients of random time loops over arrays with CPython and the numpy back end.

The arrays are large enough for the passes that only wide updates, stencils and tapes reach.
"""

import argparse
import os
import random
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from native_support import strict_memory

import chad
from chad.interp.native.passes.schedule import Schedule

_FIELDS = ("u", "v", "w")
_STATEMENTS = (
    "{a} = {whole}",
    "{a} = {whole}",
    "{a}, {b} = {whole}, {a}",
    "{a}, {b} = {b}, {a}",
    "{a}[1:-1, 1:-1] = {inner}",
    "{a}[1:-1, 1:-1] += 0.2 * {inner}",
    "{a} = np.zeros_like(k); {a}[1:-1, 1:-1] = {inner}",
    "{a}[{cut}:] -= 0.1 * ({b}[{cut}:] - {c}[:-{cut}])",
    "{a}[:, :-{cut}] = 0.5 * ({b}[:, {cut}:] + k[:, :-{cut}])",
    "{a}[0] = {b}[1]; {a}[:, -1] = {c}[:, -2]",
    "{a}[n // 2, m // 2] += np.sin(t)",
    "{a}[{b} > 0.3] = np.tanh({c}[{b} > 0.3])",
    "{a}[k[:, 0] > 0] *= 0.5",
    "total += np.sum(np.sin({a}[3]))",
    "total += np.sum({a}[k > 0] * {b}[k > 0]) / n",
    "total += np.sum(np.max({whole}, axis={axis})) / n",
    "history[t + 1] = {whole}; {a} = history[t].copy()",
    "history[t + 1, 1:-1, 1:-1] = np.cos(history[t, 2:, 1:-1]) * {inner}",
    "d = {a}[:, None, :3] - {a}[None, :, :3]; {b}[:, :3] += np.mean(d / (1 + (d * d).sum(-1))[..., None] ** 1.5, 1)",  # noqa: E501
    "{a} = np.tanh({whole} @ k[:1].repeat(m, 0) / m)",
    "c = {b}.copy()\nfor i in range(1, n - 1):\n    for j in range({cut}, m):\n        {a}[i, j] = c[i - 1, j - {cut}] * k[i + 1, j]",  # noqa: E501
    "c = {b}.copy()\nfor j in range(m):\n    for i in range(n):\n        {a}[i, j] = np.sin(c[i - 1, (j + {cut}) % m] + c[i, j - 1])",  # noqa: E501
)
_WHOLE = (
    "{a}",
    "k * {a}",
    "np.sin({whole} + {whole})",
    "0.5 * ({whole} - {whole})",
    "np.roll({whole}, {shift}, {axis})",
    "np.pad({inner}, 1, mode={mode!r})",
    "np.pad({whole}, 1, mode={mode!r})[{start}, {start}][:n, :m]",
    "np.concatenate([{a}[:, {cut}:], {b}[:, :{cut}]], 1)",
    "np.vstack([{a}[-1:], {whole}[:-1]])",
    "np.where({a} > 0, {whole}, {b} ** 2)",
    "np.gradient({whole}, axis={axis})",
    "{whole}[::-1]",
    "np.exp({a} - np.max({a}, {axis}, keepdims=True))",
    "{whole}.reshape(m, n).T",
)
_INNER = (
    "{a}[{window}, {window}]",
    "0.3 * ({inner} + {inner} - {inner})",
    "np.tanh({inner} * {inner})",
    "k[1:-1, 1:-1] * {inner}",
    "{whole}[{window}, {window}]",
    "np.diff({a}, 2, 0)[:, {window}] / 4",
)
_HEAD = """import numpy as np

def simulation(u, k, steps):
    (n, m), total = u.shape, 0.0
    u, v, w = u.copy(), np.cos(u), 0.5 * k
    history = np.zeros((steps + 1, n, m), u.dtype)
    for t in range(steps):
"""
_TAIL = "    return total + np.sum(np.sin(u) * v + w * k) + np.sum(history[-1] ** 2)\n"


class _Filler:
    """Fills the blanks of a template. Each array keeps its name throughout the template."""

    def __init__(self, choices, depth=0):
        self.choices, self.depth = choices, depth
        self.fixed = dict(zip("abc", choices.sample(_FIELDS, 3), strict=True))
        self.fixed["cut"] = choices.choice([1, 1, 2, 5])

    def __getitem__(self, blank):
        if blank in ("whole", "inner"):
            templates = (_WHOLE if blank == "whole" else _INNER)[: 1 if self.depth > 2 else None]
            inner = _Filler(self.choices, self.depth + 1)
            return f"(1 * {self.choices.choice(templates).format_map(inner)})"
        options = {
            "axis": [0, 1],
            "shift": [1, -1, 2, -7],
            "mode": ["constant", "edge", "wrap", "reflect"],
            "start": ["0:", "1:", "2:"],
            "window": ["1:-1", "2:", ":-2"],
        }
        return self.fixed.get(blank) or self.choices.choice(options[blank])


def program(choices):
    templates = choices.choices(_STATEMENTS, k=choices.randint(1, 4))
    lines = [it for each in templates for it in each.format_map(_Filler(choices)).split("\n")]
    return _HEAD + "".join(f"        {each}\n" for each in lines) + _TAIL


def check(seed):
    """Raise an AssertionError, with the program as a note, if it shows a fault."""
    choices, numbers = random.Random(seed), np.random.default_rng(seed)
    text, wrt = program(choices), choices.choice([0, 1, (0, 1)])
    # Any loop gets threads in some cases. The second size is in the same class as the first.
    share, shape = choices.choice([1, 10**9]), [choices.choice([9, 12, 17, 33, 41]) for _ in "nm"]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "simulation.py")).write_text(text)
        function = runpy.run_path(str(file))["simulation"]
        ours, theirs = (
            chad.value_and_grad(function, wrt, backend=each, threads=3)
            for each in ("native", "numpy")
        )
        try:
            for more in range(1 + (choices.random() < 0.2)):
                u, k = numbers.uniform(-1, 1, (2, shape[0] + more, shape[1] + 2 * more))
                for steps in (choices.choice([5, 6, 20]), choices.choice([0, 1]))[: 1 + seed % 2]:
                    with (
                        strict_memory(),
                        mock.patch.object(Schedule, "least_share", return_value=share),
                    ):
                        value, gradient = ours(u, k, steps)
                    wanted = np.ravel(theirs(u, k, steps)[1])
                    np.testing.assert_allclose(value, function(u, k, steps), 1e-7, 1e-9)
                    limit = 1e-7 * np.max(np.abs(wanted)) + 1e-12
                    np.testing.assert_allclose(np.ravel(gradient), wanted, 0, limit)
        except Exception as error:
            error.add_note(f"seed {seed}, shape {shape}:\n{text}")
            raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    options, faults = parser.parse_args(), 0
    for seed in range(options.seed, options.seed + options.count):
        try:
            with tempfile.TemporaryDirectory() as os.environ["CHAD_CACHE_DIR"]:
                check(seed)
        except Exception as error:
            faults += 1
            print(repr(error)[:400], *error.__notes__, sep="\n", flush=True)
    print(f"{faults} faults in {options.count} programs")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
