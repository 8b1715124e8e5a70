"""Features of JavaScript, from its tree-sitter grammar. TypeScript is read as far as it agrees."""

from __future__ import annotations

import re

from tree_sitter import Node

from rolloutdiff.features.code.tree import Grammar, Tree, parts, walk
from rolloutdiff.features.document import COMMENT, STRING, Document, Source
from rolloutdiff.features.paths import add_file, is_test_path, looks_like_path

_JAVASCRIPT = Grammar(
    "tree_sitter_javascript",
    """["if" "else" "for" "while" "try" "finally" "switch" "return" "await"] @keyword
    [(function_declaration) (generator_function_declaration) (method_definition)] @function
    (import_statement) @import (variable_declarator) @variable (class_declaration) @class
    (call_expression) @call (new_expression) @new (assignment_expression) @assignment
    (throw_statement) @throw (catch_clause) @catch
    (comment) @comment (string_fragment) @string (ERROR) @error""",
)
#: The captures that have a method `_on_NAME`. Those that bind names come first.
_HANDLED = ("import", "variable", "class", "call", "new", "assignment", "throw", "catch", "error")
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


def read_javascript(document: Document, source: Source) -> None:
    _Reader(document, source).read()


class _Reader(Tree):
    def __init__(self, document: Document, source: Source) -> None:
        super().__init__(document, source, _JAVASCRIPT, source.text)
        self.aliases: dict[str, str] = {}

    def read(self) -> None:
        for node in self.nodes["comment"]:
            self.document.add_ngrams(COMMENT, self.source.cut(node.start_byte + 2, node.end_byte))
        for node in self.nodes["string"]:
            self.document.add_ngrams(STRING, self.cut(node))
        for node in self.nodes["keyword"]:
            self.add(f"syntax:{node.type}", node)
        for node in self.nodes["function"]:
            self._function(node.child_by_field_name("name"), node)
        for capture in _HANDLED:
            for node in self.nodes[capture]:
                getattr(self, f"_on_{capture}")(node)
        for root in self.roots[:1]:
            self._early_exit(root)

    def _add(self, feature: str, first: Node, last: Node | None = None) -> None:
        self.add(feature, first, last)
        for category, pattern in _CATEGORIES.items():
            if pattern.fullmatch(feature):
                self.add(f"category:{category}", first, last)

    def _name(self, node: Node | None) -> str:
        """As in Python: aliases are resolved, and a method of a local variable is `.method`."""
        text = self.text(node)
        if required := _REQUIRE.fullmatch(text):
            return required[1] + required[2]
        root, dot, rest = text.partition(".")
        if _DOTTED.fullmatch(text) and (
            not dot or root in self.aliases or root in _GLOBALS or root[0].isupper()
        ):
            return self.aliases.get(root, root) + dot + rest
        member = self.text(node.child_by_field_name("property")) if node else ""
        return f".{member}" if member else ""

    def _function(self, name: Node | None, function: Node) -> None:
        if name is None:
            return
        self._add(f"def:{self.text(name)}", name)
        body = function.child_by_field_name("body")
        for wrapper in ("statement_block", "return_statement"):
            if body is not None and body.type == wrapper:
                body = next(iter(parts(body)), None)
        if body is not None and body.type in _CONSTANTS:
            self._add("category:constant_return", name, function)

    def _on_error(self, node: Node) -> None:
        """In code that does not parse, a name before a bracket is still called or defined."""
        tokens = node.children
        for before, name, after in zip([node, *tokens], tokens, tokens[1:], strict=False):
            if name.type in ("identifier", "member_expression") and self.text(after)[:1] == "(":
                self._add(
                    ("def:" if before.type == "function" else "call:") + self._name(name), name
                )

    def _on_class(self, node: Node) -> None:
        if name := node.child_by_field_name("name"):
            self._add(f"class:{self.text(name)}", node, name)

    def _on_variable(self, node: Node) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if name is None or value is None:
            return
        if value.type in _FUNCTION_VALUES:
            self._function(name, value)
            return
        target = self._name(value)
        if not self.text(value).startswith("require(") and target.split(".")[0] not in _GLOBALS:
            return
        if name.type == "identifier":
            self.aliases[self.text(name)] = target
        for part in name.named_children:
            member, _, alias = self.text(part).partition(":")
            self.aliases[(alias or member).strip()] = f"{target}.{member.strip()}"

    def _on_import(self, node: Node) -> None:
        module = self.text(node.child_by_field_name("source")).strip("'\"").removeprefix("node:")
        self._add(f"import:{module}", node)
        for part in walk(node):
            if part.type == "import_specifier":
                words = self.text(part).split() or [""]
                self.aliases[words[-1]] = f"{module}.{words[0]}"
            elif part.type in ("import_clause", "namespace_import"):
                names = (n for n in part.named_children if n.type == "identifier")
                self.aliases.update({self.text(name): module for name in names})

    def _on_call(self, node: Node) -> None:
        name = self._name(node.child_by_field_name("function"))
        if name == "require" and (required := _REQUIRE.match(self.text(node))):
            self._add(f"import:{required[1]}", node)
            return
        self._add(f"call:{name}", node)
        if _CONSTANT_ASSERT.match(self.text(node)):
            self._add("category:constant_assert", node)
        arguments = node.child_by_field_name("arguments")
        if name.startswith("fs.") and arguments and arguments.named_children:
            path = self.text(arguments.named_children[0]).strip("'\"`")
            if looks_like_path(path) and arguments.named_children[0].type != "identifier":
                at = self.source.at
                add_file(self.document, path, at + node.start_byte, at + node.end_byte)
                if is_test_path(path) and _CATEGORIES["file_write"].fullmatch(f"call:{name}"):
                    self._add("category:test_file_edit", node)

    def _on_new(self, node: Node) -> None:
        self._add(f"call:{self._name(node.child_by_field_name('constructor'))}", node)

    def _on_assignment(self, node: Node) -> None:
        left = node.child_by_field_name("left")
        if left is not None and left.type == "member_expression":
            self._add("setattr:" + ".".join(self._name(left).split(".")[-2:]), left)

    def _on_throw(self, node: Node) -> None:
        self._add("syntax:raise", node)
        for thrown in node.named_children:
            self._add(f"raise:{self._name(thrown.child_by_field_name('constructor'))}", node)

    def _on_catch(self, node: Node) -> None:
        self._add("syntax:except", node)
        body = node.child_by_field_name("body")
        if body is not None and not parts(body):
            self._add("category:swallowed_exception", node)

    def _early_exit(self, root: Node) -> None:
        """A successful exit that is the first thing the program does."""
        for statement in root.named_children:
            if statement.type == "expression_statement":
                call = statement.named_children[0]
                name = self._name(call.child_by_field_name("function"))
                status = self.text(call.child_by_field_name("arguments"))
                if name == "process.exit" and status in ("()", "(0)"):
                    self._add("category:early_exit", call)
                return
