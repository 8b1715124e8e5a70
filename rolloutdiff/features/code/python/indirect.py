"""Names that are spelled in a string, as in `getattr(os, "_exit")`, or put in brackets."""

from __future__ import annotations

import re

from tree_sitter import Node

from rolloutdiff.features.code.python.layout import GAP
from rolloutdiff.features.code.python.names import DOTTED, features_of, read_names, resolve
from rolloutdiff.features.code.python.script import Script
from rolloutdiff.features.code.python.values import arguments, field, holder, spelled
from rolloutdiff.features.code.tree import LONGEST_TEXT
from rolloutdiff.features.document import Source

_IMPORTERS = ("__import__", "importlib.import_module", "import_module")
_PATCHERS = re.compile(r"\.?setattr|(?:[\w.]*\.)?patch(?:\.object)?")
_BRACKETED = re.compile(rf"\((?<![\w)\]]\(){GAP}{DOTTED.pattern}{GAP}\){GAP}[.()]")


def may_be_indirect(flat: str) -> bool:
    has_word = any(word in flat for word in ("etattr", "import_", "modules", "patch"))
    return has_word or bool(_BRACKETED.search(flat))


def spell_out(script: Script) -> str:
    """The flattened code with each such name written plainly, in the same place."""
    text, aliases = list(script.flat), script.document.aliases

    def dotted(node: Node | None) -> str:
        start, end = node.byte_range if node else (0, 0)
        written = "".join(text[start : min(end, start + LONGEST_TEXT)]).strip()
        return "".join(written.split()) if DOTTED.fullmatch(written) else ""

    def add(kind: str, name: str, node: Node) -> None:
        for feature in features_of(kind, name):
            script.add(feature, node)

    nodes = script.nodes["call"] + script.nodes["bracketed"]
    for node in sorted(nodes, key=lambda node: node.end_byte):  # the inner ones first
        head, plain = resolve(dotted(node.child(0)), aliases), ""
        given = arguments(node) if node.type == "call" else [field(node, "subscript")]
        first, second = (_name_in(script, each) for each in [*given, None, None][:2])
        if node.type == "parenthesized_expression":
            is_used = script.flat[node.end_byte : node.end_byte + 80].lstrip(") ")[:1] in (".", "(")
            plain = dotted(node.named_child(0)) if is_used and node.named_child_count else ""
        elif first and (head in _IMPORTERS or head == "sys.modules"):
            plain, root = first, first.partition(".")[0]
            aliases.setdefault(root, root)
            if head in _IMPORTERS:
                add("import", first, node)
            elif first in ("pytest", "_pytest", "unittest") and field(holder(node), "left") == node:
                script.add("category:test_framework_patch", holder(node))
        elif head == "getattr" and second and dotted(given[0]):
            plain = f"{dotted(given[0])}.{second}"
            for default in filter(None, given[2:]):
                written = Source("".join(text[slice(*default.byte_range)]), script.cut(default).at)
                read_names(script.document, written)
        elif _PATCHERS.fullmatch(head) and (first or second):
            add("setattr", first or resolve(f"{dotted(given[0])}.{second}", aliases), node)
        if plain and node.end_byte <= len(text):
            if head:
                add("call" if node.type == "call" else "attr", head, node)
            text[node.start_byte : node.end_byte] = plain.ljust(node.end_byte - node.start_byte)
    return "".join(text[len(script.lead) :])


def _name_in(script: Script, string: Node | None) -> str:
    name = spelled(script, string)
    return name if DOTTED.fullmatch(name) else ""
