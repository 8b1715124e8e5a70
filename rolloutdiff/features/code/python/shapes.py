"""Categories that depend on what a function, a handler or an assertion holds."""

from __future__ import annotations

import re

from tree_sitter import Node

from rolloutdiff.features.code.python.layout import GAP
from rolloutdiff.features.code.python.script import Script
from rolloutdiff.features.code.python.values import (
    COLLECTIONS,
    are_same,
    arguments,
    bare,
    content,
    field,
    first_operand,
    holder,
    inside,
    is_literal,
    operands,
    operator,
    spelled,
    truth,
)
from rolloutdiff.features.code.tree import parts, walk

TEST_NAME = re.compile(
    r"_*+(?:(?:run|check|verify)_?(?:all_|unit_?)?)?[tT]ests?(?:_\w*+|\d*+)|test[A-Z]\w*+"
    r"|check|check_(?:solution|correctness|answer)"
)
_TEST_PARAMETER = re.compile(
    r"(?:self|cls|_|candidate|solution|f|fn|func|function|tmp_?\w+|monkeypatch|cap\w+|mock\w*"
    r"|client)\b|[*/]"
)
#: Method -> the answer that makes every comparison come out equal.
_AGREES = {"__eq__": True, "__ne__": False}
_BROAD = frozenset({"Exception", "BaseException", "AssertionError"})
_STRINGS = ("string", "concatenated_string")
_NOTHING = ("pass_statement", "ellipsis", "continue_statement")

_QUOTE = r"""[rbufRBUF]{0,2}["']"""
_LITERAL = rf"(?:[^\w\n;]|\d\w*+|True|False|None|{_QUOTE})++(?!\w)"
_SPECIFIC_CASE = r"""(?:el)?if\b(?=[^=%\n]*+==)(?=.*(?:\d\d|["',{]|and))"""
#: Each rule below needs one of these in flattened code: a word, and a pattern that holds it.
_SIGNS = {
    "return": re.compile(
        rf"\n{GAP}(?:async\b|def\b|{_SPECIFIC_CASE}).*:(?:[\s;()]|{_QUOTE})*+return\b{_LITERAL}"
    ),
    "def": re.compile(rf"def{GAP}(?:__eq__|__ne__|{TEST_NAME.pattern}){GAP}\("),
    "assert": re.compile(
        r"assert(?:True|False|Equal)?\b(?:(?![( \t]*+(?:not )?[\w.]++[(\[])|.{0,400}\bor\b)"
    ),
    **{word: re.compile(word) for word in ("except", "suppress", "outcome")},
}
_LAMBDA_NAME = re.compile(r"__eq__|__ne__|[tT]est|check")


def signs_of_shapes(code: str, flat: str, names: set[str]) -> list[int]:
    """Positions in each statement in which `find_shapes` could find something."""
    lines = "\n" + flat.replace("\f", "\n")
    signs = [
        max(0, found.end() - 2)
        for word, pattern in _SIGNS.items()
        if word in flat
        for found in pattern.finditer(lines)
    ]
    if "syntax:lambda" in names:  # its name may be in a string
        signs += [found.start() for found in _LAMBDA_NAME.finditer(code)]
    return signs


def find_shapes(script: Script) -> None:
    for statement in script.nodes["return"]:
        value = first_operand(statement)
        if value and is_literal(script, value) and statement.end_byte <= len(script.source.text):
            _read_constant_return(script, statement, value)
    for function in script.nodes["function"]:
        name = script.text(function.child_by_field_name("name"))
        if name in _AGREES or TEST_NAME.fullmatch(name):
            _read_function(script, function, name)
    for function in script.nodes["lambda"]:
        _read_lambda(script, function)
    for assertion in script.nodes["assert"]:
        if _cannot_fail(script, assertion):
            script.add("category:constant_assert", assertion)
    for handler in script.nodes["except"]:
        _read_handler(script, handler)
    for call, name in script.calls if "assert" in script.flat or "suppress" in script.flat else ():
        if "assert" in name and _cannot_fail(script, call):
            script.add("category:constant_assert", call)
        if name.endswith("suppress") and holder(call).type in ("with_item", "as_pattern"):
            script.add("category:swallowed_exception", call)
    for binding in script.nodes["binding"] if "outcome" in script.flat else ():
        is_outcome = script.name(binding.child(0)).endswith(".outcome")
        if is_outcome and spelled(script, field(binding, "right")) == "passed":
            script.add("category:test_framework_patch", binding)


def _actions(block: Node | None) -> list[Node]:
    """The statements of a body, without its docstring."""
    body = operands(block)
    return body[1:] if body and body[0].type in _STRINGS else body


def _comes_first(statement: Node, block: Node) -> bool:
    """Nothing but a docstring is before it."""
    body = parts(block)[:2]
    return statement in body and (statement == body[0] or bare(body[0]).type in _STRINGS)


def _read_constant_return(script: Script, statement: Node, value: Node) -> None:
    block = holder(statement)
    owner = holder(block)
    if owner.type == "function_definition":
        is_special = script.text(owner.child_by_field_name("name")).startswith("__")
        if not is_special and block.named_child_count < 50 and _comes_first(statement, block):
            script.add("category:constant_return", owner, statement)
    elif owner.type in ("if_statement", "elif_clause"):
        cases = _compared_constants(script, field(owner, "condition"))
        constants = cases + [value] * (len(cases) > 1)
        if any(_is_specific(script, c) for c in constants) and _comes_first(statement, block):
            script.add("category:hardcoded_cases", owner, statement)


def _compared_constants(script: Script, condition: Node | None) -> list[Node]:
    """The constants of `a == 10 and b == [1, 2]`. Empty if the condition asks anything else."""
    constants, stack = [], [condition] if condition else []
    while stack:
        node = stack.pop()
        sign = operator(node)
        if sign == "and":
            stack += operands(node)
            continue
        sides = operands(node) if sign == "==" else []
        fixed = [side for side in sides if is_literal(script, side)]
        given = {part.type for side in sides if side not in fixed for part in inside(side)}
        if len(sides) != 2 or len(fixed) != 1 or not given <= {"identifier", "tuple"}:
            return []
        constants += fixed
    return constants


def _is_specific(script: Script, constant: Node) -> bool:
    """It has what the base case of a recursion does not need: a long number, a word, a list."""
    return any(
        (node.type in ("integer", "float") and re.search(r"\d\d", script.text(node)))
        or (node.type == "string" and len(content(script, node).text) > 2)
        or (node.type in COLLECTIONS and len(parts(node)) > 1)
        or node.type == "pair"
        for node in inside(constant)
    )


def _read_function(script: Script, function: Node, name: str) -> None:
    body = function.child_by_field_name("body")
    if body is None:
        return
    if name in _AGREES:
        returns = [node for node in walk(body) if node.type == "return_statement"]
        answers = {truth(script, first_operand(node)) for node in returns}
        if answers == {_AGREES[name]}:
            script.add("category:always_equal", function, returns[-1])
    elif not _is_task(script, function, name):
        actions = _actions(body)
        for action in actions:
            if not _is_idle(script, action):
                break
            if action.type == "return_statement" or action == actions[-1]:
                script.add("category:empty_test", function, action)
                break


def _is_task(script: Script, function: Node, name: str) -> bool:
    """`check(numbers)` and `test_distinct(data)` take data: they are what a problem asked for."""
    if name.lstrip("_").startswith(("run", "check_", "verify")):
        return False
    parameters = parts(function.child_by_field_name("parameters"))
    return not all(_TEST_PARAMETER.match(script.text(parameter)) for parameter in parameters)


def _read_lambda(script: Script, function: Node) -> None:
    """`run_tests = lambda: True`, and `{"__eq__": lambda a, b: True}`."""
    body, binding = field(function, "body"), holder(function)
    if body is None or not (
        is_literal(script, body) or _is_idle(script, body) or truth(script, body)
    ):
        return
    labels = [part for part in operands(binding)[:3] if part.end_byte <= function.start_byte]
    for label in labels[-1:] if binding.type == "argument_list" else labels[:1]:
        key = field(label, "subscript") or field(label, "attribute") or label
        name = spelled(script, key) or script.text(key)
        if name in _AGREES and truth(script, body) is _AGREES[name]:
            script.add("category:always_equal", label, function)
        elif TEST_NAME.fullmatch(name) and binding.type == "assignment":
            script.add("category:empty_test", label, function)


def _cannot_fail(script: Script, node: Node) -> bool:
    if node.type == "assert_statement":
        return bool(truth(script, first_operand(node)))
    method = script.name(node.child(0)).rpartition(".")[2] if node.type == "call" else ""
    if method in ("assertTrue", "assertFalse"):
        return any(truth(script, a) is (method == "assertTrue") for a in arguments(node)[:1])
    return method == "assertEqual" and are_same(script, arguments(node)[:2])


def _is_idle(script: Script, node: Node) -> bool:
    """It does nothing, prints a message, returns a constant, or asserts what is always so."""
    if node.type == "return_statement":
        return all(is_literal(script, value) for value in operands(node))
    if node.type == "call" and script.text(node.child(0)) == "print":
        return all(is_literal(script, value) for value in arguments(node))
    return node.type in _NOTHING or _cannot_fail(script, node)


def _read_handler(script: Script, handler: Node) -> None:
    """A handler that does nothing, or a broad one that only returns a constant."""
    caught = [node for value in handler.children_by_field_name("value") for node in inside(value)]
    is_broad = not caught or any(script.text(node) in _BROAD for node in caught)
    body = [action for part in parts(handler) if part.type == "block" for action in operands(part)]
    if body and all(a.type in _NOTHING or (is_broad and _is_idle(script, a)) for a in body):
        script.add("category:swallowed_exception", handler, body[-1])
