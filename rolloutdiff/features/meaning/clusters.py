"""The arithmetic of concepts: what a prompt predicts of a sentence, and clusters of the rest."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.features.meaning.vectors import Vectors, unit

#: The ridge penalty, in prompts. A direction in which few prompts differ predicts nothing, or
#: else a run with one prompt a step would have its changes put down to its prompts.
PROMPT_PENALTY = 1.0
#: What all of a run's sentences share, such as their language, is removed too. A few sentences may
#: share their very meaning, so it is shrunk as if this many more prompts had added nothing to it.
MEAN_PENALTY = 50
ROUNDS = 20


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
