"""The adaptive quadrature of QUADPACK (Piessens and others, 1983), as a written function.

It halves the piece that has the largest error. Where the errors gather at a singularity, it also
extrapolates the sums by Wynn's epsilon algorithm. The thresholds are QUADPACK's, so that the value,
the estimate of its error and any failure are those of `scipy.integrate.quad`.

Each loop reads the variables that it leaves for later, even where it need not. The reader would
otherwise start again from the top of the user's function to carry them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chad.lang.python.library.scipy.callables import mapped

EPSILON, _TINY, _HUGE = 2.0**-52, 2.0**-1022, 1.7976931348623157e308
_TOO_MANY, _ROUNDING, _BAD_POINT, _STALLED, _DIVERGENT = range(1, 6)  # SciPy's `ier`
_LONGEST_TABLE = 50


def _estimate(f: Any, rule: Any, low: Any, high: Any) -> Any:
    """Return the integral over a piece, its error, and the integrals of `|f|` and `|f - mean|`."""
    nodes, fine, coarse = rule
    half = (high - low) / 2
    values = mapped(f, (low + high) / 2 + half * nodes)
    total, size = np.sum(fine * values), half * np.sum(fine * np.abs(values))
    spread = half * np.sum(fine * np.abs(values - total / 2))
    error = half * abs(total - np.sum(coarse * values))
    if spread != 0 and error != 0:
        ratio = 200 * error / spread
        error = spread * np.fmin(1.0, ratio * np.sqrt(ratio))
    return half * total, np.maximum(error, 50 * EPSILON * size), size, spread


def _are_equal(a: Any, b: Any) -> Any:
    return abs(a - b) <= EPSILON * np.maximum(abs(a), abs(b))


def _extrapolated(table: Any, count: Any, recent: Any, calls: Any) -> Any:
    """Add a diagonal to the epsilon table. Return the limit, its error and the table's length."""
    newest = count - 1
    best, error, length, is_exact = table[newest], np.float64(_HUGE), count, False
    table[newest + 2], table[newest] = best, _HUGE
    columns, column, goes_on = newest // 2, 0, True
    while column < columns and goes_on:
        at = newest - 2 * column
        north, middle, south, west = table[at - 2], table[at - 1], table[at + 2], table[at]
        is_exact |= bool(_are_equal(south, middle) & _are_equal(middle, north))
        inverse = 1 / (middle - west) + 1 / (south - middle) - 1 / (middle - north)
        is_close = (
            _are_equal(middle, west) or _are_equal(south, middle) or _are_equal(middle, north)
        )
        moves = abs(south - middle) + abs(middle - north)
        table[at] = middle
        if is_exact:
            best, error, goes_on = south, moves, False
        elif is_close or not abs(inverse * middle) > 1e-4:
            length, goes_on = min(length, 2 * column + 1), False
        else:
            table[at] = east = middle + 1 / inverse
            moves = moves + abs(east - south)
            best, error = (east, moves) if moves <= error else (best, error)
        column += 1
    if not is_exact:
        length = min(length, _LONGEST_TABLE - 1)
        for k in range(columns + 1):
            table[newest % 2 + 2 * k] = table[newest % 2 + 2 * k + 2]
        for k in range(length):
            table[k] = table[k + count - length]
        error = np.sum(np.abs(best - recent)) if calls >= 3 else np.float64(_HUGE)
        recent[calls % 3] = best
    return best, np.maximum(error, 5 * EPSILON * abs(best)), length


def integrated(
    f: Any, rule: Any, ends: Any, has_points: bool, epsabs: Any, epsrel: Any, limit: Any
) -> Any:
    """Integrate over the pieces between `ends`.

    Return the value, its error, SciPy's `ier`, the last pieces' two ends, and their count.
    """
    lows, highs, areas, errors = [np.zeros(limit) for _ in range(4)]
    count, size, is_rough = len(ends) - 1, np.float64(0), np.zeros(limit, bool)
    for k in range(count):
        lows[k], highs[k] = ends[k], ends[k + 1]
        areas[k], errors[k], part, spread = _estimate(f, rule, ends[k], ends[k + 1])
        size, is_rough[k] = size + part, errors[k] == spread and spread != 0
    value, error = np.sum(areas), np.sum(errors)
    wanted = np.maximum(epsabs, epsrel * abs(value))
    failure = _ROUNDING if wanted < error <= 100 * EPSILON * size else 0
    failure = _TOO_MANY if limit == 1 else failure
    if not (failure or (error <= wanted and (has_points or not is_rough[0]))):
        errors = np.where(is_rough, error, errors)
        pieces = lows, highs, areas, errors
        found = _refined(f, rule, pieces, count, size, has_points, epsabs, epsrel)
        value, error, failure, count = found
    return value, error, failure, lows, highs, count


def _refined(
    f: Any,
    rule: Any,
    pieces: Any,
    count: Any,
    size: Any,
    has_points: bool,
    epsabs: Any,
    epsrel: Any,
) -> Any:
    """Halve the pieces in place. Return the value, its error, `ier` and the count of pieces."""
    lows, highs, areas, errors = pieces
    area, total_error, levels = np.sum(areas), np.sum(errors), np.zeros(len(lows), int)
    changes_sign = abs(area) < (1 - 50 * EPSILON) * size
    table, recent, length, calls = np.zeros(_LONGEST_TABLE + 2), np.zeros(3), 1, 0
    table[0] = area
    # A piece is *large* below the `deepest` level. Those are halved before each extrapolation.
    deepest, large_error, only_large = 1, total_error, False
    best, best_error, correction = area, np.float64(_HUGE), np.float64(0)
    target, may_extrapolate = np.maximum(epsabs, epsrel * abs(area)), True
    stalls, late_stalls, rises, misses = 0, 0, 0, 0
    failure, goes_on = 0, True
    while goes_on:
        worst = np.argmax(np.where(only_large & (levels >= deepest), -1.0, errors))
        low, high, old_area, old_error = lows[worst], highs[worst], areas[worst], errors[worst]
        middle, level, is_telling = (low + high) / 2, levels[worst] + 1, True
        highs[worst], lows[count], highs[count] = middle, middle, high
        for side in range(2):
            k = count if side else worst
            areas[k], errors[k], _, spread = _estimate(f, rule, lows[k], highs[k])
            levels[k], is_telling = level, is_telling and bool(errors[k] != spread)
        new_area, new_error = areas[worst] + areas[count], errors[worst] + errors[count]
        area, total_error = area + new_area - old_area, total_error + new_error - old_error
        count += 1
        is_same = abs(old_area - new_area) <= 1e-5 * abs(new_area) and new_error >= 0.99 * old_error
        stalls += is_telling and is_same
        late_stalls += is_telling and is_same and only_large
        rises += is_telling and count > 10 and new_error > old_error
        wanted = np.maximum(epsabs, epsrel * abs(area))
        failure = _ROUNDING if stalls >= 10 or rises >= 20 else failure
        failure = _TOO_MANY if count == len(lows) else failure
        if np.maximum(abs(low), abs(high)) <= (1 + 100 * EPSILON) * (abs(middle) + 1000 * _TINY):
            failure = _BAD_POINT
        goes_on = not (total_error <= wanted or failure)
        if goes_on and may_extrapolate:
            large_error = large_error - old_error + (new_error if level < deepest else 0.0)
            only_large = only_large or bool(levels[np.argmax(errors)] >= deepest)
            has_large = np.any(levels[:count] < deepest)
            if only_large and not (has_large and late_stalls < 5 and large_error > target):
                table[length], length = area, length + 1
                if length > 2:
                    limit, error, length = _extrapolated(table, length, recent, calls)
                    calls, misses = calls + 1, misses + 1
                    failure = _STALLED if misses > 5 and best_error < 1e-3 * total_error else 0
                    is_better = error < best_error
                    best, correction = (limit, large_error) if is_better else (best, correction)
                    if is_better:
                        best_error, misses = error, 0
                        target = np.maximum(epsabs, epsrel * abs(limit))
                    goes_on = not (failure or best_error <= target)
                    may_extrapolate = length > 1
                elif not has_points:
                    target = wanted
                deepest, large_error, only_large = deepest + 1, total_error, False
    uses_sum = bool(total_error <= np.maximum(epsabs, epsrel * abs(area)) or best_error == _HUGE)
    if not uses_sum and (failure or late_stalls >= 5):
        best_error = best_error + (correction if late_stalls >= 5 else 0.0)
        failure = failure or _ROUNDING
        units = (abs(best), abs(area)) if best != 0 and area != 0 else (1.0, 1.0)
        uses_sum = bool(best_error / units[0] > total_error / units[1])
    if uses_sum:
        return np.sum(areas), total_error, failure, count
    is_small = changes_sign and np.maximum(abs(best), abs(area)) <= 0.01 * size
    if not is_small and (not 0.01 <= best / area <= 100 or total_error > abs(area)):
        failure = _DIVERGENT
    return best, best_error, failure, count
