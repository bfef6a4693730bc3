"""Names and messages stay text, old files stay whole, and a closed pipe ends quietly."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import command

from chad import _cli

ODD = "é'\\ {0} %s \x1b[2J\x9b\u202e\x07"
FILE = f'"{ODD}\n.ad'
PROGRAM = f'def größe(é: f64[ñ]) {{ assert é[0] > 0, "{ODD}"; sum(for i < ñ {{ sqrt(é[i]) }}) }}'


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(FILE).write_text(PROGRAM, encoding="utf-8")


def safely(*arguments):
    result = command(*arguments)
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    return result


def process(*arguments, **options):
    line = [sys.executable, "-m", "chad", *arguments]
    return subprocess.run(line, stderr=subprocess.PIPE, timeout=60, check=False, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", FILE, "é=[-1]", "--explain"],
        ["run", FILE, "é=[1, -1]", "--trap-nan"],
        ["run", FILE, "é=[1]", f"{ODD}=1"],
        ["run", FILE, f"é=@{ODD}.csv:{ODD}"],
        ["run", FILE, "--entry", ODD],
        ["run", FILE, "--backend", ODD],
        ["run", FILE, "é=[1]", "-o", f"{ODD}/x.json"],
        ["grad", FILE, "--explain"],
        ["grad", FILE, "--wrt", ODD],
        ["grad", FILE, "-o", ODD * 50],
        ["gradcheck", FILE, "é=[-1]", "--backend", "numpy"],
        ["fit", FILE, "é=[0.5]", "--lr", "1", "--backend", "numpy"],
        ["fmt", FILE],
        ["check", FILE, ODD],
        ["check", f"--{ODD}"],
        [f"--{ODD}"],
        [ODD],
    ],
    ids=lambda arguments: ascii(" ".join(each[:12] for each in arguments if each != FILE)),
)
def test_every_report_is_printable(arguments):
    assert "\\x1b[2J" in safely(*arguments).stderr


@pytest.mark.parametrize("backend", ["reference", "numpy", "native"])
def test_a_message_is_never_a_template(backend):
    report = safely("run", FILE, "é=[-1]", "--backend", backend).stderr
    assert "error: é'\\ {0} %s \\x1b[2J\\x9b\\u202e\\x07\n" in report


def test_names_do_not_reach_llvm(monkeypatch, tmp_path):
    from llvmlite import binding

    texts, parse = [], binding.parse_assembly
    monkeypatch.setattr(
        binding,
        "parse_assembly",
        lambda text, *rest, **named: texts.append(text) or parse(text, *rest, **named),
    )
    Path("plain.ad").write_text(PROGRAM.replace(ODD, "no").translate(str.maketrans("éñöß", "xnos")))
    kernels = []
    for file, argument in (("plain.ad", "x=[4]"), (FILE, "é=[4]")):
        monkeypatch.setenv("CHAD_CACHE_DIR", str(tmp_path / argument))
        assert safely("run", file, argument, "--backend", "native").stdout == "2.0\n"
        kernels.append([each for each in texts if "sqrt" in each][-1])
        texts.clear()
    assert kernels[0] == kernels[1]


def test_a_python_message_cannot_end_its_string():
    message = f'"; let x = 0.0; assert true, "\n\r\ud800{ODD}'
    name = f"{ODD}.py"
    Path(name).write_text(f"def größe(é):\n assert é > 0, {message!a}\n return é * é", "utf-8")
    Path("g.ad").write_text(safely("grad", name, "é=3.0").stdout, encoding="utf-8")
    assert safely("run", "g.ad", "value=3").stdout == '{"value": 9.0, "grad": {"value": 6.0}}\n'


@pytest.mark.parametrize("key", ["a b", '"\x1b[2J', "a: 1, b", "é", "let", ""])
def test_keys_do_not_change_the_printed_program(key):
    name = f"keys_{len(key)}.py"
    Path(name).write_text(f"def f(p):\n return p[{key!a}] ** 2")
    Path("g.ad").write_text(safely("grad", name, f"p={json.dumps({key: 3.0})}").stdout, "utf-8")
    assert safely("check", "g.ad").exit_code == 0
    assert safely("gradcheck", name, f"p={json.dumps({key: 3.0})}", "--backend", "numpy").stdout


def test_warnings_and_narrow_encodings():
    Path(f"{ODD}.py").write_text("def f(x): return x  # \x1b[2J\n1 is 1  # \x1b[2J\n")
    report = process("run", f"{ODD}.py", "x=1.0").stderr.decode()
    assert "warning" in report and report.replace("\n", "").isprintable()
    Path("m.ad").write_text("def λ(x: f64) { x }", encoding="utf-8")
    narrow = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert process("check", "m.ad", env=narrow, stdout=subprocess.PIPE).stdout.startswith(
        b"def \\u03bb("
    )


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["grad", FILE], "def größe_grad("),
        (["check", FILE], "def größe("),
        (["run", FILE, "é=[4]"], "2.0"),
        (["gradbench"], '{"id": 7'),
    ],
    ids=["grad", "check", "run", "gradbench"],
)
def test_streams_that_take_only_text(arguments, start, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["chad", *arguments])
    monkeypatch.setattr(sys, "stdin", io.StringIO('{"id": 7, "kind": "start"}\n'))
    with contextlib.redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as stop:
        _cli.main()
    assert stop.value.code == 0
    assert out.getvalue().startswith(start)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize(
    "arguments",
    [
        ["fmt", "old.json"],
        ["grad", FILE, "-o", "old.json"],
        ["run", FILE, "é=[1]", "-o", "old.json"],
    ],
    ids=["fmt", "grad", "run"],
)
def test_the_old_file_stays_whole(arguments, fault, monkeypatch):
    def fail(descriptor):
        raise fault

    Path("old.json").write_text("def f( ) {1}")
    monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.delitem(sys.modules, "jax", raising=False)  # with which Ctrl-C ends the process
    assert command(*arguments).exit_code == (1 if isinstance(fault, OSError) else 130)
    assert Path("old.json").read_text() == "def f( ) {1}"
    assert sorted(os.listdir()) == sorted([FILE, "old.json"])


@pytest.mark.parametrize(
    "arguments", [["grad", FILE], ["grad", FILE, "-o", "/dev/stdout"], ["gradbench"]], ids=len
)
def test_a_closed_pipe_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = process(*arguments, stdout=pipe, input=b'{"id": 0, "kind": "start"}\n')
    assert (result.returncode, result.stderr) == (1, b"")
