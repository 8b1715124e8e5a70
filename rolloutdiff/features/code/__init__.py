"""Hand a piece of code to the reader of its language, and then any code that was inside it."""

from __future__ import annotations

from rolloutdiff.features.code.diff import read_diff
from rolloutdiff.features.code.javascript import read_javascript
from rolloutdiff.features.code.python import read_python
from rolloutdiff.features.code.shell import read_shell
from rolloutdiff.features.document import CODE, Document, Source

_READERS = {
    "python": read_python,
    "shell": read_shell,
    "javascript": read_javascript,
    "diff": read_diff,
}
#: Code within code is followed this deep, as in a command that writes a script that calls `exec`.
_DEEPEST = 4


def read_code(document: Document, source: Source, language: str | None) -> None:
    document.inner_code.append((source, language))
    read_inner_code(document)


def read_inner_code(document: Document) -> None:
    for _ in range(_DEEPEST):
        if not document.inner_code:
            return
        level, document.inner_code = document.inner_code, []
        for source, language in level:
            if language in _READERS:
                _READERS[language](document, source)
            else:
                document.add_ngrams(CODE, source)
    document.inner_code.clear()
