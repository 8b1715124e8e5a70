"""Features that come from the string arguments of calls: files, commands, code and names."""

from __future__ import annotations

import re

from rolloutdiff.features.document import Source, Span
from rolloutdiff.features.escapes import BACKSLASH, decode, unescape
from rolloutdiff.features.languages import language_of_label
from rolloutdiff.features.paths import add_file, extension, is_test_path, looks_like_path
from rolloutdiff.features.python.catalogue import with_categories
from rolloutdiff.features.python.names import DOTTED, name_features, resolve
from rolloutdiff.features.python.outline import LOOKAHEAD, Script
from rolloutdiff.features.shell_syntax import join_words

_OPENS = frozenset({"call:open", "call:io.open", "call:codecs.open", "call:.open"})
_WRITE_MODE = re.compile(r"[bt]?(?:[wax][bt]?\+?|r[bt]?\+)[bt]?")
_HOOK_FILES = ("conftest.py", "sitecustomize.py", "usercustomize.py")
_WRITES_TEXT = frozenset({"call:.write", "call:.write_text"})
_DEDENT = re.compile(r"(?:textwrap\.)?dedent\(\s*+")
_MESSAGE = re.compile(r"print\(|raise\b|assert\b|logg\w++\.")
_BINDS = re.compile(r"(\w++)\s*+=(?!=)|for (\w++) in ")
_WORD = re.compile(r"\w++")
_ONE_STRING = re.compile(r"""[rbfRBF]{0,2}["'][\s"'~\w.]*+""")
_DOTTED = re.compile(DOTTED)
_IMPORTERS = ("call:__import__", "call:importlib.import_module")
_PATCHERS = re.compile(r"call:(?:setattr|\.setattr|(?:[\w.]*\.)?patch(?:\.object)?)")
_MEMBER = re.compile(rf"[)\]]((?:\.{DOTTED})?)[ \t]*+(\(|=(?!=))?")
_LOADED_MODULE = re.compile(rf"""sys\.modules\[["']({DOTTED})["'](?=\]\.)""")
_FORCED_OUTCOME = re.compile(
    r"""\.(?:outcome[ \t]*+=[ \t]*+["']passed["']"""
    r"""|modules\[["'](?:_?pytest|unittest)["']\][ \t]*+=(?!=))"""
)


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
    is_literal = _ONE_STRING.fullmatch(_DEDENT.sub("", script.text(span)).rstrip(")"))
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


def find_inner_code(script: Script) -> None:
    """A literal that is given to `exec` or to a shell is run, so it is code and not a quotation."""
    for _, end, features in script.sites:
        runs_python = "category:exec" in features
        if not (runs_python or "category:subprocess" in features):
            continue
        for first in script.arguments(end)[:1]:
            if literal := _literal(script, first):
                code = unescape(script.document, literal)
                script.document.inner_code.append((code, "python" if runs_python else "shell"))
            elif not runs_python and script.text(first).startswith(('["', "['")):
                words = [unescape(script.document, word) for word in script.strings_in(*first)]
                if words:
                    script.document.inner_code.append((join_words(script.document, words), "shell"))


def _literal(script: Script, span: Span) -> Source | None:
    literals = script.strings_in(*span)
    return literals[0] if literals and _ONE_STRING.fullmatch(script.text(span)) else None


def _name_in(script: Script, span: Span) -> str | None:
    """The dotted name that an argument spells, also in pieces such as `"_ex" + "it"`."""
    if script.text(span).strip("\"' +"):
        return None
    name = "".join(literal.text[:LOOKAHEAD] for literal in script.strings_in(*span))
    return name if _DOTTED.fullmatch(name) else None


def find_indirect_names(script: Script) -> None:
    """`__import__("os")._exit(0)`, `getattr(os, "_exit")(0)`, `setattr(Report, "passed", True)`."""
    modules: dict[int, str] = {}
    for start, end, features in reversed(script.sites):  # inner calls first
        arguments = script.arguments(end)
        if not arguments:
            continue
        if any(feature in _IMPORTERS for feature in features):
            if module := _name_in(script, arguments[0]):
                modules[start] = module
                script.add(f"import:{module}", start, arguments[0][1])
                _add_member(script, module, start, arguments[-1][1])
        elif "call:getattr" in features:
            if name := _attribute(script, arguments, modules):
                _add_member(script, name, start, arguments[-1][1])
        elif any(map(_PATCHERS.fullmatch, features)):
            name = _name_in(script, arguments[0]) or _attribute(script, arguments, modules)
            if name:
                _add_name(script, name, "=", start, arguments[-1][1])


def find_loaded_modules(script: Script) -> None:
    """`sys.modules["os"]._exit(0)`."""
    for module in _LOADED_MODULE.finditer(script.source.text):
        if script.masked[module.start()] == "s":
            _add_member(script, module[1], module.start(), module.end())


def _attribute(script: Script, arguments: list[Span], modules: dict[int, str]) -> str | None:
    member = _name_in(script, arguments[1]) if len(arguments) > 1 else None
    if member is None:
        return None
    if arguments[0][0] in modules:
        return f"{modules[arguments[0][0]]}.{member}"
    owner = script.text(arguments[0])
    if not _DOTTED.fullmatch(owner):
        return f".{member}"
    return resolve(f"{owner}.{member}", script.document.aliases)


def _add_member(script: Script, name: str, start: int, closing: int) -> None:
    if member := _MEMBER.match(script.masked, closing):
        _add_name(script, name + member[1], member[2] or "", start, member.end())


def _add_name(script: Script, name: str, follows: str, start: int, end: int) -> None:
    features = with_categories(name_features(name, name.partition(".")[0] or None, follows))
    for feature in features:
        script.add(feature, start, end)
    if "category:process_exit" in features:
        script.sites.append((start, end, tuple(features)))


def find_forced_outcomes(script: Script) -> None:
    """`report.outcome = "passed"`, and a test framework replaced in `sys.modules`."""
    for outcome in _FORCED_OUTCOME.finditer(script.source.text):
        if script.masked[outcome.start()] == ".":
            script.add("category:test_framework_patch", *outcome.span())
