"""Tool calls that are written into the text, as JSON or as tags. They may be cut off."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.escapes import unescape
from rolloutdiff.features.tools import ToolCall

_OPENING = re.compile(
    r"<(?:(tool_call|function_call)>\s*+(?=[{\[]|<function=)|(?=function=[\w.-]+>))"
)
#: Some templates have no tags: the turn is the call.
_BARE = re.compile(
    r"""\s*+(?:<\|python_tag\|>|\[TOOL_CALLS\] ?)?"""
    r"""(?=\[?\{"name": ?"[\w.-]++", ?"(?:arguments|parameters)": ?\{)"""
)
_CLOSING = re.compile(r"\s*+</(?:tool_call|function_call)>")
_JSON_TOKEN = re.compile(
    r""""((?:[^"\\]++|\\.?)*+)"?|'((?:[^'\\]++|\\.?)*+)'?|[{}\[\]:,<]|[^\s"'{}\[\]:,<]++""",
    re.DOTALL,
)
_FUNCTION = re.compile(r"function=([\w.-]++)>")
_PARAMETER = re.compile(r"\s*+<parameter=([\w.-]++)>\n?")
_PARAMETER_END = re.compile(r"\n?(?:</parameter>|(?=</function>|<parameter=))|\Z")
_FUNCTION_END = re.compile(r"\s*+</function>")
_NAME_KEYS = ("name", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def find_calls(document: Document, source: Source) -> Iterator[tuple[int, int, ToolCall]]:
    """Each call, after its bounds in `source`."""
    text, position = source.text, 0
    if bare := _BARE.match(text):
        call, position = _json_call(document, source, bare.end())
        yield 0, position, call
    has_tags = "<" in text
    while has_tags and (opening := _OPENING.search(text, position)):
        position = opening.end()
        if text[opening.start() - 1 : opening.start()] == "`":
            continue
        if function := _FUNCTION.match(text, position + text.startswith("<", position)):
            call, position = _tagged_call(document, source, function)
        else:
            call, position = _json_call(document, source, position)
        if closing := _CLOSING.match(text, position):
            position = closing.end()
        yield opening.start(), position, call


def _tagged_call(document: Document, source: Source, name: re.Match[str]) -> tuple[ToolCall, int]:
    call = ToolCall(name[1], source.at + name.start(1), source.at + name.end(1))
    position = name.end()
    if source.text.startswith("{", position):
        call.arguments, position = _members(document, source, position)
    while parameter := _PARAMETER.match(source.text, position):
        end = _PARAMETER_END.search(source.text, parameter.end())
        assert end is not None  # the end of the text matches
        call.arguments.append((parameter[1], source.cut(parameter.end(), end.start())))
        position = end.end()
    closing = _FUNCTION_END.match(source.text, position)
    return call, closing.end() if closing else position


def _json_call(document: Document, source: Source, position: int) -> tuple[ToolCall, int]:
    members, end = _members(document, source, position)
    call = ToolCall("", source.at + position, source.at + end)
    if len(members) == 1 and not members[0][0]:  # a list of one call
        members = _members(document, members[0][1], 0)[0]
    for key, value in members:
        if key == "function" and value.text.startswith("{"):
            members = _members(document, value, 0)[0]
    for key, value in members:
        if key in _NAME_KEYS and not call.name:
            call.name, call.start, call.end = value.text, value.at, value.end
        elif key not in _ARGUMENT_KEYS:
            call.arguments += [] if key in ("id", "type") else [(key, value)]
        elif value.text.startswith("{"):
            call.arguments += _members(document, value, 0)[0]
        else:
            call.arguments.append(("", value))
    return call, end


def _members(
    document: Document, source: Source, position: int
) -> tuple[list[tuple[str, Source]], int]:
    """The keys and values of the object at `position`, and its end. Nested ones stay as written."""
    members = []
    key, depth, nested_at = "", 0, position
    expects_key = is_object = source.text.startswith("{", position)
    for token in _JSON_TOKEN.finditer(source.text, position):
        mark = token[0]
        if mark == "<":
            break
        position = token.end()
        if mark in ("{", "["):
            depth += 1
            nested_at = token.start() if depth == 2 else nested_at
        elif mark in ("}", "]"):
            depth -= 1
            if depth == 1:
                members.append((key, source.cut(nested_at, position)))
            elif depth <= 0:
                break
        elif depth == 1 and mark in (":", ","):
            expects_key = mark == "," and is_object
        elif depth == 1:
            value = source.cut(*token.span(token.lastindex or 0))
            if expects_key:
                key = value.text
            else:
                members.append((key, unescape(document, value)))
    if depth > 1:
        members.append((key, source.cut(nested_at, position)))
    return members, position
