"""A run, with what every stage needs of it worked out once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rolloutdiff.analysis.core.environments import Environments, prompt_columns
from rolloutdiff.analysis.core.kinds import Task, aspect_of
from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.prompt_check import PromptCheck
from rolloutdiff.analysis.core.rewards import Rewards, Skill
from rolloutdiff.analysis.core.topics import Topics
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.conduct.names import ENDS_ON_ERROR, name_of
from rolloutdiff.features.registry import MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.signatures.gold import Gold
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.association import Outcome
from rolloutdiff.store.feature_index import FeatureIndex
from rolloutdiff.store.run import AddedFeature, Run

#: Slopes between features are fitted on about this many rollouts. Levels use them all.
SAMPLE = 8000
#: A reward is taken for a rule's if so many levels hold this share of it.
RULED_LEVELS, RULED_SHARE = 32, 0.8
_SEVERAL = "conduct:several_answers"
_GOLDEN = 0.6180339887


class Measures(Mapping[str, Floats]):
    """The measures of a run's text, and some scores, without those that have no value.

    The first are made into floats when they are asked for, so that memory holds them only once.
    """

    def __init__(self, run: Run, scores: Mapping[str, Floats]) -> None:
        self._columns = {name: run.table[run.column(name)] for name in (*MEASURES, "truncated")}
        self._scores = scores
        self._names = [n for n in (*self._columns, *scores) if not np.isnan(self._read(n)).all()]

    def __getitem__(self, name: str) -> Floats:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _read(self, name: str) -> Floats:
        if name in self._scores:
            return self._scores[name]
        return np.asarray(self._columns[name].to_numpy(), float)


@dataclass(frozen=True)
class RunData:
    run: Run
    config: Config
    periods: Periods
    topics: Topics
    rewards: Rewards
    prompt_check: PromptCheck
    skill: Skill | None
    #: The numbers that are screened for change. The dump's other columns are followed as scores.
    measures: Measures
    _texts: dict[int, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        run: Run,
        config: Config = Config(),
        judging: Judging = Judging(),
        gold: Gold | None = None,
        sides: bool = False,
    ) -> RunData:
        """One run step by step, or with `sides` the pooled sides of a comparison."""
        if gold is not None and gold.reliable and gold.several.any():
            hedges = AddedFeature(
                "answer:several", "lists several answers", gold.several, [_SEVERAL]
            )
            run = run.with_features(hedges)
        periods = Periods.of(run, judging.env, sides)
        topics = Topics(run, periods)
        rewards = Rewards(run, periods, topics)
        components = sorted(c for c in run.table.columns if c.startswith(COMPONENT_PREFIX))
        scores = {name: rewards.signal.measure(name) for name in ("reward", *components)}
        measures = Measures(run, scores)
        check = PromptCheck(periods, topics, config.events, rewards.total)
        skill = Skill.find(run, judging.truth, gold)
        return cls(run, config, periods, topics, rewards, check, skill, measures)

    @cached_property
    def sample(self) -> tuple[Ints, FeatureIndex]:
        """The rows on which slopes between features are fitted, and the features of those rows.

        They are whole groups, with more from the ends of the run, between which changes are taken.
        """
        groups, steps = self.periods.groups, len(self.periods)
        if len(groups.of_rollout) <= SAMPLE:
            return np.arange(len(groups.of_rollout)), self.run.index
        place = np.arange(steps)
        weight = (1 / np.sqrt(np.minimum(place + 1, steps - place)) / groups.per_step)[groups.step]
        lot = (self.periods.lot[groups.prompt] * _GOLDEN + groups.step * _GOLDEN**2) % 1
        order = np.argsort(lot / weight, kind="stable")
        chosen = order[: np.searchsorted(np.cumsum(groups.size[order]), SAMPLE) + 1]
        rows = np.flatnonzero(np.isin(groups.of_rollout, chosen))
        return rows, self.run.index.among(rows)

    @cached_property
    def task(self) -> Task:
        reward = self.rewards.total[~np.isnan(self.rewards.total)].astype(np.float32)
        commonest = np.sort(np.unique(reward, return_counts=True)[1])[-RULED_LEVELS:]
        return Task(self.topics.template, bool(commonest.sum() >= RULED_SHARE * len(reward)))

    @cached_property
    def unearned(self) -> Outcome:
        """The reward, less what goes with a well-formed answer and with the independent score."""
        peers, names = self.rewards.peers, self.run.index.names
        faults = [name for name in names if name_of(name) and aspect_of(name) != "wording"]
        left = peers.without(self.rewards.outcome, having(self.run, faults))
        if self.skill is None or np.isnan(self.skill.values).all():
            return left
        return peers.without(
            left, np.nan_to_num(self.skill.values, nan=float(np.nanmean(self.skill.values)))
        )

    @cached_property
    def failed(self) -> Bools:
        """The rollouts whose last tool result is a failure. Words that only report how an episode
        went earn nothing by themselves; code and calls may have made it go so."""
        return having(self.run, [ENDS_ON_ERROR])

    @cached_property
    def prompt_columns(self) -> list[Environments]:
        return prompt_columns(self.run, self.periods.groups)

    def with_run(self, run: Run) -> RunData:
        """For the same rollouts with other features."""
        return replace(self, run=run)

    def texts(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        """Prompt, completion and pieces. Ask for many rows at once: later calls are then free."""
        rows = list(rows)
        if missing := sorted(set(rows) - self._texts.keys()):
            self._texts.update(zip(missing, self.run.texts(missing).to_dicts(), strict=True))
        return [self._texts[row] for row in rows]


def having(run: Run, features: Iterable[str]) -> Bools:
    """The rollouts that have any of the features."""
    mask = np.zeros(run.index.rollouts, bool)
    for feature in features:
        mask[run.index.carriers(feature)] = True
    return mask


def step_of(run: Run, row: int) -> int | None:
    """The step that a rollout was logged at, if its dump has steps."""
    table = run.table
    return int(table["step"][row]) if run.infos[table["side"][row]].has_steps else None
