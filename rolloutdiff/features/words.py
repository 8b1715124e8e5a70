"""The featurizer of words and pairs of words, by where in a rollout they were written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from rolloutdiff.features.contract import Extract, Featurizer, Kind, Reading, divide
from rolloutdiff.features.document import NGRAM_KINDS, Span
from rolloutdiff.features.ngrams import NgramIndex, Vocabulary, find_occurrences, stands_alone
from rolloutdiff.features.tokenizer import CHUNK_CHARACTERS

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
    version = 1
    kinds = tuple(Kind(name, _PHRASES[name], is_ngram=True) for name in NGRAM_KINDS)
    measures: ClassVar = {
        "repetition": "Share of the policy's token 4-grams that repeat an earlier one."
    }

    def extract(self, readings: Sequence[Reading]) -> Extract:
        documents = [reading.document for reading in readings]
        ngrams = NgramIndex(len(documents))
        repetition = []
        sizes = [document.size for document in documents]
        for first, last in divide(sizes, CHUNK_CHARACTERS, len(documents)):
            found = find_occurrences(documents[first:last], ngrams.vocabulary)
            ngrams.add(found, first)
            repetition.append(found.repetition)
        return Extract(ngrams.finish(), pl.DataFrame({"repetition": np.concatenate(repetition)}))

    def spans(self, reading: Reading, features: Sequence[str]) -> Mapping[str, list[Span]]:
        vocabulary = Vocabulary()
        found = find_occurrences([reading.document], vocabulary)
        starts, ends = found.tokens.starts[found.chosen], found.tokens.ends[found.chosen]
        alone = stands_alone(found.kinds, found.paired)
        spans = {}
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
            spans[feature] = list(zip(starts[hits].tolist(), ends[lasts].tolist(), strict=True))
        return spans
