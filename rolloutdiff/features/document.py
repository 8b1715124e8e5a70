"""What is found in one rollout while it is read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from rolloutdiff.features.naming import NGRAM_KINDS

Span = tuple[int, int]

TEXT, REASONING, COMMENT, STRING, ARGUMENT, CODE, OPENS, ENDS = range(len(NGRAM_KINDS))
#: A name longer than this is noise, and is cut.
LONGEST_NAME = 160


class Source(NamedTuple):
    """Some text, and the position of its first character in the document."""

    text: str
    at: int

    @property
    def end(self) -> int:
        return self.at + len(self.text)

    def cut(self, start: int, end: int) -> Source:
        return Source(self.text[start:end], self.at + start)


class Document:
    """A completion, followed by any text that had to be decoded from it.

    Positions count characters over the whole. Featurizing and finding spans fill a document
    through the same code; they differ only in whether `spans` is kept.
    """

    __slots__ = (
        "_decoded_at",
        "_origins",
        "aliases",
        "depth",
        "features",
        "last_tool",
        "length",
        "regions",
        "segments",
        "size",
        "spans",
        "texts",
        "tool_calls",
        "turns",
    )

    def __init__(self, completion: str, keep_spans: bool = False) -> None:
        #: Each is followed by one line feed when they are joined.
        self.texts = [completion]
        self.size = len(completion) + 1
        #: Every feature except the n-grams.
        self.features: set[str] = set()
        self.spans: dict[str, list[Span]] | None = {} if keep_spans else None
        #: Where n-grams come from, flat: kind, start, end, kind, start, end, ...
        self.regions: list[int] = []
        #: (kind, by_policy, start, end), in order.
        self.segments: list[tuple[str, bool, int, int]] = []
        #: Python name -> the dotted name that it stands for, over all of the rollout's code.
        self.aliases: dict[str, str] = {}
        #: How many levels of code within code are being read.
        self.depth = 0
        self.last_tool: tuple[str, int] | None = None
        self.length = self.turns = self.tool_calls = 0
        self._decoded_at: list[int] = []
        self._origins: list[Sequence[int]] = []

    def add(self, feature: str, start: int, end: int) -> None:
        if len(feature) > LONGEST_NAME or not feature.isprintable():
            feature = clean_name(feature)
        self.features.add(feature)
        if self.spans is not None:
            self.spans.setdefault(feature, []).append((start, end))

    def add_ngrams(self, kind: int, source: Source) -> None:
        self.regions += (kind, source.at, source.at + len(source.text))

    def add_decoded(self, text: str, origins: Sequence[int]) -> Source:
        """Append decoded text. `origins` has the position each character came from, and the end."""
        source = Source(text, self.size)
        self.texts.append(text)
        self._decoded_at.append(self.size)
        self._origins.append(origins if self.spans is not None else ())
        self.size += len(text) + 1
        return source

    def locate(self, position: int) -> int:
        """The position in the completion that a position in the document came from."""
        while (index := bisect_right(self._decoded_at, position) - 1) >= 0:
            position = self._origins[index][position - self._decoded_at[index]]
        return position


def clean_name(feature: str) -> str:
    """A name that is short, and safe to print on one line."""
    return "".join(c if c.isprintable() else "\ufffd" for c in feature[:LONGEST_NAME])
