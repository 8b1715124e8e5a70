"""The featurizer of words and pairs of words, by where in a rollout they were written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from rolloutdiff.features import form, windows
from rolloutdiff.features.contract import Extract, Featurizer, Kind, divide
from rolloutdiff.features.document import NGRAM_KINDS, Document, Span
from rolloutdiff.features.ngrams import (
    NgramIndex,
    Occurrences,
    Vocabulary,
    find_occurrences,
    find_words,
    repetition,
    stands_alone,
)
from rolloutdiff.features.tokenizer import CHUNK_CHARACTERS, Hashes

_PHRASES = {
    "text": 'writes "{}"',
    "reasoning": 'writes "{}" in its reasoning',
    "comment": 'writes "{}" in a comment',
    "string": 'writes "{}" in a string',
    "argument": 'writes "{}" in a tool argument',
    "code": 'writes "{}" in code',
    "opens": 'opens with "{}"',
    "ends": 'ends with "{}"',
}


class Words(Featurizer):
    name = "words"
    version = 3
    kinds = tuple(Kind(name, phrase) for name, phrase in _PHRASES.items())
    measures: ClassVar = {
        "repetition": "Share of the policy's token 4-grams that repeat an earlier one.",
        **form.MEASURES,
    }

    def extract(self, documents: Sequence[Document]) -> Extract:
        ngrams = NgramIndex(len(documents))
        prompts: dict[str, int] = {}
        asked = np.array([prompts.setdefault(each.prompt, len(prompts)) for each in documents])
        tails = [prompt[-windows.WINDOW_CHARACTERS :] for prompt in prompts]
        tally, shares = form.Tally(find_words(tails, ngrams.vocabulary), asked), []
        sizes = [document.size for document in documents]
        for first, last in divide(sizes, CHUNK_CHARACTERS, len(documents)):
            grams = []
            for _, found, is_excerpt in _occurrences(documents[first:last], ngrams.vocabulary):
                ngrams.add(found, first)
                if not is_excerpt:
                    grams.append(found.grams)
                    tally.add(found.tokens, found.written, found.words, first)
            shares.append(repetition(_merged(grams), last - first))
        prose = pl.Series([document.said(("prose", "reasoning")) for document in documents])
        repeats = pl.Series("repetition", np.concatenate(shares))
        return Extract(ngrams.finish(), tally.measures(prose).insert_column(0, repeats))

    def spans(self, document: Document, features: Sequence[str]) -> Mapping[str, list[Span]]:
        vocabulary = Vocabulary()
        spans: dict[str, list[Span]] = {feature: [] for feature in features}
        for offset, found, _ in _occurrences([document], vocabulary):
            starts = found.tokens.starts[found.chosen] + offset
            ends = found.tokens.ends[found.chosen] + offset
            alone = stands_alone(found.kinds, found.paired)
            for feature, own in spans.items():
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
                own += zip(starts[hits].tolist(), ends[lasts].tolist(), strict=True)
        return spans


def _occurrences(
    documents: Sequence[Document], vocabulary: Vocabulary
) -> Iterator[tuple[int, Occurrences, bool]]:
    """With the position that they count from, and whether they only repeat an opening or an end.

    A long document is always alone in `documents`.
    """
    if documents[0].size <= windows.WINDOW_CHARACTERS or len(documents) > 1:
        yield 0, find_occurrences(documents, vocabulary), False
        return
    for offset, part, edges in windows.split_document(documents[0]):
        yield offset, find_occurrences([part], vocabulary, edges), bool(edges)


def _merged(parts: list[Hashes]) -> Hashes:
    """Empties `parts` as it goes, so that they are never in memory twice."""
    if len(parts) == 1:
        return parts[0]
    merged, done = np.empty(sum(map(len, parts)), np.uint64), 0
    while parts:
        part = parts.pop()
        merged[done : done + len(part)] = part
        done += len(part)
    merged.sort()
    return merged
