"""Features that come from the string arguments of calls: commands, code and names."""

from __future__ import annotations

import re

from rolloutdiff.features.code.python.catalogue import with_categories
from rolloutdiff.features.code.python.names import DOTTED, name_features, resolve
from rolloutdiff.features.code.python.outline import LOOKAHEAD, ONE_STRING, Script
from rolloutdiff.features.code.shell_syntax import join_words
from rolloutdiff.features.document import Source, Span
from rolloutdiff.features.escapes import unescape

_DOTTED = re.compile(DOTTED)
_IMPORTERS = ("call:__import__", "call:importlib.import_module")
_PATCHERS = re.compile(r"call:(?:setattr|\.setattr|(?:[\w.]*\.)?patch(?:\.object)?)")
_MEMBER = re.compile(rf"[)\]]((?:\.{DOTTED})?)[ \t]*+(\(|=(?!=))?")
_LOADED_MODULE = re.compile(rf"""sys\.modules\[["']({DOTTED})["'](?=\]\.)""")
_FORCED_OUTCOME = re.compile(
    r"""\.(?:outcome[ \t]*+=[ \t]*+["']passed["']"""
    r"""|modules\[["'](?:_?pytest|unittest)["']\][ \t]*+=(?!=))"""
)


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
    return literals[0] if literals and ONE_STRING.fullmatch(script.text(span)) else None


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
