"""Describe a chain of slices and windows by what it reads of the array under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from chad.interp.vector.graph import Node


@dataclass(frozen=True)
class Reach:
    """The index into one axis of an array: `start`, plus a multiple of each of some positions.

    `steps` has those multiples, by the labels of the view's axes. With two, the axis has windows.
    """

    start: int
    steps: dict[int, int]


def reaches_of(view: Node, labels: Sequence[int]) -> tuple[Node, list[Reach]]:
    """Return the array under a view whose axes have these labels, and the reach of each axis."""
    reaches = [Reach(0, {label: 1}) for label in labels]
    while view.op in ("window", "slice") and len(view.arguments) == 1:
        axis, start, steps = view.attributes
        steps = steps if view.op == "window" else (steps,)
        pairs = list(zip(reaches[axis:], steps, strict=False))
        start += sum(reach.start * step for reach, step in pairs)
        merged = {k: own * step for reach, step in pairs for k, own in reach.steps.items()}
        reaches[axis : axis + len(steps)], view = [Reach(start, merged)], view.arguments[0]
    return view, reaches
