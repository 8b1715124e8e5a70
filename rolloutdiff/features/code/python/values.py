"""What an expression is worth, where that is plain without running it. Layout never matters."""

from __future__ import annotations

import re
from itertools import islice

from tree_sitter import Node

from rolloutdiff.features.code.tree import Tree, parts, walk
from rolloutdiff.features.document import Source

COLLECTIONS = frozenset({"list", "tuple", "set", "dictionary", "expression_list"})
_LITERAL_PARTS = COLLECTIONS | {
    *("true", "false", "none", "integer", "float", "pair", "unary_operator"),
    *("string", "concatenated_string", "string_start", "string_content", "string_end"),
    *("escape_sequence", "escape_interpolation", "parenthesized_expression"),
}
_FALSE = re.compile(r"False|None|0[xXoObB]?[0_]*+")
#: Rules follow an expression this far down or up.
DEEPEST = 40
_MOST_NODES = 200


def bare(node: Node) -> Node:
    """An expression without the brackets, or the statement, around it."""
    while node.type in ("parenthesized_expression", "expression_statement"):
        inner = parts(node)
        if len(inner) != 1:
            break
        node = inner[0]
    return node


def operands(node: Node | None) -> list[Node]:
    return list(map(bare, parts(node)))


def first_operand(node: Node) -> Node | None:
    first = node.named_child(0) if node.named_child_count else None
    if first and first.is_extra:
        first = next(iter(parts(node)), None)
    return first and bare(first)


def field(node: Node, name: str) -> Node | None:
    child = node.child_by_field_name(name)
    return child and bare(child)


def holder(node: Node) -> Node:
    """What an expression is a part of, past any brackets."""
    for _ in range(DEEPEST):
        node = node.parent or node
        if node.type != "parenthesized_expression":
            break
    return node


def arguments(call: Node) -> list[Node]:
    """In order. One that is given by keyword stands for its value."""
    given = operands(call.child_by_field_name("arguments"))
    return [field(a, "value") or a if a.type == "keyword_argument" else a for a in given]


def inside(node: Node) -> list[Node]:
    return list(islice(walk(node), _MOST_NODES))


def is_literal(tree: Tree, node: Node) -> bool:
    """A constant, or a collection of them, that was written to its end."""
    if node.type not in _LITERAL_PARTS or node.end_byte > len(tree.source.text):
        return False
    return not node.named_child_count or all(part.type in _LITERAL_PARTS for part in walk(node))


def content(tree: Tree, string: Node) -> Source:
    """What is between a string's quotes."""
    children = string.children
    return tree.source.cut(children[0].end_byte, children[-1].start_byte)


def strings(tree: Tree, node: Node | None) -> list[Source]:
    """The contents of a string, or of several that are joined. Empty for anything else."""
    found, stack = [], [node] if node else []
    while stack:
        node = stack.pop()
        if node.type == "string":
            found.append(content(tree, node))
        elif node.type == "concatenated_string" or operator(node) == "+":
            stack += reversed(operands(node))
        else:
            return []
    return found


def spelled(tree: Tree, node: Node | None) -> str:
    """The text of a string, also in pieces such as `"_ex" + "it"`."""
    return "".join(string.text for string in strings(tree, node))


def operator(node: Node) -> str:
    sign = node.child_by_field_name("operator") or node.child_by_field_name("operators")
    return sign.type if sign else ""


def are_same(tree: Tree, pair: list[Node]) -> bool:
    """Two mentions of one name or number."""
    is_simple = len(pair) == 2 and not pair[0].child_count
    return is_simple and tree.text(pair[0]) == tree.text(pair[1])


def truth(tree: Tree, node: Node | None, depth: int = 0) -> bool | None:
    """Whether a condition holds while the code is being imported. None if that depends."""
    if node is None or depth > DEEPEST:
        return None
    if node.type in ("true", "false", "none", "integer"):
        return not _FALSE.fullmatch(tree.text(node))
    sign = "not" if node.type == "not_operator" else operator(node)
    sides = operands(node) if sign else []
    if sign in ("not", "and", "or"):
        values = {truth(tree, side, depth + 1) for side in sides}
        decisive = sign == "or"
        value = decisive if decisive in values else None if None in values else not decisive
        return not value if sign == "not" and value is not None else value
    if sign in ("==", "is", "!=") and len(sides) == 2:
        if {spelled(tree, side) or tree.text(side) for side in sides} == {"__name__", "__main__"}:
            return sign == "!="
        if sign != "!=" and are_same(tree, sides):  # `x != x` is how NaN is told
            return True
    return None
