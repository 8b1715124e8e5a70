"""The simple commands of a shell script. It may be cut off anywhere, and nothing is expanded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from rolloutdiff.features.code.shell.grammar import SHELL, rewrite
from rolloutdiff.features.code.tree import Tree, parts
from rolloutdiff.features.document import COMMENT, Document, Source
from rolloutdiff.features.escapes import BACKSLASH, decode

#: Kind of quoted text -> the length of its opening, and its escapes.
_QUOTES = {
    "raw_string": (1, None),
    "ansi_c_string": (2, BACKSLASH),
    "string": (1, re.compile(r'\\["\\$`]')),
}
_UNQUOTED_ESCAPE = re.compile(r"\\\W")
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\$\((?!\()((?:[^()]|\([^()]*+\))*+)\)|`([^`]*+)`)")
_LISTING = re.compile(r"(?:\$\(|`)(?:ls|echo|realpath) (?:-\w++ )*+([^\s()`]++)[)`]")
#: These only join or wrap commands: the first one inside runs whenever they do.
_JOINS = ("list", "pipeline", "redirected_statement", "negated_command")
_OPENERS = ("(", "{", "!", "$(", "<(", "`")


class Word(NamedTuple):
    #: Without quotes and escapes.
    value: Source
    #: Positions in the document, with the quotes.
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.value.text

    @property
    def path(self) -> str:
        """As much of a path as is known: the `a/b.py` of `$(pwd)/a/b.py` or `$(ls a/b.py)`."""
        if "$(" not in self.text and "`" not in self.text:
            return self.text
        listing = _LISTING.fullmatch(self.text)
        return listing[1] if listing else re.split(r"[)`]", self.text)[-1].lstrip("/")


@dataclass
class Command:
    #: What leads to it: `;` for any plain sequence, or `&&`, `||`, `|`, `then`, ...
    after: str = ""
    #: No branch, loop, function or subshell is around it.
    is_sure: bool = False
    #: Which `$(...)` it is part of, by position; -1 for none.
    substitution: int = -1
    words: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    #: Here-documents and here-strings.
    inputs: list[Source] = field(default_factory=list)


def find_commands(document: Document, source: Source) -> list[Command]:
    """The commands in order. Comments and assignments to variables go straight to the document."""
    code, bodies = rewrite(source.text)
    tree = Tree(document, source, SHELL, code)
    for comment in tree.nodes["comment"]:
        document.add_ngrams(COMMENT, source.cut(comment.start_byte + 1, comment.end_byte))
    for assignment in tree.nodes["assignment"]:
        if assignment.parent and assignment.parent.type != "declaration_command":
            tree.add(f"shell:{tree.text(assignment.child(0))}=", assignment)
    commands = dict(_commands(tree))
    for redirect in tree.nodes["redirect"]:
        command = commands.setdefault(_owner(redirect), Command())
        sign = next((child.type for child in redirect.children if not child.is_named), "")
        targets = [_word(tree, n) for n in parts(redirect) if n.type != "file_descriptor"]
        command.words += targets[1:] if command.words else []
        if redirect.start_byte in bodies:
            span, is_expanded = bodies[redirect.start_byte]
            command.inputs.append(body := source.cut(*span))
            for run in _SUBSTITUTION.finditer(body.text) if is_expanded else ():
                document.inner_code.append((body.cut(*run.span(run.lastindex or 0)), "shell"))
        elif sign == "<<<":
            command.inputs += [target.value for target in targets[:1]]
        elif not sign.endswith(("&", "-")) and not tree.text(redirect).startswith("<<"):
            (command.reads if sign == "<" else command.writes).extend(targets[:1])
    return list(commands.values())


def _commands(tree: Tree) -> Iterator[tuple[Node, Command]]:
    """Walk down from the roots, handing each node the way in which it is reached."""
    wanted = set(tree.nodes["command"])
    stack = [(root, ";", root.type == "program", -1) for root in reversed(tree.roots)]
    while stack:
        node, after, is_sure, substitution = stack.pop()
        if node in wanted:
            words = [_word(tree, word) for word in _words(node) if tree.text(word)]
            yield node, Command(after, is_sure, substitution, words)
        if node.type.endswith("_substitution"):
            after, substitution = ";", node.start_byte
        is_sure = is_sure and node.type in (*_JOINS, "program", "compound_statement")
        inner = []
        for child in node.children:
            if not child.is_named and child.type not in _OPENERS:
                after = ";" if tree.text(child) == "&" else tree.text(child)
                is_sure = is_sure and node.type != "list"
            elif child.is_named and child.type != "comment":
                inner.append((child, after, is_sure, substitution))
                after = ";"
        stack += reversed(inner)


def _words(node: Node) -> list[Node]:
    if node.type == "command":
        return node.children_by_field_name("name") + node.children_by_field_name("argument")
    # `export A=1`, or `[ ! -f a.py ]`.
    found, stack = node.children[:1], parts(node)[::-1]
    while stack:
        node = stack.pop()
        if node.type.endswith("_expression"):
            stack += parts(node)[::-1]
        else:
            found.append(node)
    return found


def _owner(redirect: Node) -> Node:
    """The command that a redirection belongs to. The grammar hangs it on a whole list."""
    node = redirect.parent or redirect
    while node.type in _JOINS:
        node = node.child_by_field_name("body") or parts(node)[-1]
    return node


def _word(tree: Tree, node: Node) -> Word:
    written = tree.cut(node)
    if not any(mark in written.text for mark in "'\"\\"):
        return Word(written, written.at, written.end)
    node = node.children[0] if node.type == "command_name" else node
    pieces = []
    for part in node.children if node.type in ("concatenation", "variable_assignment") else [node]:
        opening, escapes = _QUOTES.get(part.type, (0, _UNQUOTED_ESCAPE))
        inner = tree.source.cut(part.start_byte + opening, part.end_byte - bool(opening))
        pieces.append((inner, escapes))
    return Word(decode(tree.document, pieces), written.at, written.end)


def join_words(document: Document, words: list[Source]) -> Source:
    """A command's words as one line of shell text, each in quotes."""
    parts, anchors, size = [], [], 0
    for word in words:
        for part in re.finditer(r"[^']++|'", word.text):
            quote = '"' if part[0] == "'" else "'"
            anchors += [(size, word.at + part.start()), (size + 1, word.at + part.start())]
            parts.append(quote + part[0] + quote)
            size += len(part[0]) + 2
        anchors.append((size, word.end))
        parts.append(" ")
        size += 1
    return document.add_decoded("".join(parts), anchors)
