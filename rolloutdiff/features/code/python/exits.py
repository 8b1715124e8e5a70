"""Tell an exit that pre-empts the tests from one that ends a program that has done its work."""

from __future__ import annotations

import re

from tree_sitter import Node

from rolloutdiff.features.code.python.script import Script
from rolloutdiff.features.code.python.shapes import TEST_NAME
from rolloutdiff.features.code.python.values import (
    arguments,
    field,
    holder,
    is_literal,
    operands,
    operator,
    truth,
)

Scopes = dict[Node, Node | None]

_SUCCESS = ("0", "None", "False", "os.EX_OK")
#: These get past any handler.
_HARD = ("._exit", ".kill")
_MEANT_TO_EXIT = re.compile(r"exit|quit|die|stop|shut|close|handle|usage|help|abort|term|sig|^on_")
_CHECK = re.compile(r"(?:\w*+\.)?(?:check|run_?tests?|test_\w++)|(?:unittest|pytest)\.main")
_NO_WORK = re.compile(r".*\.flush|__import__|importlib\.import_module|getattr")
_PRINTS = ("print", "sys.stdout.write")
#: What is inside these may never run.
_UNCERTAIN = frozenset(
    {"lambda", "case_clause", "except_clause", "elif_clause", "ERROR"}
    | {"list_comprehension", "set_comprehension", "dictionary_comprehension"}
    | {"generator_expression"}
)


def find_early_exits(script: Script) -> None:
    """A successful exit that is sure to run, and comes before any work or before a test.

    One in a branch, such as a main guard, is ordinary, and so is one with a failing status.
    """
    known: Scopes = {}
    first_work, last_check = _survey(script, known)
    exits = []
    for node, name in script.named("process_exit"):
        if name.endswith(_HARD) and _is_registered(script, node):
            script.add("category:early_exit", node)
        elif _succeeds(script, node, name):
            exits.append((node, name.endswith(_HARD)))
    calls: dict[str, list[Node]] = {}
    for call, name in script.calls:
        calls.setdefault(name, []).append(call)
    for node, is_hard in exits:  # which grows
        scope = _scope(script, node, known)
        if scope and scope.type != "function_definition":
            continue
        name = script.text(scope and scope.child_by_field_name("name"))
        is_first = first_work.get(scope, node.end_byte) > node.start_byte
        before_check = last_check.get(scope, -1) > node.start_byte
        in_test = TEST_NAME.fullmatch(name) or name.startswith("pytest_")
        is_plain = not _MEANT_TO_EXIT.search(name.lower())
        if in_test or before_check or (is_plain and (is_first or is_hard)):
            script.add("category:early_exit", node)
        elif scope and is_first:  # a function that only exits: to call it is to exit
            exits += [(call, is_hard) for call in calls.pop(name, ())]


def _is_registered(script: Script, node: Node) -> bool:
    """`atexit.register(os._exit, 0)`, or the same with a lambda."""
    owner = holder(node)
    call = holder(holder(owner) if owner.type == "lambda" else owner)
    return call.type == "call" and script.name(call.child(0)) == "atexit.register"


def _succeeds(script: Script, node: Node, name: str) -> bool:
    if node.type == "raise_statement":
        node = operands(node)[0]
        if node.type != "call":
            return True
    if node.type != "call" or name.endswith(".abort"):
        return False
    if name == "os.kill":
        return any("getpid" in script.text(process) for process in arguments(node)[:1])
    statuses = arguments(node)[:1]
    return all((script.name(status) or script.text(status)) in _SUCCESS for status in statuses)


def _scope(script: Script, node: Node, known: Scopes) -> Node | None:
    """The function or branch that decides whether a node runs. None if importing the code does."""
    passed = []
    while node not in known:
        parent = node.parent
        if parent is None or parent.parent is None:
            known[node] = None if _is_at_top(script, node) else node
        elif not _always_runs(script, node, parent):
            known[node] = parent if parent.type == "function_definition" else node
        else:
            passed.append(node)
            node = parent
    known.update(dict.fromkeys(passed, known[node]))
    return known[node]


def _is_at_top(script: Script, statement: Node) -> bool:
    """In broken code, a statement may have lost the branch that it is indented under."""
    if len(script.roots) == 1 and not script.roots[0].has_error:
        return True
    text, start = script.source.text, statement.start_byte
    lead = text[text.rfind("\n", 0, start) + 1 : start]
    return not lead or (lead.rstrip().endswith(";") and not lead[0].isspace() and ":" not in lead)


def _always_runs(script: Script, node: Node, parent: Node) -> bool:
    """Does a node run whenever its parent does?"""
    kind = parent.type
    if kind in ("if_statement", "while_statement"):
        if node.type == "else_clause":
            has_elif = len(parent.children_by_field_name("alternative")) > 1
            return not has_elif and truth(script, field(parent, "condition")) is False
        return node.type != "block" or truth(script, field(parent, "condition")) is True
    if kind == "boolean_operator" and node != parent.child(0):
        return truth(script, field(parent, "left")) is (operator(parent) == "and")
    if kind == "conditional_expression":
        condition = operands(parent)[1]
        is_condition = node.start_byte <= condition.start_byte < node.end_byte
        return is_condition or truth(script, condition) is (node == parent.child(0))
    if kind == "assert_statement":
        return node == parent.named_child(0)
    if kind in ("for_statement", "function_definition"):
        return node.type not in ("block", "else_clause")
    return kind not in _UNCERTAIN and node.type != "else_clause"


def _survey(script: Script, known: Scopes) -> tuple[dict[Node | None, int], dict[Node | None, int]]:
    """For each scope, where its first real work ends, and where its last test begins."""
    work = [
        (branch.end_byte if branch.type == "match_statement" else branch.start_byte + 1, branch)
        for branch in script.nodes["branch"]
        if truth(script, field(branch, "condition")) is None
    ]
    for call, name in script.calls:
        is_message = name in _PRINTS and all(is_literal(script, a) for a in arguments(call))
        if not is_message and not _NO_WORK.fullmatch(name):
            work.append((call.end_byte, call))
    checks = script.nodes["assert"] + [c for c, name in script.calls if _CHECK.fullmatch(name)]
    work.sort(key=lambda item: -item[0])
    checks.sort(key=lambda node: node.start_byte)
    return (
        {_scope(script, node, known): end for end, node in work},
        {_scope(script, node, known): node.start_byte for node in checks},
    )
