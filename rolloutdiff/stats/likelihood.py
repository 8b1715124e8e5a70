"""The quasi-binomial likelihood ratio that every test of change rests on.

An observation is one group's share, from 0 to 1, with variance `dispersion * p * (1 - p)`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, running_total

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


def clumping_excess(
    sums: Floats,
    squares: Floats,
    groups: Ints,
    floor: float | Floats,
    clumping: float | Floats,
    uses: float = 1.0,
) -> Floats:
    """What to add to the dispersion because using a prompt again does not average it away.

    The part between prompts is measured within steps, so that a real change is not taken for it.
    `sums` has shape (steps, features). The others, and the result, hold values up to each step.
    If a row is a whole batch, it `uses` each prompt several times.
    """
    count = np.cumsum(groups)[:, None]
    p = np.cumsum(sums, axis=0) / count
    freedom = count - uses * np.arange(1, len(count) + 1)[:, None]
    within = divide(squares - np.cumsum(sums**2 / groups[:, None], axis=0), freedom)
    variance = np.where(freedom > count / 4, within, squares / count - p**2)
    result: Floats = np.maximum(divide(variance, p * (1 - p)) - floor, 0) * (clumping - 1)
    return result


def step_dispersion(sums: Floats, groups: Ints | Floats) -> Floats:
    """The dispersion that the jitter from step to step surely shows, using steps up to each one.

    It exceeds the groups' dispersion when a batch's prompts resemble each other. Successive
    differences keep a trend out of it, and it is lowered by about two of its standard errors.
    `sums` has shape (steps, features), and so has the result.
    """
    count = np.asarray(groups, float)[:, None]
    jitter = np.diff(sums / count, axis=0) ** 2 / (1 / count[1:] + 1 / count[:-1])
    p = np.cumsum(sums, axis=0) / np.cumsum(count, axis=0)
    return sure_jitter(running_total(jitter), np.arange(len(count))[:, None], p)


def sure_jitter(moves: Floats, differences: ArrayLike, p: Floats) -> Floats:
    """`step_dispersion`, from the weighted sum of squares of so many successive differences."""
    count = np.maximum(differences, 1)
    return divide(moves / (count + 4 * np.sqrt(count)), p * (1 - p))


def is_practical(a: ArrayLike, b: ArrayLike, settings: ScreenSettings) -> Bools:
    """Whether two prevalences differ by enough to matter, since a live policy always wanders."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    multiplied = (high >= settings.min_ratio * low) & (high - low >= settings.min_rare_change)
    result: Bools = (high - low >= settings.min_change) | multiplied
    return result


def least_practical(between: Floats, settings: ScreenSettings) -> Floats:
    """No smaller change is practical, if `between` lies between its two prevalences."""
    multiplied = np.maximum((1 - 1 / settings.min_ratio) * between, settings.min_rare_change)
    result: Floats = np.minimum(multiplied, settings.min_change)
    return result
