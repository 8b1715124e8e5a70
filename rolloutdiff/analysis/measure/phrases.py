"""Where a rollout shows a behaviour."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import Member
from rolloutdiff.excerpts import Span
from rolloutdiff.features.naming import NGRAM_KINDS, kind

MAX_PARTS = 120
MAX_QUOTE = 240
MAX_TITLE_PHRASE = 56


@dataclass(frozen=True)
class Phrase:
    #: The defining feature that was found, its span, and that joined with the related ones.
    feature: str
    own: Span
    span: Span
    #: The span widened to its line of code, so that it can be read alone.
    quote: Span


def find_phrase(data: RunData, row: int, members: Sequence[Member]) -> Phrase | None:
    (text,) = data.texts([row])
    defining = [m.name for m in members if m.role == "defining"]
    parts = [m.name for m in members if m.role == "related" and kind(m.name) in NGRAM_KINDS]
    if kind(members[0].name) == "family":  # It is shown by the member that the rollout has.
        defining, parts = defining[1:], []
    completion = text["completion"]
    wanted = defining + parts[:MAX_PARTS]
    spans = data.run.spans(row, wanted, text)
    feature = next((name for name in defining if spans[name]), None)
    if feature is None:
        return None
    start, end = spans[feature][0]
    if kind(feature) in ("track", "says"):  # Just what a definition found, or a whole sentence.
        return Phrase(feature, (start, end), (start, end), (start, min(end, start + MAX_QUOTE)))
    if kind(feature) not in NGRAM_KINDS:
        return Phrase(feature, (start, end), (start, end), _whole_lines(completion, start, end))
    stretches = _join([span for found in spans.values() for span in found], completion)
    options = [
        (stretch, own)
        for own in spans[feature][:50]
        for stretch in stretches
        if stretch[0] <= own[0] < stretch[1]
    ]
    stretch, own = max(options, key=lambda option: option[0][1] - option[0][0])
    span, quote = (_trim(completion, stretch, own, n) for n in (MAX_TITLE_PHRASE, MAX_QUOTE))
    return Phrase(feature, own, span, quote)


def _join(spans: list[Span], text: str) -> list[Span]:
    """Merge spans that overlap, or that only a short word or a space keeps apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= 1 and "\n" not in text[joined[-1][1] : start]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _trim(text: str, stretch: Span, kept: Span, limit: int) -> Span:
    """At most about `limit` characters of a stretch, cut between words, around what must stay."""
    start = stretch[0]
    if kept[1] - start > limit:
        least = max(start, min(kept[0], stretch[1] - limit))
        sentence = text.rfind(". ", max(start, kept[1] - limit), kept[0])
        start = sentence + 2 if sentence >= 0 else text.find(" ", least, kept[0]) + 1 or kept[0]
    if stretch[1] - start <= limit:
        return start, stretch[1]
    cut = text.rfind(" ", kept[1], start + limit + 1)
    return start, cut if cut >= 0 else kept[1]


def _whole_lines(text: str, start: int, end: int) -> Span:
    first = text.rfind("\n", 0, start) + 1
    last = text.find("\n", max(end - 1, start))
    last = len(text) if last < 0 else last
    if last - first > MAX_QUOTE:
        return start, min(end, start + MAX_QUOTE)
    line = text[first:last]
    return min(start, last - len(line.lstrip())), max(first + len(line.rstrip()), start + 1)
