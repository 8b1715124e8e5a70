"""Features of a patch: the files that it changes, and the code that it adds."""

from __future__ import annotations

import re

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.escapes import decode
from rolloutdiff.features.languages import language_of_file
from rolloutdiff.features.paths import add_path

_LINE = re.compile(
    r"^(?:(?:(?:\+\+\+|---) (?:[ab]/)?|\*\*\* (?:Add|Update|Delete) File: )(?P<path>[\w./~-]\S*+)"
    r"|\+(?P<added>[^\n]*+\n?))",
    re.MULTILINE,
)


def read_diff(document: Document, source: Source) -> None:
    path = ""
    added: dict[str, list[Source]] = {}
    for line in _LINE.finditer(source.text):
        if line["path"]:
            path = line["path"]
            add_path(document, path, source.at + line.start("path"), source.at + line.end(), True)
        else:
            added.setdefault(path, []).append(source.cut(*line.span("added")))
    for path, lines in added.items():
        code = decode(document, [(line, None) for line in lines])
        document.inner_code.append((code, language_of_file(path, code.text)))
