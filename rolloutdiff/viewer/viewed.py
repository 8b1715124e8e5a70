"""One scanned dump, held so that any page about it is quick. It never changes once it is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from polars.selectors import boolean, numeric

from rolloutdiff.analysis.results import Member, RewardEvidence
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.commands.behaviours import Behaviours, Named, title_of
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.last_scan import current_scan
from rolloutdiff.commands.listing import ROUNDING, Scope, rollouts_of
from rolloutdiff.commands.scan import Scanned
from rolloutdiff.commands.transcripts import Transcripts, read_transcripts
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.naming import is_feature
from rolloutdiff.stats.arrays import Floats, Ints
from rolloutdiff.store import load
from rolloutdiff.store.contents import row_of
from rolloutdiff.viewer.query import FEATURE_SEPARATOR, NotFoundError
from rolloutdiff.viewer.search import Search

if TYPE_CHECKING:
    from rolloutdiff.analysis.core.data import RunData
    from rolloutdiff.analysis.core.environments import Environments

#: A rollout is checked for this many of the scan's behaviours.
MOST_BEHAVIOURS = 100


class Viewed:
    """The overview needs only the scan's result, so the run is loaded when a page first asks."""

    def __init__(self, name: str, opened: Opened, scanned: Scanned | None = None) -> None:
        self.name, self.opened = name, opened
        # The scan of a window is not recorded, or later commands would take up its steps.
        self.scanned = scanned or current_scan(opened, "steps" not in opened.options.given)
        self.result, self.store, self.table = self.scanned.result, opened.store, opened.table()
        self.has_steps = self.store.info.has_steps
        self.has_reward = self.table["reward"].count() > 0
        self.transcripts = Transcripts([self.store])
        self.order = lru_cache(8)(self._order)
        self.search = lru_cache(8)(lambda pattern: Search(self.store, self.table, pattern))
        self.reward_of = lru_cache(16)(self._reward_of)

    @cached_property
    def behaviours(self) -> Behaviours:
        return Behaviours(self.opened, self.scanned.run, self.result, self.scanned.known)

    def among(self, pool: Sequence[Viewed]) -> Viewed:
        """With the concepts that a comparison of the `pool` fits, in place of its own scan's."""
        pooled = load(
            [run.opened.side for run in pool], self.opened.options.config.screen.min_groups
        )
        own = pooled.take(np.flatnonzero(pooled.table["side"] == pool.index(self)))
        other = Viewed(self.name, self.opened, self.scanned)
        other.behaviours = Behaviours(self.opened, own, None, {})
        return other

    @property
    def data(self) -> RunData:
        return self.behaviours.data

    @property
    def environments(self) -> Environments | None:
        return self.data.periods.environments

    @cached_property
    def prompts(self) -> pl.DataFrame:
        """The view `prompts` without its text."""
        from rolloutdiff.commands.prompts import prompt_figures  # late: it loads scipy

        return prompt_figures(self.behaviours)

    @cached_property
    def story(self) -> set[str]:
        """The keys of the behaviours that the overview's early and late pair can mark, and of
        those that the user defined."""
        told = [each for each in self.behaviours.named.values() if each.is_headline]
        replaced = (key for each in told if each.event for key in each.event.replaces)
        return {*(each.key for each in told), *replaced}

    @cached_property
    def edges(self) -> Floats:
        """Each rollout's reward less its group's mean; NaN if it has no reward or no sibling."""
        reward, groups = self.data.run.numbers("reward"), self.data.periods.groups
        edges = reward - groups.mean(reward)[groups.of_rollout]
        edges[np.abs(edges) <= ROUNDING * np.abs(reward)] = 0
        edges[groups.size[groups.of_rollout] == 1] = np.nan
        return edges

    def behaviour(self, key: str) -> Named:
        """One of the scan's, or any features."""
        if key in self.behaviours.named:
            return self.behaviours.named[key]
        features = tuple(key.split(FEATURE_SEPARATOR, 99))
        if not all(map(is_feature, features)):
            raise NotFoundError(
                f"The scan has no behaviour {key!r}. If the run has grown since this address was "
                "made, choose the behaviour again."
            )
        return Named(key, title_of(features, self.behaviours.run.glossary), features)

    def behaviours_of(self, row: int) -> list[Named]:
        """Those of the scan's that a rollout has."""
        listed = list(self.behaviours.named.values())[:MOST_BEHAVIOURS]
        return [each for each in listed if self.behaviours.having(each.features)[row]]

    def _reward_of(
        self, features: tuple[str, ...], pattern: str, env: int | None
    ) -> RewardEvidence:
        """Of the rollouts that have any of the features and match the pattern, as far as either
        is given."""
        from rolloutdiff.analysis.measure.behaviour import Behaviour
        from rolloutdiff.analysis.measure.measurement import measure

        mask = self.behaviours.having(features) if features else np.ones(self.table.height, bool)
        if pattern:
            mask = mask & (self.search(pattern).advance(np.inf) == 1)
        # Each environment is measured apart, so all but the one that is asked for are made one.
        places, periods = self.environments, replace(self.data.periods, environments=None)
        if places and env is not None:
            two = ((each != env).astype(np.intp) for each in (places.of_group, places.of_rollout))
            periods = replace(periods, environments=type(places)("", ["this", "others"], *two))
        behaviour = Behaviour([Member("track:listed", role="defining")], mask)
        found = measure(replace(self.data, periods=periods), behaviour)
        return next((e.reward for e in found.by_environment if e.value == "this"), found.reward)

    def _order(self, sort: str) -> Ints:
        """Every row. Those without a value come last."""
        if sort == "shuffled":
            return np.random.default_rng(0).permutation(self.table.height)
        run = self.behaviours.run
        sortable = run.table.drop("side").select(numeric(), boolean()).columns
        if (name := sort.removeprefix("-")) != "edge" and name not in sortable:
            raise UsageError(f"Cannot sort by {name!r}. {suggest(name, sortable)}")
        values = self.edges if name == "edge" else run.numbers(name)
        return np.argsort(values if name == sort else -values, kind="stable")

    def row_of(self, rollout_id: str) -> int:
        """By its id, or the start of it."""
        try:
            return row_of(self.table, rollout_id)
        except UsageError as error:
            raise NotFoundError(str(error)) from error

    def members(self, scope: Scope, name: str) -> pl.DataFrame:
        """The `row` and the ids of each rollout of a group or a prompt."""
        table = self.table.select("rollout_id", "step", "group_id", "prompt_id", "reward")
        try:
            return rollouts_of(table.with_row_index("row"), scope, name)
        except UsageError as error:
            raise NotFoundError(str(error)) from error

    def read(self, rows: Sequence[int] | Ints) -> list[Transcript]:
        return read_transcripts(self.store, self.table[np.asarray(rows, np.int64)])

    def questions(self, rollouts: pl.DataFrame) -> list[str]:
        """For rows that have an address in the store."""
        return list(map(self.transcripts.question, self.store.texts(rollouts, "prompt")["prompt"]))

    def environment_of(self, row: int) -> str:
        known = self.environments
        return known.values[known.of_rollout[row]] if known else ""
