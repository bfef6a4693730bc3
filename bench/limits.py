"""What the compiler itself costs: on the largest mixture, and as programs grow."""

import compileall
import gc
import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
import timing

import chad
from chad._cli import common
from chad._data import files
from chad.lang.errors import Source
from chad.lang.text.formatter import format_source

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


def python_statements(count):
    return ["y = x", *(f"y = np.tanh(y * x + {k})" for k in range(count)), "return np.sum(y)"]


def python_globals(count):
    return ["y = x", *(f"y = np.tanh(y * TABLES[{k}])" for k in range(count)), "return np.sum(y)"]


def python_loops(count):
    loop = ["total = 0", "for v in x:", "    total = total + np.sin(v * y)", "y = total"]
    return ["y = x", *loop * count, "return np.sum(y)"]


def python_nested_branches(depth):
    steps = ((f"y = np.sin(y) * x[{k % 7}]", f"if y < {k + 2}:") for k in range(depth))
    nest = ["    " * k + line for k, step in enumerate(steps) for line in step]
    return ["y = x[0]", *nest, "    " * depth + "y = y * y", "return y"]


def python_nested_loops(depth):
    heads = ["    " * k + f"for i{k} in range(len(x) - 6):" for k in range(depth)]
    return ["s = 0.0", *heads, "    " * depth + "s += np.sin(x[i0] * x[i1])", "return s"]


def read_and_run(lines):
    with tempfile.TemporaryDirectory() as folder:
        body = "".join(f"    {each}\n" for each in lines)
        Path(folder, "f.py").write_text(f"def f(x):\n{body}")
        tables = [np.ones(7) for each in lines if "TABLES" in each]
        f = runpy.run_path(Path(folder, "f.py"), {"np": np, "TABLES": tables})["f"]
        step = chad.value_and_grad(f)
        return step(np.full(7, 0.5)), step.source


SHAPES = {
    "scalar statements": (compile_and_run, scalar_statements, 500),
    "array statements": (compile_and_run, array_statements, 500),
    "nested branches": (compile_and_run, nested_branches, 5),
    "array statements in Python": (read_and_run, python_statements, 100),
    "global arrays in Python": (read_and_run, python_globals, 20),
    "loops in Python": (read_and_run, python_loops, 10),
    "nested branches in Python": (read_and_run, python_nested_branches, 5),
    "nested loops in Python": (read_and_run, python_nested_loops, 2),
}


def growth():
    timing.print_head("Parse, differentiate, run and print", "Sizes", "Times, ms", "Ratio")
    for name, (run, shape, size) in SHAPES.items():
        run(shape(2))  # imports the compiler
        gc.collect()  # of what the shape before has left
        small, large = times = [
            timing.once(f"{name} {n}", partial(run, shape(n))) for n in (size, 10 * size)
        ]
        timing.print_row(
            name,
            f"{size}, {10 * size}",
            ", ".join(map(timing.milliseconds, times)),
            f"{large.median() / small.median():.1f}",
        )
        yield from times


def inlined_calls(count):
    calls = " ".join(f"let y = g(y, x[{k % 7}]);" for k in range(count))
    return f"let g = fn(y, a) {{ sin(y) * a + 1 }}; let y = x[0]; {calls} y"


def nested_brackets(depth):
    return f"{'sin(' * depth}x[0]{')' * depth}"


def checked(body):
    return partial(chad.parse, f"def f(x: f64[n]) -> f64 {{ {body} }}")


def importing(folder, count):
    for k in range(count):
        (folder / f"{k}.ad").write_text(f"def f{k}(x: f64) {{ sin(x) * {k} }}")
    path = folder / f"all_{count}.ad"
    path.write_text("".join(f'import "{k}.ad";' for k in range(count)))
    return partial(chad.load, path)


def formatting(count):
    return partial(format_source, Source("<text>", f"def f() {{ {scalar_statements(count)} }}"))


def reading(folder, suffix, count):
    path, table = folder / f"{count}{suffix}", np.random.default_rng(0).normal(size=(count, 10))
    if suffix == ".csv":
        np.savetxt(path, table, delimiter=",")
        return partial(files.read_value, str(path), None, [])
    common.write_result({"x": table}, path)
    return partial(files.read_named, path, {"x": None})


def storing(count):
    f = chad.parse("def f(n: i64) { for i < n { sin(f64(i)) } }").f
    return partial(chad.compile(f, backend="numpy"), count)


def scaling():
    timing.print_head("At ten times the size", "Sizes", "Time ratio", "Memory ratio")
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        tasks = {
            "Check statements": (lambda n: checked(scalar_statements(n)), 200),
            "Check nested brackets": (lambda n: checked(nested_brackets(n)), 90),
            "Check inlined calls": (lambda n: checked(inlined_calls(n)), 200),
            "Check imported files": (partial(importing, folder), 50),
            "Format statements": (formatting, 200),
            "Differentiate, run and print statements": (
                lambda n: partial(compile_and_run, scalar_statements(n)),
                50,
            ),
            "Read rows of JSON": (partial(reading, folder, ".json"), 2000),
            "Read rows of a table": (partial(reading, folder, ".csv"), 2000),
            "Read rows of an .npz": (partial(reading, folder, ".npz"), 50_000),
            "Store the elements of a `for`": (storing, 1_000_000),
        }
        for name, (task, size) in tasks.items():
            calls = {f"{name} {n}": task(n) for n in (size, 10 * size)}
            small, large = times = timing.interleaved(calls, rounds=1).values()
            less, more = map(timing.peak_bytes, calls.values())
            ratios = (f"{each:.1f}" for each in (large.median() / small.median(), more / less))
            timing.print_row(name, f"{size}, {10 * size}", *ratios)
            yield from times


if __name__ == "__main__":
    timing.forgo_the_cache()
    timing.save("limits", [*mixture(), *growth(), *scaling()])
