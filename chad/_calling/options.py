"""The keyword options of `chad.compile` and of the derivatives, and their checks."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TypedDict

from chad._autodiff.cotangents import SETTINGS, Setting
from chad.lang import machine, parameters
from chad.lang.errors import Error, suggestion
from chad.lang.frozen import frozen
from chad.lang.parameters import Wrt

BACKENDS = ("auto", "reference", "numpy", "jax", "native")
DEVICES = ("cpu", "gpu")


class Running(TypedDict, total=False):
    """The options of `chad.compile`. One that is absent or None keeps its earlier value."""

    backend: str | None
    threads: int | None
    device: str | None
    shard: Wrt | None
    tf32: bool | None
    simplify: bool | None


class Options(Running, total=False):
    """The options of `chad.grad` and the other derivatives."""

    has_aux: bool
    accum: str
    checkpoint: bool | None


@frozen
class RunOptions:
    """Where a function runs, and whether it is simplified first: `Running`, once it is checked."""

    backend: str = "auto"
    threads: int | None = None
    device: str | None = None
    shard: tuple[str | int, ...] = ()  # the parameters whose first axis is split over the devices
    tf32: bool = False
    simplify: bool = True
    patience: int = 1  # of `auto`, which users cannot set; see `Automatic`

    def __post_init__(self) -> None:
        check_choice("backend", self.backend, BACKENDS)
        check_threads(self.threads)
        if self.device is not None:
            check_choice("device", self.device, DEVICES)
        if needs := "a GPU" if self.device == "gpu" else "`shard`" if self.shard else "":
            if self.backend not in ("auto", "jax"):
                raise Error(f"{needs} needs the jax back end, not {self.backend}")
            object.__setattr__(self, "backend", "jax")

    def changed(self, options: Running) -> RunOptions:
        """Return these options, with the given ones in place of theirs."""
        given = {name: each for name, each in options.items() if each is not None}
        if "shard" in given:
            given["shard"] = parameters.listed(given["shard"])
        return replace(self, **given)  # type: ignore[arg-type]


def check_names(options: Mapping[str, object], kind: type) -> None:
    """Raise an error for an option that `kind`, which is `Running` or `Options`, does not have."""
    for name in options.keys() - kind.__annotations__.keys():
        raise Error(f"there is no option `{name}`{suggestion(name, kind.__annotations__)}")


def check_choice(option: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        listed = ", ".join(choices)
        raise Error(
            f"`{option}` must be one of {listed}, not {choice!r}{suggestion(str(choice), choices)}"
        )


def setting_of(options: Options) -> Setting:
    """Return the setting of the reverse pass that `accum` and `checkpoint` ask for."""
    check_choice("accum", accum := options.get("accum", "all"), tuple(SETTINGS))
    return replace(SETTINGS[accum], checkpoint=options.get("checkpoint"))


def check_threads(threads: object, name: str = "`threads`") -> None:
    if threads is not None and not (isinstance(threads, Integral) and int(threads) > 0):
        raise Error(f"{name} must be a whole number above 0, not {threads!r}")


def default_threads() -> int:
    if text := os.environ.get("CHAD_THREADS", "").strip():
        check_threads(int(text) if text.isdecimal() else text, "CHAD_THREADS")
        return int(text)
    return machine.usable_cpus()
