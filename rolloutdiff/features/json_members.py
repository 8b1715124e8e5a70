"""The members of a JSON object or list, with their positions. It may be cut off."""

from __future__ import annotations

import re

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.escapes import unescape

#: Keys and decoded values. The items of a list have an empty key.
Members = list[tuple[str, Source]]

_JSON_TOKEN = re.compile(
    r""""((?:[^"\\]++|\\.?)*+)"?|'((?:[^'\\]++|\\.?)*+)'?|[{}\[\]:,<]|[^\s"'{}\[\]:,<]++""",
    re.DOTALL,
)


def read_members(document: Document, source: Source, position: int = 0) -> tuple[Members, int]:
    """The keys and values of the object at `position`, and its end. Nested ones stay as written."""
    members = []
    key, depth, nested_at = "", 0, position
    expects_key = is_object = source.text.startswith("{", position)
    for token in _JSON_TOKEN.finditer(source.text, position):
        mark = token[0]
        if mark == "<":
            break
        position = token.end()
        if mark in ("{", "["):
            depth += 1
            nested_at = token.start() if depth == 2 else nested_at
        elif mark in ("}", "]"):
            depth -= 1
            if depth == 1:
                members.append((key, source.cut(nested_at, position)))
            elif depth <= 0:
                break
        elif depth == 1 and mark in (":", ","):
            expects_key = mark == "," and is_object
        elif depth == 1:
            value = source.cut(*token.span(token.lastindex or 0))
            if expects_key:
                key = value.text
            else:
                members.append((key, unescape(document, value)))
    if depth > 1:
        members.append((key, source.cut(nested_at, position)))
    return members, position
