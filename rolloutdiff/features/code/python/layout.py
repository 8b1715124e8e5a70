"""Python without its layout: no comments, blank strings, and each statement on one line.

Every position is kept. A form feed ends a statement that was left unfinished.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from rolloutdiff.features.document import Span

#: White space within a line.
GAP = r"[ \t\r]*+"
_PLAIN, _OPEN, _CLOSE = r"[^()\[\]{}\n\f]", r"[(\[{]", r"[)\]}]"
_INNER = rf"{_OPEN}(?:{_PLAIN}++|{_OPEN}{_PLAIN}*+{_CLOSE})*+{_CLOSE}"
#: Brackets that close on their own line, up to three deep.
BRACKETS = rf"{_OPEN}(?:{_PLAIN}++|{_INNER})*+{_CLOSE}"

#: A comment, a quote, or what a notebook or the interpreter's prompt adds at the start of a line.
_OPENING = re.compile(
    r"""\#.*|"(?:"")?|'(?:'')?|\\\r?\n|!(?<!.!)[a-z./%].*|%(?<!.%)[a-z./%].*|>(?<!.>)>>"""
)
#: A field of an f-string may hold others, as the width in `{name:<{width}}`.
_FIELD = re.compile(r"\{\{|\{(?:[^{}\n]++|\{[^{}\n]++\})++\}")
_FORMATTED = re.compile(r"(?<!\w)(?:fr?|rf)\Z", re.IGNORECASE)
#: Quote, and whether it opens an f-string -> the string's content.
_CONTENT = {
    (quote, is_formatted): re.compile(
        rf"(?:[^\\{mark}{{{stop}]++|\\\r?[^{{]|{_FIELD.pattern if is_formatted else '(?!)'}"
        rf"|(?!{quote})[\\{mark}{{])*+"
    )
    for mark in "\"'"
    for quote, stop in ((mark, r"\n"), (mark * 3, ""))
    for is_formatted in (False, True)
}
#: What is left outside ASCII is then part of a name.
_FOREIGN = re.compile(r"[^\w\0-\x7f]")
_UNTIL_OPEN = re.compile(rf"(?:[^(\[{{]++|{BRACKETS})*+")
_WHILE_OPEN = re.compile(r"[()\[\]{}\n\f]")
#: These cannot continue an expression, so they end one whose brackets were never closed.
_STATEMENT = re.compile(r"[ \t]*+(?:def|class|return|import|try|except|while|with|assert|raise)\b")


@dataclass(slots=True)
class Layout:
    #: A string that was cut off is closed, past the end of the code.
    text: str = ""
    #: The contents of each, without its marks.
    comments: list[Span] = field(default_factory=list)
    strings: list[Span] = field(default_factory=list)
    #: The commands of lines such as `!rm tests/a.py`.
    shell_escapes: list[Span] = field(default_factory=list)


def flatten(code: str) -> Layout:
    layout = _blank(code)
    layout.text = _join_lines(layout.text if code.isascii() else _FOREIGN.sub(" ", layout.text))
    return layout


def _blank(code: str) -> Layout:
    parts: list[str] = []
    layout, done = Layout(), 0
    while opening := _OPENING.search(code, done):
        mark, (start, end) = opening[0], opening.span()
        if mark[0] not in "\"'":
            parts += (code[done:start], " " * len(mark))
            if mark[0] in "#!":
                (layout.comments if mark[0] == "#" else layout.shell_escapes).append(
                    (start + 1, end)
                )
            done = end
            continue
        is_formatted = code[start - 1] in "fFrR" and bool(_FORMATTED.search(code, start - 2, start))
        content = _CONTENT[mark, is_formatted].match(code, end)
        assert content is not None  # it may be empty
        layout.strings.append(content.span())
        inner = _fields(content[0]) if is_formatted else " " * len(content[0])
        parts.append(code[done:end])
        done = content.end()
        if code.startswith(mark, done) or done + 1 >= len(code):
            parts += (inner, mark)
            done += len(mark)
        else:  # the line ends first
            parts.append(f"{inner[:-1]}{mark}\f" if inner else "\f")
            done += 1
    layout.text = "".join(parts) + code[done:]
    return layout


def _fields(content: str) -> str:
    """An f-string's content, blank but for the code in its fields."""
    kept = ""
    for found in _FIELD.finditer(content):
        if code := found[0][1:-1]:
            kept += " " * (found.start() - len(kept)) + f"{{{_blank(code).text[: len(code)]}}}"
    return kept.ljust(len(content))


def _join_lines(code: str) -> str:
    parts: list[str] = []
    done = position = depth = 0
    while True:
        if not depth and (closed := _UNTIL_OPEN.match(code, position)):
            position = closed.end()
        mark = _WHILE_OPEN.search(code, position)
        if mark is None:
            return "".join(parts) + code[done:]
        position = mark.end()
        if mark[0] not in "\n\f":
            depth += 1 if mark[0] in "([{" else -1
            continue
        is_over = mark[0] == "\f" or _STATEMENT.match(code, position)
        parts += (code[done : mark.start()], "\f" if is_over else " ")
        done, depth = position, 0 if is_over else depth
