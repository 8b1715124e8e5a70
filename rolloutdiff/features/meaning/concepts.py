"""The featurizer of concepts: sentences of like meaning, found in the run itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.contract import (
    Corpus,
    Extract,
    FittingFeaturizer,
    Kind,
    Reading,
    index_of,
)
from rolloutdiff.features.document import Span
from rolloutdiff.features.meaning.clusters import predict
from rolloutdiff.features.meaning.model import KIND, MIN_CLOSENESS, Concept, ConceptModel, learn
from rolloutdiff.features.meaning.sentences import find_sentences
from rolloutdiff.features.meaning.vectors import Vectors, embed, lengths

#: The fit reads this many rollouts, and takes equal shares of its sentences from them.
SAMPLE_ROLLOUTS = 4000
SAMPLE_SENTENCES = 16_000
#: A vector is made from this much of the start of a sentence, or of the end of a prompt.
SENTENCE_CHARACTERS = 600
PROMPT_CHARACTERS = 2000
#: Bounds the memory of the vectors in hand.
_BLOCK_SENTENCES = 20_000

_NOTES = pl.Schema({"sentences": pl.Binary()})


@dataclass(frozen=True)
class Sentence:
    #: In the completion.
    start: int
    end: int
    text: str
    is_reasoning: bool
    #: `says:ID`, or None if no concept is near.
    concept: str | None
    #: Its cosine with the nearest centre.
    closeness: float


class Concepts(FittingFeaturizer[ConceptModel]):
    name = "concepts"
    version = 4
    kinds = (Kind(KIND, "says things of the concept {}"),)
    uses = ("concepts", "embedding_model")
    model_type = ConceptModel
    assigns_from_text = True

    @property
    def concepts(self) -> dict[str, Concept]:
        """By feature name."""
        return {each.name: each for each in self.model.concepts} if self.model else {}

    def describe(self, feature: str) -> str:
        concept = self.concepts.get(feature)
        if concept is None:
            return super().describe(feature)
        place = " in its reasoning" if concept.is_reasoning else ""
        return f'says things like "{concept.sentence}"{place}'

    def check(self) -> None:
        if self.settings.concepts and self.settings.embedding_model:
            embed([], self.settings.embedding_model)

    def sentences(self, reading: Reading) -> list[Sentence]:
        """All the sentences of a rollout's prose and reasoning, in order."""
        names: list[str | None] = [*self.concepts, None]
        bounds, text = _bounds(reading), reading.completion
        chosen, closeness = self._nearest([reading.prompt], [text], [bounds])
        return [
            Sentence(start, end, text[start:end], bool(is_reasoning), names[number], close)
            for (start, end, is_reasoning), number, close in zip(
                bounds.tolist(), chosen.tolist(), closeness.tolist(), strict=True
            )
        ]

    def spans(self, reading: Reading, features: Sequence[str]) -> Mapping[str, list[Span]]:
        found = self.sentences(reading)
        return {name: [(s.start, s.end) for s in found if s.concept == name] for name in features}

    def extract(self, readings: Sequence[Reading]) -> Extract:
        on = self.settings.concepts > 0
        notes = [_bounds(reading).tobytes() if on else b"" for reading in readings]
        return Extract(columns=pl.DataFrame({"sentences": notes}, _NOTES))

    def fit(self, corpus: Corpus) -> ConceptModel:
        rows = _with_sentences(corpus)[:SAMPLE_ROLLOUTS]
        if not rows:
            return ConceptModel()
        prompts, completions, bounds = _read(corpus, rows)
        random, share = np.random.default_rng(0), SAMPLE_SENTENCES // len(rows)
        bounds = [own if len(own) <= share else random.permutation(own)[:share] for own in bounds]
        texts = list(chain.from_iterable(_texts(completions, bounds)))
        prompt_vectors, owners = self._embed_prompts(prompts, bounds)
        sample = pl.DataFrame(
            {"text": texts, "owner": owners, "is_reasoning": np.concatenate(bounds)[:, 2]}
        )
        vectors = embed(texts, self.settings.embedding_model)
        return learn(sample, vectors, prompt_vectors, self.settings.concepts, self.model)

    def assign(self, corpus: Corpus) -> pl.DataFrame:
        rows = _with_sentences(corpus)
        if not rows:
            return index_of({})
        prompts, completions, bounds = _read(corpus, rows)
        chosen, _ = self._nearest(prompts, completions, bounds)
        # The last row takes the sentences that have no concept.
        carries = np.zeros((len(self.concepts) + 1, len(corpus.notes)), np.bool_)
        carries[chosen, np.repeat(rows, [len(own) for own in bounds])] = True
        return index_of(dict(zip(self.concepts, map(np.flatnonzero, carries), strict=False)))

    def _nearest(
        self, prompts: list[str], completions: list[str], bounds: list[NDArray[np.uint32]]
    ) -> tuple[NDArray[np.int64], Vectors]:
        """For each sentence of some rollouts, its concept's place or -1, and its closeness."""
        count = sum(map(len, bounds))
        chosen, closeness = np.full(count, -1), np.zeros(count, np.float32)
        if not (count and self.model and self.model.concepts):
            return chosen, closeness
        prompt_vectors, owners = self._embed_prompts(prompts, bounds)
        predicted = predict(prompt_vectors, self.model.prediction)
        centres = self.model.centres
        for number, texts in enumerate(_texts(completions, bounds)):
            block = slice(number * _BLOCK_SENTENCES, (number + 1) * _BLOCK_SENTENCES)
            vectors = embed(texts, self.settings.embedding_model)
            vectors -= predicted[owners[block]]
            products = vectors @ centres.T
            chosen[block] = products.argmax(axis=1)
            closeness[block] = products[np.arange(len(vectors)), chosen[block]] / lengths(vectors)
        return np.where(closeness >= MIN_CLOSENESS, chosen, -1), closeness

    def _embed_prompts(
        self, prompts: list[str], bounds: list[NDArray[np.uint32]]
    ) -> tuple[Vectors, NDArray[np.int64]]:
        """The vectors of the distinct prompts, and which of them each sentence answers."""
        places: dict[str, int] = {}
        owners = [places.setdefault(text[-PROMPT_CHARACTERS:], len(places)) for text in prompts]
        vectors = embed(list(places), self.settings.embedding_model)
        return vectors, np.repeat(owners, [len(own) for own in bounds])


def _bounds(reading: Reading) -> NDArray[np.uint32]:
    """`find_sentences` as rows."""
    return np.fromiter(chain.from_iterable(find_sentences(reading)), "<u4").reshape(-1, 3)


def _with_sentences(corpus: Corpus) -> list[int]:
    return (corpus.notes["sentences"].bin.size() > 0).arg_true().to_list()


def _read(corpus: Corpus, rows: list[int]) -> tuple[list[str], list[str], list[NDArray[np.uint32]]]:
    texts = corpus.texts(rows)
    notes = corpus.notes["sentences"].gather(rows).to_list()
    bounds = [np.frombuffer(note, "<u4").reshape(-1, 3) for note in notes]
    return texts["prompt"].fill_null("").to_list(), texts["completion"].to_list(), bounds


def _texts(completions: list[str], bounds: list[NDArray[np.uint32]]) -> Iterator[list[str]]:
    """The sentences as far as they are read, in blocks of `_BLOCK_SENTENCES`."""
    owners = np.repeat(np.arange(len(bounds)), [len(own) for own in bounds])
    starts, ends, _ = np.concatenate(bounds).T
    places = np.array([owners, starts, np.minimum(ends, starts + SENTENCE_CHARACTERS)])
    for first in range(0, len(owners), _BLOCK_SENTENCES):
        block = places[:, first : first + _BLOCK_SENTENCES].tolist()
        yield [completions[owner][start:end] for owner, start, end in zip(*block, strict=True)]
