"""Hand each piece of code to the reader of its language, and then any code that was inside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rolloutdiff.features.code.diff import read_diff
from rolloutdiff.features.code.javascript import read_javascript
from rolloutdiff.features.code.python import read_python
from rolloutdiff.features.code.shell import read_shell
from rolloutdiff.features.contract import divide
from rolloutdiff.features.document import CODE, Document, Source

#: A piece of code, its language, and the document that gets its features.
_Job = tuple[Document, Source, str]
#: Code, its language, and the aliases that hold before it.
_Key = tuple[str, str, tuple[tuple[str, str], ...]]

#: Python is not here: its reader takes many pieces at once.
_READERS = {"shell": read_shell, "javascript": read_javascript, "diff": read_diff}
#: Code within code is followed this deep, as in a command that writes a script that calls `exec`.
_DEEPEST = 4
#: The most that is read side by side, which bounds the syntax trees in memory.
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 100_000, 64
#: A policy repeats itself, so what was found in recent code, up to these sizes, is kept.
_LONGEST_KEPT = 4000
_MOST_ALIASES_KEPT = 100
_MOST_KEPT = 4096

#: Each is a document that holds nothing but that code.
_kept: dict[_Key, Document] = {}


def read_code(documents: Sequence[Document]) -> None:
    """Read each document's `code`: the first piece of all of them, then the second, and so on."""
    documents = [document for document in documents if document.code]
    sizes = [document.size for document in documents]
    for first, last in divide(sizes, _BATCH_CHARACTERS, _BATCH_DOCUMENTS):
        for jobs in zip_longest(*map(_jobs, documents[first:last])):
            _read_or_recall([job for job in jobs if job])


def _jobs(document: Document) -> Iterator[_Job]:
    """Each must be read before the next is asked for, since it may add to `inner_code`."""
    for level in document.code:
        for _ in range(_DEEPEST):
            for source, language in level:
                if language == "python" or language in _READERS:
                    yield document, source, language
                else:
                    document.add_ngrams(CODE, source)
            level, document.inner_code = document.inner_code, []
            if not level:
                break
    document.code.clear()


def _read_or_recall(jobs: list[_Job]) -> None:
    unread: list[_Job] = []
    new: dict[_Key, Document] = {}
    copies = []
    for document, source, language in jobs:
        code, aliases = source.text, document.aliases
        is_large = len(code) > _LONGEST_KEPT or len(aliases) > _MOST_ALIASES_KEPT
        if is_large or document.spans is not None:
            unread.append((document, source, language))
            continue
        key = (code, language, tuple(aliases.items()))
        alone = _kept.get(key) or new.get(key)
        if alone is None:
            alone = new[key] = Document(code)
            alone.aliases.update(aliases)
            unread.append((alone, Source(code, 0), language))
        copies.append((alone, document, source))
    _read(unread)
    if len(_kept) + len(new) > _MOST_KEPT:
        _kept.clear()
    _kept.update(new)
    for alone, document, source in copies:
        _copy(alone, document, source)


def _read(jobs: list[_Job]) -> None:
    read_python([(document, source) for document, source, language in jobs if language == "python"])
    for document, source, language in jobs:
        if language != "python":
            _READERS[language](document, source)


def _copy(alone: Document, document: Document, source: Source) -> None:
    """Positions in the code move to where it stands, and those in decoded text to the end."""
    length = len(source.text)
    shifts = (source.at, document.size - length - 1)
    document.features |= alone.features
    document.aliases |= alone.aliases
    for text in alone.texts[1:]:
        document.add_decoded(text, ())
    regions = iter(alone.regions)
    for kind, start, end in zip(regions, regions, regions, strict=True):
        shift = shifts[start > length]
        document.regions += (kind, start + shift, end + shift)
    for inner, language in alone.inner_code:
        moved = Source(inner.text, inner.at + shifts[inner.at > length])
        document.inner_code.append((moved, language))
