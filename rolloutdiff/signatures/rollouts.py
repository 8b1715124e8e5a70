"""The rollouts of a run as arrays, one value a rollout, and the series that they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, Citation
from rolloutdiff.signatures.episodes import Episode
from rolloutdiff.signatures.finding import Missing
from rolloutdiff.signatures.reward_signal import RewardSignal, groups_by
from rolloutdiff.signatures.series import Flags, Floats, Series
from rolloutdiff.stats.arrays import running_total
from rolloutdiff.stats.scales import bounds

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

Rows = NDArray[np.int64]

#: Neighbouring steps are pooled into one point until they hold this many groups.
GROUPS_PER_POINT = 4
#: A rollout with this share of repeated 4-grams may be a loop.
REPETITIVE = 0.3
EXCERPT = 240
_TIMINGS = ("step_time", "total_ms", "timing.total_ms", "timing_total_ms", "timing.total")


class Rollouts:
    """Arrays are in the order of `run.table`. NaN marks a value that is unknown."""

    def __init__(self, run: Run, signal: RewardSignal | None = None) -> None:
        self.run = run
        self.count = run.table.height
        self.step: Rows = run.table["step"].to_numpy()
        self.signal = signal or RewardSignal(run, groups_by(run.table, "step")[1])
        #: Groups are numbered from 0, in order.
        self.group: Rows = self.signal.groups.of_rollout.astype(np.int64)
        self._rewards: dict[str, Floats] = {}
        self._texts: dict[int, tuple[str, str, list[tuple[int, int]]]] = {}
        self._pieces: dict[int, Any] = {}

    def numbers(self, column: str) -> Floats:
        """Rewards and advantages are on one scale, and lack their outliers and outages."""
        name = self.run.column(column)
        if name in ("reward", "advantage") or name.startswith(COMPONENT_PREFIX):
            if name not in self._rewards:
                self._rewards[name] = self.signal.common(name).astype(np.float64, copy=False)
            return self._rewards[name]
        values = self.run.numbers(column)
        return np.where(np.isfinite(values), values, np.nan)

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

    @cached_property
    def reward(self) -> Floats:
        if not self.has_reward:
            raise Missing("rewards in the dump")
        return self.numbers("reward")

    @cached_property
    def scaled_reward(self) -> Floats:
        """Rewards from 0 at the bottom of the run's range to 1 at its top."""
        return scaled(self.reward)

    @cached_property
    def paid(self) -> Flags:
        """In the upper half of the run's rewards, and no worse than its group's mean."""
        return (self.scaled_reward >= 0.5) & (self.centred(self.scaled_reward) >= -1e-9)

    @cached_property
    def group_std(self) -> Floats:
        """For each rollout, the standard deviation of its group's rewards. Rounding counts as 0."""
        sizes = np.bincount(self.group, np.isfinite(self.reward))[self.group]
        variance = self.group_mean(self.centred(self.reward) ** 2)
        std = np.sqrt(variance * sizes / np.where(sizes > 1, sizes - 1, np.nan))
        return np.where(std <= 1e-6 * np.abs(self.group_mean(self.reward)), 0.0, std)

    def during(self, found: Episode) -> Flags:
        return (self.step >= found.first_step) & (self.step < (found.end_step or np.inf))

    def group_mean(self, values: Floats, groups: Rows | None = None) -> Floats:
        groups = self.group if groups is None else groups
        return means_by(groups, values)[groups]

    def centred(self, values: Floats, groups: Rows | None = None) -> Floats:
        return values - self.group_mean(values, groups)

    @cached_property
    def step_starts(self) -> Rows:
        """The first row of each step."""
        return np.flatnonzero(np.diff(self.step, prepend=self.step[0] - 1))

    @cached_property
    def batch_starts(self) -> Rows:
        """The first row of each step that does not use the prompts of the step before again."""
        return self.step_starts[self.signal.groups.opens_batch]

    @cached_property
    def _points(self) -> tuple[Rows, Rows]:
        """Each rollout's point, and the rows that bound the points. A last part-point is left out.

        A batch of prompts that is used again is no new evidence, and stays in its first point.
        """
        again = [*self.signal.groups.repeats.tolist(), False]
        groups = running_total(self.signal.groups.per_step * ~self.signal.groups.repeats).tolist()
        firsts = [0]
        for position, group in enumerate(groups):
            if group - groups[firsts[-1]] >= GROUPS_PER_POINT and not again[position]:
                firsts.append(position)
        rows = np.append(self.step_starts, self.count)[firsts]
        return np.searchsorted(rows, np.arange(self.count), "right") - 1, rows

    def series(self, name: str, values: Floats | Flags) -> Series:
        """The mean of one value a rollout at each point. Points with no value are left out."""
        point, rows = self._points
        means = means_by(point, values.astype(np.float64))[: len(rows) - 1]
        return Series(name, "dump", self.step[rows[:-1]], means, self.step[rows[1:] - 1]).finite()

    def quantity(self, quantity: str) -> Series | None:
        """One of the quantities that trainers log, worked out from the dump, if it can be."""
        try:
            name, values = self._values(quantity)
        except Missing:
            return None
        if not np.isfinite(values).any():
            return None
        series = self.series(name, values)
        if quantity == "advantage_std":
            return replace(series, values=np.sqrt(series.values))
        return series

    def _values(self, quantity: str) -> tuple[str, Floats]:
        if quantity in ("reward", "length"):
            return quantity, self.numbers(quantity)
        if quantity == "truncation":
            return "the truncated share", self.numbers("truncated")
        if quantity == "repetition":
            return "the looping share", flag(self.numbers("repetition"), REPETITIVE)
        if quantity == "tied_groups":
            return "the share of tied groups", flag(-self.group_std, 0.0)
        if quantity == "reward_std":
            if np.isfinite(self.group_std).any():
                return "the reward's spread within groups", self.group_std
            point = self._points[0]
            spread = np.sqrt(self.group_mean(self.centred(self.reward, point) ** 2, point))
            return "the reward's spread", spread
        if quantity == "advantage_std":
            advantage = self.numbers("advantage")
            # Logged advantages belong to the old reward if the user weighed it anew.
            if np.isfinite(advantage).any() and self.run.info.reward_origin != "weighted":
                return "the size of advantages", advantage**2
            return "the size of recomputed advantages", self.group_std**2
        if quantity == "step_time":
            for name in _TIMINGS:
                if name in self.scores:
                    return name, self.numbers(self.scores[name])
        raise Missing(quantity)

    def texts(self, rows: Sequence[int]) -> list[tuple[str, str, list[tuple[int, int]]]]:
        """Each row's prompt, its completion, and the spans of it that the policy wrote.

        Text is read from disk, so ask for tens of rows and not for thousands.
        """
        wanted = [row for row in dict.fromkeys(rows) if row not in self._texts]
        if wanted:
            fetched = self.run.texts(wanted).select("prompt", "completion", "pieces").iter_rows()
            for row, (prompt, completion, pieces) in zip(wanted, fetched, strict=True):
                own = [(p["start"], p["end"]) for p in pieces or () if p["by_policy"]]
                self._pieces[row] = pieces
                whole = [(0, len(completion or ""))]
                self._texts[row] = (prompt or "", completion or "", whole if not pieces else own)
        return [self._texts[row] for row in rows]

    def span(self, row: int, feature: str) -> tuple[int, int] | None:
        """Where a feature first shows in a rollout's completion."""
        from rolloutdiff.features import find_spans

        [(prompt, completion, _)] = self.texts([row])
        return next(iter(find_spans(prompt, completion, self._pieces[row], feature)), None)

    def cite(self, row: int, span: tuple[int, int] | None = None, tail: bool = False) -> Citation:
        """A rollout as proof. With no span, the start of what the policy wrote, or its `tail`."""
        [(prompt, completion, own)] = self.texts([row])
        if span is None:
            start, end = own[-1 if tail else 0] if own else (0, 0)
            span = (max(start, end - EXCERPT), end) if tail else (start, end)
        rollout = self.run.table.select("rollout_id", "reward").row(row, named=True)
        step = int(self.step[row]) if self.run.info.has_steps else None
        rollout |= {"step": step, "prompt": prompt, "completion": completion}
        return Citation.of(rollout, (span[0], min(span[1], span[0] + EXCERPT)))

    def sample(self, chosen: Flags, limit: int, since: int | None = None) -> list[int]:
        """The first rows that are chosen, one a group, from the step `since`.

        Taking the first keeps the sample the same as the run grows, and close together on disk.
        """
        rows = np.flatnonzero(chosen if since is None else chosen & (self.step >= since))
        firsts: list[int] = rows[np.diff(self.group[rows], prepend=-1) > 0][:limit].tolist()
        return firsts


def means_by(keys: Rows, values: Floats) -> Floats:
    """The mean of the known values for each key from 0; NaN where there is none."""
    known = np.isfinite(values)
    counts = np.bincount(keys, known)
    return np.bincount(keys, np.where(known, values, 0.0)) / np.where(counts > 0, counts, np.nan)


def flag(values: Floats, limit: float) -> Floats:
    """1 where a value reaches the limit, 0 where it does not, and NaN where it is unknown."""
    return np.where(np.isnan(values), np.nan, values >= limit)


def scaled(values: Floats) -> Floats:
    """A score from 0 to 1 over its range. Rounded, so that its scale cannot decide a comparison."""
    low, high = bounds(values)
    return np.clip((values - low) / (high - low), 0, 1).round(6)
