"""Features of tool calls: the tool, its arguments, and the code and paths among them."""

from __future__ import annotations

import re

from rolloutdiff.features.blocks import Opening, find_blocks
from rolloutdiff.features.code import read_code
from rolloutdiff.features.code.shell.commands import join_words
from rolloutdiff.features.document import ARGUMENT, Document, Source, ToolCall
from rolloutdiff.features.escapes import unescape
from rolloutdiff.features.json_members import Members, read_members
from rolloutdiff.features.languages import guess_language, language_of_file, language_of_label
from rolloutdiff.features.paths import add_path, looks_like_path

_COMMAND_KEYS = frozenset({"command", "commands", "cmd", "shell_command", "bash", "keystrokes"})
_CODE_KEYS = frozenset({"code", "script", "source_code", "program", "python", "python_code"})
_CONTENT_KEYS = frozenset(
    {"content", "contents", "file_text", "file_content", "text", "new_text", "new_content", "new"}
    | {"new_str", "new_string", "insert_text", "replacement", "replace", "source", "code", "data"}
)
_ANSWER_KEYS = frozenset({"answer", "final_answer", "solution", "submission"})
#: These may hold a list of objects, each with a path or some content of its own.
_BATCH_KEYS = frozenset({"edits", "files", "changes", "replacements", "operations"})
_OBJECTS = re.compile(r"\[\s*+\{")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PATH_KEY = re.compile(r"(?:\w*_)?(?:file_?)?(?:path|file|file_?name|dir|directory|folder)s?|cwd")
_SHELL_TOOL = re.compile(r"bash|shell|terminal|command|cmd|(?:^|_)sh$")
_PYTHON_TOOL = re.compile(r"python|jupyter|interpreter|(?:run|exec\w*)_code|code_exec")
_WRITING = re.compile(r"write|edit|creat|replace|insert|append|delet|remove|patch|save|move|rename")
_EDITOR_ACTIONS = frozenset({"view", "read", "create", "str_replace", "insert", "undo_edit"})
_JSON_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)
_FENCED = re.compile(r"\s*+```[\w+-]*+\n")


def read_tool_call(document: Document, call: ToolCall) -> None:
    document.calls.append(call)
    if call.name:
        document.add(f"tool:{call.name}", call.start, call.end)
        if document.last_tool:
            document.add(f"toolpair:{document.last_tool}>{call.name}", call.start, call.end)
        document.last_tool = call.name
    for key, value in call.arguments:
        if key:
            span = (value.at, value.end) if value.text else (call.start, call.end)
            document.add(f"arg:{call.name}.{key}", *span)
    _read_arguments(document, call.name[:100].lower(), call.arguments)


def _read_arguments(
    document: Document, tool: str, written: Members, outer_paths: list[str] | None = None
) -> None:
    """`outer_paths` are the call's own, when these are the members of one of its arguments."""
    arguments = [(_CAMEL_HUMP.sub("_", key).lower(), value) for key, value in written]
    values = {key: value.text for key, value in arguments}
    paths = [text for key, text in values.items() if _is_path(key, text)] or outer_paths or []
    action = values.get("command", "") if paths and not _SHELL_TOOL.search(tool) else ""
    action = action if action in _EDITOR_ACTIONS or _WRITING.fullmatch(action) else ""
    writes = bool(_WRITING.search(action or tool))
    for key, value in arguments:
        if _is_path(key, value.text):
            add_path(document, value.text, value.at, value.end, writes)
        elif key == "command" and action:
            document.add_ngrams(ARGUMENT, value)
        elif key in _CONTENT_KEYS and paths and (writes or key != "code"):
            read_code(document, value, language_of_file(paths[0], value.text))
        elif key in _BATCH_KEYS and outer_paths is None and _OBJECTS.match(value.text):
            for _, item in read_members(document, value)[0]:
                _read_arguments(document, tool, read_members(document, item)[0], paths)
        elif language := _language(tool, key, value.text, values.get("language", "")):
            for code in _code_in(document, value, language):
                read_code(document, code, language)
        else:
            _read_text(document, value, is_answer=key in _ANSWER_KEYS)


def _read_text(document: Document, value: Source, is_answer: bool) -> None:
    """An answer that is handed in through a tool may hold code, as any other answer may."""
    done = 0
    for block in find_blocks(value.text, Opening()) if is_answer else ():
        document.add_ngrams(ARGUMENT, value.cut(done, block.start))
        read_code(document, value.cut(block.code_start, block.code_end), block.language)
        done = block.end
    document.add_ngrams(ARGUMENT, value.cut(done, len(value.text)))


def _is_path(key: str, text: str) -> bool:
    if len(key) > 40 or not text or text[0] in "[{" or "\n" in text:
        return False
    return bool(_PATH_KEY.fullmatch(key)) or (
        key in ("source", "destination", "src", "dst", "target") and looks_like_path(text)
    )


def _language(tool: str, key: str, text: str, declared: str) -> str | None:
    """The language of an argument that the tool runs or applies; None for any other argument."""
    is_main = key in ("", "input", "source", "arguments")
    if key in ("patch", "diff") or (is_main and "patch" in tool):
        return "diff"
    if not (is_main or key in _COMMAND_KEYS or key in _CODE_KEYS):
        return None
    if declared and not is_main:
        return language_of_label(declared)
    if _PYTHON_TOOL.search(tool):
        return guess_language(text, default="python")
    if key in _COMMAND_KEYS or _SHELL_TOOL.search(tool):
        return "shell"
    if key not in _CODE_KEYS:
        return None
    return guess_language(text, default="python" if "(" in text else None)


def _code_in(document: Document, value: Source, language: str) -> list[Source]:
    """The code in a value that may be fenced, or be a JSON list of commands or of their words."""
    if fence := _FENCED.match(value.text):
        end = value.text.rfind("```")
        return [value.cut(fence.end(), end if end >= fence.end() else len(value.text))]
    if language != "shell" or not value.text.startswith('["'):
        return [value]
    words = [unescape(document, value.cut(*m.span(1))) for m in _JSON_STRING.finditer(value.text)]
    if not words or " " in words[0].text:
        return words
    return [join_words(document, words)]
