"""Functions that are typed at a prompt work wherever Python keeps their source."""

import code
import contextlib
import doctest
import os
import select
import subprocess
import sys
import time

import pytest

import chad

KEEPS_ITS_PROMPT = sys.version_info >= (3, 13)
TYPED = """\
import dataclasses, typing
import numpy as np, chad
@dataclasses.dataclass(frozen=True)
class Spring:
    rate: float
    def __mul__(self, x):
        return self.rate * x

class Pair(typing.NamedTuple):
    a: float

def f(x):
    return x

def f(x):
    # It uses a class, a named tuple and a lambda.
    return np.sum(Spring(2.0) * cubed(Pair(x).a)) if x else 0.0

cubed = lambda x: x**3
other = lambda x: x**2
print("slope", chad.grad(f)(2.0))
"""


def python(*arguments, typed=""):
    done = subprocess.run([sys.executable, *arguments], input=typed, capture_output=True, text=True)
    return done.stdout + done.stderr


def at_a_terminal(folder, *arguments, **variables):
    """Type into Python through a pseudo-terminal, and return all that it shows."""
    pty = pytest.importorskip("pty")
    pytest.importorskip("readline")
    ours, theirs = pty.openpty()
    environment = os.environ | {"HOME": str(folder), "TERM": "xterm", **variables}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    text = f"{TYPED}raise SystemExit\n"
    if KEEPS_ITS_PROMPT and not (variables or arguments):  # this prompt indents all but a paste
        text = f"\x1b[200~{text}\x1b[201~"
    with subprocess.Popen([sys.executable, *arguments], env=environment, **streams) as child:
        os.close(theirs)
        shown = b""
        while b">>>" not in shown:
            shown += os.read(ours, 1 << 16)
        os.write(ours, text.encode())
        deadline = time.monotonic() + 120
        with contextlib.suppress(OSError):  # the other end has been closed
            while child.poll() is None and time.monotonic() < deadline:
                if select.select([ours], [], [], 0.5)[0]:
                    shown += os.read(ours, 1 << 16)
                else:
                    os.write(ours, b"\n")  # which ends a paste
        child.kill()
    os.close(ours)
    return shown.decode()


def test_a_command():
    assert python("-c", TYPED) == python(f"-Bc{TYPED}", "argument") == "slope 24.0\n"


@pytest.mark.parametrize("variables", [{}, {"PYTHON_BASIC_REPL": "1"}], ids=["usual", "basic"])
def test_a_terminal(tmp_path, variables):
    assert "slope 24.0" in at_a_terminal(tmp_path, **variables)


def test_a_console_at_a_terminal(tmp_path):
    assert "slope 24.0" in at_a_terminal(tmp_path, "-m", "code")


def test_a_prompt_that_reads_a_pipe():
    refusal = "no source for `f`, which it read at this prompt; define it in a file"
    assert ("slope 24.0" if KEEPS_ITS_PROMPT else refusal) in python("-i", typed=TYPED)


def test_a_script_that_is_piped():
    assert "no source for `f`, which it read from its standard input" in python(typed=TYPED)


def test_a_console():
    console = code.InteractiveConsole(names := {"chad": chad})
    for line in ("@chad.grad", "def f(x):", "    return x**3", "", "lost = lambda x: x or 5"):
        console.push(line)
    assert names["f"](2.0) == 12
    with pytest.raises(chad.CompileError, match="which it read in this console"):
        chad.grad(names["lost"])


def test_a_doctest():
    text = """
    >>> def f(x):
    ...     return x**4
    >>> print(chad.grad(lambda x: 2 * f(x))(2.0))
    64.0
    """
    example = doctest.DocTestParser().get_doctest(text, {"chad": chad}, "example", None, 0)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 2)
