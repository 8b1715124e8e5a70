"""Which rollout to cite, and what to say of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.numbers import number

if TYPE_CHECKING:
    from rolloutdiff.schema import Citation

_ROLES = {
    "earliest": "earliest",
    "typical": "typical",
    "with": "with it",
    "without": "sibling without it",
    "before": "before",
    "after": "after",
}


def best_citation(citations: Sequence[Citation]) -> list[Citation]:
    """The one citation to show where there is room for one: a typical one with a span."""
    carriers = [cited for cited in citations if cited.role != "without"]
    return sorted(carriers, key=lambda cited: (cited.start is None, cited.role != "typical"))[:1]


def citation_facts(citation: Citation) -> list[str]:
    """Why a rollout is cited, its step and its reward, as short phrases."""
    facts = [_ROLES[citation.role]]
    if citation.step is not None:
        facts.append(f"step {citation.step}")
    if citation.reward is not None:
        facts.append(f"reward {number(citation.reward)}")
    return facts
