"""The nodes and the weights of Gauss-Kronrod rules on the interval from -1 to 1."""

from __future__ import annotations

import math
from collections.abc import Sequence

Rule = tuple[tuple[float, ...], ...]


def _rule(nodes: Sequence[float], kronrod: Sequence[float], gauss: Sequence[float]) -> Rule:
    """Return the nodes and both weights, given those from the outermost node to the middle."""
    coarse = [gauss[k // 2] if k % 2 else 0.0 for k in range(len(nodes))]
    return (
        (*(-each for each in nodes[:-1]), *nodes[::-1]),
        *((*half[:-1], *half[::-1]) for half in (kronrod, coarse)),
    )


# fmt: off
OF_21 = _rule(
    (0.9956571630258080807, 0.9739065285171717201, 0.9301574913557082260, 0.8650633666889845107,
     0.7808177265864168971, 0.6794095682990244062, 0.5627571346686046833, 0.4333953941292471908,
     0.2943928627014601981, 0.1488743389816312109, 0.0),
    (0.01169463886737187428, 0.03255816230796472748, 0.05475589657435199603, 0.07503967481091995277,
     0.09312545458369760554, 0.1093871588022976419, 0.1234919762620658511, 0.1347092173114733259,
     0.1427759385770600808, 0.1477391049013384914, 0.1494455540029169057),
    (0.06667134430868813759, 0.1494513491505805931, 0.2190863625159820440, 0.2692667193099963551,
     0.2955242247147528702),
)
OF_15 = _rule(
    (0.9914553711208126392, 0.9491079123427585245, 0.8648644233597690728, 0.7415311855993944399,
     0.5860872354676911303, 0.4058451513773971669, 0.2077849550078984676, 0.0),
    (0.02293532201052922496, 0.06309209262997855329, 0.1047900103222501838, 0.1406532597155259187,
     0.1690047266392679028, 0.1903505780647854099, 0.2044329400752988924, 0.2094821410847278280),
    (0.1294849661688696933, 0.2797053914892766679, 0.3818300505051189450, 0.4179591836734693878),
)
# fmt: on


def _with_ends(rule: Rule) -> Rule:
    """Add idle nodes at -1 and 1, and the weights of the divided difference over all the nodes.

    That is nearly 0 for a smooth function, and unlike the rule it sees a jump beside an end.
    """
    nodes = (-1.0, *rule[0], 1.0)
    weights = [1 / math.prod(x - other for other in nodes if other != x) for x in nodes]
    size = sum(map(abs, weights))
    return nodes, *((0.0, *each, 0.0) for each in rule[1:]), tuple(2 * it / size for it in weights)


WITH_ENDS = _with_ends(OF_21)
