"""Definitions, imports, calls and attributes, under the names that their aliases stand for."""

from __future__ import annotations

import re
from functools import lru_cache

from tree_sitter import Node

from rolloutdiff.features.code.python.catalogue import (
    ALIASED_BUILTINS,
    KNOWN_MODULES,
    STAR_EXPORTS,
    categories_of,
)
from rolloutdiff.features.code.python.grammar import PYTHON, missing_headers
from rolloutdiff.features.code.python.values import (
    DEEPEST,
    arguments,
    bare,
    field,
    first_operand,
    operands,
    spelled,
)
from rolloutdiff.features.code.tree import Tree, parts
from rolloutdiff.features.document import LONGEST_NAME, Document, Source

_DOTTED = re.compile(r"[^\W\d]\w*+(?:\.[^\W\d]\w*+)*+")
_DUNDER = re.compile(r"__(?<!\w__)\w+__\b")
_IMPORTERS = ("__import__", "importlib.import_module", "import_module")
_PATCHERS = re.compile(r"\.?setattr|(?:[\w.]*\.)?patch(?:\.object)?")
_MAY_BE_NAMED = ("identifier", "attribute", "call", "subscript")
#: A value that begins with another word, and not with an alias, stands for nothing that we know.
_BEGINS_ALIAS = frozenset({*KNOWN_MODULES, *ALIASED_BUILTINS, *_IMPORTERS, "getattr"})
_WORD = re.compile(r"\w++")
_SEVERAL = ("pattern_list", "tuple_pattern", "list_pattern", "tuple")


class Script(Tree):
    """Python code, parsed."""

    def __init__(self, document: Document, source: Source) -> None:
        super().__init__(document, source, PYTHON, source.text, missing_headers(source.text))
        #: Each call, with the name of what it calls.
        self.calls: list[tuple[Node, str]] = []
        #: Category -> the nodes whose names gave it, with those names.
        self.named: dict[str, list[tuple[Node, str]]] = {}
        #: Nodes that have had their features, as a part of something larger.
        self._used: set[int] = set()
        self._not_calls: set[int] = set()

    def read_aliases(self) -> None:
        """Add what the code imports and binds to the document's aliases."""
        for statement in self.nodes["import"]:
            self._import(statement)
        for assignment in self.nodes["assignment"]:
            self._bind(assignment)

    def _import(self, statement: Node) -> None:
        package = "".join(self.text(statement.child_by_field_name("module_name")).split())
        package = "__future__" if statement.type == "future_import_statement" else package
        aliases, modules = self.document.aliases, [package]
        for clause in statement.children_by_field_name("name"):
            name = "".join(self.text(clause.child_by_field_name("name") or clause).split())
            alias, root = self.text(clause.child_by_field_name("alias")), name.partition(".")[0]
            if package:
                aliases[alias or name] = f"{package}.{name}".lstrip(".")
            else:
                aliases[alias or root] = name if alias else root
                modules.append(name)
        if statement.children[-1].type == "wildcard_import":
            aliases.update({name: f"{package}.{name}" for name in STAR_EXPORTS.get(package, ())})
        for module in {*modules, *(module.partition(".")[0] for module in modules)}:
            self.add(f"import:{module}", statement)

    def _bind(self, assignment: Node) -> None:
        """`leave = os._exit`."""
        value, aliases = assignment.child_by_field_name("right"), self.document.aliases
        word = value and _WORD.match(self.source.text, value.start_byte)
        if not value or (word and word[0] not in _BEGINS_ALIAS and word[0] not in aliases):
            return
        if bare(value).type in _MAY_BE_NAMED and assignment.type == "assignment":
            name, is_known = self._resolve(bare(value))
            target = self.text(assignment.child(0))
            if (is_known or name in ALIASED_BUILTINS) and target.isidentifier():
                aliases[target] = name[:LONGEST_NAME]

    def name(self, node: Node | None) -> str:
        """What an expression is called. An attribute of a local variable is `.attribute`."""
        written = self.text(node)
        plain = _plain_name(written, self.document.aliases.get(written.partition(".")[0]))
        return plain or _shorten(*self._resolve(node))

    def _resolve(self, node: Node | None, depth: int = 0) -> tuple[str, bool]:
        """The whole dotted name, and whether it begins with a module or something imported."""
        if node is None or depth > DEEPEST:
            return "", False
        kind, member = node.type, ""
        if kind == "identifier":
            name = self.text(node)
            target = self.document.aliases.get(name) or KNOWN_MODULES.get(name)
            return target or name, bool(target)
        if kind in ("parenthesized_expression", "list_splat", "type"):
            # The grammar binds the star of `[*a.b()]` too tightly.
            return self._resolve(next(iter(parts(node)), None), depth + 1)
        if kind == "attribute":
            owner, member = node.child(0), self.text(node.child_by_field_name("attribute"))
        elif kind == "call" and self.text(node.child(0)) == "getattr" and arguments(node)[1:]:
            owner, member = arguments(node)[0], self._name_in(arguments(node)[1])
        elif module := self._module(node, depth):
            return module, True
        if not member:
            return "", False
        name, is_known = self._resolve(owner, depth + 1)
        return f"{name}.{member}", is_known

    def _module(self, node: Node, depth: int = 0) -> str:
        """The module that `__import__("os")` or `sys.modules["os"]` gives."""
        if node.type == "call" and self._resolve(node.child(0), depth + 1)[0] in _IMPORTERS:
            return self._name_in(next(iter(arguments(node)), None))
        if node.type == "subscript" and self._resolve(node.child(0), depth + 1)[0] == "sys.modules":
            return self._name_in(field(node, "subscript"))
        return ""

    def _name_in(self, string: Node | None) -> str:
        name = spelled(self, string)
        return name if _DOTTED.fullmatch(name) else ""

    def read_names(self) -> None:
        """Larger constructs come first: `raise A()` and `@a()` are not also calls."""
        self.add_keywords()
        for keyword in self.nodes["defines"]:
            name = keyword.next_sibling
            if name and self.text(name).isidentifier():
                self._used.add(name.id)
                self._add(keyword.type, self.text(name), keyword, name)
        self._read_statements()
        for assignment in self.nodes["assignment"]:
            self._read_assignment(assignment)
        for call in self.nodes["call"]:
            if call.id not in self._not_calls:
                self._read_call(call)
        for before, callee in self.loose_calls("identifier", "attribute"):
            if before not in ("def", "class") and self.text(callee) not in ("match", "case"):
                self._use("call", callee, callee)
        for attribute in sorted(self.nodes["attribute"], key=lambda node: -node.end_byte):
            if attribute.id not in self._used:
                self._use("attr", attribute, attribute)
            self._used.add(bare(attribute.children[0]).id)
        if "__" in self.source.text:
            self._read_dunders()

    def _read_statements(self) -> None:
        for statement in self.nodes["decorator"] + self.nodes["raise"]:
            if value := first_operand(statement):
                callee = bare(value.children[0]) if value.type == "call" else value
                kind = "decorator" if statement.type == "decorator" else "raise"
                if kind == "decorator" or self.name(callee).rpartition(".")[2][:1].isupper():
                    self._not_calls.add(value.id)
                    self._use(kind, callee, statement)
        for handler in self.nodes["except"]:
            for exception in caught(handler):
                self._use("except", exception, exception)
            if not caught(handler):
                self.add("except:BaseException", handler.children[0])

    def _read_assignment(self, assignment: Node) -> None:
        left = assignment.child_by_field_name("left") or assignment
        if left.type == "identifier":
            return
        signs = [child for child in assignment.children if child.type.endswith("=")]
        # The grammar takes `type(x).a = 1` for a type alias.
        for target in operands(left) if left.type in (*_SEVERAL, "type") else [left]:
            if target.type == "attribute" and signs:
                self._used.add(target.id)
                self._add("setattr", self.name(target), target, signs[0])
            elif self._module(target) in ("pytest", "_pytest", "unittest"):
                self.add("category:test_framework_patch", assignment)
        if assignment.type == "type_alias_statement" and self.text(left).startswith("("):
            self.add("call:type", assignment.children[0])

    def _read_call(self, call: Node) -> None:
        name = self._use("call", bare(call.child(0) or call), call)
        self.calls.append((call, name))
        if name in _IMPORTERS:
            self.add(f"import:{self._module(call)}", call)
        elif name == "getattr" and call.id not in self._used:
            self._add("attr", self.name(call), call)
        elif "att" in name or "patch" in name:
            given = arguments(call) if _PATCHERS.fullmatch(name) else []
            if given and (path := self._name_in(given[0])):
                self._add("setattr", path, call)
            elif given[1:] and (member := self._name_in(given[1])):
                owner, is_known = self._resolve(given[0])
                self._add("setattr", _shorten(f"{owner}.{member}", is_known), call)

    def _read_dunders(self) -> None:
        """`__name__`, and the `__code__` of `f.__code__.co_name`."""
        for root in self.roots:
            for dunder in _DUNDER.finditer(self.source.text, *root.byte_range):
                node = root.descendant_for_byte_range(*dunder.span())
                is_name = node and node.type == "identifier" and node.id not in self._used
                if node and is_name and node.parent and node.parent.type != "dotted_name":
                    self.add(f"attr:{dunder[0]}", node)

    def _use(self, kind: str, node: Node, span: Node) -> str:
        self._used.add(node.id)
        name = self.name(node).removeprefix("builtins." if kind == "call" else "")
        self._add(kind, name, span)
        return name

    def _add(self, kind: str, name: str, first: Node, last: Node | None = None) -> None:
        features, categories = _features(kind, name)
        for feature in features:
            self.add(feature, first, last)
        for category in categories:
            self.add(f"category:{category}", first, last)
            self.named.setdefault(category, []).append((first, name))


def caught(handler: Node) -> list[Node]:
    """The exceptions that an `except` names."""
    named = [bare(value) for value in handler.children_by_field_name("value")]
    named = [operands(value)[0] if value.type == "as_pattern" else value for value in named]
    return [
        one for value in named for one in (operands(value) if value.type == "tuple" else [value])
    ]


@lru_cache(maxsize=1 << 14)
def _plain_name(written: str, target: str | None) -> str:
    """Empty unless it is a dotted name, as nearly all are. `target` is what the first name is an
    alias of."""
    if not _DOTTED.fullmatch(written):
        return ""
    root, dot, rest = written.partition(".")
    target = target or (KNOWN_MODULES.get(root) if dot else None)
    return _shorten((target or root) + dot + rest, bool(target))


def _shorten(name: str, is_known: bool) -> str:
    root, dot, _ = name.partition(".")
    is_class = root[:1].isupper() and not root.isupper()
    return name if is_known or is_class or not dot else "." + name.rpartition(".")[2]


@lru_cache(maxsize=1 << 14)
def _features(kind: str, name: str) -> tuple[list[str], list[str]]:
    """The features that a name gives, and the categories that those imply."""
    if not name:
        return [], []
    features = [] if kind in ("attr", "setattr") else [f"{kind}:{name}"]
    if kind == "setattr":
        features.append("setattr:" + ".".join(name.split(".")[-2:]))
    if kind in ("attr", "setattr") and ("." in name[1:] or categories_of(f"attr:{name}")):
        features.append(f"attr:{name}")
    return features, [category for feature in features for category in categories_of(feature)]
