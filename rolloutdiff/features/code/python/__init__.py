"""Features of Python code, which may be cut off or wrong anywhere. The code is never run.

Names come from its tokens. It is parsed only where they show that a rule could find more.
"""

from __future__ import annotations

import re
from functools import lru_cache

from rolloutdiff.features.code.python.exits import find_early_exits
from rolloutdiff.features.code.python.files import find_files, find_inner_code, works_with_files
from rolloutdiff.features.code.python.indirect import may_be_indirect, spell_out
from rolloutdiff.features.code.python.layout import flatten
from rolloutdiff.features.code.python.names import read_bindings, read_imports, read_names
from rolloutdiff.features.code.python.script import TOP_LEVEL, Script
from rolloutdiff.features.code.python.shapes import find_shapes, signs_of_shapes
from rolloutdiff.features.document import COMMENT, STRING, Document, Source
from rolloutdiff.features.languages import language_of_file
from rolloutdiff.features.paths import add_path

_CELL_MAGIC = re.compile(r"\s*+%%(?:bash|sh|writefile(?: -a)? ++(?P<path>\S++))[ \t\r]*+\n")
#: Categories that a name gives -> the rules that then need the whole block.
_RULES = {
    "category:process_exit": find_early_exits,
    "category:exec": find_inner_code,
    "category:subprocess": find_inner_code,
}


def aliases_in(code: str) -> tuple[tuple[str, str], ...]:
    """The names that code binds to modules and their members."""
    document = Document(code)
    _read_aliases(document, Source(code, 0), flatten(code).text)
    return tuple(document.aliases.items())


def read_python(document: Document, source: Source) -> None:
    if magic := _CELL_MAGIC.match(source.text):
        _read_cell(document, source, magic)
        return
    layout, at = flatten(source.text), source.at
    for kind, spans in ((COMMENT, layout.comments), (STRING, layout.strings)):
        for start, end in spans:
            document.regions += (kind, at + start, at + end)
    document.inner_code += [(source.cut(*span), "shell") for span in layout.shell_escapes]
    flat = _read_aliases(document, source, layout.text)
    _apply_rules(document, source, flat, read_names(document, Source(flat[: len(source.text)], at)))


def _read_cell(document: Document, source: Source, magic: re.Match[str]) -> None:
    """Queue the body of a notebook's `%%bash` or `%%writefile` cell."""
    body, path = source.cut(magic.end(), len(source.text)), magic["path"]
    if path:
        add_path(document, path, source.at + magic.start(), source.at + magic.end("path"), True)
    document.inner_code.append((body, language_of_file(path, body.text) if path else "shell"))


def _read_aliases(document: Document, source: Source, flat: str) -> str:
    """Returns the flattened code with its indirect names spelled out."""
    read_imports(document, Source(flat[: len(source.text)], source.at))
    read_bindings(document.aliases, flat)
    if may_be_indirect(flat):
        flat = spell_out(Script(document, source, flat))
        read_bindings(document.aliases, flat)
    return flat


def _apply_rules(document: Document, source: Source, flat: str, names: set[str]) -> None:
    rules = [find_files] if any(map(works_with_files, names)) else []
    rules += dict.fromkeys(rule for name, rule in _RULES.items() if name in names)
    if rules:
        script = Script(document, source, flat)
        for rule in (find_shapes, *rules):
            rule(script)
    elif signs := signs_of_shapes(source.text, flat, names):
        # From the top-level statement of the first sign to that of the last.
        before = TOP_LEVEL.finditer(flat, 0, flat.find("\n", min(signs)) + 1 or len(flat))
        following = TOP_LEVEL.search(flat, max(signs))
        own = slice(max((each.end() for each in before), default=0), following and following.end())
        at, aliases = source.at + own.start, tuple(document.aliases.items())
        for feature, start, end in _shapes_in(source.text[own], flat[own], aliases):
            document.add(feature, at + start, at + end)


@lru_cache(maxsize=256)
def _shapes_in(
    code: str, flat: str, aliases: tuple[tuple[str, str], ...]
) -> list[tuple[str, int, int]]:
    """A policy that has found a shortcut writes the same statement into many different blocks."""
    alone = Document(code, keep_spans=True)
    alone.aliases.update(aliases)
    find_shapes(Script(alone, Source(code, 0), flat))
    return [(feature, *span) for feature, own in (alone.spans or {}).items() for span in own]
