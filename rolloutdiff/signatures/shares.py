"""Whether a share of rollouts is surely above a limit, and from which step."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from rolloutdiff.stats.arrays import Floats, Ints, divide

#: The chance that a share which is truly at its limit is taken to be above it.
ALPHA = 0.001


def evenly(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, spread evenly."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)]


def _evidence(hits: ArrayLike, trials: ArrayLike, limit: float) -> Floats:
    """Minus the log of Chernoff's bound on the chance of so many hits, at a share of `limit`."""
    share = np.maximum(divide(hits, trials), limit)
    return np.asarray(trials * (rel_entr(share, limit) + rel_entr(1 - share, 1 - limit)))


def surely_above(hits: float, trials: float, limit: float) -> bool:
    return bool(_evidence(hits, trials, limit) >= -math.log(ALPHA))
