"""What the compiler itself costs: on the largest mixture, and as programs grow."""

import compileall
from functools import partial
from pathlib import Path

import peers
import timing

import chad

MIXTURE = Path(__file__).parent / "programs" / "gmm.ad"


def mixture_gradient(backend="numpy"):
    return chad.value_and_grad(chad.load(MIXTURE).by_index, (0, 1, 2, 3), backend=backend)


def run_mixture(backend):
    mixture_gradient(backend)(*peers.inputs("gmm", 1000, 64, 100)[1])


def mixture():
    timing.print_head("Mixture, n = 1000, d = 64, k = 100", "Figure")
    for backend in ("numpy", "jax"):
        peak = timing.peak_of_process(f"import limits; limits.run_mixture({backend!r})")
        timing.print_row(f"Peak memory of the process, {backend}", f"{peak >> 20} MiB")
    for folder in ("chad", "interp", "lang", "simplify"):  # as an installer would
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    calls = {
        "Differentiate and simplify": mixture_gradient()._recipe.program,
        "`chad grad` from the shell": partial(
            timing.python, "-m", "chad", "grad", MIXTURE, "--entry", "by_index"
        ),
    }
    for name, benchmark in timing.interleaved(calls, rounds=7).items():
        timing.print_row(name, f"{timing.milliseconds(benchmark)} ms")
        yield benchmark


def scalar_statements(count):
    lines = (f"let y = sin(y) * x[{k % 7}] + {k};" for k in range(count))
    return f"let y = x[0]; {' '.join(lines)} y"


def array_statements(count):
    lines = (f"let y = tanh(y * x + {k});" for k in range(count))
    return f"let y = x; {' '.join(lines)} sum(y)"


def nested_branches(depth):
    opening = (f"let y = sin(y) * x[{k % 7}]; if y < {k} {{" for k in range(depth))
    return f"let y = x[0]; {' '.join(opening)} y {'* y } else { cos(y) }' * depth}"


def compile_and_run(body):
    model = chad.parse(f"def f(x: f64[n]) -> f64 {{ {body} }}")
    step = chad.value_and_grad(model.f)
    return step([0.5] * 7), step.source


def growth():
    timing.print_head("Parse, differentiate, run and print", "Sizes", "Times, ms", "Ratio")
    for shape, size in ((scalar_statements, 500), (array_statements, 500), (nested_branches, 5)):
        name = shape.__name__.replace("_", " ")
        calls = {f"{name} {n}": partial(compile_and_run, shape(n)) for n in (size, 10 * size)}
        small, large = times = timing.interleaved(calls, rounds=1).values()
        timing.print_row(
            name,
            f"{size}, {10 * size}",
            ", ".join(map(timing.milliseconds, times)),
            f"{large.median() / small.median():.1f}",
        )
        yield from times


if __name__ == "__main__":
    timing.save("limits", [*mixture(), *growth()])
