"""A score over a run, as the few levels that it passed, and whether it collapsed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints, Window, divide, sum_by, unit_ranks
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.series import FEW_PROMPTS, Series
from rolloutdiff.stats.trend import dispersion_of, plateaus

#: Two stages differ from this z. A fall from the best of them, which is chosen for being high,
#: needs the second.
SURE_Z, FALL_Z = 3.0, 4.0
#: A turn is kept if the score goes back by this share of the distance between its extremes.
MIN_TURN = 0.3
MAX_STAGES = 4
#: A score has collapsed once it loses this share of its standard deviation over rollouts or of its
#: height, and of whatever it had gained.
COLLAPSE = 0.5


@dataclass(frozen=True)
class Observed:
    """A score's observations: one for each group that has it, or for each logged value."""

    values: Floats
    step: Ints
    #: Observations with one number, such as those of one prompt, are not independent.
    cluster: Ints
    steps: int
    #: For how many steps a batch of prompts is used, on average.
    uses: float = 1.0

    @classmethod
    def of(cls, values: Floats, groups: Groups) -> Observed:
        """From a value for each rollout, of which some must be known."""
        means = groups.mean(values)
        kept = np.flatnonzero(~np.isnan(means))
        cluster = groups.prompt if groups.prompts >= FEW_PROMPTS else groups.first_use
        return cls(
            means[kept],
            groups.step[kept],
            cluster[kept],
            groups.steps,
            1 / groups.opens_batch.mean(),
        )

    @cached_property
    def series(self) -> Series:
        return Series.of(self.values, self.step, self.steps)

    @cached_property
    def ranked(self) -> Observed:
        return replace(self, values=unit_ranks(self.values))

    def contrast(self, before: Window, after: Window) -> tuple[float, float]:
        """The change between two windows, and its standard error, which is NaN if one of them has
        a single observation. A prompt that is in both is set against itself."""
        influence, change, tied = np.zeros(len(self.values)), 0.0, 0.0
        for sign, (start, end) in ((-1, before), (1, after)):
            inside = (self.step >= start) & (self.step < end)
            count, mean = int(inside.sum()), self.series.level(start, end)
            change += sign * mean
            scale = divide(sign, np.sqrt(count * (count - 1.0)), np.nan)
            influence[inside] += (self.values[inside] - mean) * scale
            # One typical observation is added, or a few that happen to tie would be certain.
            tied += float(divide(self.values.var(), count**2, np.nan))
        by_cluster = sum_by(self.cluster, influence, 0)
        return change, float(np.sqrt(by_cluster @ by_cluster + tied))

    def z(self, before: Window, after: Window) -> float:
        """Of the change in ranks, on which neither a ceiling nor a long tail weighs; 0 if
        unknown."""
        return float(np.nan_to_num(divide(*self.ranked.contrast(before, after))))

    @cached_property
    def plateaus(self) -> list[Window]:
        series = self.ranked.series
        return list(pairwise(plateaus(series, self.uses * dispersion_of(series)).tolist()))

    @cached_property
    def stages(self) -> list[Window]:
        """The start, the peaks and troughs, and the end; or the whole run, if it is level.

        The start and the end are the first and last fifth, or the first and last plateau if that is
        shorter, so that neither averages across a jump.
        """
        first, last = self.series.ends()
        if len(self.plateaus) > 1:
            first = first[0], min(first[1], self.plateaus[0][1])
            last = max(last[0], self.plateaus[-1][0]), last[1]
        windows = [first, *self.plateaus[1:-1], last]
        levels = np.array([self.series.level(*window) for window in windows])
        kept = [windows[at] for at in turning_points(levels)]
        while len(kept) > 2:
            sureness = [abs(self.z(*pair)) for pair in pairwise(kept)]
            if min(sureness) >= SURE_Z:
                return kept
            del kept[min(max(int(np.argmin(sureness)), 1), len(kept) - 2)]
            kept = [
                kept[at] for at in turning_points(np.array([self.series.level(*w) for w in kept]))
            ]
        if first != last and abs(self.z(first, last)) >= SURE_Z:
            return kept
        # A slow rise may show only between larger parts of the run.
        wider = (self.series.ends(parts) for parts in (3, 2))
        return next(
            (list(each) for each in wider if abs(self.z(*each)) >= SURE_Z), [(0, self.steps)]
        )

    @property
    def ends(self) -> tuple[Window, Window]:
        """The windows between which its gain is taken."""
        return (self.stages[0], self.stages[-1]) if self.stages[1:] else self.series.ends()

    def collapse(self, deviation: float, lowest: float, share: float = COLLAPSE) -> Window | None:
        """Its best stage, if it fell far from there and stayed down. `deviation` is its standard
        deviation over rollouts, and `lowest` the bottom of its range."""
        levels = [self.series.level(*window) for window in self.stages]
        best = int(np.argmax(levels))
        lost, height = levels[best] - levels[-1], levels[best] - lowest
        far = lost >= share * max(min(deviation, height), levels[best] - levels[0])
        sure = lost > 0 and -self.z(self.stages[best], self.stages[-1]) >= FALL_Z
        if sure and (few := self.series.groups[slice(*self.stages[best])].sum()) < FEW_PROMPTS:
            # A few easy prompts in a row agree by chance, so their own spread is no guide.
            ranked, rest = self.ranked, self.series.groups[slice(*self.stages[-1])].sum()
            fall = ranked.series.level(*self.stages[best]) - ranked.series.level(*self.stages[-1])
            sure = fall >= SURE_Z * ranked.values.std() * np.sqrt(1 / few + 1 / rest)
        return self.stages[best] if far and sure else None


def turning_points(levels: Floats) -> list[int]:
    """The first level, the last, and the peaks and troughs between them that matter."""
    kept = list(range(len(levels)))
    while len(kept) > 2:
        moves = np.diff(levels[kept])
        # However deep the fall after it, the rise to the best level is what was gained.
        sizes = np.where(levels[kept[1:]] == levels[kept].max(), np.inf, np.abs(moves))
        sizes[-1] = abs(moves[-1])
        is_turn, least = moves[:-1] * moves[1:] < 0, int(sizes.argmin())
        if not is_turn.all():
            del kept[1 + int(is_turn.argmin())]
        elif abs(moves[least]) < MIN_TURN * np.ptp(levels) or len(kept) > MAX_STAGES:
            # Drop both ends of the smallest move, but never the run's first or last level.
            del kept[max(least, 1) : min(least + 2, len(kept) - 1)]
        else:
            break
    return kept
