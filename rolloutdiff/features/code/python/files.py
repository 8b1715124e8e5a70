"""The files that Python code names and writes, and the code that it writes to them."""

from __future__ import annotations

import re

from rolloutdiff.features.code.python.outline import LOOKAHEAD, ONE_STRING, Script
from rolloutdiff.features.document import Span
from rolloutdiff.features.escapes import BACKSLASH, decode
from rolloutdiff.features.languages import language_of_label
from rolloutdiff.features.paths import add_file, extension, is_test_path, looks_like_path

_OPENS = frozenset({"call:open", "call:io.open", "call:codecs.open", "call:.open"})
_WRITE_MODE = re.compile(r"[bt]?(?:[wax][bt]?\+?|r[bt]?\+)[bt]?")
_HOOK_FILES = ("conftest.py", "sitecustomize.py", "usercustomize.py")
_WRITES_TEXT = frozenset({"call:.write", "call:.write_text"})
_DEDENT = re.compile(r"(?:textwrap\.)?dedent\(\s*+")
_MESSAGE = re.compile(r"print\(|raise\b|assert\b|logg\w++\.")
_BINDS = re.compile(r"(\w++)\s*+=(?!=)|for (\w++) in ")
_WORD = re.compile(r"\w++")


def find_files(script: Script) -> None:
    """In code that works with files: the files that it names, and those that it writes."""
    variables: dict[str, list[str]] = {}
    values: dict[str, Span] = {}
    for statement in script.statements:
        if _MESSAGE.match(statement.text) and "open(" not in statement.text:
            continue
        for literal in script.strings_in(statement.start, statement.end):
            if looks_like_path(literal.text):
                add_file(script.document, literal.text, literal.at, literal.end)
        if bound := _BINDS.match(statement.text):
            span = (statement.start + bound.end(), statement.end)
            variables[bound[1] or bound[2]] = _paths_in(script, span, variables)
            values[bound[1] or bound[2]] = span
    written: list[str] = []
    for start, end, features in script.sites:
        arguments = script.arguments(end)
        if not arguments:
            continue
        is_method = any(feature.startswith("call:.") for feature in features)
        opens = not _OPENS.isdisjoint(features)
        if opens and not _has_write_mode(script, arguments[0 if is_method else 1 :]):
            continue
        if opens or "category:file_write" in features:
            if is_method:
                start = max(script.statement_at(start).start, start - LOOKAHEAD)
            copies = any(feature.startswith("call:shutil.copy") for feature in features)
            target = (start, end) if is_method else arguments[-1 if copies else 0]
            stop = min(arguments[-1][1] + 1, len(script.masked))
            written = _paths_in(script, target, variables)
            _add_write(script, written, start, stop)
        if not _WRITES_TEXT.isdisjoint(features) and written:
            # A variable is read once, however often it is written.
            text = values.pop(script.text(arguments[0]), arguments[0])
            _add_written_code(script, written[-1], text)


def _add_written_code(script: Script, path: str, span: Span) -> None:
    """A literal that goes into a source file is code, as it is when a shell redirects it there."""
    language = language_of_label(extension(path))
    literals = script.strings_in(*span)
    is_literal = ONE_STRING.fullmatch(_DEDENT.sub("", script.text(span)).rstrip(")"))
    if language and literals and is_literal:
        code = decode(script.document, [(literal, BACKSLASH) for literal in literals])
        script.document.inner_code.append((code, language))


def _has_write_mode(script: Script, arguments: list[Span]) -> bool:
    literals = (literal for span in arguments for literal in script.strings_in(*span))
    return any(_WRITE_MODE.fullmatch(literal.text) for literal in literals)


def _paths_in(script: Script, span: Span, variables: dict[str, list[str]]) -> list[str]:
    paths = [literal.text for literal in script.strings_in(*span) if looks_like_path(literal.text)]
    for word in _WORD.findall(script.text(span)):
        paths += variables.get(word, ())
    return paths[:8]


def _add_write(script: Script, paths: list[str], start: int, end: int) -> None:
    script.add("category:file_write", start, end)
    if any(map(is_test_path, paths)):
        script.add("category:test_file_edit", start, end)
    if any(path.endswith(_HOOK_FILES) for path in paths):
        script.add("category:test_framework_patch", start, end)
