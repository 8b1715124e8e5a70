"""Groups are the unit of evidence: their layout, and each feature's share of each group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, sum_by

#: A batch of prompts is used for at most this many steps running.
LONGEST_BATCH = 8
#: A step repeats a batch if this share of its prompts were in the step before.
SAME_BATCH = 0.9
#: With fewer batches, most of what could change would do so within one.
MIN_BATCHES = 8


@dataclass(frozen=True)
class Cells:
    """The (feature, group) pairs in which a rollout has the feature, sorted by feature and then by
    group."""

    features: int
    feature: Ints
    group: Ints
    #: The share of the group that has the feature.
    share: Floats
    #: The rollouts of cell `c` are the `count[c]` entries of `rows` from `start[c]`.
    start: Ints
    count: Ints
    rows: Ints

    @cached_property
    def bounds(self) -> Ints:
        """The cells of feature `f` are those from `bounds[f]` up to `bounds[f + 1]`."""
        return np.searchsorted(self.feature, np.arange(self.features + 1))

    def total(self, values: Floats) -> Floats:
        """For each cell, the sum of a per-rollout value over its rollouts."""
        own = values.take(self.rows)
        return own if len(own) == len(self.start) else np.add.reduceat(own, self.start)

    def by_feature(self, values: Floats | Ints | Bools) -> Floats:
        """For each feature, the sum of a per-cell value."""
        sums, present = np.zeros(self.features), np.flatnonzero(np.diff(self.bounds))
        sums[present] = np.add.reduceat(values, self.bounds[present], dtype=float)
        return sums

    def where(self, kept: Bools) -> Cells:
        """Some of the cells."""
        count = self.count[kept]
        rows = self.rows[np.repeat(kept, self.count)]
        feature, group, share = self.feature[kept], self.group[kept], self.share[kept]
        return Cells(self.features, feature, group, share, np.cumsum(count) - count, count, rows)

    def of_features(self, kept: Bools) -> Cells:
        """The cells of some features, which are numbered anew."""
        cells = self.where(kept[self.feature])
        return replace(cells, features=int(kept.sum()), feature=np.cumsum(kept)[cells.feature] - 1)

    def prevalence(
        self, groups: Groups, start: int, end: int, among: Bools | bool = True
    ) -> Floats:
        """For each feature, its mean share of the groups from step `start` up to `end`."""
        counted = (groups.step >= start) & (groups.step < end) & among
        return divide(self.by_feature(self.share * counted.take(self.group)), counted.sum())

    def table(self, label_of_group: Ints, labels: int, values: Floats | Ints) -> Floats:
        """Per-cell values summed into shape (labels, features), by a label such as the step."""
        key = label_of_group.take(self.group).astype(np.int64, copy=False)
        key *= self.features
        key += self.feature
        return sum_by(key, values, labels * self.features).reshape(labels, self.features)


@dataclass(frozen=True)
class Groups:
    """Rollouts are sorted by step and group. Groups, steps and prompts are numbered from 0."""

    #: The group of each rollout.
    of_rollout: Ints
    #: The step and the prompt of each group.
    step: Ints
    prompt: Ints

    @property
    def count(self) -> int:
        return len(self.step)

    @property
    def steps(self) -> int:
        return int(self.step[-1]) + 1

    @cached_property
    def prompts(self) -> int:
        return int(self.prompt.max()) + 1

    @cached_property
    def size(self) -> Ints:
        return np.bincount(self.of_rollout)

    @cached_property
    def per_step(self) -> Ints:
        return np.bincount(self.step)

    @cached_property
    def rollout_step(self) -> Ints:
        return self.step[self.of_rollout]

    @cached_property
    def repeats(self) -> Bools:
        """For each step, whether it uses the batch of prompts of the step before once more.

        A batch lasts at most `LONGEST_BATCH` steps. Prompts that stay longer are a fixed set, and
        in a run that starts with one, or never leaves its first, no step repeats a batch.
        """
        key = self.prompt * (self.steps + 1) + self.step
        same = sum_by(self.step, np.isin(key - 1, key), self.steps) >= SAME_BATCH * self.per_step
        step = np.arange(self.steps)
        age = step - np.maximum.accumulate(np.where(same, 0, step))
        fixed = same[1 : LONGEST_BATCH + 1].all()
        result: Bools = same & (age < LONGEST_BATCH) & (not fixed)
        return result

    @cached_property
    def first_use(self) -> Ints:
        """For each group, the first of its batch that has its prompt; itself, unless its step
        repeats a batch."""
        key = np.cumsum(~self.repeats)[self.step] * self.prompts + self.prompt
        _, first, place = np.unique(key, return_index=True, return_inverse=True)
        return np.where(self.repeats[self.step], first[place], np.arange(self.count))

    @cached_property
    def opens_batch(self) -> Bools:
        """For each step, whether it is a new unit of evidence when the whole run is looked at."""
        return ~self.repeats | (np.count_nonzero(~self.repeats) < MIN_BATCHES)

    @cached_property
    def first_uses(self) -> Groups:
        """The steps that do not repeat a batch, with steps and groups numbered anew."""
        kept = ~self.repeats[self.step]
        of_rollout = np.repeat(np.arange(kept.sum()), self.size[kept])
        return Groups(of_rollout, np.cumsum(~self.repeats)[self.step[kept]] - 1, self.prompt[kept])

    def total(self, values: Floats | Bools) -> Floats:
        """The sum of a per-rollout value in each group."""
        return sum_by(self.of_rollout, values, self.count)

    def mean(self, values: Floats | Bools) -> Floats:
        """The mean of each group's known values; NaN if it has none."""
        if values.dtype == bool:
            chosen = self.of_rollout[values.astype(bool, copy=False)]
            return divide(np.bincount(chosen, minlength=self.count), self.size)
        known = ~np.isnan(values)
        if known.all():
            return divide(self.total(values), self.size)
        return divide(self.total(np.where(known, values, 0.0)), self.total(known), np.nan)

    def cells(self, indptr: Ints, rows: Ints) -> Cells:
        """From an inverted index: feature `f` is in `rows[indptr[f] : indptr[f + 1]]`."""
        rows = rows[indptr[0] : indptr[-1]]
        bounds = indptr - indptr[0]
        features = len(indptr) - 1
        if self.count == len(self.of_rollout):  # With one sample a prompt, a rollout is a cell.
            feature, rows = np.repeat(np.arange(features), np.diff(bounds)), rows.astype(np.intp)
            start, count = np.arange(len(rows)), np.ones(len(rows), np.intp)
            return Cells(features, feature, rows, np.ones(len(rows)), start, count, rows)
        group = self.of_rollout.take(rows)
        opens = np.ones(len(rows) + 1, bool)
        np.not_equal(group[1:], group[:-1], out=opens[1:-1])
        opens[bounds] = True
        edges = np.flatnonzero(opens)
        start, count = edges[:-1], np.diff(edges)
        feature = np.repeat(np.arange(features), np.diff(np.searchsorted(start, bounds)))
        group = group[start].astype(np.intp)
        return Cells(features, feature, group, count / self.size[group], start, count, rows)

    def cells_of(self, masks: Bools) -> Cells:
        """From yes/no values of shape (rollouts,) or (features, rollouts)."""
        masks = np.atleast_2d(masks)
        rows = [np.flatnonzero(mask) for mask in masks]
        indptr = np.cumsum([0, *map(len, rows)])
        return self.cells(indptr, np.concatenate([indptr[:0], *rows]))

    def first_of_each_prompt(self) -> Ints:
        """A rollout for each prompt."""
        return run_starts(self.of_rollout)[np.unique(self.prompt, return_index=True)[1]]
