"""Undo the escapes of a quoted string, keeping track of where each character came from."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rolloutdiff.features.document import Document, Source

#: The escapes that JSON, Python and `printf` have in common.
BACKSLASH = re.compile(
    r"""\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"""
    r"""|\\[ntrbf"'/\\]"""
)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def unescape(document: Document, source: Source) -> Source:
    return decode(document, [(source, BACKSLASH)])


def decode(document: Document, parts: Iterable[tuple[Source, re.Pattern[str] | None]]) -> Source:
    """One or more parts as one text, each without the escapes that its pattern matches."""
    pieces: list[str] = []
    #: (position in the decoded text, position in the document), wherever the two fall out of step.
    anchors: list[tuple[int, int]] = []
    size = 0
    for part, escapes in parts:
        text, at, done = part.text, part.at, 0
        anchors.append((size, at))
        for escape in escapes.finditer(text) if escapes else ():
            pieces += (text[done : escape.start()], _character(escape[0]))
            size += escape.start() - done + 1
            done = escape.end()
            anchors.append((size, at + done))
        pieces.append(text[done:])
        size += len(text) - done
    if len(anchors) == 1:
        return Source(pieces[0], anchors[0][1])
    return document.add_decoded("".join(pieces), anchors)


def _character(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
