"""Write source for a function that has none, if its bytecode runs straight through.

Packages make such functions with `exec`, mostly to give a wrapper the right signature. The text is
only a candidate: `source.py` accepts it if it compiles to the function's own bytecode.
"""

from __future__ import annotations

import dis
import inspect
from types import CodeType, FunctionType, ModuleType
from typing import Any

# These only serve the interpreter's own way of making calls.
_SKIPPED = ("RESUME", "NOP", "PUSH_NULL", "PRECALL", "COPY_FREE_VARS", "EXTENDED_ARG")
_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")


class _Items(list[str]):
    """The items of a list, a tuple or a dict that is being built, as a call's arguments are."""

    def __init__(self, brackets: str, items: list[str]) -> None:
        super().__init__(items)
        self.brackets = brackets

    def __str__(self) -> str:
        return f"{self.brackets[0]}{''.join(f'{each}, ' for each in self)}{self.brackets[1]}"


class _Constant(str):
    value: Any


def _constant(value: Any) -> _Constant:
    made = _Constant(f"({value!r})")
    made.value = value
    return made


def texts_of(function: FunctionType) -> list[str]:
    """Return the modules that may define the function."""
    text, space = _text_of(function.__code__), function.__globals__
    # Python compiles `np.sum(x)` in another way if its module imports the name `np`.
    modules = [it for it in function.__code__.co_names if isinstance(space.get(it), ModuleType)]
    return [text, text + "".join(f"\nimport {each}" for each in modules)]


def _text_of(code: CodeType) -> str:
    """Return a module that defines the function at its own line, or "" if none can be written."""
    try:
        lines = _Machine(code).run()
    except (NotImplementedError, IndexError, AttributeError):
        return ""
    if code.co_name == "<lambda>":
        function = f"lambda {_parameters(code)}: {lines[-1].removeprefix('return ')}"
    else:
        function = f"def {code.co_name}({_parameters(code)}): {'; '.join(lines)}"
    if not code.co_flags & inspect.CO_NESTED:
        return "\n" * (code.co_firstlineno - 1) + function
    outer = f"def outer({', '.join(code.co_freevars)}):"
    return outer + "\n" * (code.co_firstlineno - 1) + f" {function}"


def _parameters(code: CodeType) -> str:
    names, rest, others = inspect.getargs(code)
    positional, named = names[: code.co_argcount], names[code.co_argcount :]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    stars = [f"*{rest or ''}"] * bool(rest or named)
    return ", ".join([*positional, *stars, *named, *[f"**{others}"] * bool(others)])


class _Machine:
    """Runs bytecode on a stack of texts."""

    def __init__(self, code: CodeType) -> None:
        self._code, self._stack, self._lines = code, list[Any](), list[str]()
        self._keywords: tuple[str, ...] = ()  # the names of the next call's last arguments

    def run(self) -> list[str]:
        before = ""
        for each in dis.get_instructions(self._code):
            if each.opname not in _SKIPPED:
                self._step(each, before)
            before = each.opname
        return self._lines

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _step(self, instruction: dis.Instruction, before: str) -> None:
        name, given, count = instruction.opname, instruction.argval, instruction.arg or 0
        stack, pop = self._stack, self._stack.pop
        if name.startswith(_LOADS):
            stack += given if isinstance(given, tuple) else [given]
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            stack.append(_constant(given))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            stack.append(f"{pop()}.{given}")
        elif name == "BINARY_SUBSCR" or (name, instruction.argrepr) == ("BINARY_OP", "[]"):
            stack.append("{}[{}]".format(*self._pop(2)))
        elif name in ("BINARY_OP", "COMPARE_OP"):
            stack.append(f"({{}} {instruction.argrepr} {{}})".format(*self._pop(2)))
        elif name == "UNARY_NEGATIVE":
            stack.append(f"(-{pop()})")
        elif name == "KW_NAMES":
            self._keywords = self._code.co_consts[count]
        elif name in ("CALL", "CALL_KW"):
            self._call(count, pop().value if name == "CALL_KW" else self._keywords)
        elif name == "CALL_FUNCTION_EX":
            self._spread_call(bool(count) if instruction.arg is not None else before != "PUSH_NULL")
        elif name in ("RETURN_VALUE", "RETURN_CONST"):
            self._lines.append(f"return {pop() if name == 'RETURN_VALUE' else repr(given)}")
        elif name in ("POP_TOP", "STORE_FAST", "STORE_ATTR"):
            owner = f"{pop()}." if name == "STORE_ATTR" else ""
            self._lines.append(str(pop()) if name == "POP_TOP" else f"{owner}{given} = {pop()}")
        else:
            self._build(name, count, instruction.argrepr)

    def _build(self, name: str, count: int, detail: str) -> None:
        stack, pop = self._stack, self._stack.pop
        if name in ("BUILD_TUPLE", "BUILD_LIST"):
            stack.append(_Items("()" if name == "BUILD_TUPLE" else "[]", self._pop(count)))
        elif name == "BUILD_MAP":
            parts = self._pop(2 * count)
            stack.append(_Items("{}", [*map(_Entry, parts[::2], parts[1::2])]))
        elif name == "BUILD_CONST_KEY_MAP":
            keys = map(_constant, pop().value)
            stack.append(_Items("{}", [*map(_Entry, keys, self._pop(count))]))
        elif name in ("LIST_APPEND", "LIST_EXTEND", "DICT_MERGE"):
            item = {"LIST_APPEND": "", "LIST_EXTEND": "*", "DICT_MERGE": "**"}[name] + str(pop())
            stack[-1].append(item)
        elif "LIST_TO_TUPLE" in name + detail:
            stack[-1].brackets = "()"
        else:
            raise NotImplementedError

    def _call(self, count: int, keywords: tuple[str, ...]) -> None:
        function, *arguments = self._pop(count + 1)
        names = [*[""] * (count - len(keywords)), *(f"{each}=" for each in keywords)]
        self._stack.append(f"{function}({', '.join(map('{}{}'.format, names, arguments))})")
        self._keywords = ()

    def _spread_call(self, has_keywords: bool) -> None:
        named = self._stack.pop() if has_keywords else []
        function, given = self._pop(2)
        if isinstance(given, _Constant):
            given = _Items("()", [*map(repr, given.value)])
        arguments = [*map(str, given)] if isinstance(given, _Items) else [f"*{given}"]
        arguments += [each.as_keyword if isinstance(each, _Entry) else each for each in named]
        self._stack.append(f"{function}({', '.join(arguments)})")


class _Entry(str):
    """An entry of a dict, which may turn out to be a keyword argument."""

    as_keyword: str

    def __new__(cls, key: Any, value: Any) -> _Entry:
        made = super().__new__(cls, f"{key}: {value}")
        made.as_keyword = f"{getattr(key, 'value', '')}={value}"
        return made
