"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.features.code.python.exits import find_early_exits
from rolloutdiff.features.code.python.files import find_files, find_inner_code
from rolloutdiff.features.code.python.names import Script
from rolloutdiff.features.code.python.notebook import read_cell_magic, read_shell_escapes
from rolloutdiff.features.code.python.shapes import find_shapes
from rolloutdiff.features.code.python.values import content
from rolloutdiff.features.document import COMMENT, STRING, Document, Source


def aliases_in(code: str) -> tuple[tuple[str, str], ...]:
    """The names that code binds to modules and their members."""
    script = Script(Document(code), Source(code, 0))
    script.read_aliases()
    return tuple(script.document.aliases.items())


def read_python(pieces: Sequence[tuple[Document, Source]]) -> None:
    """Each piece has a document of its own.

    A step is taken for all the pieces before the next, which is much faster than a piece at a time:
    the parser's tables, and then each rule's code, stay in the processor's caches.
    """
    scripts = [Script(*piece) for piece in pieces if not read_cell_magic(*piece)]
    for step in (
        _read_quotations,
        read_shell_escapes,
        Script.read_aliases,
        Script.read_names,
        find_shapes,
        find_files,
        find_inner_code,
        find_early_exits,
    ):
        for script in scripts:
            step(script)


def _read_quotations(script: Script) -> None:
    for comment in script.nodes["comment"]:
        start, end = comment.byte_range
        script.document.add_ngrams(COMMENT, script.source.cut(start + 1, end))
    done = 0
    for string in script.nodes["string"]:
        if string.start_byte >= done:  # not in a field of the f-string before
            script.document.add_ngrams(STRING, content(script, string))
            done = string.end_byte
