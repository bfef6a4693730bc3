"""`print`, logging and warnings show what CPython would show, in its order."""

import logging
import warnings

import numpy as np
import pytest
from in_step import W
from support import assert_close

import chad

LOGGER = logging.getLogger(__name__)


def talks(w):
    print("start", len(w), sep=": ")
    total = 0.0
    for k, each in enumerate(w):
        total += each**2
        if each > 0:
            print(f"step {k}: {total:.3f}", w[:2])
        else:
            print("negative %.2f" % each, {"k": k})  # noqa: UP031
    while total > 1:
        total = total / 2
        print("halved", total > 1)
    print("end", [total > 0, "a"])
    return total


@pytest.mark.parametrize("derivative", [chad.compile, chad.grad, chad.hessian])
def test_print(derivative, capsys):
    compiled = derivative(talks, backend="numpy")
    for point in (W, -W, W / 9):
        talks(point)
        wanted = capsys.readouterr().out
        compiled(point)
        assert capsys.readouterr().out == wanted


def test_logging_follows_its_level(caplog):
    def logs(w):
        for each in w:
            LOGGER.debug("value %.1f", each)
        return np.sum(w**2)

    slope = chad.grad(logs, backend="numpy")
    assert_close(slope(W), 2 * W)
    assert not slope._latest.variant.reading.prologue
    with caplog.at_level(logging.DEBUG):
        slope(W)
    assert caplog.messages == ["value 0.7", "value -1.3", "value 2.1"]


def test_a_warning_comes_only_where_its_branch_is_taken():
    def warns(w):
        if np.any(w < 0):
            warnings.warn(f"{np.sum(w < 0)} are negative", RuntimeWarning, stacklevel=2)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            warnings.warn("hidden", RuntimeWarning, stacklevel=2)
        return np.sum(w**2)

    slope = chad.grad(warns, backend="numpy")
    assert_close(slope(abs(W)), 2 * abs(W))
    with pytest.warns(RuntimeWarning, match="1 are negative") as caught:
        assert_close(slope(W), 2 * W)
    assert [each.filename for each in caught] == [__file__]


def test_a_call_fails_where_numpy_might_have_been_told_to_raise():
    def strict(w):
        with np.errstate(invalid="raise"):
            return np.sum(np.log(w))

    assert_close(chad.grad(strict)(abs(W)), 1 / abs(W))
    with pytest.raises(chad.CompileError, match="told to raise"):
        chad.grad(strict)(W)
