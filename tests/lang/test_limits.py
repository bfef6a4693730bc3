"""Past a limit, the refusal names it. Those that take seconds to reach are lowered here."""

import io
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, command

import chad
from chad.lang import limits

IDENTITY = "def f(x: f64[_]) { x }"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _lowered(monkeypatch):
    for name, value in {"GROWTH": 500, "GROWTH_PER_EXPRESSION": 0, "PARTS": 500}.items():
        monkeypatch.setattr(limits, name, value)


def refusal(*arguments):
    result = command(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr


def written(text, name="m.ad"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("verb", ["check", "run", "grad", "fmt"])
def test_source_size_and_brackets(verb):
    for opening, closing in ("()", "[]", "{}"):
        deep = f"def f(x: f64) {{ {opening * 100_000}x{closing * 100_000} }}"
        assert "1:1016: error: this is nested too deeply; the limit is 1,000" in refusal(
            verb, written(deep)
        )
    assert "limit of 8 MiB" in refusal(verb, written(" " * (limits.SOURCE_BYTES + 1)))


def test_a_source_that_never_ends():
    assert "limit of 8 MiB" in refusal("check", "/dev/zero")


def test_just_under_the_nesting_limit():
    depth, text = limits.NESTING - 1, "(" * 2000
    body = f'assert x > 0, "{text}"; # {text}\n {"abs(" * depth}x{")" * depth}'
    assert command("run", written(f"def f(x: f64) {{ {body} }}"), "x=2").stdout == "2.0\n"
    assert command("fmt", "m.ad").exit_code == 0


@pytest.mark.parametrize("verb", ["check", "run", "grad"])
def test_forty_functions_that_each_call_the_next_twice(verb):
    calls = (f"def f{k + 1}(x: f64) {{ f{k}(f{k}(x)) }}" for k in range(40))
    text = "\n".join(["def f0(x: f64) { sin(x) }", *calls])
    assert "inlining and unrolling grow this by over the limit of 150,000" in refusal(
        verb, written(text)
    )


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("let h = sin;" + "let h = fn(y) { h(h(y)) };" * 40 + "h(x)", "limit of 500 steps"),
        ("let x = (x, x);" * 40 + "x", "limit of 500 parts"),
        ("[" * 33 + "x" + "]" * 33, "limit of 32 axes"),
        ("-" * 11_000 + "x", "limit is 1,000 levels"),
    ],
    ids=["closures", "pairs", "axes", "signs"],
)
@pytest.mark.usefixtures("_lowered")
def test_growth_that_the_text_does_not_show(body, report):
    with pytest.raises(chad.Error, match=report):
        chad.parse(f"def f(x: f64) {{ {body} }}")


def test_a_long_function_may_call_on_each_line(monkeypatch):
    monkeypatch.setattr(limits, "GROWTH", 0)
    chad.parse(f"def f(x: f64[n]) {{ {'let x = softmax(sigmoid(x));' * 30} x }}")


@pytest.mark.usefixtures("_lowered")
def test_aliases_that_double():
    aliases = "".join(f"type T{k + 1} = (T{k}, T{k});" for k in range(40))
    assert "limit of 500 parts" in refusal("check", written(f"type T0 = f64; {aliases}"))


@pytest.mark.parametrize(
    ("lines", "report"),
    [
        (
            [
                "def g0(x): return np.sin(x)",
                *(f"def g{k + 1}(x): return g{k}(g{k}(x))" for k in range(40)),
                "return g40(x)",
            ],
            "limit of 500 steps",
        ),
        (["t = (x,) * 30", "for a in t:", " for b in t: x = a * x + b", "return x"], "500 steps"),
        (["x = (x, x)"] * 40 + ["return x"], "limit of 500 parts"),
        (["x = [x]", *["x = x + x"] * 40, "return x"], "limit of 500 parts"),
        (["return (x,) * 10**12"], "limit of 500 parts"),
        (["return x * len('a' * 10**18)"], "memory limit"),
        (["return np.zeros((1,) * 100) + x"], "limit of 32 axes"),
    ],
)
@pytest.mark.usefixtures("_lowered")
def test_growth_in_python(lines, report):
    path = Path(written("\n ".join(["import numpy as np\ndef f(x):", *lines]), "m.py")).resolve()
    with pytest.raises(chad.Error, match=report):
        chad.grad(runpy.run_path(str(path), run_name="m")["f"], backend="numpy")(1.0)


@pytest.mark.parametrize("backend", ["reference", "numpy", "native", "jax"])
def test_arrays_past_memory(backend):
    model = chad.parse(
        """
        def stored(n: i64) { for i < n { sin(f64(i)) } }
        def square(n: i64) { zeros(n, n) }
        def empty(n: i64) { zeros(0, n, n) }
        def absent(n: i64, a: Maybe<f64[n, n]>) { n }
        """
    )
    calls = [("stored", 10**12), ("square", 2**32), ("empty", 2**62), ("absent", 2**40, None)]
    for name, *arguments in calls:
        with pytest.raises(chad.Error, match="over the memory limit"):
            chad.compile(getattr(model, name), backend=backend)(*arguments)


def test_imports(monkeypatch):
    for k in range(4):
        written(f'import "{(k + 1) % 4}.ad";', f"{k}.ad")
    assert "cycle: 0.ad imports 1.ad imports 2.ad imports 3.ad imports 0.ad" in refusal(
        "check", "0.ad"
    )
    monkeypatch.setattr(limits, "IMPORTED_FILES", 2)
    assert "limit of 2 imported files" in refusal("check", "0.ad")
    monkeypatch.setattr(limits, "IMPORT_DEPTH", 1)
    assert "limit of 1 deep" in refusal("check", "0.ad")


@pytest.mark.parametrize(
    ("shape", "report"),
    [
        ((10**12,), r"unpacks to 7.276 TiB, which is over the limit of"),
        ((2**32, 2**32), "shape is over the limit"),
        ((0, 2**62), "shape is over the limit"),
        ((1000,), "cut short"),
    ],
)
def test_headers_that_ask_for_too_much(shape, report):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    Path("x.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("x.npy")
    assert report in refusal("run", written(IDENTITY), "x=@x.npy")
    assert report in refusal("run", "m.ad", "--input", "x.npz")


def test_the_arrays_of_an_npz_count_together(monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 1 << 20)
    np.savez_compressed("x.npz", **dict.fromkeys("xyz", np.zeros(100_000)))
    assert command("run", written("def f(x: f64[n]) { n }"), "--input", "x.npz").exit_code == 0
    both = written("def f(x: f64[n], y: f64[n]) { n }")
    assert "over the limit of 1 MiB of memory" in refusal("run", both, "--input", "x.npz")


def test_text_data(monkeypatch):
    for depth in (101, 100_000):
        deep = "[" * depth + "]" * depth
        assert "limit for data is 100" in refusal("run", written(IDENTITY), f"x={deep}")
    np.savez("x.npz", **{"x" + ".0" * 2000: 1.0})
    assert "limit for data is 100" in refusal("run", "m.ad", "--input", "x.npz")
    monkeypatch.setattr(limits, "TEXT_BYTES", 1024)
    assert "limit of 1 KiB" in refusal("run", "m.ad", "x=@" + written("1\n" * 513, "x.csv"))


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper() and isinstance(value, int):
            assert (limits.in_units(value) if "BYTES" in name else f"{value:,}") in page, name


def test_nested_derivatives(monkeypatch):
    monkeypatch.setattr(limits, "DERIVED", 500)
    monkeypatch.setattr(limits, "DERIVED_PER_STATEMENT", 0)
    orders = [f"def f{k + 1}(x: f64) {{ grad(f{k}, x) }}" for k in range(40)]
    text = "\n".join(["def f0(x: f64) { exp(sin(x)) * x }", *orders])
    assert "nested derivatives grow this past the limit" in refusal("run", written(text), "x=1")
