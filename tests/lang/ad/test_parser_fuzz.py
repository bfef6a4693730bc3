"""A short share of fuzz/parsers.py, and the smallest input of each fault that was found."""

import zipfile

import numpy as np
import parsers
import pytest
from support import command


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.ad").write_text("def f(x: f64[_]) { x }")


@pytest.mark.parametrize("target", parsers.TARGETS)
def test_mutated_inputs_give_a_result_or_an_error(target, tmp_path):
    outcomes = {parsers.attempt(target, 0, number, tmp_path) for number in range(60)}
    assert outcomes == {"result", "error"}


@pytest.mark.parametrize("dtype", ["c16", "f8,i4"])
def test_an_empty_array_of_any_type(dtype):
    np.save("x.npy", np.zeros(0, dtype))
    assert command("run", "m.ad", "x=@x.npy").stdout == "[]\n"


@pytest.mark.parametrize("key", ["x.99999999999999", "x." + "9" * 5000], ids=["far", "long"])
def test_a_huge_position_in_an_npz(key):
    np.savez("x.npz", **{key: 1.0})
    assert "`x` must be f64[_]" in command("run", "m.ad", "--input", "x.npz").stderr


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
def test_a_member_that_is_no_array(method):
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.writestr("x.npy", "1")
    assert "cannot read x.npz" in command("run", "m.ad", "--input", "x.npz").stderr
