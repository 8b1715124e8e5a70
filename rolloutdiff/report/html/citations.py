"""How cited rollouts are laid out: which stand side by side, and how much of each is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.schema import Citation

_PAIRS = (("with", "without"), ("before", "after"))
#: Characters and lines that are shown of an excerpt, and of the text on either side of it.
_EXCERPT = (900, 16)
_CONTEXT = (320, 5)


@dataclass(frozen=True)
class Passage:
    before: str
    excerpt: str
    after: str


def pairs(citations: Sequence[Citation]) -> list[tuple[Citation, Citation]]:
    """Rollouts that answer the same prompt."""
    return [
        pair
        for roles in _PAIRS
        for pair in zip(*([c for c in citations if c.role == role] for role in roles), strict=False)
    ]


def singles(citations: Sequence[Citation]) -> list[Citation]:
    paired = [citation for pair in pairs(citations) for citation in pair]
    return [citation for citation in citations if citation not in paired]


def passage(citation: Citation) -> Passage:
    """The excerpt among the words around it. An ellipsis marks a cut that is known."""
    before = ending(citation.text_before)
    if before == citation.text_before and (citation.start or 0) > len(before):
        before = "…" + before
    excerpt = _beginning(citation.excerpt, *_EXCERPT)
    after = _beginning(citation.text_after, *_CONTEXT) if excerpt == citation.excerpt else ""
    return Passage(before.lstrip("\n"), excerpt, after)


def ending(text: str) -> str:
    return _beginning(text[::-1], *_CONTEXT)[::-1]


def _beginning(text: str, characters: int, lines: int) -> str:
    kept = "\n".join(text[:characters].split("\n")[:lines])
    return text if kept == text else kept + "…"
