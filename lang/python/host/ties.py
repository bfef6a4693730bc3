"""Say when to check that sizes are equal, where some of them come from steps of the prologue.

A later step may have been read for equal sizes, so each is checked as soon as it is known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from chad.lang.errors import Location
from chad.lang.python.capture.sizes import FIXED, Place, Same
from chad.lang.python.host.steps import Numbers, Role, Step, applied, itself


def tied(
    steps: list[Step],
    same: Same,
    frozen: Mapping[int, int],
    supplied: Collection[int],
    at: Location,
) -> list[tuple[Place, Place]]:
    """Give each step its ties, and return those that can be checked before the prologue.

    `frozen` has the integers that are constants, and `supplied` the leaves that steps give.
    """
    arrivals = dict.fromkeys(supplied, len(steps))  # an earlier attempt may have left some unused
    for number, step in reversed(list(enumerate(steps))):
        if isinstance(step.expected, Numbers):
            arrivals[step.expected.position] = number
    groups = defaultdict[Place, list[Place]](list)
    for place in same:
        groups[same.first(place)].append(place)
    for position in frozen.keys() & arrivals.keys():
        groups[FIXED, frozen[position]].append((position, None))
    ties = defaultdict[int, list[tuple[Place, Place]]](list)
    for head, members in groups.items():
        first, *others = sorted([head, *members], key=lambda place: arrivals.get(place[0], -1))
        for each in others:
            ties[arrivals.get(each[0], -1)].append((each, first))
    if len(steps) in ties:
        steps.append(Step(applied(itself, None), Role.PURE, "a size", at))
    for number, step in enumerate(steps):
        step.ties = ties.get(number, ())
    return ties[-1]
