"""Parse code with tree-sitter, and hand each language's reader the nodes that it asks for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from operator import attrgetter

from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range

from rolloutdiff.features.document import Document, Source

#: Recovery from errors takes quadratic time, so code is parsed in pieces of at most this many
#: characters that are not blank. A form feed ends a piece too.
_PIECE_SIZE = 6000
_PIECE = re.compile(rb"\s*+(?:[^\S\f]*+\S){1,%d}+[^\S\f]*+" % _PIECE_SIZE)
#: Where to end a piece: before the last line that is not indented, or else before the last line.
_BREAKS = (re.compile(rb"(?s:.+)\n(?=[^\s#)\]}])(?!el|except|fi|done)"), re.compile(rb"(?s:.+)\n"))
_UNUSUAL = re.compile(r"([\0\ufeff]|[^\S\0-\x7f])|[^\W\0-\x7f]")
#: No name is longer. The limit keeps the cost of nested nodes linear.
LONGEST_TEXT = 400


@dataclass(frozen=True)
class Grammar:
    module: str
    #: A tree-sitter query. The names of its captures are the keys of `Tree.nodes`.
    patterns: str
    #: Rewrites code that the grammar would misread. It keeps every position, and may add an ending.
    repair: Callable[[str], str] | None = None

    @cached_property
    def language(self) -> Language:
        return Language(import_module(self.module).language())

    @cached_property
    def parser(self) -> Parser:
        return Parser(self.language)

    @cached_property
    def query(self) -> Query:
        return Query(self.language, self.patterns)

    def parse(self, code: str) -> list[Node]:
        """The root of each piece. A node's byte offsets count characters of the whole code."""
        if len(code) <= _PIECE_SIZE:
            root = self.parser.parse(_one_byte_each(code)).root_node
            if not (self.repair and root.has_error):
                return [root]
        data = _one_byte_each(self.repair(code) if self.repair else code)
        parsers = (Parser(self.language, included_ranges=[piece]) for piece in _pieces(data))
        return [parser.parse(data).root_node for parser in parsers]


def _one_byte_each(code: str) -> bytes:
    if not code.isascii() or "\0" in code:
        code = _UNUSUAL.sub(lambda unusual: " " if unusual[1] else "z", code)
    return code.encode("ascii", "replace")


def _pieces(data: bytes) -> Iterator[Range]:
    start = 0
    while piece := _PIECE.match(data, start):
        end = piece.end()
        if data[end : end + 1] not in b"\f":
            breaks = (pattern.match(data, start, end) for pattern in _BREAKS)
            end = next(filter(None, breaks), piece).end()
        yield Range((0, 0), (len(data), 0), start, end)
        start = end


class Tree:
    """One piece of code, parsed. Its nodes may reach past its end, into what a repair added."""

    def __init__(
        self, document: Document, source: Source, grammar: Grammar, code: str, lead: str = ""
    ) -> None:
        """`code` is the source's text, or a rewriting of it that keeps every position.

        `lead` is parsed before it, and gives no features.
        """
        self.document = document
        self.source = Source(lead + source.text, source.at - len(lead)) if lead else source
        #: What `text` reads.
        self.shown = self.source.text
        self._start, self._length = len(lead), len(self.source.text)
        self._grammar, self.roots = grammar, grammar.parse(lead + code)

    @cached_property
    def nodes(self) -> defaultdict[str, list[Node]]:
        """Name of a capture -> its nodes, in order."""
        found: defaultdict[str, list[Node]] = defaultdict(list)
        for root in self.roots:
            for name, nodes in QueryCursor(self._grammar.query).captures(root).items():
                nodes.sort(key=attrgetter("start_byte"))
                found[name] += nodes
        return found

    def text(self, node: Node | None) -> str:
        if node is None:
            return ""
        start, end = node.byte_range
        return self.shown[start : end if end - start < LONGEST_TEXT else start + LONGEST_TEXT]

    def cut(self, node: Node) -> Source:
        return self.source.cut(*node.byte_range)

    def add(self, feature: str, first: Node, last: Node | None = None) -> None:
        document = self.document
        if feature in document.features and document.spans is None:
            return
        start, end, at = first.start_byte, (last or first).end_byte, self.source.at
        end = end if end < self._length else self._length
        if self._start <= start < end and feature[-1] != ":":
            document.add(feature, at + start, at + end)


def parts(node: Node | None) -> list[Node]:
    """The named children, without comments and line continuations."""
    children = node.named_children if node else ()
    return [child for child in children if not child.is_extra or child.is_error]


def walk(node: Node) -> Iterator[Node]:
    """A node and the named nodes inside it, in order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(parts(node))
