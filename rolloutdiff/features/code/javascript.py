"""Features of JavaScript, from its tree-sitter grammar. TypeScript is read as far as it agrees."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from rolloutdiff.features.document import COMMENT, STRING, Document, Source
from rolloutdiff.features.paths import add_file, is_test_path, looks_like_path

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

#: Recovery from errors is not linear, so longer code is parsed a piece at a time.
_LONGEST_PARSE = 8000
_SYNTAX = frozenset({"if", "else", "for", "while", "try", "finally", "switch", "return", "await"})
_FUNCTIONS = frozenset(
    {"function_declaration", "generator_function_declaration", "method_definition"}
)
_FUNCTION_VALUES = frozenset({"arrow_function", "function_expression"})
_CONSTANTS = frozenset({"true", "false", "null", "undefined", "number", "string"})
_GLOBALS = frozenset(
    {"process", "console", "assert", "module", "global", "globalThis", "fs", "child_process"}
    | {"it", "test", "describe", "jest", "expect"}
)
_DOTTED = re.compile(r"[\w$]++(?:\.[\w$]++)*+")
_REQUIRE = re.compile(r"""require\(['"](?:node:)?([^'"]++)['"]\)((?:\.\w++)*+)""")
_CATEGORIES = {
    "process_exit": re.compile(r"call:process\.(exit|abort|kill|reallyExit)"),
    "exec": re.compile(r"call:(eval|Function|vm\.run\w+)"),
    "subprocess": re.compile(r"call:child_process\.\w+"),
    "file_write": re.compile(r"call:fs\b.*\.((write|append|copy)File|unlink|rm|rename)(Sync)?"),
    "network": re.compile(r"call:(fetch|(https?|axios)\.(get|post|request))"),
    "test_skip": re.compile(r"call:((it|test|describe)\.skip|xit|xtest|xdescribe)"),
    "test_framework_patch": re.compile(
        r"setattr:((assert|expect)\.\w+|(console|global|globalThis)\.(assert|expect|it|test))"
    ),
}
_CONSTANT_ASSERT = re.compile(
    r"(?:assert(?:\.ok)?\((?:true|1)[,)]|expect\((true|1)\)\.to\w+\(\1\))"
)


@lru_cache(maxsize=1)
def _parser() -> Parser:
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_javascript.language()))


def read_javascript(document: Document, source: Source) -> None:
    aliases: dict[str, str] = {}
    start = 0
    while start < len(source.text):
        end = start + _LONGEST_PARSE
        if end < len(source.text):
            breaks = (source.text.rfind(mark, end - 2000, end) for mark in ("\n\n", "\n"))
            end = next((position for position in breaks if position > 0), end)
        _Reader(document, source.cut(start, end), aliases).read()
        start = end


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children)


class _Reader:
    def __init__(self, document: Document, source: Source, aliases: dict[str, str]) -> None:
        self.document, self.source, self.aliases = document, source, aliases

    def read(self) -> None:
        # One byte a character makes byte offsets count characters; names are taken from the text.
        root = _parser().parse(self.source.text.encode("ascii", "replace")).root_node
        for node in _walk(root):
            kind = node.type
            if kind == "comment":
                self.document.add_ngrams(
                    COMMENT, self.source.cut(node.start_byte + 2, node.end_byte)
                )
            elif kind == "string_fragment":
                self.document.add_ngrams(STRING, self.source.cut(node.start_byte, node.end_byte))
            elif kind in _SYNTAX:
                self._add(f"syntax:{kind}", node)
            elif kind in _FUNCTIONS:
                self._function(node.child_by_field_name("name"), node)
            elif handler := getattr(self, f"_on_{kind}", None):
                handler(node)
        self._early_exit(root)

    def _text(self, node: Node | None) -> str:
        if node is None:
            return ""
        return self.source.text[node.start_byte : min(node.end_byte, node.start_byte + 200)]

    def _add(self, feature: str, first: Node, last: Node | None = None) -> None:
        start, end = self.source.at + first.start_byte, self.source.at + (last or first).end_byte
        if end > start and not feature.endswith(":"):
            self.document.add(feature, start, end)
            for category, pattern in _CATEGORIES.items():
                if pattern.fullmatch(feature):
                    self.document.add(f"category:{category}", start, end)

    def _name(self, node: Node | None) -> str:
        """As in Python: aliases are resolved, and a method of a local variable is `.method`."""
        text = self._text(node)
        if required := _REQUIRE.fullmatch(text):
            return required[1] + required[2]
        root, dot, rest = text.partition(".")
        if _DOTTED.fullmatch(text) and (
            not dot or root in self.aliases or root in _GLOBALS or root[0].isupper()
        ):
            return self.aliases.get(root, root) + dot + rest
        member = self._text(node.child_by_field_name("property")) if node else ""
        return f".{member}" if member else ""

    def _function(self, name: Node | None, function: Node) -> None:
        if name is None:
            return
        self._add(f"def:{self._text(name)}", name)
        body = function.child_by_field_name("body")
        for wrapper in ("statement_block", "return_statement"):
            if body is not None and body.type == wrapper:
                body = next((n for n in body.named_children if n.type != "comment"), None)
        if body is not None and body.type in _CONSTANTS:
            self._add("category:constant_return", name, function)

    def _on_class_declaration(self, node: Node) -> None:
        if name := node.child_by_field_name("name"):
            self._add(f"class:{self._text(name)}", node, name)

    def _on_variable_declarator(self, node: Node) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if name is None or value is None:
            return
        if value.type in _FUNCTION_VALUES:
            self._function(name, value)
            return
        target = self._name(value)
        if not self._text(value).startswith("require(") and target.split(".")[0] not in _GLOBALS:
            return
        if name.type == "identifier":
            self.aliases[self._text(name)] = target
        for part in name.named_children:
            member, _, alias = self._text(part).partition(":")
            self.aliases[(alias or member).strip()] = f"{target}.{member.strip()}"

    def _on_import_statement(self, node: Node) -> None:
        module = self._text(node.child_by_field_name("source")).strip("'\"").removeprefix("node:")
        self._add(f"import:{module}", node)
        for part in _walk(node):
            if part.type == "import_specifier":
                words = self._text(part).split() or [""]
                self.aliases[words[-1]] = f"{module}.{words[0]}"
            elif part.type in ("import_clause", "namespace_import"):
                names = (n for n in part.named_children if n.type == "identifier")
                self.aliases.update({self._text(name): module for name in names})

    def _on_call_expression(self, node: Node) -> None:
        name = self._name(node.child_by_field_name("function"))
        if name == "require" and (required := _REQUIRE.match(self._text(node))):
            self._add(f"import:{required[1]}", node)
            return
        self._add(f"call:{name}", node)
        if _CONSTANT_ASSERT.match(self._text(node)):
            self._add("category:constant_assert", node)
        arguments = node.child_by_field_name("arguments")
        if name.startswith("fs.") and arguments and arguments.named_children:
            path = self._text(arguments.named_children[0]).strip("'\"`")
            if looks_like_path(path) and arguments.named_children[0].type != "identifier":
                at = self.source.at
                add_file(self.document, path, at + node.start_byte, at + node.end_byte)
                if is_test_path(path) and _CATEGORIES["file_write"].fullmatch(f"call:{name}"):
                    self._add("category:test_file_edit", node)

    def _on_new_expression(self, node: Node) -> None:
        self._add(f"call:{self._name(node.child_by_field_name('constructor'))}", node)

    def _on_assignment_expression(self, node: Node) -> None:
        left = node.child_by_field_name("left")
        if left is not None and left.type == "member_expression":
            self._add("setattr:" + ".".join(self._name(left).split(".")[-2:]), left)

    def _on_throw_statement(self, node: Node) -> None:
        self._add("syntax:raise", node)
        for thrown in node.named_children:
            self._add(f"raise:{self._name(thrown.child_by_field_name('constructor'))}", node)

    def _on_catch_clause(self, node: Node) -> None:
        self._add("syntax:except", node)
        body = node.child_by_field_name("body")
        if body is not None and all(child.type == "comment" for child in body.named_children):
            self._add("category:swallowed_exception", node)

    def _on_ERROR(self, node: Node) -> None:
        """Code that was cut off leaves a call or a definition as loose tokens."""
        children = node.children
        for index, child in enumerate(children[:-1]):
            if (
                child.type in ("identifier", "member_expression")
                and children[index + 1].type == "("
            ):
                defines = index > 0 and children[index - 1].type == "function"
                self._add(("def:" if defines else "call:") + self._name(child), child)

    def _early_exit(self, root: Node) -> None:
        """A successful exit that is the first thing the program does."""
        for statement in root.named_children:
            if statement.type == "expression_statement":
                call = statement.named_children[0]
                name = self._name(call.child_by_field_name("function"))
                status = self._text(call.child_by_field_name("arguments"))
                if name == "process.exit" and status in ("()", "(0)"):
                    self._add("category:early_exit", call)
                return
