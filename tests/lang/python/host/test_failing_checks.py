"""Where a check fails, handlers, `finally` and earlier effects are as they are in CPython."""

import collections
import contextlib
import itertools
import math

import numpy as np
import pytest
from in_step import POINTS, W, cases_of
from support import assert_close

import chad


class World:
    def __init__(self):
        self.count, self.log, self.array = 0, [], np.arange(3.0)
        self.generator = np.random.default_rng(0)

    def state(self):
        return self.count, self.log, self.array.tolist(), self.generator.bit_generator.state


class NegativeError(Exception):
    def __init__(self, value):
        self.value = value


class Forgiving:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        return kind is not None


@contextlib.contextmanager
def _counted(world):
    world.count += 2
    yield
    world.count -= 1


def _noisy(w, world):
    for each in w:
        yield each * world.generator.normal()
    world.log.append("exhausted")


def _rotate(world):
    world.array[:] = [*collections.deque(world.array.tolist(), 2), 0]


def finally_before_an_outer_handler(w, world):
    scale = w[0]
    try:
        try:
            found = math.log(w[1])
        finally:
            scale = scale * 3
    except ValueError:
        found = w[0]
    return scale + found


def finally_on_the_way_out(w, world):
    try:
        return math.log(w[1])
    finally:
        world.log.append(1)


def finally_that_returns(w, world):
    try:
        math.log(w[1])
    finally:
        return w[0]  # noqa: B012


def writes_around_a_failure(w, world):
    world.count += 1
    world.array[0] += 1
    found = math.log(w[1])
    world.array[1] += 1
    return found


def draw_and_check_in_one_statement(w, world):
    try:
        return math.log(w[1]) + world.generator.normal()
    except ValueError:
        return w[0] * world.generator.normal()


def manager_that_swallows(w, world):
    with Forgiving():
        return math.log(w[1])
    return w[0]


def generator_that_is_left(w, world):
    with contextlib.suppress(ValueError), _counted(world):
        w = w * math.sqrt(w[1])
    return w[0] * world.count


def fields_of_an_exception(w, world):
    try:
        if w[1] < 0:
            raise NegativeError(w[1] * 2)
        return w[2]
    except NegativeError as error:
        return error.value


def key_of_an_exception(w, world):
    try:
        return {"b": w[0]}["abc"]
    except KeyError as error:
        return w[0] * len(error.args[0])


def loop_that_is_left_halfway(w, world):
    total = 0.0
    try:
        for k in range(4):
            total += math.sqrt(w[k + int(w[0] < 0) - 1])
    except (IndexError, ValueError):
        total = w[1] * total
    return total


def checks_that_the_ir_makes_itself(w, world):
    try:
        first = w[w > 2].max()
    except ValueError:
        first = w[1]
    try:
        return first * w[w > 0].reshape(2, 1).sum()
    except ValueError:
        return first


def a_size_of_one_is_no_failure(w, world):
    try:
        return (w[w > 1] + w).sum()
    except ValueError:
        return w[1]


def index_before_an_effect(w, world):
    found = w[int(w[0] * 3 + 2)]
    world.log.append(1)
    return found


def generator_that_is_stopped(w, world):
    return sum(itertools.islice(_noisy(w, world), 1, 2)) + next(_noisy(w, world))


def state_between_draws(w, world):
    total = 0.0
    for _ in range(3):
        total += w[0] * world.generator.normal()
        total += w[1] * (world.generator.bit_generator.state["state"]["state"] % 7)
    return total


def array_that_changes_before_a_second_reading(w, world):
    view = world.array
    view += 1
    _rotate(world)
    return w @ view


def text_of_what_changes_later(w, world):
    items = [1]
    texts = f"{items}", f"{world.log}"
    items.append(2)
    world.log.append(3)
    return w[0] * len(texts[0]) + w[1] * len(texts[1])


def default_that_is_drawn(w, world):
    drawn = collections.defaultdict(world.generator.normal)
    return sum(drawn[k] * w[k] for k in range(3) if w[k] > 0)


def own_variables(w, world):
    scale = w[0] * 2
    return locals()["scale"] * scale * len(globals()["__name__"])


def draw_inside_a_setting(w, world):
    with np.errstate(invalid="ignore"):
        return w[0] * world.generator.normal()


@pytest.mark.parametrize("function", cases_of(globals()))
def test_agrees_with_cpython(function):
    ours, theirs = World(), World()
    step = chad.value_and_grad(lambda w: function(w, ours), backend="numpy")
    for point in (*POINTS, abs(W)):
        try:
            expected = function(point.copy(), theirs)
        except (ValueError, IndexError) as error:
            with pytest.raises(type(error)):
                step(point)
        else:
            assert_close(step(point)[0], expected)
        assert ours.state() == theirs.state()


def _examines_the_text(w):
    try:
        return math.log(w[1])
    except ValueError as error:
        return w[0] * ("domain" in str(error))


def _compares_with_none(w):
    try:
        return (w == None).sum() * w[0]  # noqa: E711
    except TypeError:
        return w[1]


def _yields_one_buffer(w):
    def states():
        buffer = np.zeros(3)
        for each in w:
            buffer += each
            yield buffer

    return sum(a[0] * b for a, b in zip(states(), w, strict=True))


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (_examines_the_text, "can be shown but not examined"),
        (_compares_with_none, "needs numbers, not None"),
        (_yields_one_buffer, "changes what it has yielded"),
    ],
)
def test_is_refused(function, problem):
    with pytest.raises(chad.CompileError, match=problem):
        chad.grad(function)(W)


def test_a_handler_may_show_the_exception(capsys):
    def guarded(w):
        try:
            return math.log(w[1])
        except ValueError as error:
            print(f"failed: {error}")
            return w[0]

    assert_close(chad.grad(guarded)(W), [1, 0, 0])
    assert capsys.readouterr().out.startswith("failed: math domain error")
