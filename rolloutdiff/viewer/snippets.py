"""The few lines that stand for a rollout in a list, chosen so that rows can be told apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.excerpts import Span

#: The characters of a snippet, and how many of a rollout's are considered.
ROOM, MOST_CHOICES = 300, 30
#: Two snippets are alike if they share this much of their words.
ALIKE = 0.4
_WORD = re.compile(r"\w+")


def snippets(rollouts: Sequence[tuple[Transcript, Sequence[Span]]]) -> list[Span]:
    """For each: around its first mark, or else its last words. If another row would read alike,
    as an agent's goodbyes do, it is the stretch whose words are rarest in the list."""
    choices = [
        {span: set(_WORD.findall(each.completion, *span)) for span in _choices(each, marks)}
        for each, marks in rollouts
    ]
    rows_with = Counter(word for own in choices for word in set().union(*own.values()))
    usual = [next(iter(own.values())) for own in choices]

    def choose(own: dict[Span, set[str]], words: set[str]) -> Span:
        if sum(len(words & other) > ALIKE * len(words | other) for other in usual) < 2:
            return next(iter(own))
        return max(own, key=lambda span: sum(rows_with[word] ** -2 for word in own[span]))

    return list(map(choose, choices, usual))


def _choices(transcript: Transcript, marks: Sequence[Span]) -> list[Span]:
    """The usual one comes first."""
    text = transcript.completion
    own = [part for part in transcript.parts if part.by_policy and transcript.text(part).strip()]
    starts = [
        (part, part.start if end <= part.start + 2 * ROOM // 3 else start - ROOM // 3, start)
        for start, end in sorted(marks)[:MOST_CHOICES]
        for part in own
        if part.start <= start < part.end
    ] or [
        (part, start, start + ROOM // 8)
        for part in sorted(own, key=lambda part: (part.kind != "text", -part.start))
        for start in range(part.start, part.end, ROOM)[:MOST_CHOICES]
    ]
    found = []
    for part, start, latest in starts[:MOST_CHOICES]:  # each is cut between words, if it can be
        start = part.start if start <= part.start else text.find(" ", start, latest) + 1 or start
        end = min(start + ROOM, part.end)
        if end < part.end:
            end = max(text.rfind(" ", end - ROOM // 8, end), 0) or end
        found.append((min(start, end), end))
    return found or [(0, 0)]
