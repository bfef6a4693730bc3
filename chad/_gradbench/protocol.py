"""Answer GradBench's messages: one line of JSON for each, whatever is wrong with it."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from chad._calling.program_function import ProgramFunction
from chad._calling.results import to_json
from chad._data.files import parse_json
from chad._gradbench.problems import PROBLEMS, functions_of
from chad.interp.automatic import for_repeated_calls
from chad.interp.failures import OUT_OF_MEMORY
from chad.lang import ir
from chad.lang.errors import Error, InputError, Source, suggestion


class Tool:
    def __init__(self, backend: str = "auto", threads: int | None = None) -> None:
        self._backend = for_repeated_calls() if backend == "auto" else backend
        self._threads = threads
        self._defined: dict[str, dict[str, ProgramFunction]] = {}

    def serve(self, lines: Iterable[bytes]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield self._answer(Source(f"<message {number}>", text))

    def _answer(self, source: Source) -> str:
        identity = None
        try:
            message = parse_json(source)
            if not isinstance(message, dict) or type(message.get("id")) is not int:
                raise InputError("a message must be an object with an integer `id`")
            identity = message["id"]
            return json.dumps({"id": identity, **to_json(self._reply(message))}, allow_nan=False)
        except Error as error:
            reason = str(error)
        except MemoryError:
            reason = OUT_OF_MEMORY
        except ValueError:
            reason = "the result holds a NaN or an infinity, which JSON cannot"
        return json.dumps({"id": identity, "success": False, "error": reason})

    def _reply(self, message: dict[str, Any]) -> dict[str, Any]:
        kind = message.get("kind")
        if not isinstance(kind, str):
            raise InputError("a message must have a `kind`")
        if kind == "define":
            return {
                "success": True,
                "timings": [_timed("define", partial(self._module, message))[1]],
            }
        if kind == "evaluate":
            return {"success": True, **self._evaluate(message)}
        return {"tool": "chad"} if kind == "start" else {}

    def _module(self, message: dict[str, Any]) -> dict[str, ProgramFunction]:
        """Load and differentiate a problem's functions. Their machine code waits for the sizes."""
        name = _one_of(message, "module", PROBLEMS)
        if name not in self._defined:
            functions = functions_of(name, self._backend, self._threads)
            for each in functions.values():
                each._compile(ir.F64)
            self._defined[name] = functions
        return self._defined[name]

    def _evaluate(self, message: dict[str, Any]) -> dict[str, Any]:
        functions = self._module(message)
        name, given = _one_of(message, "function", functions), message.get("input")
        runs, seconds = (_least(given, each) for each in ("min_runs", "min_seconds"))
        call = prepared(message["module"], functions[name], given)
        result, first = _timed("compile and run", call)
        timings, spent = [first], 0
        while len(timings) <= max(runs, 1) or spent < seconds * 1e9:
            del result  # so that two are never held
            result, timing = _timed("evaluate", call)
            timings.append(timing)
            spent += timing["nanoseconds"]
        shown = PROBLEMS[message["module"]].outputs.get(name)
        return {"output": shown(result) if shown else result, "timings": timings}


def prepared(module: str, function: ProgramFunction, given: Any) -> Callable[[], Any]:
    """Return the call to time, with its arguments already converted to arrays."""
    try:
        values = PROBLEMS[module].arguments(given)
        arguments = [values[name] for name in function._names]
    except KeyError as error:
        raise InputError(f"the input lacks `{error.args[0]}`") from None
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the input is not laid out as that of `{module}`") from None
    return partial(function, *function._converted(arguments))


def _one_of(message: dict[str, Any], key: str, known: Mapping[str, object]) -> str:
    if not isinstance(name := message.get(key), str) or name not in known:
        raise InputError(f"there is no {key} `{name}`{suggestion(str(name), known)}")
    return name


def _least(given: Any, key: str) -> float:
    value = given.get(key, 0) if isinstance(given, dict) else 0
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise InputError(f"`{key}` must be a number of at least 0")
    return float(min(value, 1e18))


def _timed(name: str, call: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    start = time.perf_counter_ns()
    result = call()
    return result, {"name": name, "nanoseconds": time.perf_counter_ns() - start}
