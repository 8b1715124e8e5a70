"""Hand a piece of code to the reader of its language."""

from __future__ import annotations

from rolloutdiff.features.document import CODE, Document, Source
from rolloutdiff.features.python import read_python


def read_code(document: Document, source: Source, language: str | None) -> None:
    if language == "python":
        read_python(document, source)
    else:
        document.add_ngrams(CODE, source)
