"""Hand each piece of code to the reader of its language, and then any code that was inside it."""

from __future__ import annotations

from functools import lru_cache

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
#: A policy repeats itself, so what was found in recent code, up to these sizes, is kept.
_LONGEST_KEPT = 4000
_MOST_ALIASES_KEPT = 100


def read_code(document: Document, source: Source, language: str | None) -> None:
    level = [(source, language)]
    for _ in range(_DEEPEST):
        for code, own in level:
            if own in _READERS:
                _read(document, code, own)
            else:
                document.add_ngrams(CODE, code)
        level, document.inner_code = document.inner_code, []
        if not level:
            break


def _read(document: Document, source: Source, language: str) -> None:
    length, aliases = len(source.text), document.aliases
    if length > _LONGEST_KEPT or len(aliases) > _MOST_ALIASES_KEPT or document.spans is not None:
        _READERS[language](document, source)
        return
    alone = _read_alone(source.text, language, tuple(aliases.items()))
    # Positions in the code move to where it stands, and those in decoded text to the end.
    shifts = (source.at, document.size - length - 1)
    document.features |= alone.features
    document.aliases |= alone.aliases
    for text in alone.texts[1:]:
        document.add_decoded(text, ())
    regions = iter(alone.regions)
    for kind, start, end in zip(regions, regions, regions, strict=True):
        shift = shifts[start > length]
        document.regions += (kind, start + shift, end + shift)
    for inner, inner_language in alone.inner_code:
        moved = Source(inner.text, inner.at + shifts[inner.at > length])
        document.inner_code.append((moved, inner_language))


@lru_cache(maxsize=1024)
def _read_alone(code: str, language: str, aliases: tuple[tuple[str, str], ...]) -> Document:
    alone = Document(code)
    alone.aliases.update(aliases)
    _READERS[language](alone, Source(code, 0))
    return alone
