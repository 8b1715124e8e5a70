"""A named quantity over a run's steps. Its statistics are those of `stats`, as in a scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rolloutdiff import words
from rolloutdiff.numbers import number
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Bools, Floats, Ints, Window, even_bins, figure, run_starts
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.scales import bounds
from rolloutdiff.stats.stages import SURE_Z, Observed

#: Neighbouring steps of a dump are pooled into one point until they hold this many groups.
GROUPS_PER_POINT = 4
CURVE_POINTS = 200


@dataclass(frozen=True)
class Quantity:
    """Limits are set on its points: `steps` and `values`. Windows count the run's steps from 0."""

    name: str
    observed: Observed
    #: The trainer's number for each step.
    numbers: Ints
    #: The value of each rollout, and their groups. Both are None for a trainer's metric.
    rollouts: Floats | Bools | None = None
    groups: Groups | None = None
    #: Whether a logged value is a share of rollouts, and so has the range 0 to 1.
    is_rate: bool = False

    @classmethod
    def logged(cls, name: str, steps: Ints, values: Floats) -> Quantity:
        """Each logged value is one observation, and one point."""
        each = np.arange(len(steps))
        return cls(name, Observed(values, each, each, len(steps)), steps)

    @property
    def source(self) -> Literal["dump", "metrics"]:
        return "metrics" if self.groups is None else "dump"

    @cached_property
    def edges(self) -> Ints:
        """Where each point starts, and where the last ends. A batch of prompts that is used again
        is no new evidence, and stays in its first point."""
        step = self.observed.step
        if self.groups is None:
            return np.append(step, len(step))
        point = (np.cumsum(~self.groups.repeats[step]) - 1) // GROUPS_PER_POINT
        lasts = np.flatnonzero(np.diff(step, append=len(self.numbers)))
        return np.append(step[lasts][run_starts(point[lasts])], len(self.numbers))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def steps(self) -> Ints:
        return self.numbers[self.edges[:-1]]

    @cached_property
    def values(self) -> Floats:
        if self.groups is None or not len(self):
            return self.observed.values
        return self.observed.series.pooled(self.edges[:-1]).mean

    def finite(self) -> Quantity:
        """Without the NaN and infinity that a trainer logged."""
        kept = np.isfinite(self.values)
        return self if kept.all() else self.logged(self.name, self.steps[kept], self.values[kept])

    def at(self, steps: Ints) -> Floats:
        """The values at other steps, interpolated."""
        return np.interp(steps, self.steps, self.values)

    def start(self, points: int) -> float:
        """The median of the first points."""
        return float(np.median(self.values[:points]))

    @cached_property
    def range(self) -> tuple[float, float]:
        """A logged mean hides its score's range, so that is taken to run from zero to its best."""
        if self.rollouts is not None:
            return bounds(self.rollouts * 1.0)
        low, high = float(self.values.min(initial=0)), float(self.values.max(initial=0))
        return (low, high) if high > low and not self.is_rate else (0.0, 1.0)

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    @cached_property
    def overall(self) -> Move:
        """From its first stage to its last or, if it is level, between its outer thirds."""
        level = len(self.observed.stages) == 1
        return Move(self, *(self.observed.series.ends(3) if level else self.observed.ends))

    @property
    def latest(self) -> Move:
        """Since its last peak or trough."""
        stages = self.observed.stages
        return Move(self, *stages[-2:]) if stages[2:] else self.overall

    def quote(self, window: Window, write: Callable[[float], str] = number) -> str:
        """`0.23 in steps 1-26`."""
        first, last = self.numbers[[window[0], window[1] - 1]].tolist()
        return f"{write(figure(self.observed.series.level(*window)))} in {words.steps(first, last)}"

    def curve(self) -> Curve:
        known = self.finite()
        starts = known.edges[run_starts(even_bins(len(known), CURVE_POINTS))]
        means = map(figure, known.observed.series.pooled(starts).mean)
        return Curve(self.name, self.source, known.numbers[starts].tolist(), list(means))


@dataclass(frozen=True)
class Move:
    """A quantity in two windows."""

    series: Quantity
    early: Window
    late: Window

    @property
    def before(self) -> float:
        return self.series.observed.series.level(*self.early)

    @property
    def level(self) -> float:
        return self.series.observed.series.level(*self.late)

    @property
    def gain(self) -> float:
        """The change, as a share of the quantity's range."""
        return (self.level - self.before) / self.series.span

    @cached_property
    def way(self) -> int:
        """1 if it surely rose, -1 if it surely fell, and otherwise 0."""
        z = self.series.observed.z(self.early, self.late)
        return int(np.sign(z)) if abs(z) >= SURE_Z else 0

    def move(self, write: Callable[[float], str] = number) -> str:
        """`from 11% in steps 1-44 to 52% in steps 63-80`."""
        before, after = (self.series.quote(window, write) for window in (self.early, self.late))
        return f"from {before} to {after}"
