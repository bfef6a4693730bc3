"""A long wait shows what is being compiled, but only where someone is watching."""

import io
import re
import sys
import threading

import numpy as np
import pytest

import chad
from chad.lang import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_text = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.has_text.set()
        return super().write(text)


class Notebook(Terminal):
    __module__ = "ipykernel.iostream"

    def isatty(self):
        return False


def wave(x):
    return np.sum(np.sin(x))


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_a_long_stage_is_shown_and_then_erased(kind, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    with progress.about("loss\x1b"), progress.stage("reading"), progress.stage("an inner stage"):
        assert stream.has_text.wait(60)
    *_, shown, blank, rest = stream.getvalue().split("\r")
    assert re.fullmatch(r"chad: reading `loss\\x1b`, \d+ s so far", shown)
    assert (blank, rest) == (" " * len(shown), "")


@pytest.mark.parametrize(("kind", "quiet"), [(io.StringIO, 0), (Terminal, 1000)])
def test_nothing_is_shown_in_a_pipe_or_during_a_short_wait(kind, quiet, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    chad.grad(wave)(np.ones(3))
    assert stream.getvalue() == ""


def test_each_stage_of_a_first_call_is_named(monkeypatch):
    stages = []
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "_tick", lambda _, text, *rest: stages.append(text))
    chad.grad(wave, backend="native")(np.ones(3))
    doings = ("reading", "making the program of", "making machine code for")
    assert stages == [f"chad: {each} `wave_grad`" for each in doings]
