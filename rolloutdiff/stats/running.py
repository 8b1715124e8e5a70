"""The default sequential rule and the early-warning test, carried forward one step at a time.

`sequential.default_rule` and `EProcess.run` take a block of features over all steps, which suits a
scan. These take all features over the newest steps, keep the sums, and apply the same statistics.

A feature has a `slot` in the sums. Each `add` is told the slot of every feature of its cells.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats import eprocess
from rolloutdiff.stats.arrays import Bools, Floats, Ints, run_starts
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import deviance, group_dispersion, is_practical, sure_jitter
from rolloutdiff.stats.sequential import WINDOWS, Evidence, over_noise


class _Sums:
    """Some numbers for each slot, which start at zero. Slots are added as they are needed."""

    def __init__(self, count: int) -> None:
        self.values = np.zeros((count, 0))

    def reaching(self, slots: Ints) -> Floats:
        """Of shape (count, slots), with room for these."""
        count, room = self.values.shape
        if (needed := slots.max(initial=-1) + 1) > room:
            old, self.values = self.values, np.zeros((count, needed + needed // 4))
            self.values[:, :room] = old
        return self.values


class _Windows:
    """Each feature's summed shares: in all steps so far, and in the last few for some widths."""

    def __init__(self, widths: Sequence[int]) -> None:
        self._widths = widths
        self._sums = _Sums(1 + len(widths))
        self._latest = deque[tuple[Ints, Floats]](maxlen=max(widths))
        #: The groups before each step, and then in all.
        self.seen = [0]

    def add(self, slots: Ints, sums: Floats, groups: int) -> None:
        """One step. No slot is given twice."""
        total, *recent = self._sums.reaching(slots)
        total[slots] += sums
        for width, inside in zip(self._widths, recent, strict=True):
            inside[slots] += sums
            if len(self._latest) >= width:
                left, amounts = self._latest[-width]
                inside[left] -= amounts
        self._latest.append((slots.astype(np.int32), sums))
        self.seen.append(self.seen[-1] + groups)

    def of(self, slots: Ints) -> Floats:
        """Of shape (1 + widths, slots): the totals, and then the sums of each window."""
        return np.maximum(self._sums.values.take(slots, axis=1), 0)


class RunningRule:
    """`sequential.default_rule`, for prompts that do not clump."""

    def __init__(self, screen: ScreenSettings, settings: AlertSettings) -> None:
        self._screen, self._warmup = screen, settings.warmup_steps
        self._windows = _Windows(WINDOWS)
        #: Groups with a carrier; squared shares; squared moves from step to step; the last level.
        self._sums = _Sums(4)
        self._previous: Ints = np.zeros(0, int)
        self._sampling = 0.0
        #: The slots of the features that have been seen in enough groups.
        self.entered: Ints = np.zeros(0, int)

    def add(
        self, cells: Cells, groups: Groups, slots: Ints, counted: Bools, lowest: float = np.inf
    ) -> tuple[Evidence, Evidence]:
        """The rises and the falls whose z² is over `lowest`, by slot, in the `counted` steps."""
        rises, falls = [_NONE], [_NONE]
        for step, own in enumerate(_positions_by(groups.step[cells.group], groups.steps)):
            if not counted[step]:
                continue
            self._add(slots[cells.feature[own]], cells.share[own], groups.size[groups.step == step])
            for slot, value, rising in self._test(lowest) if lowest < np.inf else ():
                for found, way in ((rises, rising), (falls, ~rising)):
                    found.append(Evidence(slot[way], np.full(way.sum(), step), value[way]))
        return _joined(rises), _joined(falls)

    def _add(self, slot_of_cell: Ints, share: Floats, sizes: Ints) -> None:
        starts, seen = run_starts(slot_of_cell), self._windows.seen
        slots, sums = slot_of_cell[starts], np.add.reduceat(share, starts)
        carried, squares, jitter, last = self._sums.reaching(slots)
        waiting = slots[carried[slots] < self._screen.min_groups]
        carried[slots] += np.diff(np.r_[starts, len(share)])
        self.entered = np.r_[self.entered, waiting[carried[waiting] >= self._screen.min_groups]]
        squares[slots] += np.add.reduceat(share**2, starts)

        level, previous = sums / len(sizes), self._previous
        if len(seen) > 1:
            weight = 1 / (1 / len(sizes) + 1 / (seen[-1] - seen[-2]))
            jitter[slots] += weight * (level - last[slots]) ** 2
            last[slots] = 0
            jitter[previous] += weight * last[previous] ** 2
            last[previous] = 0
        last[slots], self._previous = level, slots
        self._sampling += float((1 / sizes).sum())
        self._windows.add(slots, sums, len(sizes))

    def _test(self, lowest: float) -> Iterator[tuple[Ints, Floats, Bools]]:
        """For each window that ends now: slots, their z², and whether they rose."""
        seen = self._windows.seen
        steps, count = len(seen) - 1, seen[-1]
        total, *recent = self._windows.of(self.entered)
        for width, inside in zip(WINDOWS, recent, strict=True):
            if steps < max(self._warmup, width + self._warmup // 2):
                break
            before = seen[-1 - width]
            now, earlier = inside / (count - before), (total - inside) / before
            at = np.flatnonzero(is_practical(now, earlier, self._screen))
            slots, whole = self.entered[at], total[at]
            _, squares, moves, _ = self._sums.values[:, slots]
            value = over_noise(
                deviance(inside[at], count - before, whole, count),
                group_dispersion(whole, squares, count, self._sampling / count),
                sure_jitter(moves, steps - 1, whole / count),
                steps - 1,
            )
            high = value > lowest
            yield slots[high], value[high], (now > earlier)[at[high]]


class RunningEProcess:
    """`EProcess.run`."""

    def __init__(self, max_prevalence: float) -> None:
        self._max_prevalence = max_prevalence
        self._windows = _Windows([eprocess.RECENT_STEPS])
        #: Prompts that have given a factor, and the log of the product for each bet.
        self._sums = _Sums(1 + len(eprocess.BETS))
        #: A prompt -> the slots, in order, of the features to which it has given its factor.
        self._spent: dict[str, Ints] = {}
        #: How many features have enough factors to count towards the vocabulary.
        self.entered = 0

    def add(
        self,
        cells: Cells,
        process: eprocess.EProcess,
        slots: Ints,
        prompts: Sequence[str],
        lowest: float = np.inf,
    ) -> Evidence:
        """The rare features whose log evidence is over `lowest`, by slot.

        `process` is of the same groups as `cells`, and `prompts` names the prompt of each.
        """
        groups, found = process.groups, [_NONE]
        (mixed, factors), slot_of_cell = process.log_factors(cells), slots[cells.feature]
        of_group = _positions_by(cells.group[mixed], groups.count)
        sums = self._sums.reaching(slots)
        for step, own in enumerate(_positions_by(groups.step[cells.group], groups.steps)):
            starts, moved = run_starts(slot_of_cell[own]), [slots[:0]]
            shares = np.add.reduceat(cells.share[own], starts)
            self._windows.add(slot_of_cell[own[starts]], shares, int(groups.per_step[step]))
            for group in np.flatnonzero(groups.step == step).tolist():
                at = of_group[group]
                at = at[self._spend(prompts[group], slot_of_cell[mixed[at]])]
                moved.append(slot := slot_of_cell[mixed[at]])
                sums[0, slot] += 1
                sums[1:, slot] += [each[at] for each in factors]
                self.entered += int(np.count_nonzero(sums[0, slot] == eprocess.MIN_PROMPTS))
            if lowest < np.inf:
                found.append(self._test(np.concatenate(moved), step, lowest))
        return _joined(found)

    def _spend(self, prompt: str, slots: Ints) -> Bools:
        """Which of these features the prompt is mixed for for the first time."""
        spent = self._spent.get(prompt, np.zeros(0, np.int32))
        is_first = np.searchsorted(spent, slots) == np.searchsorted(spent, slots, "right")
        added = np.sort(slots[is_first])
        self._spent[prompt] = np.insert(spent, np.searchsorted(spent, added), added)
        result: Bools = is_first
        return result

    def _test(self, slots: Ints, step: int, lowest: float) -> Evidence:
        slots = np.unique(slots[self._sums.values[1:, slots].max(axis=0) > lowest])
        value = eprocess.log_evidence(self._sums.values[1:, slots])
        seen, (total, recent) = self._windows.seen, self._windows.of(slots)
        lately = seen[-1] - seen[max(len(seen) - 1 - eprocess.RECENT_STEPS, 0)]
        level = np.maximum(total / seen[-1], recent / lately).round(9)
        kept = (value > lowest) & (level < self._max_prevalence)
        return Evidence(slots[kept], np.full(kept.sum(), step), value[kept])


_NONE = Evidence(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def _joined(parts: Sequence[Evidence]) -> Evidence:
    return Evidence.join([(0, part) for part in parts])


def _positions_by(labels: Ints, count: int) -> list[Ints]:
    """The positions that have each label from 0 to `count` - 1, in order."""
    # NumPy sorts small integers in linear time.
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    bounds = np.r_[0, np.bincount(labels, minlength=count).cumsum()]
    return [order[first:last] for first, last in pairwise(bounds.tolist())]
