"""A per-group value over time: its mean and standard error at each step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints, divide, sum_by


@dataclass(frozen=True)
class Series:
    """Sums over the groups of each step. Leading axis: steps."""

    groups: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, step: Ints, steps: int) -> Series:
        """From one value for each group; groups with NaN are left out."""
        known = ~np.isnan(values)
        if not known.all():
            kept = np.flatnonzero(known)
            step, values = step[kept], values[kept]
        groups = np.bincount(step, minlength=steps).astype(float)
        return cls(groups, sum_by(step, values, steps), sum_by(step, values**2, steps))

    @property
    def mean(self) -> Floats:
        return divide(self.total, self.groups, np.nan)

    def level(self, start: int, end: int) -> float:
        """The mean over the groups of steps `start` to `end` - 1."""
        return float(divide(self.total[start:end].sum(), self.groups[start:end].sum(), np.nan))

    def fifths(self) -> list[tuple[int, int]]:
        """The first and the last fifth of the steps that have a value, as ranges."""
        present = np.flatnonzero(self.groups).tolist()
        width = max(len(present) // 5, 1)
        return [(present[0], present[width - 1] + 1), (present[-width], present[-1] + 1)]

    def change(self, before: tuple[int, int], after: tuple[int, int]) -> tuple[float, float]:
        """The change between two ranges of steps, and its standard error (NaN if unknown)."""
        sides = [
            Series(*(sums[start:end].sum() for sums in vars(self).values()))
            for start, end in (before, after)
        ]
        first, second = (float(side.error()) if side.groups > 1 else np.nan for side in sides)
        return float(sides[1].mean - sides[0].mean), float(np.hypot(first, second))

    def error(self, samples: float | Floats | None = None) -> Floats:
        """The standard error across groups.

        For a prevalence, give the rollouts in a group as `samples`: the error is then at least
        that of independent rollouts, with half a carrier added so that zeros are not certain.
        """
        spread = self.squares - divide(self.total**2, self.groups)
        variance = np.maximum(divide(spread, np.maximum(self.groups - 1, 0)), 0.0)
        if samples is not None:
            q = (self.total * samples + 0.5) / (self.groups * samples + 1)
            variance = np.maximum(variance, q * (1 - q) / samples)
        return np.sqrt(divide(variance, self.groups, np.nan))

    def error_with_neighbours(self, samples: float | None = None) -> Floats:
        """As `error`, but a step with one group borrows the spread of the two on each side."""
        pooled = Series(*(np.convolve(sums, np.ones(5))[2:-2] for sums in vars(self).values()))
        borrowed = pooled.error(samples) * np.sqrt(pooled.groups)
        return np.where(self.groups == 1, borrowed, self.error(samples))
