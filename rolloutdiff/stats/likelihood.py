"""The quasi-binomial likelihood ratio that every test of change rests on.

An observation is one group's share, from 0 to 1, with variance `dispersion * p * (1 - p)`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, running_total

#: In fewer steps, jitter cannot be told from change.
JITTER_STEPS = 6
_TINY = 1e-12


def log_likelihood(total: ArrayLike, groups: ArrayLike) -> Floats:
    """At its maximum, for `groups` shares that add up to `total`."""
    p = np.clip(divide(total, groups), _TINY, 1 - _TINY)
    result: Floats = np.asarray(groups) * (p * np.log(p) + (1 - p) * np.log1p(-p))
    return result


def deviance(
    inside: ArrayLike, inside_groups: ArrayLike, total: ArrayLike, groups: ArrayLike
) -> Floats:
    """Twice the log likelihood ratio for a window having its own prevalence, at dispersion 1.

    Divided by the dispersion it is a z²: chi-squared with one degree of freedom if nothing changed.
    """
    rest = log_likelihood(np.subtract(total, inside), np.subtract(groups, inside_groups))
    gain = log_likelihood(inside, inside_groups) + rest - log_likelihood(total, groups)
    return np.maximum(2 * gain, 0.0)


def group_dispersion(
    total: ArrayLike, squares: ArrayLike, groups: ArrayLike, floor: ArrayLike
) -> Floats:
    """From the sum of the shares and of their squares. `floor` is 1 / samples for a feature.

    It ignores the order of the groups, so a real change can only make a test more cautious.
    """
    p = divide(total, groups)
    variance = divide(np.subtract(squares, np.multiply(p, total)), np.subtract(groups, 1))
    return np.maximum(np.minimum(divide(variance, p * (1 - p)), 1.0), floor)


def step_jitter(sums: Floats, groups: Ints | Floats) -> Floats:
    """The dispersion that the jitter from step to step surely shows, using steps up to each one.

    It exceeds the groups' dispersion when a batch's prompts resemble each other. Successive
    differences keep a trend out of it, and leaving out the largest keeps a jump out. It is lowered
    by about two standard errors. `sums` has shape (steps, features), and so has the result.
    """
    count = np.asarray(groups, float)[:, None]
    moves = np.diff(sums / count, axis=0) ** 2 / (1 / count[1:] + 1 / count[:-1])
    others = running_total(moves)
    others[1:] -= np.maximum.accumulate(moves, axis=0)
    others[:JITTER_STEPS] = 0
    used = np.maximum(np.arange(len(count)) - 1, 1)[:, None]
    p = np.cumsum(sums, axis=0) / np.cumsum(count, axis=0)
    return divide(others / (used * jitter_margin(used)), p * (1 - p))


def jitter_margin(steps: ArrayLike) -> Floats:
    """The factor by which about two standard errors move the jitter of so many steps."""
    result: Floats = 1 + 4 / np.sqrt(np.maximum(steps, 1))
    return result


def is_practical(a: ArrayLike, b: ArrayLike, settings: ScreenSettings) -> Bools:
    """Whether two prevalences differ by enough to matter, since a live policy always wanders."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    multiplied = (high >= settings.min_ratio * low) & (high - low >= settings.min_rare_change)
    result: Bools = (high - low >= settings.min_change) | multiplied
    return result
