"""A per-group value over time, and its level in some of the steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.numbers import Interval
from rolloutdiff.stats.arrays import Floats, Ints, Window, divide, sum_by

#: The coverage of every interval, and its half-width in standard errors.
CONFIDENCE, Z95 = 0.95, 1.96
#: With fewer prompts than this, errors are clustered by group, and speak of those prompts alone.
FEW_PROMPTS = 20


@dataclass(frozen=True)
class Series:
    """Sums over the groups of each step. Leading axis: steps."""

    groups: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, step: Ints, steps: int) -> Series:
        """From one value for each group; groups with NaN are left out."""
        present = ~np.isnan(values)
        if not present.all():
            step, values = step[present], values[present]
        groups = np.bincount(step, minlength=steps).astype(float)
        return cls(groups, sum_by(step, values, steps), sum_by(step, values**2, steps))

    def __len__(self) -> int:
        return len(self.groups)

    def pooled(self, starts: Ints) -> Series:
        """With the steps from each of `starts` up to the next as one."""
        return Series(*(np.add.reduceat(sums, starts) for sums in vars(self).values()))

    @property
    def mean(self) -> Floats:
        return divide(self.total, self.groups, np.nan)

    def level(self, start: int, end: int) -> float:
        """The mean over the groups of steps `start` to `end` - 1."""
        return float(divide(self.total[start:end].sum(), self.groups[start:end].sum(), np.nan))

    def ends(self, parts: int = 5) -> tuple[Window, Window]:
        """The first and the last fifth, or other part, of the steps that have a value."""
        present = np.flatnonzero(self.groups).tolist()
        width = max(len(present) // parts, 1)
        return (present[0], present[width - 1] + 1), (present[-width], present[-1] + 1)

    def change(self, before: Window, after: Window) -> tuple[float, float]:
        """The change between two windows, and its standard error (NaN if unknown)."""
        sides = [
            Series(*(sums[start:end].sum() for sums in vars(self).values()))
            for start, end in (before, after)
        ]
        first, second = (float(side.error()) if side.groups > 1 else np.nan for side in sides)
        return float(sides[1].mean - sides[0].mean), float(np.hypot(first, second))

    def error(self, samples: float | Floats | None = None) -> Floats:
        """The standard error across groups.

        For a prevalence, give the rollouts in a group as `samples`: the error is then at least
        that of independent rollouts, with half an occurrence added so that zeros are not certain.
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


def mean_interval(means: Floats, prompt: Ints, sizes: Ints | None = None) -> Interval | None:
    """For the mean of some groups' means, with errors clustered by prompt.

    For a prevalence, give each group's size. The interval is then Clopper and Pearson's at the
    effective sample size (Korn and Graubard, 1998), which is one a cluster if none has it.
    """
    from scipy import special

    mean, tail = float(means.mean()), (1 - CONFIDENCE) / 2
    cluster = np.unique(prompt, return_inverse=True)[1]
    if cluster.max() + 1 < FEW_PROMPTS:
        cluster = np.arange(len(means))
    clusters, reach = int(cluster.max()) + 1, np.nan
    if clusters > 1:
        squares = (np.bincount(cluster, means - mean) ** 2).sum() * clusters / (clusters - 1)
        reach = -special.stdtrit(clusters - 1, tail) * np.sqrt(squares) / len(means)
    if sizes is None:
        return (mean - reach, mean + reach) if clusters > 1 else None
    effective = float(clusters)
    if clusters > 1 and 0 < mean < 1:
        independent = len(means) ** 2 / (1 / sizes).sum()
        effective = min(mean * (1 - mean) * (Z95 / max(reach, 1e-12)) ** 2, independent)
    yes, no = mean * effective, (1 - mean) * effective
    low = special.betaincinv(yes, no + 1, tail) if mean > 0 else 0.0
    high = special.betaincinv(yes + 1, no, 1 - tail) if mean < 1 else 1.0
    return float(low), float(high)


def newcombe(before: float, before_ci: Interval, after: float, after_ci: Interval) -> Interval:
    """For `after - before`, from the interval of each. It is cautious where prompts recur."""
    change = after - before
    return (
        change - float(np.hypot(after - after_ci[0], before_ci[1] - before)),
        change + float(np.hypot(after_ci[1] - after, before - before_ci[0])),
    )
