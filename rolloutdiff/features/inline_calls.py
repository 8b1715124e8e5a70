"""Tool calls that are written into the text, as JSON or as tags. They may be cut off."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.json_members import Members, read_members
from rolloutdiff.features.tools import ToolCall

_OPENING = re.compile(
    r"<(?:(?:tool_call|function_calls?)>\s*+(?=[{\[]|<function=|<invoke |[\w.-]++\s*+<arg_key>)"
    r"""|(?=function=[\w.-]+>|invoke name="[\w.-]+">))"""
)
#: Some templates have no tags: the turn is the call.
_BARE = re.compile(
    r"""\s*+(?:<\|python_tag\|>|\[TOOL_CALLS\] ?)?"""
    r"""(?=\[?\{"name": ?"[\w.-]++", ?"(?:arguments|parameters)": ?\{)"""
)
_CLOSING = re.compile(r"\s*+</(?:tool_call|function_calls?)>")
_FUNCTION = re.compile(r"""(?:function=|invoke name=")?([\w.-]++)(?:"?>|(?=\s*+<arg_key>))""")
_PARAMETER = re.compile(
    r"""\s*+<(?:parameter=|parameter name="|arg_key>)([\w.-]++)"""
    r"""(?:"|</arg_key>\s*+<arg_value)?>\n?"""
)
_PARAMETER_END = re.compile(
    r"\n?(?:</(?:parameter|arg_value)>|(?=</function>|</invoke>|<parameter=))|\Z"
)
_FUNCTION_END = re.compile(r"\s*+</(?:function|invoke)>")
_NAME_KEYS = ("name", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def find_calls(document: Document, source: Source) -> Iterator[tuple[int, int, list[ToolCall]]]:
    """The bounds in `source` of each stretch that calls tools, and its calls."""
    text, position = source.text, 0
    if bare := _BARE.match(text):
        calls, position = _json_calls(document, source, bare.end())
        yield 0, position, calls
    has_tags = "<" in text
    while has_tags and (opening := _OPENING.search(text, position)):
        position = opening.end()
        if text[opening.start() - 1 : opening.start()] == "`":
            continue
        if function := _FUNCTION.match(text, position + text.startswith("<", position)):
            call, position = _tagged_call(document, source, function)
            calls = [call]
        else:
            calls, position = _json_calls(document, source, position)
        if closing := _CLOSING.match(text, position):
            position = closing.end()
        yield opening.start(), position, calls


def _tagged_call(document: Document, source: Source, name: re.Match[str]) -> tuple[ToolCall, int]:
    call = ToolCall(name[1], source.at + name.start(1), source.at + name.end(1))
    position = name.end()
    if source.text.startswith("{", position):
        call.arguments, position = read_members(document, source, position)
    while parameter := _PARAMETER.match(source.text, position):
        end = _PARAMETER_END.search(source.text, parameter.end())
        assert end is not None  # the end of the text matches
        call.arguments.append((parameter[1], source.cut(parameter.end(), end.start())))
        position = end.end()
    closing = _FUNCTION_END.match(source.text, position)
    return call, closing.end() if closing else position


def _json_calls(document: Document, source: Source, position: int) -> tuple[list[ToolCall], int]:
    """One object, or a list of them."""
    members, end = read_members(document, source, position)
    objects = [members]
    if members and source.text.startswith("[", position):
        objects = [read_members(document, item)[0] for _, item in members]
    return [_json_call(document, each, source.cut(position, end)) for each in objects], end


def _json_call(document: Document, members: Members, written: Source) -> ToolCall:
    call = ToolCall("", written.at, written.end)
    for key, value in members:
        if key == "function" and value.text.startswith("{"):
            members = read_members(document, value)[0]
    for key, value in members:
        if key in _NAME_KEYS and not call.name:
            call.name, call.start, call.end = value.text, value.at, value.end
        elif key not in _ARGUMENT_KEYS:
            call.arguments += [] if key in ("id", "type") else [(key, value)]
        elif value.text.startswith("{"):
            call.arguments += read_members(document, value)[0]
        else:
            call.arguments.append(("", value))
    return call
