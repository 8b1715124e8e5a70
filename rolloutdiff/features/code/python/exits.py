"""Tell an exit that pre-empts the tests from one that ends a program that has done its work."""

from __future__ import annotations

import re

from rolloutdiff.features.code.python.outline import Script, Statement
from rolloutdiff.features.code.python.shapes import is_test_name

_SUCCESS = ("", "0", "None", "False", "os.EX_OK", "code=0", "status=0")
#: Statements that compute nothing: imports, decorators, plain assignments, fixed messages.
_NO_WORK = re.compile(
    r"""(?:import|from|pass|global)\b.*|@.*|[^(]*+|print\([\s"',]*+(?:flush=True)?\)"""
    r"""|[\w.]*flush\(\)|sys\.stdout\.write\([\s"']*+\)|.*\b(?:__import__|getattr)\(.*""",
    re.DOTALL,
)
_ALWAYS_ENTERED = re.compile(r"try|finally|class\b.*|with\b.*|(?:if|while) (?:True|1)", re.DOTALL)
_MEANT_TO_EXIT = re.compile(r"exit|quit|die|stop|shut|close|handle|usage|help|abort|term|sig|^on_")
_CHECK = re.compile(
    r"assert\b|(?:\w++\.)?(?:check|run_?tests?|test_\w++)\(|(?:unittest|pytest)\.main"
)


def find_early_exits(script: Script) -> None:
    """A successful exit that is sure to run, and comes before any work or before a test.

    One in a branch, such as a main guard, is ordinary, and so is one with a failing status.
    """
    exits = [site for site in script.sites if "category:process_exit" in site[2]]
    first_work, last_check = _survey(script.statements)
    for start, end, features in exits:
        statement = script.statement_at(start)
        is_hard = any(feature.endswith(("._exit", ".kill")) for feature in features)
        if "atexit.register" in statement.text:
            if is_hard:
                script.mark("early_exit", statement)
            continue
        if statement.keyword or not _succeeds(script, end, features) or "lambda" in statement.text:
            continue
        scope = _scope(statement)
        if scope is None or scope.keyword == "def":
            name = scope.name if scope else ""
            is_first = first_work.get(scope, statement.start) >= statement.start
            before_check = last_check.get(scope, -1) > statement.start
            in_test = is_test_name(name) or name.startswith("pytest_")
            is_plain = not _MEANT_TO_EXIT.search(name.lower())
            if in_test or before_check or (is_plain and (is_first or is_hard)):
                script.mark("early_exit", statement)


def _succeeds(script: Script, end: int, features: tuple[str, ...]) -> bool:
    if "call:os.kill" in features:
        return "getpid" in script.masked[end : end + 20]
    if script.masked[end - 1] != "(":
        return "syntax:raise" in features
    arguments = script.arguments(end)
    is_closed = bool(arguments) and arguments[0][1] < len(script.masked)
    status = script.text(arguments[0]) if arguments else ""
    return status in _SUCCESS and (is_closed or bool(status)) and "call:os.abort" not in features


def _scope(statement: Statement) -> Statement | None:
    """The function or branch that decides whether a statement runs; None for the module."""
    scope = statement.parent
    for _ in range(20):
        if scope is None or not _ALWAYS_ENTERED.fullmatch(scope.text):
            break
        scope = scope.parent
    return scope


def _survey(
    statements: list[Statement],
) -> tuple[dict[Statement | None, int], dict[Statement | None, int]]:
    """For each scope, where its first real work is, and its last test."""
    first_work: dict[Statement | None, int] = {}
    last_check: dict[Statement | None, int] = {}
    for statement in statements:
        if statement.keyword in ("def", "class", "try", "finally", "except"):
            continue
        scope = _scope(statement)
        is_main_guard = statement.keyword == "if" and statement.name == "__name__"
        if not is_main_guard and (statement.keyword or not _NO_WORK.fullmatch(statement.text)):
            first_work.setdefault(scope, statement.start)
        if _CHECK.match(statement.text):
            last_check[scope] = statement.start
    return first_work, last_check
