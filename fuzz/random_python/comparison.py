"""Run a case in CPython and in chad, and judge whether the two agree.

Values must have CPython's shapes and dtypes, and agree up to rounding. A gradient must agree with a
central difference along a random direction. Where CPython raises, chad must raise too. Either
way it must print the same, and leave its module in the same state. Each call is made twice, so that
the second takes a shortcut, or the program from the cache.
"""

import contextlib
import copy
import functools
import signal
import traceback
import warnings
from dataclasses import dataclass

import numpy as np

import chad

from . import effects
from .cases import leaves, loaded, with_effects
from .exporting import defined_by
from .paths import dtypes_on_any_path

_THREADS = 3
_HANG_SECONDS = 60  # of CPU time
_NUDGES = 12
_STEPS = (1e-6, 1e-7, 1e-5, 1e-8)


@dataclass(frozen=True)
class Verdict:
    """The outcome of a case: "agreed", "undecided" or "fault", with a short reason to count by."""

    outcome: str
    reason: str = ""
    details: str = ""


class _VerdictError(Exception):
    """Ends a comparison early. `args` are the fields of its verdict."""


class _HangError(BaseException):
    """A time-out, which no `except Exception` inside the compiler can catch."""


@contextlib.contextmanager
def _time_limit():
    def stop(*_):
        raise _HangError

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, _HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def judge(case):
    """Give the verdict on a case. It has agreed only if all of its calls have."""
    # Differences need double precision, so they are taken in a twin that has no float32.
    precise_text = case.text.replace("float32", "float64")
    try:
        with _time_limit(), loaded(case.text) as module, loaded(precise_text) as precise:
            options = {"has_aux": True, "backend": case.backend, "threads": _THREADS}
            options["checkpoint"] = case.seed % 5 == 0 or None
            anew = functools.partial(chad.value_and_grad, module.f, case.wrt, **options)
            compiled, text = anew(), None
            for position, call in enumerate(case.calls):
                if call.changed:
                    module.change()
                    precise.change()
                if call.changed and position:  # its shortcut and its stored reading are out of date
                    earlier = _Comparison(case, position - 1, module.f, precise.f)
                    earlier.check(anew() if case.seed % 2 else compiled)
                for each in (compiled, compiled if position or case.seed % 2 else anew()):
                    _Comparison(case, position, module.f, precise.f).check(each)
                if case.is_exported:
                    comparison = _Comparison(case, position, module.f, precise.f)
                    text = comparison.check_export(compiled, None if call.changed else text)
    except _VerdictError as error:
        return Verdict(*error.args)
    except _HangError:
        return Verdict("fault", "hang", traceback.format_exc(limit=-6))
    return Verdict("agreed")


class _Comparison:
    """Compares the answers to one call."""

    def __init__(self, case, position, function, precise):
        self.case, self.position, self.function, self.precise = case, position, function, precise
        self.arguments = case.arguments(position)
        self.draw = np.random.default_rng([position, case.seed])
        self.tolerance = 1e-4 if case.has_singles else 1e-9
        self.state = copy.deepcopy(effects.state_of(function.__globals__))
        self.wanted, self.effects = with_effects(function, self.arguments, self.state)

    def fault(self, reason, details):
        """Report a fault, unless CPython's own answer changes when its arguments are rounded."""
        if self.hangs_on_rounding():
            raise _VerdictError("undecided", "the answer hangs on rounding")
        call = self.case.calls[self.position]
        raise _VerdictError("fault", reason, f"in call {self.position + 1}, {call}: {details}")

    def check(self, compiled):
        given = copy.deepcopy(self.arguments) if self.position else self.case.arguments(0)
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                effects.watched(self.function.__globals__) as done,
            ):
                found, gradients = compiled(*given)
        except chad.Error as error:
            if isinstance(self.wanted, Exception):
                if isinstance(error, type(self.wanted)):  # and so it is no refusal
                    self.check_effects(done, " after an exception")
                return
            if error.location is None:
                raise _VerdictError("fault", "an error has no location", str(error)) from None
            raise _VerdictError("undecided", f"refused: {error.message}", str(error)) from None
        except Exception as error:
            reason = f"crash with {type(error).__name__}"
            raise _VerdictError("fault", reason, traceback.format_exc(limit=-4)) from None
        if not all(map(np.array_equal, given, self.arguments)):
            self.fault("the caller's arguments have changed", given)
        if isinstance(self.wanted, Exception):
            reason = f"CPython raises {type(self.wanted).__name__}"
            self.fault(reason, f"chad gives {found} in place of {self.wanted!r}")
        if problem := _difference(found, self.wanted, self.tolerance):
            self.fault(problem, f"chad gives\n{found}\nin place of\n{self.wanted}")
        self.check_effects(done)
        self.check_gradients(gradients)
        self.check_dtypes(found)

    def check_export(self, compiled, earlier):
        """Compare the exported function with CPython, and return its text.

        The text for an `earlier` call must agree too, unless it says that it is for other calls.
        So may that of a function whose state has changed.
        """
        if isinstance(self.wanted, Exception):
            return None
        with warnings.catch_warnings(action="ignore"):
            try:
                text = chad.export(compiled)
            except chad.CompileError as error:
                raise _VerdictError("undecided", f"not exported: {error.message}") from None
            except Exception as error:
                reason = f"export crashes with {type(error).__name__}"
                raise _VerdictError("fault", reason, traceback.format_exc(limit=-4)) from None
            is_stateless = not effects.state_of(self.function.__globals__)
            for each in dict.fromkeys([text, earlier if earlier and is_stateless else text]):
                self.check_text(
                    each, compiled.__name__, may_refuse=each != text or not is_stateless
                )
        return text

    def check_text(self, text, name, may_refuse):
        given = copy.deepcopy(self.arguments)
        try:
            with effects.watched({}) as done:
                found, gradients = defined_by(text, name)(*given)
        except Exception as error:
            if may_refuse and "exported for" in str(error):
                return
            details = f"{traceback.format_exc(limit=-3)}\n{text}"
            self.fault(f"exported code raises {type(error).__name__}", details)
        if not all(map(np.array_equal, given, self.arguments)):
            self.fault("exported code changes its arguments", text)
        if problem := _difference(found, self.wanted, self.tolerance):
            self.fault(f"exported code gives {problem}", f"{found}\nfor\n{self.wanted}\n{text}")
        done.state = self.effects.state  # it has a state of its own
        self.check_effects(done, " from exported code")
        self.check_gradients(gradients)
        self.check_dtypes(found)

    def check_effects(self, done, when=""):
        if problem := done.difference(self.effects, self.tolerance):
            self.fault(problem + when, f"chad has\n{done}\nin place of\n{self.effects}")

    def check_dtypes(self, found):
        """Compare the dtypes of NumPy's values. A Python number need only keep its value."""
        pairs = enumerate(zip(leaves(found), leaves(self.wanted), strict=True))
        different = {
            (position, np.asarray(ours).dtype)
            for position, (ours, theirs) in pairs
            if isinstance(theirs, np.ndarray | np.generic)
            and np.asarray(ours).dtype != theirs.dtype
        }
        if different and different <= dtypes_on_any_path(self.case, self.position):
            raise _VerdictError("undecided", "a dtype depends on the path")
        if different:
            self.fault("another dtype", f"results have {different} in place of\n{self.wanted}")

    def moved(self, arguments, steps):
        moved = list(arguments)
        for position, step in zip(self.case.wrt, steps, strict=True):
            old = arguments[position]
            moved[position] = (old + step).astype(old.dtype) if np.ndim(old) else float(old + step)
        return moved

    def direction(self):
        return [self.draw.normal(size=np.shape(self.arguments[each])) for each in self.case.wrt]

    def hangs_on_rounding(self):
        size = 8 * np.finfo(np.float32 if self.case.has_singles else np.float64).eps
        for _ in range(_NUDGES):
            nudged = self.moved(self.arguments, [size * each for each in self.direction()])
            answer, done = with_effects(self.function, nudged, self.state)
            if done.difference(self.effects, self.tolerance):
                return True
            answers = answer, self.wanted
            raising = [isinstance(each, Exception) for each in answers]
            if not all(raising) and (any(raising) or _difference(*answers, self.tolerance)):
                return True
        return False

    def check_gradients(self, gradients):
        for gradient, position in zip(gradients, self.case.wrt, strict=True):
            ours, argument = np.asarray(gradient), np.asarray(self.arguments[position])
            if (ours.shape, ours.dtype) != (argument.shape, argument.dtype):
                self.fault("a gradient has another shape or dtype", repr(gradient))
        if not np.isfinite(self.wanted[0]):
            raise _VerdictError("undecided", "the value is not finite")
        centre = [
            each.astype(float) if np.asarray(each).dtype == np.float32 else each
            for each in self.arguments
        ]
        direction = self.direction()
        terms = [np.asarray(a, float) * b for a, b in zip(gradients, direction, strict=True)]
        slope = sum(np.sum(each) for each in terms)
        with np.errstate(over="ignore"):
            scale = 1 + np.nan_to_num(np.sqrt(sum(np.sum(each**2) for each in terms)), posinf=0)
        allowed = scale * (2e-3 if self.case.has_singles else 1e-5)

        def value_at(step):
            moved = self.moved(centre, [step * d for d in direction])
            answer, _ = with_effects(self.precise, moved, self.state)
            return np.nan if isinstance(answer, Exception) else float(answer[0])

        differences = []
        for step in _STEPS:
            above, below = value_at(step), value_at(-step)
            differences.append((above - below) / (2 * step))
            if abs(differences[-1] - slope) <= allowed:
                return
        if _difference(value_at(0), float(self.wanted[0]), self.tolerance):
            # For example, `x.astype(np.float32, copy=False)` is a view of `x` once it is widened.
            raise _VerdictError("undecided", "in float64 it is another program")
        # At a kink the two sides have different slopes, and at a jump the steps disagree.
        bend = (value_at(_STEPS[0]) - 2 * value_at(0) + value_at(-_STEPS[0])) / _STEPS[0]
        gap = abs(differences[0] - slope) if np.isfinite(slope) else scale
        if not max(abs(bend), abs(differences[0] - differences[1])) < gap / 10:
            raise _VerdictError("undecided", "the function is not smooth here")
        self.fault("another gradient", f"its slope is {slope}, and differences give {differences}")


def _difference(found, wanted, tolerance):
    """Say how two answers differ, or give None. Rounding is relative to the whole array."""
    found, wanted = leaves(found), leaves(wanted)
    if len(found) != len(wanted):
        return "another structure"
    for ours, theirs in zip(found, wanted, strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.shape != theirs.shape:
            return "another shape"
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            same = np.allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
        else:
            same = np.array_equal(ours, theirs)
        if not same:
            return "another value"
    return None
