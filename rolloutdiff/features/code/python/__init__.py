"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

from rolloutdiff.features.code.python.exits import find_early_exits
from rolloutdiff.features.code.python.files import find_files, find_inner_code
from rolloutdiff.features.code.python.names import Script
from rolloutdiff.features.code.python.notebook import read_cell_magic, read_shell_escapes
from rolloutdiff.features.code.python.shapes import find_shapes
from rolloutdiff.features.code.python.values import content
from rolloutdiff.features.document import COMMENT, STRING, Document, Source


def aliases_in(code: str) -> tuple[tuple[str, str], ...]:
    """The names that code binds to modules and their members."""
    return tuple(Script(Document(code), Source(code, 0)).document.aliases.items())


def read_python(document: Document, source: Source) -> None:
    if read_cell_magic(document, source):
        return
    script = Script(document, source)
    for comment in script.nodes["comment"]:
        document.add_ngrams(COMMENT, script.source.cut(comment.start_byte + 1, comment.end_byte))
    done = 0
    for string in script.nodes["string"]:
        if string.start_byte >= done:  # not in a field of the f-string before
            document.add_ngrams(STRING, content(script, string))
            done = string.end_byte
    read_shell_escapes(script)
    script.read_names()
    find_shapes(script)
    find_files(script)
    find_inner_code(script)
    if "process_exit" in script.named:
        find_early_exits(script)
