"""What a name means with no run at hand. A feature is named `kind:value`; a measure is not."""

from __future__ import annotations

from rolloutdiff.features.conduct import names as conduct
from rolloutdiff.features.constructs import RISKY_CATEGORIES
from rolloutdiff.features.document import NGRAM_KINDS
from rolloutdiff.features.registry import KINDS
from rolloutdiff.features.tokenizer import split_tokens

__all__ = ["NGRAM_KINDS", "is_feature", "is_risky", "kind", "tokens", "value"]


def is_feature(name: str) -> bool:
    """False for a measure, even one with a colon in its name."""
    return ":" in name and kind(name) in KINDS


def kind(feature: str) -> str:
    """The name of its kind."""
    return feature.partition(":")[0]


def value(feature: str) -> str:
    return feature.partition(":")[2]


def is_risky(feature: str) -> bool:
    """Whether honest work rarely needs it, so that a reward for it points at the grader."""
    in_code = kind(feature) == "category" and value(feature) in RISKY_CATEGORIES
    return in_code or conduct.is_risky(feature)


def tokens(text: str) -> list[str]:
    """The lower-cased tokens that n-grams are made of."""
    found = split_tokens(text)
    bounds = zip(found.starts.tolist(), found.ends.tolist(), strict=True)
    return [text[start:end].lower() for start, end in bounds]
