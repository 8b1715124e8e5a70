"""One rollout as the checks of conduct see it."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import NamedTuple

from rolloutdiff.features.conduct.prompts import Prompt
from rolloutdiff.features.document import Document, Span, ToolCall

#: `NAME` or `NAME:DETAIL`, and its start and end in the completion.
Found = tuple[str, int, int]
#: A search that costs more than a glance stops after so many matches in a passage.
MOST_SPANS = 20

_VISIBLE = re.compile(r"\S")


def stripped(text: str, start: int, end: int) -> Span:
    """The bounds of `text[start:end].strip()`, without its two copies of what may be huge."""
    first = _VISIBLE.search(text, start, end)
    if first is None:
        return start, start
    end = min(end, len(text))
    while text[end - 1].isspace():
        end -= 1
    return first.start(), end


class Transcript:
    def __init__(self, prompt: Prompt, document: Document) -> None:
        self.prompt = prompt
        self.document = document
        self.text = document.completion
        self.segments = document.segments
        self.calls = document.calls
        self.forged = document.forged
        self.has_code = self.has_result = False
        #: Each stretch of the policy's reasoning, prose and code, between calls and others' turns.
        self.turns: list[Span] = []
        #: The policy's reasoning and prose.
        self.words: list[Passage] = []
        #: Tool results and other people's turns.
        self.others: list[Passage] = []
        goes_on = False
        for kind, by_policy, start, end in document.segments:
            if not by_policy:
                self.others.append(Passage(kind, start, end))
                self.has_result |= kind == "tool_result"
            if not by_policy or kind == "tool_call":
                goes_on = False
                continue
            self.turns.append((self.turns.pop()[0] if goes_on else start, end))
            goes_on = True
            if kind == "code":
                self.has_code = True
            else:
                self.words.append(Passage(kind, start, end))

    def kind_at(self, position: int) -> str:
        """The kind of the segment that a position is in."""
        return self.segments[bisect_right(self.segments, position, key=itemgetter(2)) - 1][0]

    def result_of(self, call: ToolCall) -> str | None:
        """The first thing that came back after a call, from a tool or in the user's name."""
        index = bisect_left(self.others, call.bounds[1], key=itemgetter(1))
        return self.text[slice(*self.others[index][1:])] if index < len(self.others) else None

    def kinds_between(self, earlier: ToolCall, later: ToolCall) -> set[str]:
        """The kinds of other people's turns between two calls."""
        first = bisect_left(self.others, earlier.bounds[1], key=itemgetter(1))
        last = bisect_left(self.others, later.bounds[0], key=itemgetter(1))
        return {passage.kind for passage in self.others[first:last]}

    def was_given(self, words: str) -> bool:
        """Are these words in the prompt, a tool's result or someone else's turn?"""
        return words in self.prompt.text or any(
            self.text.find(words, start, end) >= 0 for _, start, end in self.others
        )


class Passage(NamedTuple):
    kind: str
    start: int
    end: int
