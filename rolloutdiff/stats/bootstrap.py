"""Intervals for means over prompts, by the Bayesian bootstrap (Rubin, 1981).

A plain bootstrap is too sure of itself when prompts are few, and certain when they all agree. So
every mean also counts two imagined half-prompts, one on either side of it. For values of 0 and 1
that comes close to Jeffreys' interval. Other values are widened as Student's t would widen them.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by

#: More prompts than this are resampled in random blocks, which bounds time and memory.
MAX_BLOCKS = 2048
#: The weight of each imagined prompt in paired values of 0 and 1, where a half covers too little.
PAIRED_PRIOR = 0.75


@dataclass(frozen=True)
class Draws:
    """An estimate and its resampled values. Draws from one `Bootstrap` may be combined."""

    value: float
    samples: Floats

    def interval(self, confidence: float) -> tuple[float, float]:
        """Equal tails, stretched to hold the estimate if that lies on a bound."""
        tail = (1 - confidence) / 2
        low, high = np.quantile(self.samples, [tail, 1 - tail])
        return min(float(low), self.value), max(float(high), self.value)

    def __add__(self, other: Draws) -> Draws:
        return Draws(self.value + other.value, self.samples + other.samples)

    def __sub__(self, other: Draws) -> Draws:
        return Draws(self.value - other.value, self.samples - other.samples)

    def __mul__(self, factor: float) -> Draws:
        return Draws(self.value * factor, self.samples * factor)

    def __truediv__(self, other: Draws) -> Draws:
        """`other.value` must not be zero."""
        divisors = np.where(other.samples == 0, other.value, other.samples)
        return Draws(self.value / other.value, self.samples / divisors)

    def __abs__(self) -> Draws:
        return Draws(abs(self.value), np.abs(self.samples))


@dataclass(frozen=True)
class Means:
    """A column's mean for each prompt, and how much each prompt weighs. Shape: (prompts,)."""

    #: NaN where a prompt has no value; its weight is then zero.
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, values: Floats, prompt: Ints, prompts: int) -> Means:
        """From rollouts. A prompt weighs as many as it has values, so `level` is their mean."""
        known = ~np.isnan(values)
        counts = sum_by(prompt, known, prompts)
        return cls(divide(sum_by(prompt[known], values[known], prompts), counts, np.nan), counts)

    @property
    def present(self) -> Bools:
        return self.weights > 0

    @property
    def count(self) -> int:
        return int(self.present.sum())

    @property
    def level(self) -> float | None:
        present = self.present
        if not present.any():
            return None
        return float(np.average(self.values[present], weights=self.weights[present]))

    def paired_with(self, other: Means) -> Means:
        """Only the prompts that both have, weighing the same in both."""
        weights = divide(2 * self.weights * other.weights, self.weights + other.weights)
        return Means(np.where(weights > 0, self.values, np.nan), weights)


class Bootstrap:
    """One set of random weights on the prompts, shared by every mean that is taken with it.

    `name` seeds a mean's imagined prompts, so that no result depends on which others were taken.
    """

    def __init__(self, prompts: int, resamples: int, confidence: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.confidence = confidence
        self._seed = seed
        self._blocks = random.permutation(prompts) % MAX_BLOCKS
        self._weights = random.standard_exponential((resamples, min(prompts, MAX_BLOCKS)))

    def level(self, means: Means, name: str) -> Draws:
        """The weighted mean of at least two prompts."""
        return self._mean(means, means.values[means.present], name, paired=False)

    def difference(self, a: Means, b: Means, name: str) -> Draws:
        """The level of `b` minus that of `a`. A prompt that is in both is resampled as a pair."""
        if not np.array_equal(a.weights, b.weights):
            return self.level(b, name + " b") - self.level(a, name + " a")
        seen = np.concatenate([a.values[a.present], b.values[a.present]])
        return self._mean(Means(b.values - a.values, a.weights), seen, name, paired=True)

    def _mean(self, means: Means, seen: Floats, name: str, paired: bool) -> Draws:
        """`seen` holds the column's own values, of which `means` may be differences."""
        present, mean = means.present, means.level or 0.0
        deviations, weights = means.values[present] - mean, means.weights[present]
        weights = weights * weights.sum() / (weights**2).sum()  # they sum to the effective count
        blocks, size = self._blocks[present], self._weights.shape[1]
        total = self._weights @ sum_by(blocks, weights * deviations, size)
        weight = self._weights @ sum_by(blocks, weights, size)

        binary = bool(np.all((seen == 0) | (seen == 1)) and weights.sum() > 0.9 * len(weights))
        bounds = _bounds(seen, paired)
        reach = np.inf if binary else _reach(deviations, _span(seen))
        imagined = np.clip([mean - reach, mean + reach], *bounds) - mean
        random = np.random.default_rng([self._seed, zlib.crc32(name.encode(errors="replace"))])
        halves = random.standard_gamma(PAIRED_PRIOR if binary and paired else 0.5, (len(total), 2))
        errors = (total + halves @ imagined) / (weight + halves.sum(axis=1))
        if not binary:
            errors *= _widening(max(float(weights.sum()), 2.0), self.confidence)
        return Draws(mean, np.clip(mean + errors, *bounds))


def _bounds(seen: Floats, paired: bool) -> tuple[float, float]:
    """Shares stay from 0 to 1, and counts stay above 0."""
    if seen.min() < 0:
        return -np.inf, np.inf
    top = 1.0 if seen.max() <= 1 else np.inf
    return -top if paired else 0.0, top


def _span(values: Floats) -> float:
    """How far an unseen prompt might lie from the others."""
    if values.min() >= 0 and values.max() <= 1 and np.median(values) in (0, 1):
        return 1.0
    return float(np.ptp(values)) or max(abs(float(values[0])), 1.0)


def _reach(deviations: Floats, span: float) -> float:
    """How far out the imagined prompts lie.

    As far as the deviations that make up the variance, which are the rare large ones if there are
    any. The fewer prompts stand apart from the rest, the nearer that comes to the whole span.
    """
    apart = np.count_nonzero(np.abs(deviations - np.median(deviations)) > 1e-9 * span)
    if not apart:
        return span
    squares = (deviations / span) ** 2
    typical = float(np.sqrt((squares**2).sum() / squares.sum()))
    return span * (typical + max(1 - typical, 0) / (1 + apart))


def _widening(count: float, confidence: float) -> float:
    from scipy.special import ndtri, stdtrit

    quantile = (1 + confidence) / 2
    return float(stdtrit(count - 1, quantile) / ndtri(quantile) * np.sqrt((count + 1) / count))
