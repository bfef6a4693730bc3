"""What the compiler itself costs on the largest mixture: memory, time, and time from the shell."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import peers
import timing

import chad

MIXTURE = Path(__file__).parent / "programs" / "gmm.ad"
_CHILD = """
import resource, chad, peers
step = chad.value_and_grad(chad.load({file!r}).by_index, (0, 1, 2, 3), backend={backend!r})
step(*peers.inputs("gmm", 1000, 64, 100)[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    folder = Path(peers.__file__).parent
    return subprocess.run(command, check=True, capture_output=True, cwd=folder).stdout


def main():
    timing.print_head("Mixture, n = 1000, d = 64, k = 100", "Figure")
    for backend in ("numpy", "jax"):
        peak = int(python("-c", _CHILD.format(file=str(MIXTURE), backend=backend)))
        mebibytes = peak >> (20 if sys.platform == "darwin" else 10)
        timing.print_row(f"Peak memory of the process, {backend}", f"{mebibytes} MiB")
    step = chad.value_and_grad(chad.load(MIXTURE).by_index, (0, 1, 2, 3))
    calls = {
        "Differentiate and simplify": step._recipe.program,
        "`chad grad` from the shell": partial(
            python, "-m", "chad", "grad", MIXTURE, "--entry", "by_index"
        ),
    }
    times = timing.interleaved(calls, rounds=7)
    for name, benchmark in times.items():
        timing.print_row(name, f"{timing.milliseconds(benchmark)} ms")
    timing.save("limits", times.values())


if __name__ == "__main__":
    main()
