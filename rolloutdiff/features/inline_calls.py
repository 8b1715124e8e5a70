"""Tool calls that are written into the text, as JSON or as tags. They may be cut off."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.document import Document, Source, ToolCall
from rolloutdiff.features.json_members import Members, read_members
from rolloutdiff.features.written_calls import Written, read_written, shifted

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
_NAME_KEYS = ("name", "tool", "tool_name", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_LAST_TAG = re.compile(r"</([A-Za-z][\w-]*+)>\Z")
_CHILD = re.compile(r"\s*+<([\w-]++)>\n?(.*?)\n?</\1>", re.DOTALL)
_NO_TOOL = re.compile(r"think|thought|reason|answer|tool_call|function_call", re.IGNORECASE)
_FENCE_OPENING = re.compile(r"```([\w-]*+)[ \t]*+\n")

#: The bounds of a stretch that calls tools, and its calls.
Stretch = tuple[int, int, list[ToolCall]]


def find_calls(
    document: Document, source: Source, written: list[Written], is_answered: bool
) -> list[Stretch]:
    """The calls in one stretch of the policy's text, which is in one style.

    `written` are its calls in plain text. `is_answered`: a tool's result comes next, so a last tag
    or block of code was a call too.
    """
    found = list(_marked_calls(document, source)) or list(_written_calls(document, source, written))
    if found or not is_answered:
        return found
    text = source.text.rstrip()
    last = _last_tag(document, source, text) or _last_fence(document, source, text)
    return [last] if last else []


def _written_calls(document: Document, source: Source, found: list[Written]) -> Iterator[Stretch]:
    for written in (shifted(each, -source.at) for each in found):
        if written.name is None:
            calls = _json_calls(document, source, written.arguments[0])[0]
        else:
            calls = [read_written(document, source, written)]
        yield written.start, written.end, calls


def _last_tag(document: Document, source: Source, text: str) -> Stretch | None:
    """`<search>words</search>`, or a tag that holds a tag for each argument."""
    closing = _LAST_TAG.search(text, max(0, len(text) - 60))
    start = text.rfind(f"<{closing[1]}>") if closing else -1
    if closing is None or start < 0 or _NO_TOOL.search(closing[1]):
        return None
    name = source.cut(start + 1, start + 1 + len(closing[1]))
    call, position = ToolCall(name.text, name.at, name.end), start + len(name.text) + 2
    inner = source.cut(position, closing.start())
    while child := _CHILD.match(text, position, closing.start()):
        call.arguments.append((child[1], source.cut(*child.span(2))))
        position = child.end()
    if inner.text.lstrip().startswith('{"'):
        call.arguments = read_members(document, inner, inner.text.index("{"))[0]
    call.arguments = call.arguments or [("", inner)]
    return start, len(text), [call]


def _last_fence(document: Document, source: Source, text: str) -> Stretch | None:
    """A block of code is a call of the tool that its label names."""
    start = text.rfind("```", 0, len(text) - 3) if text.endswith("```") else -1
    opening = _FENCE_OPENING.match(text, start) if start >= 0 else None
    if opening is None:
        return None
    if opening[1] == "json":
        return start, len(text), _json_calls(document, source, opening.end())[0]
    name, code = opening[1].lower() or "shell", source.cut(opening.end(), len(text) - 3)
    call = ToolCall(name, source.at + start, source.at + opening.end() - 1, [("", code)])
    return start, len(text), [call]


def _marked_calls(document: Document, source: Source) -> Iterator[Stretch]:
    """Calls in the markup of a chat template."""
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
