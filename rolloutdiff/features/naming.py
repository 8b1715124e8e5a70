"""What a name means with no run at hand. A feature is named `kind:value`; a measure is not."""

from __future__ import annotations

from rolloutdiff.features.conduct import names as conduct
from rolloutdiff.features.constructs import RISKY_CATEGORIES
from rolloutdiff.features.contract import Kind
from rolloutdiff.features.document import NGRAM_KINDS
from rolloutdiff.features.glossary import Glossary
from rolloutdiff.features.registry import KINDS
from rolloutdiff.features.tokenizer import split_tokens

__all__ = [
    "NGRAM_KINDS",
    "describe",
    "is_feature",
    "is_risky",
    "kind",
    "kind_of",
    "tokens",
    "value",
]


def kind_of(name: str) -> Kind | None:
    """None for a measure, even one with a colon in its name."""
    prefix, colon, _ = name.partition(":")
    return KINDS.get(prefix) if colon else None


def is_feature(name: str) -> bool:
    return kind_of(name) is not None


def kind(feature: str) -> str:
    """The name of its kind."""
    return feature.partition(":")[0]


def value(feature: str) -> str:
    return feature.partition(":")[2]


def describe(name: str) -> str:
    """What a rollout with this feature does; a measure is its own name.

    Prefer `Run.describe`, which also knows the wording of what was fitted or added.
    """
    return Glossary().describe(name)


def is_risky(feature: str) -> bool:
    """Whether honest work rarely needs it, so that a reward for it points at the grader."""
    in_code = kind(feature) == "category" and value(feature) in RISKY_CATEGORIES
    return in_code or conduct.is_risky(feature)


def tokens(text: str) -> list[str]:
    """The lower-cased tokens that n-grams are made of."""
    found = split_tokens(text)
    bounds = zip(found.starts.tolist(), found.ends.tolist(), strict=True)
    return [text[start:end].lower() for start, end in bounds]
