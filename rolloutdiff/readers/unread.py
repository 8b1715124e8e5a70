"""Files that look like part of a dump and would otherwise be passed over without a word."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest

from rolloutdiff.readers.containers import FILE_ERRORS
from rolloutdiff.readers.files import DumpFile, open_decompressed, uncompressed_name
from rolloutdiff.readers.lookalikes import words
from rolloutdiff.readers.paths import Place, locate, stem
from rolloutdiff.readers.plan import Part, digest
from rolloutdiff.readers.survey import Family

_BLOCK = 1 << 14


def unread_parts(others: list[Family], places: dict[DumpFile, Place]) -> Iterator[Part]:
    """The files of `others` that lie among those of the run, as parts that only say why they fail.

    One that holds text counts if it has a step that the run lacks. So does one that cannot be
    read, which also counts if it is named like the run's files or is as large.
    """
    located = [locate(source.name) for source in places]
    folders = {(place.run.rpartition("/")[0], place.split == "eval") for place in located}
    steps = {None, *(place.step for place in places.values())}
    named = {word for source in places for word in words(stem(source.name))}
    large = sum(source.size for source in places) / len(places) / 2
    for family in others:
        has_text = family.format or (family.guess and family.guess.texts.has_prompt)
        for source in family.files if has_text or not family.records else ():
            place = locate(source.name)
            is_alike = not named.isdisjoint(words(stem(source.name))) or source.size > large
            is_beside = (place.run.rpartition("/")[0], place.split == "eval") in folders
            is_new = place.step not in steps and len(steps) > 1
            if is_beside and source.container != "pt" and (is_new or (is_alike and not has_text)):
                why = "its rows are not like the others" if has_text else family.problem
                key = digest(source.name, source.size, source.stamp, why)
                yield Part(source, source.size, key, problem=why)


def without_twins(files: Collection[DumpFile]) -> list[DumpFile]:
    """Of a file that is there both plain and compressed, the fuller; both, if they differ."""
    kept: dict[str, list[DumpFile]] = {}
    for source in files:
        twins = kept.setdefault(uncompressed_name(source.name), [])
        if not any(_begins(source, twin) for twin in twins):
            twins[:] = [*(twin for twin in twins if not _begins(twin, source)), source]
    return [source for twins in kept.values() for source in twins]


@lru_cache(maxsize=4096)  # `watch` asks again at every step
def _begins(start: DumpFile, whole: DumpFile) -> bool:
    """Whether one file has all that can be read of another, at its start."""
    pairs = zip_longest(_blocks(start), _blocks(whole), fillvalue=b"")
    return all(theirs.startswith(ours) for ours, theirs in pairs)


def _blocks(source: DumpFile) -> Iterator[bytes]:
    with suppress(*FILE_ERRORS), open_decompressed(source) as stream:
        yield from iter(lambda: stream.read(_BLOCK), b"")
