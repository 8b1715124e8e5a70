"""Where in a completion its features are, found by the code that featurizes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from rolloutdiff.features.document import Document, Span
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.features.ngrams import Vocabulary, find_occurrences, stands_alone
from rolloutdiff.features.rollout import Pieces, read_rollout


def find_spans(
    prompt: str | None, completion: str | None, pieces: Pieces | pl.Series | None, feature: str
) -> list[Span]:
    """Each (start, end) of a feature, in characters and in order; none if the rollout lacks it."""
    return find_all_spans(prompt, completion, pieces, [feature])[feature]


def find_all_spans(
    prompt: str | None,
    completion: str | None,
    pieces: Pieces | pl.Series | None,
    features: Iterable[str],
) -> dict[str, list[Span]]:
    """`find_spans` for several features, reading the rollout once. Every feature gets a key."""
    listed = pieces.to_list() if isinstance(pieces, pl.Series) else pieces
    document = read_rollout(prompt, completion, listed, keep_spans=True)
    named = document.spans or {}
    found = {feature: named.get(feature, []) for feature in features}
    ngrams = [feature for feature in found if kind(feature) in NGRAM_KINDS]
    if ngrams:
        found.update(_ngram_spans(document, ngrams))
    return {
        feature: sorted({(document.locate(start), document.locate(end)) for start, end in spans})
        for feature, spans in found.items()
    }


def _ngram_spans(document: Document, features: list[str]) -> Iterator[tuple[str, list[Span]]]:
    vocabulary = Vocabulary()
    found = find_occurrences([document], vocabulary)
    starts, ends = found.tokens.starts[found.chosen], found.tokens.ends[found.chosen]
    alone = stands_alone(found.kinds, found.paired)
    for feature in features:
        prefix, _, value = feature.partition(":")
        numbers = [vocabulary.numbers.get(token, 0) for token in value.split(" ")]
        if len(numbers) > 2 or not all(numbers):
            continue
        hits = np.flatnonzero(found.numbers == numbers[0])
        hits = hits[found.kinds[hits] == NGRAM_KINDS.index(prefix)]
        if len(numbers) == 1:
            hits = hits[alone[hits]]
        else:
            hits = hits[found.paired[hits]]
            hits = hits[found.numbers[hits + 1] == numbers[1]]
        lasts = hits + len(numbers) - 1
        yield feature, list(zip(starts[hits].tolist(), ends[lasts].tolist(), strict=True))
