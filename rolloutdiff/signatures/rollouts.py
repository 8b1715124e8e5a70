"""The rollouts of a run as arrays, one value a rollout, and their text for citations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, Citation
from rolloutdiff.signatures.finding import Missing
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.signatures.reward_signal import RewardSignal, groups_by
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, sum_by
from rolloutdiff.stats.association import Association, Peers
from rolloutdiff.stats.scales import bounds
from rolloutdiff.stats.stages import Observed

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

Span = tuple[int, int] | None

#: A finding cites so many rollouts, and so many characters of each.
CITATIONS, EXCERPT = 3, 240
#: A check reads the text of at most this many rollouts.
MOST_READ = 4096


class Rollouts:
    """Arrays are in the order of `run.table`. NaN marks a value that is unknown."""

    def __init__(self, run: Run, signal: RewardSignal | None = None) -> None:
        self.run = run
        self.count = run.table.height
        self.signal = signal or RewardSignal(run, groups_by(run.table, "step")[1])
        self.groups = self.signal.groups
        #: The step of each rollout, and its group, numbered from 0. Then the distinct steps.
        self.step: Ints = run.table["step"].to_numpy()
        self.group = self.groups.of_rollout
        self.steps = self.step[run_starts(self.step)]
        self._numbers: dict[str, Floats] = {}
        self._texts: dict[int, dict[str, Any]] = {}

    def numbers(self, column: str) -> Floats:
        """Rewards and advantages are on one scale, and lack their outliers and outages."""
        name = self.run.column(column)
        if name not in self._numbers:
            graded = name in ("reward", "advantage") or name.startswith(COMPONENT_PREFIX)
            values = self.signal.common(name) if graded else self.run.numbers(name)
            self._numbers[name] = np.where(np.isfinite(values), values, np.nan)
        return self._numbers[name]

    def series(self, name: str, values: Floats | Bools) -> Quantity:
        """One value a rollout, followed over the steps."""
        return Quantity(
            name, Observed.of(values * 1.0, self.groups), self.steps, values, self.groups
        )

    def having(self, *features: str) -> Bools:
        """The rollouts that have any of the features."""
        mask = np.zeros(self.count, bool)
        for feature in features:
            mask[self.run.index.carriers(feature)] = True
        return mask

    def during(self, window: tuple[int, int]) -> Bools:
        return (self.groups.rollout_step >= window[0]) & (self.groups.rollout_step < window[1])

    @cached_property
    def scores(self) -> dict[str, str]:
        """The dump's own name -> the column, for components and then other columns of numbers."""
        found: dict[str, str] = {}
        for prefix in (COMPONENT_PREFIX, META_PREFIX):
            for column, dtype in sorted(self.run.table.schema.items()):
                if column.startswith(prefix) and (dtype.is_numeric() or dtype == pl.Boolean):
                    found.setdefault(column.removeprefix(prefix), column)
        return found

    @cached_property
    def has_reward(self) -> bool:
        return bool(np.isfinite(self.numbers("reward")).any())

    @property
    def reward(self) -> Floats:
        if not self.has_reward:
            raise Missing("rewards in the dump")
        return self.numbers("reward")

    @cached_property
    def scaled_reward(self) -> Floats:
        return scaled(self.reward)

    @cached_property
    def peers(self) -> Peers:
        return Peers(self.groups, self.signal.environment)

    def lift(self, mask: Bools) -> Association:
        """What the rollouts in a mask get over their peers."""
        return self.peers.associate(mask, self.peers.outcome(self.reward))

    @cached_property
    def spread(self) -> Floats:
        """For each rollout, the standard deviation of the rewards of it and its peers."""
        label, known = self.peers.label, ~np.isnan(self.reward)
        size = sum_by(label, known, 0)
        mean = divide(sum_by(label, np.nan_to_num(self.reward), 0), size)
        squares = sum_by(label, np.nan_to_num(self.reward - mean[label]) ** 2, 0)
        spread = np.sqrt(divide(squares, np.maximum(size - 1, 0), np.nan))
        return np.where(spread <= 1e-6 * np.abs(mean), 0.0, spread)[label]  # That is rounding.

    def texts(self, rows: Sequence[int]) -> list[tuple[str, str, list[tuple[int, int]]]]:
        """Each row's prompt, its completion, and the spans of it that the policy wrote.

        Text is read from disk, so ask for many rows at once, and for hundreds at most.
        """
        if wanted := sorted(set(rows) - self._texts.keys()):
            self._texts.update(zip(wanted, self.run.texts(wanted).to_dicts(), strict=True))
        found = []
        for text in map(self._texts.__getitem__, rows):
            completion = text["completion"] or ""
            pieces = text["pieces"] or [{"start": 0, "end": len(completion), "by_policy": True}]
            own = [(piece["start"], piece["end"]) for piece in pieces if piece["by_policy"]]
            found.append((text["prompt"] or "", completion, own))
        return found

    def span(self, row: int, *features: str) -> Span:
        """Where any of the features first shows in a rollout's completion."""
        found = self.run.spans(row, features, self._texts.get(row))
        return min((span for spans in found.values() for span in spans), default=None)

    def ending(self, row: int) -> Span:
        """The last words that the policy wrote."""
        return next(((max(a, b - EXCERPT), b) for a, b in self.texts([row])[0][2][::-1]), None)

    def cite(self, row: int, span: Span = None) -> Citation:
        """A rollout as proof. With no span, the start of what the policy wrote."""
        [(prompt, completion, own)] = self.texts([row])
        start, end = span or next(iter(own), (0, 0))
        rollout = self.run.table.select("rollout_id", "reward").row(row, named=True)
        step = int(self.step[row]) if self.run.info.has_steps else None
        rollout |= {"step": step, "prompt": prompt, "completion": completion}
        return Citation.of(rollout, (start, min(end, start + EXCERPT)))

    def examples(
        self, rows: Ints, span: Callable[[int], Span] = lambda row: None
    ) -> list[Citation]:
        """Citations of the first, the middle and the last of some rows."""
        chosen = evenly(rows, CITATIONS).tolist()
        self.texts(chosen)
        return [self.cite(row, span(row)) for row in chosen]


def evenly(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, spread evenly."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)]


def scaled(values: Floats) -> Floats:
    """A score from 0 to 1 over its range. Rounded, so that its scale cannot decide a comparison."""
    low, high = bounds(values)
    return np.clip((values - low) / (high - low), 0, 1).round(6)
