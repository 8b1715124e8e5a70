"""The statements of masked Python code and how they nest, from its brackets and indentation."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from rolloutdiff.features.code.python.names import find_sites
from rolloutdiff.features.document import STRING, Document, Source, Span

_HEADER = re.compile(
    r"(?:async[ \t]++)?(def|class|if|elif|else|for|while|try|except|finally|with)\b[ \t]*+(\w*+)"
)
#: Brackets without any inside are passed over in one step.
_MARK = re.compile(r"[^()\[\]{}\n;:\\]*+(?:\([^()\[\]{}\n]*+\)|\\\r?\n?|:=|([()\[\]{}\n;:])|\Z)")
_BRACKET = re.compile(r"[()\[\]{},]")
#: These cannot continue an expression, so they end one whose brackets were never closed.
_NEW_STATEMENT = re.compile(
    r"[ \t]*+(?:def|class|return|import|try|except|while|with|assert|raise|elif)\b"
)
_DEFINITION = re.compile(r"^(?:def|class) [^\n]*+(?:\n++[ \t\r)][^\n]*+)*+", re.MULTILINE)
_MOST_NOTABLE = 20
#: Rules look at no more than this much of a statement, or of a call's arguments.
LOOKAHEAD = 400
#: Masked code that is nothing but a string, or several that follow one another.
ONE_STRING = re.compile(r"""[rbfRBF]{0,2}["'][\s"'~\w.]*+""")


@dataclass(eq=False)
class Statement:
    """A simple statement, or the header of a compound one without its colon."""

    text: str
    start: int
    end: int
    #: `def`, `if`, ... for a header; otherwise empty.
    keyword: str = ""
    #: The word after the keyword.
    name: str = ""
    parent: Statement | None = field(default=None, repr=False)
    body: list[Statement] = field(default_factory=list, repr=False)

    def walk(self, limit: int = 50) -> Iterator[Statement]:
        """The first `limit` statements inside it, at any depth."""
        stack = self.body[limit::-1]
        for _ in range(limit):
            if not stack:
                return
            statement = stack.pop()
            yield statement
            stack += statement.body[limit::-1]

    @property
    def actions(self) -> list[Statement]:
        """The body without its docstring."""
        has_docstring = self.body and not self.body[0].text.lstrip("rRuU").strip("\"' ")
        return self.body[1:] if has_docstring else self.body


@dataclass
class Script:
    """One piece of code, with the views of it that rules need. Each is made when first used."""

    document: Document
    source: Source
    masked: str
    regions: list[int]
    #: The sites that rules are waiting to look at.
    notable: list[str] = field(default_factory=list)

    def add(self, feature: str, start: int, end: int) -> None:
        self.document.add(feature, self.source.at + start, self.source.at + end)

    def mark(self, category: str, first: Statement, last: Statement | None = None) -> None:
        self.add(f"category:{category}", first.start, (last or first).end)

    @cached_property
    def focus(self) -> str:
        """The masked code, with blanks for the functions and classes that hold nothing notable."""

        def keep_or_blank(definition: re.Match[str]) -> str:
            text = definition[0]
            return text if any(site in text for site in self.notable) else " " * len(text)

        if len(self.notable) > _MOST_NOTABLE:
            return self.masked
        return _DEFINITION.sub(keep_or_blank, self.masked)

    @cached_property
    def statements(self) -> list[Statement]:
        return _nest(self.focus)

    @cached_property
    def sites(self) -> list[tuple[int, int, tuple[str, ...]]]:
        return list(find_sites(self.focus, self.document.aliases))

    def statement_at(self, position: int) -> Statement:
        index = bisect_right(self.statements, position, key=lambda statement: statement.start)
        return self.statements[max(0, index - 1)]

    @cached_property
    def strings(self) -> list[Span]:
        """The insides of the string literals."""
        at, flat = self.source.at, self.regions
        triples = zip(flat[::3], flat[1::3], flat[2::3], strict=True)
        return [(start - at, end - at) for kind, start, end in triples if kind == STRING]

    def strings_in(self, start: int, end: int) -> list[Source]:
        """The first few literals that begin in a stretch of the code."""
        first = bisect_right(self.strings, (start, -1))
        return [self.source.cut(*span) for span in self.strings[first : first + 8] if span[0] < end]

    def arguments(self, start: int) -> list[Span]:
        """The arguments of the call whose bracket is just before `start`; it may be unclosed."""
        marks = self._separators.get(start - 1, [])
        return [(left + 1, right) for left, right in pairwise(marks[:9])]

    def text(self, span: Span) -> str:
        return self.masked[span[0] : min(span[1], span[0] + LOOKAHEAD)].strip()

    @cached_property
    def _separators(self) -> dict[int, list[int]]:
        """Opening bracket -> its own position, then those of its commas and of its end."""
        separators: dict[int, list[int]] = {}
        stack: list[list[int]] = []
        for mark in _BRACKET.finditer(self.focus):
            if mark[0] in "([{":
                stack.append([mark.start()])
                separators[mark.start()] = stack[-1]
            elif stack:
                (stack[-1] if mark[0] == "," else stack.pop()).append(mark.start())
        for unclosed in stack:
            unclosed.append(len(self.masked))
        return separators


def _split(masked: str) -> Iterator[tuple[int, int, bool]]:
    """The bounds of each statement or header, and whether it begins a line."""
    start = depth = 0
    begins_line = True
    is_header: bool | None = None
    for found in _MARK.finditer(masked):
        mark = found[1]
        if not mark:
            continue
        if mark in "([{":
            depth += 1
        elif mark in ")]}":
            depth = max(0, depth - 1)
        elif not depth or (mark == "\n" and _NEW_STATEMENT.match(masked, found.end())):
            if mark == ":":
                if is_header is None:
                    is_header = bool(_HEADER.match(masked[start : found.start(1)].lstrip()))
                if not is_header:
                    continue
            yield start, found.start(1), begins_line
            start, depth, begins_line, is_header = found.end(), 0, mark == "\n", None
    yield start, len(masked), begins_line


def _nest(masked: str) -> list[Statement]:
    statements = []
    headers: list[tuple[int, Statement]] = []
    for start, end, begins_line in _split(masked):
        text = masked[start:end].lstrip()
        if not text:
            continue
        indent = end - start - len(text)
        start += indent
        text = text.rstrip()
        statement = Statement(text[:LOOKAHEAD], start, start + len(text))
        while begins_line and headers and headers[-1][0] >= indent:
            headers.pop()
        if headers:
            statement.parent = headers[-1][1]
            statement.parent.body.append(statement)
        if header := _HEADER.match(text):
            statement.keyword, statement.name = header.groups()
            headers.append((indent if begins_line else len(masked), statement))
        statements.append(statement)
    return statements or [Statement("", 0, 0)]
