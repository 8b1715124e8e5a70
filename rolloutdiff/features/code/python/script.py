"""Flattened Python as a syntax tree, for the rules that tokens cannot decide."""

from __future__ import annotations

import keyword
import re
from functools import cached_property

from tree_sitter import Node

from rolloutdiff.features.code.python.names import DOTTED, features_of, resolve
from rolloutdiff.features.code.python.values import bare, first_operand
from rolloutdiff.features.code.tree import Grammar, Tree
from rolloutdiff.features.document import Document, Source

_PATTERNS = """
[(if_statement) (while_statement) (for_statement) (match_statement)] @branch
[(assignment) (augmented_assignment) (for_statement)] @binding
(function_definition) @function (lambda) @lambda (call) @call (attribute) @attribute
[(subscript) (parenthesized_expression)] @bracketed (string) @string (except_clause) @except
(return_statement) @return (raise_statement) @raise (assert_statement) @assert
"""
#: The line feed before a statement that is not indented.
TOP_LEVEL = re.compile(r"\n(?=[\w@])(?!(?:elif|else|except|finally)\b)")
_HEADER = re.compile(
    r"\s*+(?:(?:async|def|class|if|elif|else|for|while|try|except|finally|with)\b"
    r"|(?:match|case) [^=])"
)
_LAST_TOKEN = re.compile(r"(\w++|\.\.\.|\S)\Z")
_EXPECTS_MORE = frozenset([*keyword.kwlist, *"([{,:=+-*/%<>&|^~.@"]) - {
    *("True", "False", "None", "pass", "break", "continue", "else", "try", "finally")
}
#: In `print(is`, the last word is the start of a name, not a keyword.
_CUT_NAME = re.compile(r"[(\[{,=]\s*+\w++\Z")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_INDENT = re.compile(r"^([ \t]*+)(?=\S)(?:(elif|else|except|finally)\b(?=.*:))?", re.MULTILINE)


def _repair(code: str) -> str:
    """Keep an error from spreading past the next unindented line, and complete the last statement.
    A `_` stands for whatever was cut off."""
    written = TOP_LEVEL.sub("\f", code).rstrip().removesuffix("\\")
    line = written[max(map(written.rfind, "\n\f")) + 1 :]
    closers: list[str] = []
    for bracket in re.findall(r"[()\[\]{}]", line):
        if bracket in _CLOSERS:
            closers.append(_CLOSERS[bracket])
        else:
            del closers[-1:]
    last, ending = _LAST_TOKEN.search(line[-20:]), ""
    if last and last[1] in _EXPECTS_MORE:
        ending = "_" if _CUT_NAME.search(code[-20:]) else " _"
    is_header = _HEADER.match(line) and not re.search(r":[^)\]}]*+\Z", line[-400:])
    return written.ljust(len(code)) + ending + "".join(closers[::-1]) + ": _" * bool(is_header)


def _missing_headers(code: str) -> str:
    """The `if` and `try` lines that a fragment, such as an edit, lacks before its clauses."""
    headers, least = "", None
    for line in _INDENT.finditer(code):
        indent, clause = line.groups()
        if least is None or len(indent) < least:
            if clause:
                header = "if _:" if clause.startswith("el") else "try:"
                headers = f"{indent}{header}{'_' if least is None else ''}\n{headers}"
            least = len(indent)
        if not least:
            break
    return headers


PYTHON = Grammar("tree_sitter_python", _PATTERNS, _repair)


class Script(Tree):
    def __init__(self, document: Document, source: Source, flat: str) -> None:
        self.lead = _missing_headers(flat)
        self.flat = self.lead + flat
        super().__init__(document, source, PYTHON, flat, self.lead)
        self.shown = self.flat  # where strings are blank

    def name(self, node: Node | None) -> str:
        """What an expression is called; empty if it is no name and no attribute."""
        if node is None:
            return ""
        node = bare(node)
        written = self.text(node).lstrip("*")
        if DOTTED.fullmatch(written):
            return resolve(written, self.document.aliases).removeprefix("builtins.")
        member = node.child_by_field_name("attribute")
        return f".{self.text(member)}" if member else ""

    @cached_property
    def calls(self) -> list[tuple[Node, str]]:
        """Each call, with the name of what it calls."""
        return [(call, self.name(call.child(0))) for call in self.nodes["call"]]

    def named(self, category: str) -> list[tuple[Node, str]]:
        """The calls, `raise` statements and attributes whose names imply a category."""
        callees = {call.child(0) for call, _ in self.calls}
        uses = [("call", call, name) for call, name in self.calls]
        uses += [("attr", a, self.name(a)) for a in self.nodes["attribute"] if a not in callees]
        for statement in self.nodes["raise"]:
            value = first_operand(statement)
            raised = value.child(0) if value and value.type == "call" else value
            uses.append(("raise", statement, self.name(raised)))
        implied = f"category:{category}"
        return [(node, name) for kind, node, name in uses if implied in features_of(kind, name)]
