"""How cited rollouts are laid out: which stand side by side, and how much of each is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.schema import Citation

_PAIRS = (("before", "after"), ("with", "without"))
#: Characters and lines that are shown of an excerpt, and of the text on either side of it.
_EXCERPT = (900, 12)
_CONTEXT = (320, 6)


@dataclass(frozen=True)
class Passage:
    before: str
    excerpt: str
    after: str


def pairs(citations: Sequence[Citation]) -> list[tuple[Citation, Citation]]:
    """Rollouts that were chosen to be read against each other."""
    return [
        pair
        for roles in _PAIRS
        for pair in zip(*([c for c in citations if c.role == role] for role in roles), strict=False)
    ]


def singles(citations: Sequence[Citation]) -> list[Citation]:
    paired = [citation for pair in pairs(citations) for citation in pair]
    return [citation for citation in citations if citation not in paired]


def passage(citation: Citation) -> Passage:
    """The excerpt among the words around it. An ellipsis marks a cut."""
    before = ending(citation.text_before.lstrip("\n"))
    excerpt = _beginning(citation.excerpt, *_EXCERPT)
    after = _beginning(citation.text_after, *_CONTEXT) if excerpt == citation.excerpt else ""
    return Passage(before, excerpt.strip("\n") if citation.start is None else excerpt, after)


def ending(text: str) -> str:
    return _beginning(text[::-1], *_CONTEXT)[::-1]


def _beginning(text: str, characters: int, lines: int) -> str:
    kept = "\n".join(text[:characters].split("\n")[:lines])
    return text if kept == text else kept + "…"
