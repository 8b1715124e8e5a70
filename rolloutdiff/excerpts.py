"""Shorten a text around the spans that matter in it."""

from __future__ import annotations

from collections.abc import Sequence

#: Characters of a text, with the end excluded.
Span = tuple[int, int]
GAP = " […] "
#: A marked span is shown with at least this many characters, or it is left out.
SHORTEST_STRETCH = 70


def abridge(text: str, marks: Sequence[Span], limit: int) -> tuple[str, list[Span]]:
    """About `limit` characters: the text's start, its end and its marks, cut between words.

    The marks come back where they are in the shorter text.
    """
    if len(text) <= limit:
        return text, list(marks)
    anchors = [(0, 0), *sorted(marks)[: max(limit // SHORTEST_STRETCH - 2, 1)], (len(text),) * 2]
    low, high = 0, limit
    while high - low > 1:  # The most text around each anchor that still fits.
        middle = (low + high) // 2
        used = sum(end - start + len(GAP) for start, end in _stretches(text, anchors, middle))
        low, high = (middle, high) if used <= limit else (low, middle)
    shown, moved = "", []
    for start, end in _stretches(text, anchors, low):
        shown += GAP if shown or start else ""
        shift = len(shown) - start
        moved += [
            (max(a, start) + shift, min(b, end) + shift) for a, b in marks if a < end and b > start
        ]
        shown += text[start:end]
    return shown, moved


def _stretches(text: str, anchors: Sequence[Span], size: int) -> list[Span]:
    """A stretch of `size` characters at each anchor, joined where they meet."""
    joined: list[Span] = []
    for first, last in anchors:
        start = max(min(first - max(size - (last - first), 0) // 2, len(text) - size), 0)
        end = min(start + size, len(text))
        if start and (space := text.find(" ", start, min(first, start + size // 4))) >= 0:
            start = space + 1
        if end < len(text) and (space := text.rfind(" ", end - size // 4, end + 1)) >= 0:
            end = space
        if joined and start <= joined[-1][1] + len(GAP):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
