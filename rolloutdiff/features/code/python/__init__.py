"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

from functools import lru_cache

from rolloutdiff.features.code.python.exits import find_early_exits
from rolloutdiff.features.code.python.files import find_files, find_inner_code
from rolloutdiff.features.code.python.names import Script
from rolloutdiff.features.code.python.notebook import read_cell_magic, read_shell_escapes
from rolloutdiff.features.code.python.shapes import find_shapes
from rolloutdiff.features.code.python.values import content
from rolloutdiff.features.document import COMMENT, STRING, Document, Source

Aliases = tuple[tuple[str, str], ...]

#: A policy repeats itself, so what was found in the latest blocks, up to this length, is kept.
_LONGEST_KEPT = 4000
_BLOCKS_KEPT = 8192


def read_python(document: Document, source: Source) -> None:
    kept = None
    if document.spans is None and len(source.text) <= _LONGEST_KEPT:
        kept = _read_alone(source.text, tuple(document.aliases.items()))
    if kept is None:
        _read(document, source)
        return
    features, regions, aliases = kept
    document.features.update(features)
    document.aliases.update(aliases)
    for kind, start, end in regions:
        document.regions += (kind, source.at + start, source.at + end)


def aliases_in(code: str) -> Aliases:
    """The names that code binds to modules and their members."""
    return tuple(Script(Document(code), Source(code, 0)).document.aliases.items())


@lru_cache(maxsize=_BLOCKS_KEPT)
def _read_alone(
    code: str, aliases: Aliases
) -> tuple[tuple[str, ...], list[tuple[int, int, int]], Aliases] | None:
    """A block's features, regions and aliases. None if it holds other code."""
    alone = Document(code)
    alone.aliases.update(aliases)
    _read(alone, Source(code, 0))
    if alone.inner_code:
        return None
    regions = zip(alone.regions[::3], alone.regions[1::3], alone.regions[2::3], strict=True)
    return tuple(alone.features), list(regions), tuple(alone.aliases.items())


def _read(document: Document, source: Source) -> None:
    if read_cell_magic(document, source):
        return
    script = Script(document, source)
    for comment in script.nodes["comment"]:
        document.add_ngrams(COMMENT, source.cut(comment.start_byte + 1, comment.end_byte))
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
