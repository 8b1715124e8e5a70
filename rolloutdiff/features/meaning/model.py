"""The concepts of a run, and how they are learned from a sample of its sentences."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.meaning.vectors import Vectors, unit

KIND = "says"
#: A sentence that is less close than this to every centre has no concept.
MIN_CLOSENESS = 0.4
#: A centre can lie between two meanings. So a title should have this cosine with half of its
#: concept's sentences, of which so many are asked.
ALIKE, JUDGES = 0.25, 200
#: A longer sentence makes a poor title, and is chosen only if its concept has no shorter one.
TITLE_CHARACTERS = 120
#: A concept is said to be in the reasoning if this share of its sentences is.
REASONING_SHARE = 0.9
#: When a live run is fitted again, this share of the centres starts from where it was, and the
#: rest are free to find what is new.
KEPT_SHARE = 0.75
#: A concept then keeps its name and sentence while its centre is this close to its first.
SAME_MEANING = 0.8
#: The ridge penalty, in prompts. A direction in which few prompts differ predicts nothing, or
#: else a run with one prompt a step would have its changes put down to its prompts.
PROMPT_PENALTY = 1.0
#: What all of a run's sentences share, such as their language, is removed too. A few sentences may
#: share their very meaning, so it is shrunk as if this many more prompts had added nothing to it.
MEAN_PENALTY = 50
ROUNDS = 20


@dataclass(frozen=True)
class Concept:
    #: `says:` and a hash of `sentence`.
    name: str
    #: A real sentence that is typical of it.
    sentence: str
    is_reasoning: bool
    #: Its share of the sentences that were sampled.
    share: float
    centre_bytes: bytes
    #: The centre when it was named.
    first_centre_bytes: bytes

    @property
    def centre(self) -> Vectors:
        """Of length 1, so the dot product of two says how alike they are in meaning."""
        return np.frombuffer(self.centre_bytes, np.float32)


@dataclass(frozen=True)
class ConceptModel:
    concepts: tuple[Concept, ...] = ()
    prediction_bytes: bytes = b""

    @property
    def centres(self) -> Vectors:
        return np.array([each.centre for each in self.concepts])

    @property
    def prediction(self) -> Vectors:
        """See `fit_prediction`."""
        width = len(self.concepts[0].centre)
        return np.frombuffer(self.prediction_bytes, np.float32).reshape(-1, width)


def learn(
    sample: pl.DataFrame,
    vectors: Vectors,
    prompts: Vectors,
    count: int,
    earlier: ConceptModel | None,
) -> ConceptModel:
    """`sample` has each vector's `text`, `is_reasoning` and `owner`, its row of `prompts`."""
    owners = sample["owner"].to_numpy()
    prediction = fit_prediction(prompts, vectors, owners)
    residuals = unit(vectors - predict(prompts, prediction)[owners])
    # The copies of a sentence are one point, so that their prompts cannot part them.
    distinct = sample.group_by("text").agg(pl.len(), pl.col("is_reasoning").sum()).sort("text")
    places = sample["text"].rank("dense").to_numpy().astype(np.int64) - 1
    points = unit(group_sums(residuals, places, distinct.height))
    weights = np.sqrt(distinct["len"].to_numpy(), dtype=np.float32)

    known = sorted(earlier.concepts if earlier else (), key=lambda each: -each.share)
    known = known[: round(count * KEPT_SHARE)]
    start = np.array([each.centre for each in known], np.float32).reshape(-1, points.shape[1])
    centres = find_centres(points, weights, count, start)
    cosines = points @ centres.T
    distinct = distinct.with_columns(place=cosines.argmax(axis=1), closeness=cosines.max(axis=1))
    distinct = distinct.with_columns(is_typical=_is_like_most(points, cosines, places))

    concepts: dict[str, Concept] = {}
    for place, sentence, size, reasoning in _clusters(distinct).iter_rows():
        concept = _concept(sentence, centres[place], size, reasoning, sample.height)
        if place < len(known):
            old = known[place]
            if np.frombuffer(old.first_centre_bytes, np.float32) @ concept.centre >= SAME_MEANING:
                concept = replace(old, share=concept.share, centre_bytes=concept.centre_bytes)
        concepts.setdefault(concept.name, concept)
    return ConceptModel(tuple(concepts.values()), prediction.tobytes())


def _is_like_most(
    points: Vectors, cosines: Vectors, copies: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """For each distinct sentence. `copies` has the point of every sentence that was sampled."""
    place, is_member = cosines.argmax(axis=1), cosines.max(axis=1) >= MIN_CLOSENESS
    typical = np.zeros(len(points), np.bool_)
    for concept in np.unique(place[is_member]):
        own = is_member & (place == concept)
        judges = np.sort(copies[own[copies]])
        judges = judges[:: -(-len(judges) // JUDGES)]
        typical[own] = (points[own] @ points[judges].T >= ALIKE).mean(axis=1) >= 0.5
    return typical


def _clusters(distinct: pl.DataFrame) -> pl.DataFrame:
    """Each is named after the sentence nearest its centre, of those typical, short and finished."""
    text = pl.col("text")
    is_long = text.str.len_chars() > TITLE_CHARACTERS
    is_unfinished = ~text.str.contains(r"""[.!?。！？।؟]["”’')\]」]*$""")
    closeness = pl.col("closeness") - 0.1 * is_unfinished - is_long + pl.col("is_typical")
    members = distinct.sort("place", -closeness, text).group_by("place", maintain_order=True)
    return members.agg(text.first(), pl.col("len", "is_reasoning").sum())


def _concept(sentence: str, centre: Vectors, size: int, reasoning: int, sampled: int) -> Concept:
    sentence = "".join(c if c.isprintable() else "\ufffd" for c in " ".join(sentence.split()))
    if len(sentence) > 2 * TITLE_CHARACTERS:
        sentence = sentence[:TITLE_CHARACTERS] + "…"
    name = f"{KIND}:{hashlib.sha256(sentence.encode()).hexdigest()[:8]}"
    is_reasoning = reasoning >= REASONING_SHARE * size
    return Concept(name, sentence, is_reasoning, size / sampled, centre.tobytes(), centre.tobytes())


def fit_prediction(prompts: Vectors, sentences: Vectors, owners: NDArray[np.integer]) -> Vectors:
    """Ridge regression of each distinct prompt's mean sentence on that prompt.

    `owners` has each sentence's row of `prompts`. The last row of the result is the intercept.
    """
    means = group_sums(sentences, owners, len(prompts)) / np.bincount(owners)[:, None]
    middle = prompts.mean(axis=0, dtype=np.float64)
    centred = prompts - middle
    spread = max(float(np.square(centred).sum()) / len(prompts), 1e-6)
    gram = centred.T @ centred + PROMPT_PENALTY * spread * np.eye(len(middle))
    slopes = np.linalg.solve(gram, centred.T @ means)
    shared = means.sum(axis=0) / (len(means) + MEAN_PENALTY)
    return np.vstack([slopes, shared - middle @ slopes]).astype(np.float32)


def predict(prompts: Vectors, prediction: Vectors) -> Vectors:
    """The mean sentence that is expected after each prompt."""
    return np.asarray(prompts @ prediction[:-1] + prediction[-1])


def group_sums(vectors: Vectors, groups: NDArray[np.integer], count: int) -> Vectors:
    from scipy import sparse

    ones = np.ones(len(groups), np.float32)
    members = sparse.csc_array((ones, groups, np.arange(len(groups) + 1)), (count, len(groups)))
    return np.asarray(members @ vectors)


def find_centres(points: Vectors, weights: Vectors, count: int, start: Vectors) -> Vectors:
    """Spherical k-means from the centres in `start`, which keep their places, and others that are
    drawn by k-means++. There are fewer than `count` if the points run out."""
    random = np.random.default_rng(0)
    drawn = list(start)
    nearest = (points @ start.T).max(axis=1, initial=0)
    while len(drawn) < count:
        chances = weights * np.square(np.where(nearest < 0.999, 1 - nearest, 0), dtype=np.float64)
        if not chances.any():
            break
        drawn.append(points[random.choice(len(points), p=chances / chances.sum())])
        nearest = np.maximum(nearest, points @ drawn[-1])
    centres, weighted = np.array(drawn), points * weights[:, None]
    for _ in range(ROUNDS):
        moved = unit(group_sums(weighted, (points @ centres.T).argmax(axis=1), len(centres)))
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres
