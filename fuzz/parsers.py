"""Mutate valid inputs of each parser. The only outcomes allowed are a result and a `chad.Error`.

Input number N of a seed is always the same, so `--first N --count 1` repeats a fault.
"""

import argparse
import contextlib
import io
import json
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import chad
from chad._calling.arguments import flatten
from chad._data import files
from chad._gradbench.protocol import Tool
from chad.lang.ad import frontend
from chad.lang.ad.modules import read_source
from chad.lang.errors import Source
from chad.lang.text.formatter import format_source

ROOT = Path(__file__).parent.parent
_SECONDS = 10  # of CPU, for one input
_MEMORY = 4 << 30
_LARGEST_COUNT = 4  # in a GradBench message, where an integer may be a number of steps

_TOKEN = re.compile(rb"\d+(?:\.\d+)?|\w+|\s+|.", re.DOTALL)
_NUMBERS = [
    *b"0 1 2 -1 0.5 -0.0 1e999 1e-999 4294967296 1000000000000 9223372036854775807".split(),
    *b"9223372036854775808 -9223372036854775808".split(),
    b"9" * 400,
    b"9" * 5000,
]
_ODDITIES = [
    *(each.encode() for each in "\0\x1b\r\n\t\x0c\x85\ufeff\u2028\u202e²٣é\"'\\#,;:.()[]{}-_% "),
    *b"\xff \xff\xfe \xed\xa0\x80 \\ud800 \\u0000 null true NaN Infinity [] {} () None".split(),
]
_TYPES = {
    "s": ("f64", 1.5),
    "k": ("i64", 2),
    "v": ("f32[n]", [1, 2.5, -3]),
    "m": ("f64[_, 2]", [[1, 2], [3, 4e2]]),
    "i": ("i32[k]", [1, 2]),
    "b": ("bool[_]", [True, False]),
    "t": ("(f64, i64[2], ())", [1, [2, 3], None]),
    "r": ("{w: f64[_], b: f64}[_]", [{"w": [1], "b": 2}, {"w": [3], "b": 4}]),
    "o": ("Maybe<f64[k * 2]>", None),
    "e": ("Either<f64, bool[_]>[_]", [{"Left": 1}, {"Right": [True]}]),
    "p": ("(f64, i64)[_]", [[1.5, 2]]),
}
_TABLES = [
    b"a,b\n1,2\n3.5,-4e2\n",
    b'# note\nTitle\n"a";"b c"\n1,5;2\n3,25;4\n',
    b"sep=|\na|b\n1|NA\n2|inf\n",
    b"  1.0D+00   2\n  3   4\n\n",
    b'\ta\tb\r\n0\t"1,000"\ttrue\r\n1\t5%\tFALSE\r\n',
    b'name,a,b\n"x ""y""\nz",1,2\nw,3,4\n',
    "a,b\n1,2\n".encode("utf-16"),
    b"1\n0\n1\n",
]
_MESSAGES = [
    ("hello", "double", 3),
    ("lse", "gradient", {"x": [1.5, 2.5], "min_runs": 1, "min_seconds": 0}),
    ("llsq", "primal", {"x": [1.5, 2.5], "n": 3}),
    ("ode", "primal", {"x": [1.5, 2.5], "s": 2}),
    ("kmeans", "cost", {"points": [[1.5, 2.5], [0.5, 1.5]], "centroids": [[0.5, 1.5]]}),
    (
        "ba",
        "objective",
        {"n": 1, "m": 2, "p": 2, "cam": [0.5] * 11, "x": [1.5] * 3, "w": 0.5, "feat": [1.5, 2.5]},
    ),
]


def mutated(chance, data, others):
    """Change some bytes, mostly whole tokens, since one changed byte seldom gets past the lexer."""
    tokens = _TOKEN.findall(data) or [b""]
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at, donor = chance.randrange(len(tokens)), _TOKEN.findall(chance.choice(others))
        end, start = at + chance.randint(1, 6), chance.randrange(len(donor))
        match chance.randrange(10):
            case 0:
                tokens[at:end] = [b""]
            case 1:
                tokens[at:end] *= chance.choice((2, 3, 50))
            case 2:
                tokens[at:at] = donor[start : start + chance.randint(1, 8)]
            case 3:
                tokens[at : at + chance.randrange(2)] = [chance.choice(_ODDITIES)]
            case 4:
                tokens[at] = chance.randbytes(len(tokens[at]))
            case 5 if chance.random() < 0.3:
                del tokens[at + 1 :]
            case 5 | 6:
                numbers = [k for k, each in enumerate(tokens) if each[:1].isdigit()]
                tokens[chance.choice(numbers or [at])] = chance.choice(_NUMBERS)
            case _:  # a name for a name, which often still parses
                names = [k for k, each in enumerate(tokens) if each[:1].isalpha()]
                known = [each for each in (*tokens, *donor) if each[:1].isalpha()]
                tokens[chance.choice(names or [at])] = chance.choice(known or _ODDITIES)
    return b"".join(tokens)


def reshaped(chance, value):
    """Replace one part of a JSON value by something that is still JSON."""
    if isinstance(value, list | dict) and value and chance.random() < 0.8:
        copy = value.copy()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy[key] = reshaped(chance, value[key])
        if chance.random() < 0.1:
            del copy[key]
        return copy
    plain = [None, True, "", "1", "\x1b\ud800", [], {}, [[]], 0, -1, 0.5, 2**63, 10**400, np.nan]
    return chance.choice([*plain, [value], [value, value], [value, 1], {"Some": value}])


def mutated_json(chance, value):
    if chance.random() < 0.6:
        return json.dumps(reshaped(chance, value)).encode()
    data = json.dumps(value).encode()
    return mutated(chance, data, [data])


@cache
def _programs():
    """Return each definition by itself, after its file's aliases. Short ones check quickly."""
    found = []
    for path in sorted(ROOT.glob("tests/cases/*.ad")):
        items = re.split(rb"\n(?=def |type )", path.read_bytes())
        aliases = [each for each in items if each.startswith(b"type ")]
        found += [
            b"\n".join([*aliases, each])
            for each in items
            if each.startswith(b"def ") and len(each) < 600
        ]
    return [b'import "input.ad"; def f(x: f64) { assert x > 0, "why"; x } # end', *found]


@cache
def _parameters():
    listed = ", ".join(f"{name}: {type_}" for name, (type_, _) in _TYPES.items())
    module = frontend.load(Source("<fuzz>", f"def f({listed}) {{ s }}"))
    return {each.name: each for each in module.definitions["f"].parameters}


def _check_arguments(given):
    parameters = _parameters()
    values = [given.get(name, usual) for name, (_, usual) in _TYPES.items()]
    flatten(list(parameters.values()), values)


def _read_named(path):
    _check_arguments(
        files.read_named(path, {name: each.type for name, each in _parameters().items()})
    )


def _read_value(chance, name):
    parameter, notes = _parameters().get(chance.choice([*"skvvmmmibp", "in Python"])), []
    value = files.read_value(str(name), parameter and parameter.type, notes)
    assert all(note.isprintable() for note in notes), notes
    if parameter:
        _check_arguments({parameter.name: value})


def _saved(path, data):
    path.write_bytes(data)
    return path


def program(chance, folder):
    path = _saved(folder / "input.ad", mutated(chance, chance.choice(_programs()), _programs()))
    text = format_source(read_source(path))
    assert format_source(Source("<formatted>", text)) == text, "formatting twice differs"
    frontend.load(path)


def arguments(chance, folder):
    data = mutated_json(chance, {name: usual for name, (_, usual) in _TYPES.items()})
    _read_named(_saved(folder / "input.json", data))


def table(chance, folder):
    path = _saved(folder / "input.csv", mutated(chance, chance.choice(_TABLES), _TABLES))
    _read_value(chance, f"{path}{chance.choice(['', '', '', ':a', ':b,a', ':', ':1'])}")


def _npy(chance, value, damaged):
    kinds = ["f8", ">f4", "f2", "i8", "u8", "?", "c16", "U2", "M8[s]", "g", "f8,i4"]
    array, buffer = np.array(value), io.BytesIO()
    if damaged and chance.random() < 0.4:
        array = np.ones(chance.choice([array.shape, (), (0,), (2, 0), (3,)]), chance.choice(kinds))
    np.lib.format.write_array(buffer, array, chance.choice([(1, 0), (2, 0), (3, 0)]))
    data = buffer.getvalue()
    if not damaged or chance.random() < 0.3:
        return data
    if chance.random() < 0.3:
        return mutated(chance, data, [data])
    start, end = data.index(b"{"), data.index(b"\n", data.index(b"{"))
    header = mutated(chance, data[start:end].strip(), [b"'<f8' '|O' 'V0' [('a', 'S0')] (2, 3)"])
    length = (len(header) % (1 << 16)).to_bytes(start - 8, "little")
    return data[:8] + length + header + data[end + 1 :]


def npy(chance, folder):
    data = _npy(chance, _TYPES[chance.choice("svmib")][1], damaged=True)
    _read_value(chance, _saved(folder / "input.npy", data))


def npz(chance, folder):
    arrays = {name: _TYPES[name][1] for name in "skvmib"}
    arrays |= {"t.0": 1.0, "t.1": [2, 3], "r.0.w": [1.0], "r.0.b": 2.0, "e.0.Left": 1.0}
    victim, part, buffer = chance.choice(list(arrays)), chance.randrange(3), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in arrays.items():
            data = _npy(chance, value, damaged=name == victim and part == 0)
            if name == victim and part == 1:
                name = mutated(chance, name.encode(), [b"o.Some.0 r.1.w"]).decode(errors="replace")
            with warnings.catch_warnings(action="ignore"):  # of a name that is there twice
                member = zipfile.ZipInfo(f"{name[:9000]}.npy")
                archive.writestr(member, data, chance.choice([0, zipfile.ZIP_DEFLATED]))
    whole = bytearray(buffer.getvalue())
    for _ in range(chance.randint(1, 4) * (part == 2)):  # most often in the directory, at the end
        whole[-1 - chance.randrange(chance.choice([600, len(whole)]))] = chance.randrange(256)
    _read_named(_saved(folder / "input.npz", whole))


@cache
def _tool():
    return Tool("numpy")


def _brief(value, key=""):
    """Cap the counts in a message. One may rightly ask for years of work, which is no fault."""
    if isinstance(value, dict):
        return {label: _brief(each, label) for label, each in value.items()}
    most = {"min_seconds": 0}.get(key, _LARGEST_COUNT)
    if type(value) not in (int, float) or key == "id":
        return value
    # What fits no integer is refused as a size, but not as a number of runs.
    return most if value > most and (value < 2**63 or key.startswith("min_")) else value


def gradbench(chance, folder):
    module, function, given = chance.choice(_MESSAGES)
    kind = chance.choice(["start", "define", "analysis", *["evaluate"] * 9])
    message = {"id": 1, "kind": kind, "module": module, "function": function, "input": given}
    if chance.random() < 0.5:
        data = json.dumps(message | {"input": reshaped(chance, given)}).encode()
    else:
        data = mutated_json(chance, message)
    text = data.decode("utf-8-sig", errors="replace").strip()
    with contextlib.suppress(ValueError, RecursionError):
        if json.dumps(brief := _brief(json.loads(text))) != json.dumps(json.loads(text)):
            data = json.dumps(brief).encode()
    _saved(folder / "input.jsonl", data)
    for answer in _tool().serve([data]):
        assert answer.isascii() and answer.isprintable(), answer
        if not json.loads(answer).get("success", True):
            raise chad.Error(json.loads(answer)["error"])


TARGETS = {each.__name__: each for each in (program, arguments, table, npy, npz, gradbench)}


def attempt(target, seed, number, folder):
    """Try one input, and return "result" or "error". Anything else is raised, a warning too."""
    try:
        with warnings.catch_warnings(action="error"):
            TARGETS[target](random.Random(f"{target} {seed} {number}"), folder)
    except chad.Error as error:
        assert "bug in chad" not in error.message, error
        assert all(line.isprintable() for line in str(error).split("\n")), error
        return "error"
    return "result"


class Hang(BaseException):
    """A time-out. It is not an `Exception`, since a reader may turn those into errors."""


def _stop(*_):
    raise Hang


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="inputs for each parser")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    parser.add_argument("--only", nargs="+", default=list(TARGETS), choices=TARGETS)
    options, places = parser.parse_args(), Counter()
    with contextlib.suppress(ValueError):  # there is a lower limit already
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    signal.signal(signal.SIGPROF, _stop)
    for target in options.only:
        outcomes = Counter()
        with tempfile.TemporaryDirectory() as folder:
            for number in range(options.first, options.first + options.count):
                signal.setitimer(signal.ITIMER_PROF, _SECONDS)
                try:
                    outcomes[attempt(target, options.seed, number, Path(folder))] += 1
                except (Exception, Hang) as fault:
                    outcomes["fault"] += 1
                    last = traceback.extract_tb(fault.__traceback__)[-1]
                    places[place := (type(fault), last.filename, last.lineno)] += 1
                    if places[place] == 1:
                        data = next(Path(folder).iterdir()).read_bytes()
                        print(f"{target} {number}: {data[:700]!r}")
                        print(traceback.format_exc(limit=-3)[:1500], flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"{target}: {dict(outcomes)}", flush=True)
    sys.exit(bool(places))


if __name__ == "__main__":
    main()
