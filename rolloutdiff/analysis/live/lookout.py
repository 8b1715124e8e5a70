"""Whether the newest steps of a run could raise an alert, from those steps and running sums.

It tells of nothing itself. If a feature is over its bar, the scan's own rules are run on the whole
run, and they decide. So it leans, by a hair, to saying yes.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.screen.live import Cuts
from rolloutdiff.config import Config
from rolloutdiff.signatures.reward_signal import groups_by
from rolloutdiff.stats.advantage import Outcome
from rolloutdiff.stats.arrays import Bools, Floats, Ints, run_starts
from rolloutdiff.stats.eprocess import EProcess, warning_threshold
from rolloutdiff.stats.groups import CLUMP_LAGS
from rolloutdiff.stats.running import RunningEProcess, RunningRule
from rolloutdiff.stats.scales import Scales
from rolloutdiff.stats.sequential import MIN_VOCABULARY, alert_threshold
from rolloutdiff.store.live import LiveRun
from rolloutdiff.store.run import FeatureIndex, Run

#: An alert's kind, feature and direction.
Key = tuple[str, str, str]
#: Room for rounding, as a share of each bar.
_SLACK = 0.999
#: History is added about this many rollouts at a time.
_CHUNK_ROLLOUTS = 4096


class _Stretch:
    """Some steps on end, as the running rules need them."""

    def __init__(self, table: pl.DataFrame, payoff: Floats, repeats: Bools) -> None:
        self.groups = groups = groups_by(table, "step")[1]
        self.counted = ~repeats
        self.prompts = table["prompt_id"].gather(run_starts(groups.of_rollout)).to_list()
        self.process = EProcess(groups, Outcome.of(payoff, groups, Scales.single(payoff, groups)))


class _Features:
    """The running rules of some features. A feature is known by the hash of its name."""

    def __init__(self, config: Config) -> None:
        self.rule = RunningRule(config.screen, config.alerts)
        self.pay = RunningEProcess(config.early_warnings.max_prevalence)
        #: The hashes in order, and the slot of each.
        self._hashes, self._slots = np.zeros(0, np.uint64), np.zeros(0, int)

    def add(
        self, index: FeatureIndex, stretch: _Stretch, bars: tuple[float, float] = (np.inf, np.inf)
    ) -> set[tuple[str, int, str]]:
        """What is over the `bars` of alerts and of early warnings: kind, slot and direction."""
        slots, cells = self.slots(index.names), stretch.groups.cells(index.indptr, index.rows[:])
        rises, falls = self.rule.add(cells, stretch.groups, slots, stretch.counted, bars[0])
        favoured = self.pay.add(cells, stretch.process, slots, stretch.prompts, bars[1])
        ways = [
            ("alert", rises, "rise"),
            ("alert", falls, "fall"),
            ("early_warning", favoured, "rise"),
        ]
        return {(kind, slot, way) for kind, found, way in ways for slot in found.feature.tolist()}

    def slots(self, names: Iterable[str]) -> Ints:
        """A new name is given the next free one."""
        hashes = pl.Series(list(names), dtype=pl.String).hash().to_numpy()
        distinct, inverse = np.unique(hashes, return_inverse=True)
        place = np.searchsorted(self._hashes, distinct)
        new = place == np.searchsorted(self._hashes, distinct, "right")
        if new.any():
            self._slots = np.insert(
                self._slots, place[new], len(self._slots) + np.arange(new.sum())
            )
            self._hashes = np.insert(self._hashes, place[new], distinct[new])
        slots: Ints = self._slots[(place + np.cumsum(new) - new)[inverse]]
        return slots

    def has_news(
        self, index: FeatureIndex, stretch: _Stretch, bars: tuple[float, float], told: Iterable[Key]
    ) -> bool:
        over, keys = self.add(index, stretch, bars), list(told)
        slots = self.slots(name for _, name, _ in keys).tolist()
        return not over <= {(kind, at, way) for (kind, _, way), at in zip(keys, slots, strict=True)}


class Lookout:
    """It must be shown the whole run by `catch_up` before `has_news` is asked."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._basis = "reward"
        #: The features of the shards. Their sums hold so many steps, with this `_checksum`.
        self._stored, self._steps, self._held = _Features(config), 0, 0
        self._fitted = _Features(config)
        self._sides = RunningRule(config.screen, config.alerts)
        self._cuts: dict[str, Cuts] = {}

    @staticmethod
    def can_follow(context: Context) -> bool:
        """The first steps settle what a batch of prompts is, and where a measure is cut."""
        groups, opening = context.groups, max(CLUMP_LAGS, context.config.alerts.warmup_steps)
        is_default = context.judging.rule != "classic"
        return is_default and groups.steps > opening and groups.first_uses.clumping[-1] == 1

    def catch_up(self, context: Context, live: LiveRun) -> None:
        """The stored features keep their sums. The fitted ones and the measures are few, and may
        have been defined anew, so theirs are made again."""
        config, groups, table = self._config, context.groups, context.run.table
        self._basis, payoff = context.basis, context.signal.graded(context.basis)
        # The run may have been rewritten, or have shown an outage or other weights of the reward.
        held = groups.rollout_step < self._steps
        if self._held != _checksum(table.filter(held), payoff[held]):
            self._stored, self._steps = _Features(config), 0
        for steps, rows in _chunks(groups.rollout_step, self._steps):
            numbers = context.step_numbers[steps]
            index = live.stored_features(int(numbers[0]), int(numbers[-1]))
            self._stored.add(index, _Stretch(table[rows], payoff[rows], groups.repeats[steps]))
        self._steps, self._held = groups.steps, _checksum(table, payoff)

        self._fitted, whole = _Features(config), _Stretch(table, payoff, groups.repeats)
        self._fitted.add(live.fitted_features(), whole)
        self._cuts = {name: Cuts.of(context, values) for name, values in context.measures.items()}
        self._sides = RunningRule(config.screen, config.alerts)
        self._add_sides(context.measures, whole, np.inf)

    def has_news(self, new: Run, fitted: FeatureIndex, repeats: Bools, told: set[Key]) -> bool:
        """Takes the next steps: whether any alert but those `told` may be due in them.

        `new` has every stored feature, and `repeats` is `Groups.repeats` for its steps.
        """
        payoff, bars = new.numbers(self._basis), self._bars()
        stretch = _Stretch(new.table, payoff, repeats)
        self._held = _checksum(new.table, payoff, self._held)
        self._steps += stretch.groups.steps
        measures: dict[str, Floats] = {name: new.numbers(name) for name in self._cuts}
        # Each of the three must take the steps, whatever the others say.
        found = [
            self._stored.has_news(new.index, stretch, bars, told),
            self._fitted.has_news(fitted, stretch, bars, told),
            not self._add_sides(measures, stretch, bars[0]) <= told,
        ]
        return any(found)

    def _bars(self) -> tuple[float, float]:
        """Those of the last step. They never fall."""
        both = (self._stored, self._fitted)
        screened = max(sum(len(each.rule.entered) for each in both), MIN_VOCABULARY)
        tested = max(sum(each.pay.entered for each in both), MIN_VOCABULARY)
        alert = alert_threshold(np.full(self._steps, screened), self._config.alerts)[-1]
        warning = warning_threshold(np.array([tested]), self._config.early_warnings.level)[0]
        return _SLACK * alert, _SLACK * warning

    def _add_sides(self, measures: dict[str, Floats], stretch: _Stretch, bar: float) -> set[Key]:
        keys = [("alert", name, way) for name in self._cuts for way in ("rise", "fall")]
        sides = np.concatenate([cuts.sides(measures[name]) for name, cuts in self._cuts.items()])
        cells, slots = stretch.groups.cells_of(sides), np.arange(len(keys))
        rises, _ = self._sides.add(cells, stretch.groups, slots, stretch.counted, bar)
        return {keys[slot] for slot in rises.feature}


def _checksum(table: pl.DataFrame, payoff: Floats, earlier: int = 0) -> int:
    """Of some rollouts, following those with the checksum `earlier`."""
    rows = table.select("rollout_id", "group_id", "prompt_id", payoff=payoff).hash_rows()
    return zlib.crc32(rows.to_numpy().tobytes(), earlier)


def _chunks(step_of_rollout: Ints, first: int) -> Iterator[tuple[slice, slice]]:
    """The steps from `first` on, some at a time, each with their rows."""
    starts = np.r_[run_starts(step_of_rollout), len(step_of_rollout)]
    while first < len(starts) - 1:
        last = min(int(np.searchsorted(starts, starts[first] + _CHUNK_ROLLOUTS)), len(starts) - 1)
        yield slice(first, last), slice(int(starts[first]), int(starts[last]))
        first = last
