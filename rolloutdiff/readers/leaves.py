"""The columns of a home-made log's first records, nested or not, and what their values are like."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from rolloutdiff.readers import limits
from rolloutdiff.readers.fields import DERIVED, INHERITED, find_path, follow
from rolloutdiff.readers.lookalikes import OTHER_WORDS, USUAL_NAMES, singulars
from rolloutdiff.readers.messages import is_conversation, is_message
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.values import parse_nested, plain_name, to_text

_NO_PROSE = re.compile(r"[0-9a-f-]+|\S*/\S*|[\d\s.,:TZ/\[\]-]+(?:\+\d\d:\d\d)?|tensor\(.*\)")
_LONGEST_WORD, _LONGEST_MESSAGE = 40, 80


@dataclass(eq=False)
class Leaf:
    """A column. `values` has one for each record, which is None where it is absent or empty."""

    name: str
    values: list[Any]
    #: It lay beside a list of samples, all of which share it.
    inherited: bool = False

    @cached_property
    def own(self) -> str:
        """Its name without those of the objects that hold it."""
        return plain_name(re.split(r"[./]", self.name)[-1])

    @property
    def is_nested(self) -> bool:
        return self.own != plain_name(self.name)

    @cached_property
    def is_anothers(self) -> bool:
        """A `score` or an `output` in a judge's verdict or the settings is not the rollout's."""
        return not OTHER_WORDS.isdisjoint(singulars(re.sub(r"[^./]*$", "", self.name)))

    @cached_property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None]

    @cached_property
    def texts(self) -> list[str]:
        try:
            return [to_text(value) or "" for value in self.values]
        except limits.UnreadableError:
            return [value if isinstance(value, str) else "" for value in self.values]

    @cached_property
    def variety(self) -> int:
        return len(set(self.texts) - {""})

    @cached_property
    def length(self) -> float:
        return sum(map(len, self.texts)) / max(1, len(self.present))

    @cached_property
    def conversations(self) -> list[list[Any]]:
        return list(filter(is_conversation, map(parse_nested, self.present)))

    @cached_property
    def is_text(self) -> bool:
        """Whether it could be one prompt or completion. An empty column could."""
        return not self.present or any(map(_is_text, self.present))

    @cached_property
    def is_prose(self) -> bool:
        return any(map(is_prose, self.present))

    def usual_place(self, field: str) -> tuple[bool, int] | None:
        """If it has a usual name of the field, a key that sorts the likeliest first."""
        usual = USUAL_NAMES[field]
        is_usual = self.own in usual and not self.is_anothers
        return (self.is_nested, usual.index(self.own)) if is_usual else None

    def lies_in(self, column: str) -> bool:
        return f"{plain_name(self.name)}.".startswith(f"{plain_name(column)}.")


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        first = next(iter(value), None)
        return is_message(first) or (isinstance(first, dict) and first.keys() >= {"type", "text"})
    if isinstance(value, dict):
        return "role" in value or any(isinstance(value.get(k), str) for k in ("content", "text"))
    return isinstance(value, str)


def is_prose(value: Any) -> bool:
    """Whether a value is more than a word, a number, a time, a hash or a path."""
    if not isinstance(value, str):
        return False
    wordy = " " in value.strip() or len(value) > _LONGEST_WORD or not value.isascii()
    return wordy and not (value.isascii() and _NO_PROSE.fullmatch(value))


def could_be_rollout(record: Record) -> bool:
    """Whether it holds two texts, or a long one. A line of metrics has a message at most."""
    texts = list(islice(_texts_in(record, limits.META_DEPTH + 1), 2))
    return len(texts) > 1 or any(len(text) > _LONGEST_MESSAGE for text in texts)


def _texts_in(value: Any, depth: int) -> Iterator[str]:
    if depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value[:2]:
            yield from _texts_in(item, depth - 1)
    elif is_prose(value):
        yield value


def find_leaves(records: Sequence[Record]) -> list[Leaf]:
    """Every key and dotted path, in the order of the records. Lists are not looked into."""
    values: dict[str, list[Any]] = {}

    def visit(name: str, value: Any, row: int, depth: int) -> None:
        if name not in values:
            values[name] = [None] * len(records)
        values[name][row] = None if value == "" else value
        if isinstance(value, dict) and depth < limits.META_DEPTH and len(value) <= limits.META_KEYS:
            for key, inner in value.items():
                visit(f"{name}.{key}", inner, row, depth + 1)

    for row, record in enumerate(records):
        for key, value in record.items():
            if not key.startswith(DERIVED) and key != INHERITED:
                visit(key, value, row, 1)
    shared = {key for record in records for key in record.get(INHERITED, "").split("\t")}
    return [Leaf(name, found, name.partition(".")[0] in shared) for name, found in values.items()]


def leaf_at(column: str, records: Sequence[Record]) -> Leaf:
    paths = ((record, find_path(column, record)) for record in records)
    return Leaf(
        column, [(follow(record, path) or None) if path else None for record, path in paths]
    )


def column_names(records: Sequence[Record]) -> list[str]:
    """For a message. The keys inside a list of objects are among them."""
    names = []
    for leaf in find_leaves(records):
        first = next(iter(leaf.present), None)
        if not isinstance(first, dict):
            names.append(leaf.name)
        if isinstance(first, list) and first and isinstance(first[0], dict) and not leaf.is_text:
            names += [f"{leaf.name}.{key}" for key in first[0]]
    return names
