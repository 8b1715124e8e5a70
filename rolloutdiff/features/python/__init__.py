"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.python.literals import mask_literals
from rolloutdiff.features.python.names import read_names


def read_python(document: Document, source: Source) -> None:
    masked, regions = mask_literals(source.text, source.at)
    document.regions += regions
    read_names(document, masked, source.at)
