"""Tool calls that are written as plain text: after a keyword, in ReAct's way, or in the user's."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rolloutdiff.features.document import Document, Source, Span, ToolCall
from rolloutdiff.features.escapes import unescape
from rolloutdiff.features.json_members import Members, read_members

_KEYWORD = (
    r"(?:(?:TOOL_|FUNCTION_)?CALL|TOOL|ACTION|INVOKE)(?::? |:)"
    r"|\**(?:Action|Act|Call|Tool|(?:Tool|Function)[ _][Cc]all)(?: \d++)?:\**"
)
_CALL = re.compile(
    rf"^[ \t]*+(?:{_KEYWORD})[ \t]*+`?(?P<name>[A-Za-z_][\w.-]*+)"
    r"(?:(?=[(\[]| ?\{)|(?P<input>`?\s++\**(?:Action|Tool) [Ii]nput(?: \d++)?:\**[ \t]*+\n?)"
    r"|(?=[^\n]*+\s++\**Observation(?: \d++)?:)|(?P<last>(?=[^\n]*+\s*+\Z)))"
    rf"|^[ \t]*+(?:{_KEYWORD})\s*+(?:```\w*+\s*+)?(?=\{{\s*+\"(?:action|name|tool)\")",
    re.MULTILINE,
)
#: A pattern that starts with one fixed character is searched far faster than `_CALL`.
_FIRST_KEYWORD = re.compile(rf"[ \t]*+(?:{_KEYWORD})")
_NEXT_KEYWORD = re.compile(rf"\n[ \t]*+(?=[A-Z*])(?:{_KEYWORD})")
_SIGNS = ("CALL", "TOOL", "ACTION", "INVOKE", "Act", "Call:", "call:", "Tool:")
_BRACKET_OR_STRING = re.compile(
    r'''"""(?s:.*?)"""|"(?:[^"\\]++|\\.)*+"|(?<!\w)'(?:[^'\\\n]++|\\.)*+'|[()\[\]{},]''', re.DOTALL
)
_INPUT_END = re.compile(r"\n\**(?:Observation|Thought|Action|Final Answer)(?: \d++)?:|\Z")
_KEY = re.compile(r"\s*+(?:(\w++) ?=(?!=))?\s*+")
_FENCE = re.compile(r"^[ \t]*+```", re.MULTILINE)
_FENCE_END = re.compile(r"\s*+```")
_LINE_END = re.compile(r"[`. \t\r]*+(?=\n|<|\Z)")


class Written(NamedTuple):
    start: int
    end: int
    #: None where the arguments are a JSON object that holds the name too.
    name: Span | None
    arguments: Span
    #: Where the user's pattern says that the result is.
    result: Span | None = None


def find_written(source: Source, pattern: str | None, is_answered: bool) -> list[Written]:
    """The calls in one turn, in order. `pattern` is the user's, and comes first.

    `is_answered`: a tool's result comes next, so a last line needs no brackets to be a call.
    """
    stretch = source.text
    if pattern and (own := list(_by_pattern(stretch, pattern))):
        return [shifted(call, source.at) for call in own]
    has_keyword = _FIRST_KEYWORD.match(stretch) or _NEXT_KEYWORD.search(stretch)
    if not has_keyword or not any(sign in stretch for sign in _SIGNS):
        return []
    found: list[Written] = []
    position = fences = 0
    while head := _CALL.search(stretch, position):
        fences += len(_FENCE.findall(stretch, position, head.start()))
        position = head.end()
        # Inside a block of code, `CALL f(x)` is SQL or Fortran.
        is_placed = fences % 2 == 0 and (is_answered or head["last"] is None)
        if is_placed and (call := _read_call(stretch, head)):
            found.append(call)
            position = call.end
    return [shifted(call, source.at) for call in found]


def shifted(call: Written, by: int) -> Written:
    name = call.name and (call.name[0] + by, call.name[1] + by)
    arguments = (call.arguments[0] + by, call.arguments[1] + by)
    result = call.result and (call.result[0] + by, call.result[1] + by)
    return Written(call.start + by, call.end + by, name, arguments, result)


def _by_pattern(text: str, pattern: str) -> Iterator[Written]:
    from rolloutdiff.features.call_pattern import find_matches  # late: it loads `regex`

    for (start, end), groups in find_matches(pattern, text):
        result = groups.get("result")
        end = min(end, result[0]) if result else end
        name = groups.get("name", (start, start))
        if end > start:
            arguments = groups.get("arguments", (min(name[1], end), end))
            yield Written(start, end, name, arguments, result)


def _read_call(text: str, head: re.Match[str]) -> Written | None:
    at = head.end() + text.startswith(" ", head.end())
    name = head.span("name") if head["name"] else None
    if head["input"]:
        stop = _INPUT_END.search(text, head.end())
        assert stop is not None  # the end of the text matches
        given = text[head.end() : stop.start()].rstrip()
        length = _split_brackets(given, 0)[-1] + 1 if given.startswith("{") else len(given)
        end = head.end() + min(length, len(given))
        return Written(head.start(), end, name, (head.end(), end))
    if name and not text.startswith(("(", "[", "{"), at):
        end = text.find("\n", head.end())
        end = len(text) if end < 0 else end
        return Written(head.start(), end, name, (at, end))
    end = min(_split_brackets(text, at)[-1] + 1, len(text))
    closing = (_FENCE_END if "```" in head[0] else _LINE_END).match(text, end)
    if closing is None and not text[end : end + 4].lstrip().startswith(("->", "=>", "→")):
        return None
    return Written(head.start(), closing.end() if closing else end, name, (at, end))


def _split_brackets(text: str, at: int) -> list[int]:
    """The positions of the bracket at `at`, of the commas directly in it, and of its partner."""
    depth, marks = 0, [at]
    for mark in _BRACKET_OR_STRING.finditer(text, at):
        depth += (mark[0] in ("(", "[", "{")) - (mark[0] in (")", "]", "}"))
        if depth == 0:
            return [*marks, mark.start()]
        if depth == 1 and mark[0] == ",":
            marks.append(mark.start())
    return [*marks, len(text)]


def read_arguments(document: Document, written: Source) -> Members:
    """From a JSON object, from `(key="value", ...)`, or as one plain text."""
    written = written.cut(len(written.text) - len(written.text.lstrip()), len(written.text))
    text = written.text
    if text.startswith("{"):
        return read_members(document, written)[0]
    if text.startswith("["):
        return [("", written.cut(1, len(text) - text.endswith("]")))]
    if not text.startswith("("):
        if not re.match(r"\w+=", text):
            return [("", written)] if text else []
        written = Source(f"({text})", written.at - 1)
    marks = _split_brackets(written.text, 0)
    members = []
    for after, until in itertools.pairwise(marks):
        key = _KEY.match(written.text, after + 1, until)
        assert key is not None  # every part of it is optional
        value = written.cut(key.end(), key.end() + len(written.text[key.end() : until].rstrip()))
        if value.text.startswith("{") and not key[1]:
            members += read_members(document, value)[0]
        elif value.text:
            members.append((key[1] or "", _unquoted(document, value)))
    return members


def _unquoted(document: Document, value: Source) -> Source:
    for quote in ('"""', '"', "'"):
        if value.text.startswith(quote):
            is_closed = len(value.text) >= 2 * len(quote) and value.text.endswith(quote)
            end = len(value.text) - len(quote) * is_closed
            return unescape(document, value.cut(len(quote), end))
    return value


def read_written(document: Document, source: Source, written: Written) -> ToolCall:
    """`written` counts from the start of `source`, and has a name."""
    name = source.cut(*(written.name or (written.start, written.start)))
    arguments = read_arguments(document, source.cut(*written.arguments))
    return ToolCall(name.text.strip() or "tool", name.at, name.end, arguments)
