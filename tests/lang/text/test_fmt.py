"""`chad fmt`: the layout, the comments, and what happens to the files."""

import random
import re

import pytest
from lark import Token
from support import CASES, ROOT, command, define

import chad
from chad._autodiff.cotangents import SETTINGS
from chad._autodiff.derivations import Derivation
from chad._calling.pipeline import Recipe
from chad.lang.ad import ascription, frontend
from chad.lang.ad.parser import verbatim_tree
from chad.lang.arrays import types
from chad.lang.errors import Source
from chad.lang.text import formatter

PROGRAMS = sorted(
    file
    for folder in ("bench", "examples", "interp", "lang", "tests")
    for file in (ROOT / folder).rglob("*.ad")
)
UNTIDY, TIDY = "def f( x:f64 ){x*2}", "def f(x: f64) { x * 2 }\n"

EVERY_FORM = """\
import "a # b.ad";
type T = fn(Maybe<f64>[n, 2 * (m - 1)], (i64,), ()) -> {a: Either<f32, _>};

def f() {}
adjoint f((a, b), (c,), ct) { ((), (1.,), 1E+03, 007, 1 .0, t.0.1, --x, not a or b and c) }

def g(x: f64[_]) -> f64 {
  let y: f64 = std.sum(x[:, 1:, :n, a:b], axis=-1) ** -2;
  assert y > 0, "two  spaces # and no comment";
  assert (y) != 1;

  accum h = [1, 2], k = {w: 1} { h[0] -= 1; };
  scan s = 0 for i < n { loop t = s while t < 1 { t with [0] = 1 with [1] = 2 } };
  match x { Some((a, b)) => fn(c) { { c } }(a), _ => for i < n, j < m { k += 1; } }
}
"""

COMMENTED = """\
# first

# second
def f(  # opening
  a: f64, b: f64,  # both
  # about c
  c: f64
) -> f64 {  # head
  # own line
  let m = [
    1, 0,
    0, 1  # last row
  ];

  let v =  # why
    a  # left
      # right
      + b;
  if a > 0 {
    a
  }  # taken
  else {
    # nothing
  };
  match m {
    # some
    Some(x) => x,  # payload
    _ => 0
  }  # value

  # before the brace
}  # after it

# the end
"""


def formatted(text):
    return formatter.format_source(Source("<text>", text))


def tokens(text):
    tree = verbatim_tree(Source("<text>", text))
    return [str(each) for each in tree.scan_values(lambda each: isinstance(each, Token))]


def scrambled(text, choices, share):
    """Put any white space between a text's tokens, and comments in that share of the gaps."""
    pieces, comments = [], []
    for token in [*tokens(text), ""]:
        while choices.random() < share:
            comments.append(f'# <{len(comments)}> "{{')
            pieces += [choices.choice(["", " ", "\n", "\n\n\n"]), comments[-1], " \n"]
        pieces += [choices.choice([" ", " ", " ", "\t ", "\n", "\n \n"]), token]
    return "".join(pieces), comments


def check_scrambled(text, seed, share):
    untidy, comments = scrambled(text, random.Random(seed), share)
    tidy = formatted(untidy)
    assert re.findall(r"# <.*", tidy) == comments
    assert tokens(tidy) == tokens(formatted(text))
    assert formatted(tidy) == tidy
    assert not re.search(r" \n|\n\n\n|\A\n|\n\n\Z", tidy)


@pytest.mark.parametrize("text", ["", "# alone\n", EVERY_FORM, COMMENTED], ids=len)
def test_standard_layout_stays(text):
    assert formatted(text) == text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (UNTIDY, TIDY),
        ("\n\ndef f(x:f64,){\n\n[x,x,]\n\n}\n\n", "def f(x: f64) {\n  [x, x]\n}\n"),
        ("def f(){a;\n\n\n\nb}", "def f() {\n  a;\n\n  b\n}\n"),
        ("def f(){a # why \n;b}", "def f() {\n  a;  # why\n  b\n}\n"),
        ("def f() # why\n{a}", "def f() {  # why\n  a\n}\n"),
        ("def f(){a+ # why\nb}", "def f() {\n  a  # why\n    + b\n}\n"),
        ("def f(){g(x,fn(y){a;b})}", "def f() {\n  g(x, fn(y) {\n    a;\n    b\n  })\n}\n"),
        (
            "def f(){g(fn(y){a;b},x)}",
            "def f() {\n  g(\n    fn(y) {\n      a;\n      b\n    },\n    x\n  )\n}\n",
        ),
    ],
)
def test_layout(text, wanted):
    assert formatted(text) == wanted


@pytest.mark.parametrize("file", PROGRAMS, ids=lambda file: str(file.relative_to(ROOT)))
def test_comments_between_any_tokens(file):
    check_scrambled(file.read_text(encoding="utf-8"), file.name, 0.1)


@pytest.mark.parametrize("share", [0, 0.02, 0.2, 0.6])
def test_comments_in_every_form(share):
    for seed in range(5):
        check_scrambled(EVERY_FORM, seed, share)


# The gradient of det.ad is slow to derive.
@pytest.mark.parametrize(
    "file", sorted({*CASES.glob("*.ad")} - {CASES / "det.ad"}), ids=lambda file: file.stem
)
def test_printed_gradients_are_formatted(file):
    module = frontend.load(file)
    for name, definition in module.definitions.items():
        wrt = tuple(each.name for each in definition.parameters if types.holds_float(each.type))
        if wrt and all(ascription.is_data(each.type) for each in definition.parameters):
            derivation = Derivation("vjp", wrt, SETTINGS["all"], as_record=True)
            printed = Recipe(module, name, (derivation,)).text()
            assert formatted(printed) == printed


def test_gradient_with_a_wide_type_is_formatted():
    fields = ", ".join(f"layer_{k}: Maybe<(f64[n, n * (n - 1) // 2], ())>" for k in range(5))
    printed = chad.grad(define(f"def f(x: f64[n], p: {{{fields}}}) {{ sum(x) }}")).source
    assert formatted(printed) == printed
    assert max(map(len, printed.splitlines())) <= 100


@pytest.mark.parametrize(
    ("before", "after"),
    [("", " + x"), ("", "[0].a(x)"), ("", " with [0] = x"), ("f(", ")"), ("if x {x} else {", "}")],
)
def test_size_of_the_result_is_linear(before, after):
    text = f"def f() {{ {before * 900}x{after * 900} }}"
    assert len(formatted(text)) < 50 * len(text)


def test_endless_nesting_is_a_clear_error():
    with pytest.raises(chad.Error, match="nested too deeply"):
        formatted(f"def f() {{ {'-' * 50_000}x }}")


def test_check_reports_and_fmt_rewrites(tmp_path):
    untidy, tidy = tmp_path / "inner/a.ad", tmp_path / "b.ad"
    skipped = [tmp_path / ".hidden/c.ad", tmp_path / "notes.txt"]
    for file in (untidy, tidy, *skipped):
        file.parent.mkdir(exist_ok=True)
        file.write_text(TIDY if file is tidy else UNTIDY)
    before = tidy.stat()

    result = command("fmt", "--check", tmp_path, untidy)
    assert (result.exit_code, result.stdout, result.stderr) == (1, "", f"would reformat {untidy}\n")
    assert untidy.read_text() == UNTIDY

    assert command("fmt", tmp_path).exit_code == 0
    assert [each.read_text() for each in (untidy, *skipped)] == [TIDY, UNTIDY, UNTIDY]
    assert (tidy.stat().st_ino, tidy.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert command("fmt", "--check", tmp_path).exit_code == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows(encoding, tmp_path):
    (file := tmp_path / "a.ad").write_bytes(f"# é\r\n{UNTIDY}\r\n".encode(encoding))
    assert command("fmt", file).exit_code == 0
    assert file.read_bytes() == f"# é\n{TIDY}".encode()


def test_bad_files_are_left_alone_and_the_rest_is_done(tmp_path):
    (bad := tmp_path / "bad.ad").write_text("def f( ) {\n  1 + }")
    (good := tmp_path / "good.ad").write_text(UNTIDY)
    result = command("fmt", bad, tmp_path / "missing.ad", good)
    assert result.exit_code == 1
    assert f"{bad}:2:7: error: unexpected `}}`; expected an expression" in result.stderr
    assert "cannot read" in result.stderr
    assert (bad.read_text(), good.read_text()) == ("def f( ) {\n  1 + }", TIDY)


@pytest.mark.parametrize("wrong", ["def f() { (x) } # a", "def f() { (x,) }", "def f() {"])
def test_a_change_of_meaning_is_refused(wrong, tmp_path, monkeypatch):
    monkeypatch.setattr(formatter, "render", lambda document: wrong)
    (file := tmp_path / "a.ad").write_text(text := "def f(){(x,)} # a")
    result = command("fmt", file)
    assert (result.exit_code, file.read_text()) == (1, text)
    assert "would change this program" in result.stderr
