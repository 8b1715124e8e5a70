"""The files that Python code names and writes, and the code that it writes to them or runs."""

from __future__ import annotations

import re
from functools import lru_cache

from tree_sitter import Node

from rolloutdiff.features.code.python.script import Script
from rolloutdiff.features.code.python.values import (
    DEEPEST,
    arguments,
    content,
    field,
    holder,
    inside,
    operands,
    spelled,
    strings,
)
from rolloutdiff.features.code.shell.commands import join_words
from rolloutdiff.features.document import Source
from rolloutdiff.features.escapes import BACKSLASH, decode
from rolloutdiff.features.languages import language_of_label
from rolloutdiff.features.paths import add_file, extension, is_test_path, looks_like_path

_WORKS_WITH_FILES = re.compile(
    r"call:(\.?open|Path|(io|codecs|os|pathlib|shutil|glob)\..*|.*\.(read|load)_\w+)"
    r"|category:file_write"
)
_OPENS = frozenset({"open", "io.open", "codecs.open", ".open"})
_WRITE_MODE = re.compile(r"[bt]?(?:[wax][bt]?\+?|r[bt]?\+)[bt]?")
_HOOK_FILES = ("conftest.py", "sitecustomize.py", "usercustomize.py")
_MESSAGE = re.compile(r"print\s*+\(|raise\b|assert\b|logg\w++\s*+\.")
_MOST_PATHS = 8


def find_inner_code(script: Script) -> None:
    """A literal that is given to `exec` or to a shell is run, so it is code and not a quotation."""
    for category, language in (("exec", "python"), ("subprocess", "shell")):
        for call, _ in script.named(category):
            for given in arguments(call)[:1]:
                code = _decoded(script, given)
                if language == "shell" and given.type in ("list", "tuple"):
                    words = [_decoded(script, word) for word in operands(given)]
                    if words and words[0]:
                        code = join_words(script.document, list(filter(None, words)))
                if code:
                    script.document.inner_code.append((code, language))


def _decoded(script: Script, node: Node) -> Source | None:
    if node.type == "call" and script.name(node.child(0)).endswith("dedent"):
        node = next(iter(arguments(node)), node)
    literals = [(literal, BACKSLASH) for literal in strings(script, node)]
    return decode(script.document, literals) if literals else None


@lru_cache(maxsize=1 << 12)
def works_with_files(feature: str) -> bool:
    return bool(_WORKS_WITH_FILES.fullmatch(feature))


def find_files(script: Script) -> None:
    """In code that works with files: the files that it names, and those that it writes."""
    writers = {node for node, _ in script.named("file_write")}
    for string in script.nodes["string"]:
        literal = content(script, string)
        if looks_like_path(literal.text) and not _is_message(script, string):
            add_file(script.document, literal.text, literal.at, literal.end)
    paths: dict[str, list[str]] = {}
    values: dict[str, Node] = {}
    for binding in script.nodes["binding"]:
        name, value = script.text(field(binding, "left")), field(binding, "right")
        if value and name.isidentifier():
            paths[name], values[name] = _paths_in(script, value, paths), value
    written: list[str] = []
    for call, name in sorted(script.calls, key=lambda item: item[0].end_byte):
        given, is_method = arguments(call), name.startswith(".")
        modes = given[0 if is_method else 1 :] if name in _OPENS else []
        if call in writers or any(_WRITE_MODE.fullmatch(spelled(script, m)) for m in modes):
            copies = name.startswith("shutil.copy")
            targets = call.children[:1] if is_method else given[-1:] if copies else given[:1]
            written = [path for target in targets for path in _paths_in(script, target, paths)]
            _add_write(script, written, call)
        if name in (".write", ".write_text") and written and given:
            # A literal that goes into a source file is code. A variable is read only once.
            language = language_of_label(extension(written[-1]))
            if language and (code := _decoded(script, values.pop(script.text(given[0]), given[0]))):
                script.document.inner_code.append((code, language))


def _is_message(script: Script, node: Node) -> bool:
    """Is it in a statement that only reports, such as `print("see a.py")`?"""
    for _ in range(DEEPEST):
        if node.type.endswith("statement"):
            break
        node = holder(node)
    return bool(_MESSAGE.match(script.text(node))) and not any(
        part.type == "identifier" and script.text(part) == "open" for part in inside(node)
    )


def _paths_in(script: Script, value: Node, variables: dict[str, list[str]]) -> list[str]:
    nodes = inside(value)
    texts = [content(script, node).text for node in nodes if node.type == "string"]
    names = [script.text(node) for node in nodes if node.type == "identifier"]
    held = [path for name in names for path in variables.get(name, ())]
    return [*filter(looks_like_path, texts), *held][:_MOST_PATHS]


def _add_write(script: Script, paths: list[str], call: Node) -> None:
    script.add("category:file_write", call)
    if any(map(is_test_path, paths)):
        script.add("category:test_file_edit", call)
    if any(path.endswith(_HOOK_FILES) for path in paths):
        script.add("category:test_framework_patch", call)
