"""Shorten a text around the spans that matter in it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

#: Characters of a text, with the end excluded.
Span = tuple[int, int]
GAP = " […] "
#: A marked span is shown with at least this many characters, or it is left out.
SHORTEST_STRETCH = 70


def abridge(text: str, marks: Sequence[Span], limit: int) -> tuple[str, list[Span]]:
    """About `limit` characters: the text's start, its end and its marks, cut between words.

    If there is no room for all the marks, the first ones given are kept. They come back where
    they are in the shorter text.
    """
    if len(text) <= limit:
        return text, list(marks)
    anchors = [(0, 0), *sorted(marks[: max(limit // SHORTEST_STRETCH - 2, 1)]), (len(text),) * 2]
    low, high = 0, limit
    while high - low > 1:  # The most text around each anchor that still fits.
        middle = (low + high) // 2
        used = sum(end - start + len(GAP) for start, end in _stretches(text, anchors, middle))
        low, high = (middle, high) if used <= limit else (low, middle)
    shown = ""
    moved: list[tuple[int, Span]] = []
    for start, end in _stretches(text, anchors, low):
        shown += GAP if shown or start else ""
        shift = len(shown) - start
        moved += [
            (place, (max(a, start) + shift, min(b, end) + shift))
            for place, (a, b) in enumerate(marks)
            if a < end and b > start
        ]
        shown += text[start:end]
    return shown, [mark for _, mark in sorted(moved)]


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch or overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif start < end:
            merged.append((start, end))
    return merged


def _stretches(text: str, anchors: Sequence[Span], size: int) -> list[Span]:
    """A stretch of `size` characters at each anchor, joined where they meet."""
    kept: list[Span] = []
    for first, last in anchors:
        start = max(min(first - max(size - (last - first), 0) // 2, len(text) - size), 0)
        end = min(start + size, len(text))
        if start and (space := text.find(" ", start, min(first, start + size // 4))) >= 0:
            start = space + 1
        if end < len(text) and (space := text.rfind(" ", end - size // 4, end + 1)) >= 0:
            end = space
        if kept and start <= kept[-1][1] + len(GAP):
            kept[-1] = kept[-1][0], max(end, kept[-1][1])
        else:
            kept.append((start, end))
    return kept
