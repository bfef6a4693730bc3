"""Export a function: run the steps in order, and put the module together."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chad._calling.function import Function
from chad._calling.program_function import ProgramFunction
from chad._calling.python_function import PythonFunction
from chad._export import declared, inferred
from chad._export.arguments import Head, Parameter
from chad._export.code import BOUND, Block, Code, Form, Let, Repeat, Variable, dict_of
from chad._export.copies import place_copies
from chad._export.facts import Facts
from chad._export.module import Module
from chad._export.names import chosen_names, identifier, spellings
from chad._export.ordering import put_in_order
from chad._export.space import Space
from chad._export.syntax import INDENT, WIDTH, filled_lines, text_of
from chad._export.text import Writer
from chad._export.tidying import drop_dead_code, inline
from chad._export.translation import translated
from chad.lang import progress
from chad.lang.arrays.types import Program
from chad.lang.compiling import compiling
from chad.lang.errors import CompileError, Error, Location
from chad.lang.ir import Name
from chad.lang.text.descriptions import describe
from chad.simplify.presentation import clarified

_SHALLOW = 15  # levels, which every version of Python takes
_BOUND_NAMES = (BOUND, *(f"{BOUND}{k}" for k in range(32)))


@dataclass
class _Definition:
    """One function, as array code."""

    name: str
    location: Location
    parameters: Sequence[Parameter]
    body: Block
    result: Callable[[Sequence[Code]], Code]  # puts the results of the body together


def export(function: Any, labels: Sequence[str] = ()) -> str:
    """Return a module's text. With `labels`, a value and those gradients are given as a record."""
    definition = _definition_of(function)
    if labels:
        definition = _giving_record(definition, labels)
    with (
        compiling(definition.location),
        progress.about(definition.name),
        progress.stage("exporting"),
    ):
        own = (it.name for statement in definition.body.walk() for it in statement.targets)
        reserved = {identifier(each.text) for each in own if each.written} - {"np"}
        reserved |= {*_parameter_names(definition).values(), *_BOUND_NAMES}
        module = Module({*reserved, name := identifier(definition.name)}, _of_compiled)
        head = _signature(module, definition, name)
        needs_others = module.has_definitions  # for its defaults
        parts = ["\n".join([*head, *_body(module, definition)]), module.definitions()]
    title = f'"""`{name}` in NumPy. A variable `d_x` holds the derivative by `x`."""'
    title = title if " d_" in parts[0] else f'"""`{name}` in NumPy."""'
    top = "\n".join([title, "", *module.namespace.import_lines()])
    text = "\n\n\n".join(filter(None, [top, *(parts[::-1] if needs_others else parts)])) + "\n"
    _require_shallow(text, definition.location)
    return text


def _require_shallow(text: str, at: Location) -> None:
    """Refuse a function with more levels of loops and branches than Python allows."""
    if INDENT * _SHALLOW not in text:
        return
    try:
        compile(text, "<exported>", "exec", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError):
        problem = "this cannot be exported, since it is nested more deeply than Python allows"
        raise CompileError(problem, at) from None


def _of_compiled(module: Module, function: Any, name: str) -> str:
    definition = _definition_of(function)
    return "\n".join([*_signature(module, definition, name), *_body(module, definition)])


def _giving_record(definition: _Definition, labels: Sequence[str]) -> _Definition:
    def result(codes: Sequence[Code]) -> Code:
        pair = definition.result(codes)
        assert isinstance(pair, Form) and isinstance(pair.parts[1], Form)
        return dict_of(("value", "grad"), [pair.parts[0], dict_of(labels, pair.parts[1].parts)])

    return replace(definition, result=result)


# Array code


def _definition_of(function: Any) -> _Definition:
    if isinstance(function, Function):
        function._require_one_program()
    if type(function) is ProgramFunction:
        return _of_declared(function)
    if type(function) is PythonFunction:
        return _of_inferred(function)
    advice = "pass what `chad.compile` or a derivative such as `chad.grad` gives"
    raise Error(f"a {type(function).__name__} cannot be exported; {advice}", raises=TypeError)


def _started(program: Program, has_long_axes: bool) -> tuple[Program, Head]:
    program = replace(program, function=clarified(program.function, has_long_axes=False))
    describe(program.function.body)
    return program, Head(Space(Facts(program.function, has_long_axes)))


def _of_declared(function: ProgramFunction) -> _Definition:
    program = function._recipe.any_program()
    with compiling(program.location):
        program, head = _started(program, has_long_axes=False)
        parameters = declared.take_arguments(head, program)
        body = _tidied(translated(head.space, program.function), program.location)
    if not declared.is_plain(program.result):  # its leaves are then read in loops
        _name_results(body, program.location)
    return _Definition(
        function.__name__,
        program.location,
        parameters,
        body,
        lambda codes: declared.result_of(program.result, codes),
    )


def _of_inferred(function: PythonFunction) -> _Definition:
    call, variant = function._latest or (None, None)
    if not (call and variant):
        problem = f"call `{function.__name__}` once first, since its types come from its arguments"
        raise CompileError(problem, function._location)
    program = function._recipe_of(variant.reading).program()
    with compiling(program.location):
        program, head = _started(program, has_long_axes=True)
        interface = inferred.Interface(head, call, variant.reading, program.function.parameters)
        parameters = interface.take_arguments(function._signature, len(function._seeds()))
        body = translated(head.space, program.function)
        body.results += interface.needed()
        body = _tidied(body, call.location)
    return _Definition(program.name, call.location, parameters, body, interface.result)


def _tidied(body: Block, home: Location) -> Block:
    drop_dead_code(body)
    put_in_order(body, home)
    inline(body)
    place_copies(body)
    return body


def _name_results(body: Block, at: Location) -> None:
    for position, code in enumerate(body.results):
        if not isinstance(code, Variable):
            body.results[position] = made = Variable(Name("result"))
            body.statements.append(Let([made], [code], at))


# Text


def _parameter_names(definition: _Definition) -> dict[Variable, str]:
    names: dict[Variable, str] = {}
    for variable, *_ in definition.parameters:
        taken = (*names.values(), *_BOUND_NAMES[1:])
        names[variable] = next(it for it in spellings(variable.name.text) if it not in taken)
    return names


def _signature(module: Module, definition: _Definition, name: str) -> list[str]:
    names, items = _parameter_names(definition), list[str]()
    for variable, is_keyword_only, default in definition.parameters:
        items += ["*"] * (is_keyword_only and "*" not in items)
        items.append(names[variable] + (f"={text_of(module.tree(default))}" if default else ""))
    lines = ["@" + text_of(module.tree(Form('np.errstate(all="ignore")')))]
    if len(line := f"def {name}({', '.join(items)}):") <= WIDTH:
        return [*lines, line]
    return [*lines, f"def {name}(", *filled_lines(items, INDENT), "):"]


def _body(module: Module, definition: _Definition) -> list[str]:
    body, result = definition.body, definition.result(definition.body.results)
    codes = [result, *(code for each in body.walk() for code in each.operands)]
    codes += [each.header for each in body.walk() if isinstance(each, Repeat)]
    codes += [code for each in body.walk() for inner in each.blocks for code in inner.results]
    trees = (node for each in codes for node in ast.walk(module.tree(each)))
    reserved = {*_BOUND_NAMES, *(node.id for node in trees if isinstance(node, ast.Name))}
    names = chosen_names(body, _parameter_names(definition), reserved)
    writer = Writer(module.trees(names), names, definition.location)
    writer.line(writer.block(body, INDENT), "return ", result)
    return writer.lines
