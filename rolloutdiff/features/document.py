"""What is found in one rollout while it is read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

Span = tuple[int, int]

#: Kinds of feature whose value is one token, or two joined by a space.
NGRAM_KINDS = ("text", "reasoning", "comment", "string", "argument", "code", "opens", "ends")
TEXT, REASONING, COMMENT, STRING, ARGUMENT, CODE, OPENS, ENDS = range(len(NGRAM_KINDS))
#: A name longer than this is noise, and is cut.
LONGEST_NAME = 160


@dataclass(slots=True)
class Source:
    """Some text, and the position of its first character in the document."""

    text: str
    at: int

    @property
    def end(self) -> int:
        return self.at + len(self.text)

    def cut(self, start: int, end: int) -> Source:
        return Source(self.text[start:end], self.at + start)


#: A piece of code, and its language if it is one that we parse.
Code = tuple[Source, str | None]


@dataclass
class ToolCall:
    name: str
    #: Where the name is.
    start: int
    end: int
    #: (key, decoded value). The key is empty where the arguments are one plain text.
    arguments: list[tuple[str, Source]] = field(default_factory=list)
    #: Where the whole call is in the completion.
    bounds: Span = (0, 0)


class Document:
    """A completion, followed by any text that had to be decoded from it.

    Positions count characters over the whole. Featurizing and finding spans fill a document
    through the same code; they differ only in whether `spans` is kept.
    """

    def __init__(self, completion: str, keep_spans: bool = False, prompt: str = "") -> None:
        self.prompt, self.completion = prompt, completion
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
        #: Code that was found inside the code being read, and is read next.
        self.inner_code: list[Code] = []
        self.calls: list[ToolCall] = []
        #: Tool results that the policy wrote itself.
        self.forged: list[Span] = []
        #: The user's pattern for calls that are written in no way that we know.
        self.call_pattern: str | None = None
        self.last_tool = ""
        self.length = self.turns = 0
        self._decoded_at: list[int] = []
        self._anchors: list[Sequence[tuple[int, int]]] = []

    def add(self, feature: str, start: int, end: int) -> None:
        if len(feature) > LONGEST_NAME or not feature.isprintable():
            feature = clean_name(feature)
        self.features.add(feature)
        if self.spans is not None:
            self.spans.setdefault(feature, []).append((start, end))

    def add_ngrams(self, kind: int, source: Source) -> None:
        self.regions += (kind, source.at, source.at + len(source.text))

    def add_decoded(self, text: str, anchors: Sequence[tuple[int, int]]) -> Source:
        """Append decoded text.

        Each anchor pairs a position in the text, from 0, with the position that it came from. The
        characters up to the next anchor follow it one for one.
        """
        source = Source(text, self.size)
        self.texts.append(text)
        self._decoded_at.append(self.size)
        self._anchors.append(anchors if self.spans is not None else ())
        self.size += len(text) + 1
        return source

    def said(self, kinds: Sequence[str]) -> str:
        """The policy's segments of some kinds, each on a line of its own."""
        text = self.completion
        return "\n".join([text[a:b] for kind, own, a, b in self.segments if own and kind in kinds])

    def locate(self, position: int) -> int:
        """The position in the completion that a position in the document came from."""
        while (index := bisect_right(self._decoded_at, position) - 1) >= 0:
            anchors, offset = self._anchors[index], position - self._decoded_at[index]
            decoded, origin = anchors[bisect_right(anchors, offset, key=itemgetter(0)) - 1]
            position = origin + offset - decoded
        return position


def clean_name(feature: str) -> str:
    """A name that is short, and safe to print on one line."""
    feature = feature[:LONGEST_NAME]
    if feature.isprintable():
        return feature
    return "".join(c if c.isprintable() else "\ufffd" for c in feature)


def is_quoted(text: str, start: int, end: int) -> bool:
    """Is this stretch only mentioned, between quotation marks or backticks?"""
    before = text[start - 1 : start]
    return before != "" and before in "`'\"" and text.startswith(before, end)
