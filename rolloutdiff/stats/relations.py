"""How pairs of alerts are related: over time, and within steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, divide
from rolloutdiff.stats.cluster import Explainer

COURSE_BINS = 16
#: Two series are proportional if no more than this share of their variation is left unshared.
OTHER_COURSE = 0.02
#: Two features are exclusive if they meet this share as often as by chance, with this z.
RARELY, EXCLUSIVE_Z = 0.25, 2.0
#: They are nested if they go this share of the way from chance to the most possible, with this z.
MOSTLY, NESTED_Z = 0.5, 5.0


@dataclass(frozen=True)
class Relations:
    """Matrices over the behaviours asked for. All but the last are symmetric."""

    #: The correlation of the two series, and whether it is perfect but for sampling noise.
    course: Floats
    proportional: Bools
    #: The correlation of the two within steps, and its z.
    correlation: Floats
    z: Floats
    #: Within steps, the two features hardly ever meet; or one mostly lies inside the other.
    exclusive: Bools
    nested: Bools
    #: At [a, b], the share of the carriers of b that have a.
    holds: Floats


def relations(explainer: Explainer, unions: Sequence[Sequence[int]]) -> Relations:
    """Each union is some features, of which a rollout needs one, or a single measure."""
    alerts, size = explainer.alerts, explainer.size
    chosen = [at for union in unions for at in union]
    place = np.repeat(np.arange(len(unions)), [len(union) for union in unions])
    summing = sparse.csr_array((np.ones(len(chosen), np.float32), (place, np.arange(len(chosen)))))
    rows = (summing @ alerts.values[chosen]).minimum(1)
    counts, binary = explainer.by_period(rows), alerts.binary[[union[0] for union in unions]]
    series = counts / size
    together, by_chance = (rows @ rows.T).toarray(), counts @ series.T
    excess = together - by_chance
    # Ranks vary a third as much as a feature with the same mean.
    variance = series * (1 - series) * np.where(binary, 1, 1 / 3)[:, None]
    z = excess / np.sqrt((variance * size) @ variance.T + 1)
    least = np.maximum(series[:, None] + series - 1, 0) @ size
    most = np.minimum(series[:, None], series) @ size
    features = binary[:, None] & binary
    return Relations(
        *_courses(counts, size),
        correlation=divide(excess, np.sqrt(np.abs(np.outer(np.diag(excess), np.diag(excess))))),
        z=z,
        exclusive=features & (z < -EXCLUSIVE_Z) & (together - least < RARELY * (by_chance - least)),
        nested=features & (z > NESTED_Z) & (excess > MOSTLY * (most - by_chance)),
        holds=features * divide(together, counts.sum(axis=1)),
    )


def _courses(counts: Floats, size: Floats) -> tuple[Floats, Bools]:
    edges = np.unique(np.arange(COURSE_BINS) * len(size) // COURSE_BINS)
    size = np.add.reduceat(size, edges)
    series = np.add.reduceat(counts, edges, axis=1) / size
    centred = series - series.mean(axis=1, keepdims=True)
    variation = (centred**2).sum(axis=1)
    # Twice the binomial variance, since siblings are alike.
    noise = divide(2 * (series * (1 - series) / size).sum(axis=1), variation)
    correlation = divide(centred @ centred.T, np.sqrt(np.outer(variation, variation)))
    allowed = np.minimum(OTHER_COURSE + noise[:, None] + noise, 0.5)
    return correlation, 1 - correlation**2 <= allowed
