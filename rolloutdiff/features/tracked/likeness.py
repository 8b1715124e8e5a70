"""`like`: sentences whose meaning is near that of some examples."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.features.document import Span
from rolloutdiff.features.meaning import embed
from rolloutdiff.features.meaning.concepts import SENTENCE_CHARACTERS
from rolloutdiff.features.meaning.sentences import split_sentences

_WRITTEN = ("prose", "reasoning")


def sentences_of(rollout: Mapping[str, Any], within: Collection[str] = ()) -> list[Span]:
    """Those in some kinds of segment, or else in the policy's prose and reasoning."""
    return [
        span
        for part in rollout["segments"]
        if (part["kind"] in within if within else part["by_policy"] and part["kind"] in _WRITTEN)
        for span in split_sentences(rollout["completion"], part["start"], part["end"])
    ]


def cosines(
    sentences: Sequence[str], examples: Sequence[str], model: str | None
) -> NDArray[np.float32]:
    """Of shape (sentences, examples)."""
    own, given = (
        embed([text[:SENTENCE_CHARACTERS] for text in texts], model)
        for texts in (sentences, examples)
    )
    return own @ given.T


def find_alike(
    rollouts: Sequence[Mapping[str, Any]],
    within: Collection[str],
    examples: Sequence[str],
    similarity: float,
    model: str | None,
) -> list[list[Span]]:
    """Each rollout's sentences that are at least that similar to an example."""
    places = [(at, span) for at, each in enumerate(rollouts) for span in sentences_of(each, within)]
    texts = [rollouts[at]["completion"][start:end] for at, (start, end) in places]
    found: list[list[Span]] = [[] for _ in rollouts]
    # Rounding lets a sentence meet itself at a similarity of 1.
    nearest = cosines(texts, examples, model).max(axis=1).astype(float).round(5)
    for position in np.flatnonzero(nearest >= similarity):
        at, span = places[position]
        found[at].append(span)
    return found
