"""Programs with independent answers (tests/cases), run through the command line."""

import json
import re

import pytest
from support import BACKENDS, CASES, SETTINGS, assert_close, command

pytestmark = pytest.mark.usefixtures("compiled_once")


def cases(wanted):
    for file in sorted(CASES.glob("*.jsonl")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if wanted(case := json.loads(line)):
                yield pytest.param(
                    {"file": file.with_suffix(".ad"), **case}, id=f"{file.stem}-{number}"
                )


def answer(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def located_message(line, report):
    found = re.search(rf"\.ad:{line}:\d+: error: (.*)", report)
    assert found, report
    return found[1]


def given(case, folder):
    (folder / "input.json").write_text(json.dumps(case["input"]))
    return ["--input", folder / "input.json"]


def entry(case):
    return [case["file"], "--entry", case["entry"]]


def wrt(case):
    return ["--wrt", ",".join(case["wrt"])] if "wrt" in case else []


def check_gradient(case, folder, *options):
    seed = ["--cotangent", json.dumps(case["cotangent"])] if "cotangent" in case else []
    found = answer("run", *entry(case), *given(case, folder), "--grad", *wrt(case), *seed, *options)
    assert_close(found, {"value": case["value"], "grad": case["grad"]}, 1e-8)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", list(cases(lambda case: "value" in case)))
def test_value_and_gradient(case, backend, tmp_path):
    if case.get("not_on") == backend:
        pytest.skip("this back end does not promise it")
    assert_close(
        answer("run", *entry(case), *given(case, tmp_path), "--backend", backend),
        case["value"],
        1e-8,
    )
    if "grad" in case:
        check_gradient(case, tmp_path, "--backend", backend)


@pytest.mark.parametrize("case", list(cases(lambda case: "grad" in case)))
def test_every_setting_has_one_answer(case, tmp_path):
    check_gradient(case, tmp_path, "--no-simplify")
    for accum in SETTINGS[1:]:
        check_gradient(case, tmp_path, "--accum", accum)


@pytest.mark.parametrize("case", list(cases(lambda case: "grad" in case)))
def test_printed_gradient_runs_and_is_tidy(case, tmp_path):
    printed = tmp_path / "printed.ad"
    assert command("grad", *entry(case), *wrt(case), "-o", printed).exit_code == 0
    seed = [f"ct={json.dumps(case['cotangent'])}"] if "cotangent" in case else []
    found = answer("run", printed, *given(case, tmp_path), *seed)
    assert_close(found, {"value": case["value"], "grad": case["grad"]}, 1e-8)
    text = printed.read_text()
    assert max(map(len, text.splitlines())) <= 100
    for name in re.findall(r"let (\w+) =", text):
        assert len(re.findall(rf"\b{name}\b", text)) > 1, f"`{name}` is dead"
    assert not re.search(r"\+= 0(\.0)?;|scale\(1(\.0)?,|\bv\d{3}", text)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", list(cases(lambda case: "error" in case and "input" in case)))
def test_fault_is_located(case, backend, tmp_path):
    for options in ([], ["--grad", *wrt(case)]):
        result = command(
            "run", *entry(case), *given(case, tmp_path), "--backend", backend, *options
        )
        assert (result.exit_code, result.stdout) == (1, "")
        assert re.search(case["error"], located_message(r"\d+", result.stderr))


@pytest.mark.parametrize("case", list(cases(lambda case: "source" in case)))
def test_bad_program_is_refused(case, tmp_path):
    (tmp_path / "bad.ad").write_text(case["source"])
    result = command("check", tmp_path / "bad.ad")
    assert result.exit_code == 1
    assert re.search(case["error"], located_message(case["line"], result.stderr))
