"""Hand a piece of code to the reader of its language, and then any code that was inside it."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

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
#: A policy repeats itself, so what was found in the latest blocks, up to these sizes, is kept.
_LONGEST_KEPT = 4000
_MOST_ALIASES_KEPT = 100
_BLOCKS_KEPT = 4096


class _Found(NamedTuple):
    """What a reader adds to a document that holds nothing but the block."""

    features: tuple[str, ...]
    aliases: tuple[tuple[str, str], ...]
    regions: list[int]
    decoded: list[str]
    inner_code: list[tuple[Source, str | None]]


def read_code(document: Document, source: Source, language: str | None) -> None:
    document.inner_code.append((source, language))
    read_inner_code(document)


def read_inner_code(document: Document) -> None:
    for _ in range(_DEEPEST):
        if not document.inner_code:
            return
        level, document.inner_code = document.inner_code, []
        for source, language in level:
            is_small = (
                len(source.text) <= _LONGEST_KEPT and len(document.aliases) <= _MOST_ALIASES_KEPT
            )
            if language not in _READERS:
                document.add_ngrams(CODE, source)
            elif document.spans is None and is_small:
                aliases = tuple(document.aliases.items())
                _add_found(document, source, _read_alone(source.text, language, aliases))
            else:
                _READERS[language](document, source)
    document.inner_code.clear()


@lru_cache(maxsize=_BLOCKS_KEPT)
def _read_alone(code: str, language: str, aliases: tuple[tuple[str, str], ...]) -> _Found:
    alone = Document(code)
    alone.aliases.update(aliases)
    _READERS[language](alone, Source(code, 0))
    aliases = tuple(alone.aliases.items())
    return _Found(tuple(alone.features), aliases, alone.regions, alone.texts[1:], alone.inner_code)


def _add_found(document: Document, source: Source, found: _Found) -> None:
    """Positions in the block move to where it stands, and those in decoded text to the end."""
    length, size = len(source.text), document.size

    def move(position: int) -> int:
        return position + (source.at if position <= length else size - length - 1)

    document.features.update(found.features)
    document.aliases.update(found.aliases)
    for text in found.decoded:
        document.add_decoded(text, ())
    regions = iter(found.regions)
    for kind, start, end in zip(regions, regions, regions, strict=True):
        document.regions += (kind, move(start), move(start) + end - start)
    for inner, language in found.inner_code:
        document.inner_code.append((Source(inner.text, move(inner.at)), language))
