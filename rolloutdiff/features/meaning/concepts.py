"""The featurizer of concepts: sentences of like meaning, found in the run itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.contract import Corpus, Extract, FittingFeaturizer, Kind, index_of
from rolloutdiff.features.document import Document, Span
from rolloutdiff.features.meaning.model import (
    KIND,
    MIN_CLOSENESS,
    Concept,
    ConceptModel,
    learn,
    predict,
)
from rolloutdiff.features.meaning.sentences import sentences_in, split_sentences
from rolloutdiff.features.meaning.vectors import Vectors, embed, lengths

#: The fit reads this many rollouts, and takes equal shares of its sentences from them.
SAMPLE_ROLLOUTS = 4000
SAMPLE_SENTENCES = 16_000
#: A vector is made from this much of the start of a sentence, or of the end of a prompt.
SENTENCE_CHARACTERS = 600
PROMPT_CHARACTERS = 2000
#: Bounds the memory of the vectors in hand.
_BLOCK_SENTENCES = 20_000

#: The start and end of each stretch of prose or reasoning, and whether it is reasoning.
_NOTES = pl.Schema({"passages": pl.Binary()})


class Concepts(FittingFeaturizer[ConceptModel]):
    name = "concepts"
    version = 6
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

    def spans(self, document: Document, features: Sequence[str]) -> Mapping[str, list[Span]]:
        text, passages = document.completion, _passages(document)
        spans = [span for start, end, _ in passages for span in split_sentences(text, start, end)]
        texts = pl.Series([text[start:end] for start, end in spans], dtype=pl.String)
        chosen = self._nearest(texts, {0: document.prompt}, np.zeros(len(spans), np.int64))
        return {
            name: [spans[at] for at in np.flatnonzero(chosen == place)]
            for place, name in enumerate(self.concepts)
        }

    def extract(self, documents: Sequence[Document]) -> Extract:
        passages = (_passages(each) if self.settings.concepts else [] for each in documents)
        notes = [np.array(own, "<u4").tobytes() for own in passages]
        return Extract(columns=pl.DataFrame({"passages": notes}, _NOTES))

    def fit(self, corpus: Corpus) -> ConceptModel:
        sentences, prompts = _read(corpus, SAMPLE_ROLLOUTS)
        if sentences.is_empty():
            return ConceptModel()
        _, firsts, counts = np.unique(sentences["row"], return_index=True, return_counts=True)
        random, share = np.random.default_rng(0), SAMPLE_SENTENCES // len(firsts)
        drawn = [np.arange(n) if n <= share else random.permutation(n)[:share] for n in counts]
        sample = sentences[np.concatenate(list(map(np.add, firsts, drawn)))]
        prompt_vectors, owners = self._embed_prompts(prompts, sample["row"].to_numpy())
        sample = sample.with_columns(pl.col("text").str.head(SENTENCE_CHARACTERS), owner=owners)
        vectors = embed(sample["text"], self.settings.embedding_model)
        return learn(sample, vectors, prompt_vectors, self.settings.concepts, self.model)

    def assign(self, corpus: Corpus) -> pl.DataFrame:
        sentences, prompts = _read(corpus, len(corpus.notes))
        rows = sentences["row"].to_numpy()
        # The last row takes the sentences that have no concept.
        has = np.zeros((len(self.concepts) + 1, len(corpus.notes)), np.bool_)
        has[self._nearest(sentences["text"], prompts, rows), rows] = True
        return index_of(dict(zip(self.concepts, map(np.flatnonzero, has), strict=False)))

    def _nearest(
        self, sentences: pl.Series, prompts: Mapping[int, str], rows: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """For each sentence, its concept's place or -1. `rows` has the key of its prompt."""
        chosen = np.full(len(sentences), -1)
        if not (len(sentences) and self.model and self.model.concepts):
            return chosen
        prompt_vectors, owners = self._embed_prompts(prompts, rows)
        predicted, centres = predict(prompt_vectors, self.model.prediction), self.model.centres
        for first in range(0, len(sentences), _BLOCK_SENTENCES):
            block = slice(first, first + _BLOCK_SENTENCES)
            texts = sentences[block].str.head(SENTENCE_CHARACTERS)
            vectors = embed(texts, self.settings.embedding_model)
            vectors -= predicted[owners[block]]
            products = vectors @ centres.T
            nearest = products.argmax(axis=1)
            closeness = products[np.arange(len(vectors)), nearest] / lengths(vectors)
            chosen[block] = np.where(closeness >= MIN_CLOSENESS, nearest, -1)
        return chosen

    def _embed_prompts(
        self, prompts: Mapping[int, str], rows: NDArray[np.int64]
    ) -> tuple[Vectors, NDArray[np.int64]]:
        """The vectors of the distinct prompts, and which of them each sentence answers."""
        places: dict[str, int] = {}
        distinct, counts = np.unique(rows, return_counts=True)
        tails = (prompts[row][-PROMPT_CHARACTERS:] for row in distinct.tolist())
        owners = [places.setdefault(tail, len(places)) for tail in tails]
        return embed(list(places), self.settings.embedding_model), np.repeat(owners, counts)


def _passages(document: Document) -> list[tuple[int, int, bool]]:
    return [
        (start, end, kind == "reasoning")
        for kind, by_policy, start, end in document.segments
        if by_policy and kind in ("prose", "reasoning")
    ]


def _read(corpus: Corpus, most: int) -> tuple[pl.DataFrame, dict[int, str]]:
    """The `text`, `row` and `is_reasoning` of the sentences of the first rollouts that have prose
    or reasoning, and the prompts of those rows."""
    sizes = corpus.notes["passages"].bin.size().to_numpy() // 12
    rows = np.flatnonzero(sizes)[:most]
    texts = corpus.texts(rows.tolist())
    passages = np.frombuffer(b"".join(corpus.notes["passages"].gather(rows)), "<u4").reshape(-1, 3)
    owners = np.repeat(np.arange(len(rows)), sizes[rows])
    completions = texts["completion"].fill_null("").to_list()
    bounds = zip(owners.tolist(), passages.tolist(), strict=True)
    found = sentences_in([completions[owner][start:end] for owner, (start, end, _) in bounds])
    places = found["place"].to_numpy()
    return (
        found.select("text", row=rows[owners[places]], is_reasoning=passages[places, 2]),
        dict(zip(rows.tolist(), texts["prompt"].fill_null(""), strict=True)),
    )
