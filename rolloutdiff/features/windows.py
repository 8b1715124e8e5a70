"""A very long document as several short ones, since tokenizing takes 20 times its size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rolloutdiff.features.document import ENDS, OPENS, Document

WINDOW_CHARACTERS = 1 << 20


def split_document(document: Document) -> Iterator[tuple[int, Document, tuple[int, ...]]]:
    """Each part's position, the part, and which of `OPENS` and `ENDS` it shares with the whole.

    Parts end with a line. Where a line is longer than a window, they end at a space, and the one
    pair of words across it is missed.
    """
    text = "\n".join(document.texts)
    regions = np.array(document.regions, np.int64).reshape(-1, 3)
    own = [(kind, start, end) for kind, by_policy, start, end in document.segments if by_policy]
    bounds = np.array([segment[1:] for segment in own], np.int64).reshape(-1, 2)
    first = 0
    while first < len(text):
        last = first + WINDOW_CHARACTERS
        if last < len(text):
            breaks = (text.rfind(space, first + 1, last) for space in "\n ")
            last = next((place for place in breaks if place > 0), last)
        part = Document(text[first:last])
        inside = regions[(regions[:, 1] < last) & (regions[:, 2] > first)]
        inside[:, 1:] = inside[:, 1:].clip(first, last) - first
        part.regions = inside.ravel().tolist()
        for place in np.flatnonzero((bounds[:, 0] < last) & (bounds[:, 1] > first)):
            kind, start, end = own[place]
            part.segments.append((kind, True, max(start, first) - first, min(end, last) - first))
        yield first, part, ()
        first = last

    answers = [segment for segment in own if segment[0] != "reasoning"]
    for kind, start, end in dict.fromkeys(own[:1] + answers[:1]):
        yield start, _excerpt(kind, text[start : min(end, start + WINDOW_CHARACTERS)]), (OPENS,)
    for kind, start, end in own[-1:]:
        start = max(start, end - WINDOW_CHARACTERS)
        yield start, _excerpt(kind, text[start:end]), (ENDS,)


def _excerpt(kind: str, text: str) -> Document:
    part = Document(text)
    part.segments.append((kind, True, 0, len(text)))
    return part
