"""One row a prompt: the SQL view `prompts`, and the viewer's page of that name."""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.analysis.verdict.unchanged import success_of
from rolloutdiff.chat import question
from rolloutdiff.commands.behaviours import Behaviours, Named
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.last_scan import last_behaviours
from rolloutdiff.commands.listing import ROUNDING
from rolloutdiff.readers.assembly.groups import dump_ids
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.store import Store
from rolloutdiff.store.folder import log
from rolloutdiff.store.manifest import ADDRESS
from rolloutdiff.store.views import PROMPTS

_LISTS = {"behaviours": "title", "behaviour_ids": "key", "behaviour_shares": "share"}


def prompts_view(opened: Opened) -> pl.DataFrame:
    """The whole view, with the behaviours of the last scan."""
    behaviours = last_behaviours(opened)
    if behaviours.result is None:
        log.warning("`prompts` has no behaviours until a scan finds them: rolloutdiff scan DUMP")
    return with_text(opened.store, prompt_figures(behaviours))


def prompt_figures(behaviours: Behaviours) -> pl.DataFrame:
    """Every column but the text, and the address of each prompt's first rollout."""
    table, data = behaviours.opened.table(), behaviours.data
    # `data` has no gold answers: a prompt is not dropped on our own reading of its answers.
    score, success = success_of(data)
    places = data.periods.environments
    rollouts = table.select(
        *("prompt_id", "step", "group_id", "reward", "source_file", "source_row", *ADDRESS),
        dump_id=dump_ids(table),
        solved=pl.Series(success, nan_to_null=True),
        environment=pl.Series(places.values).gather(places.of_rollout) if places else None,
    )
    solved = pl.col("solved")
    can_tell = solved.count() > 1  # one try says little of never and always
    prompts = rollouts.group_by("prompt_id", maintain_order=True).agg(
        pl.first("dump_id", "environment", "source_file", "source_row", *ADDRESS),
        pl.mean("reward", "solved"),
        rollouts=pl.len(),
        first_step=pl.min("step"),
        last_step=pl.max("step"),
        never_solved=pl.when(can_tell).then(solved.max() == 0),
        always_solved=pl.when(can_tell).then(solved.min() == 1),
        solved_by=pl.when(solved.count() > 0).then(pl.lit(score)),
    )
    for more in (_of_groups(rollouts), _early_and_late(rollouts), _shown(behaviours)):
        prompts = prompts.join(more, on="prompt_id", how="left", maintain_order="left")
    if not data.run.info.has_steps:
        prompts = prompts.with_columns(first_step=None, last_step=None)
    return prompts.cast({name: kind for name, kind in PROMPTS.items() if name in prompts})


def with_text(store: Store, figures: pl.DataFrame) -> pl.DataFrame:
    """Some rows of `prompt_figures` as rows of the view."""
    texts = store.texts(figures, "prompt")["prompt"]
    questions = pl.Series("question", [text and question(text) for text in texts], pl.String)
    return figures.with_columns(texts, questions).select(PROMPTS.names())


def _of_groups(rollouts: pl.DataFrame) -> pl.DataFrame:
    """A group can be tied only if two of its rollouts have a reward."""
    reward = pl.col("reward")
    is_tied = reward.max() - reward.min() <= ROUNDING * reward.mean().abs()
    groups = rollouts.group_by("prompt_id", "step", "group_id").agg(
        tied=pl.when(reward.count() > 1).then(is_tied)
    )
    return groups.group_by("prompt_id").agg(pl.mean("tied"), groups=pl.len())


def _early_and_late(rollouts: pl.DataFrame) -> pl.DataFrame:
    """The first and last third of a prompt's own steps, since most come once an epoch."""
    reward, step = pl.col("reward"), pl.col("step")
    steps = rollouts.drop_nulls("reward").group_by("prompt_id", "step").agg(reward.mean())
    steps = steps.with_columns(
        place=step.rank("dense").over("prompt_id"), count=pl.len().over("prompt_id")
    )
    place, count = pl.col("place"), pl.col("count")
    third = pl.max_horizontal(count // 3, 1)
    ends = steps.filter(count > 1).select(
        "prompt_id",
        reward_early=pl.when(place <= third).then(reward),
        reward_late=pl.when(place > count - third).then(reward),
    )
    return ends.group_by("prompt_id").mean()


def _shown(behaviours: Behaviours) -> pl.DataFrame:
    """The headline events and tracked behaviours of each prompt. Null without a scan."""
    ids = behaviours.run.table.select("prompt_id")
    if behaviours.result is None:
        return ids.clear().with_columns(**dict.fromkeys(_LISTS))
    shares = [
        ids.with_columns(share=pl.Series(_values(behaviours, each), nan_to_null=True))
        .group_by("prompt_id")
        .mean()
        .filter(pl.col("share") > 0)
        .with_columns(title=pl.lit(each.title), key=pl.lit(each.key))
        for each in behaviours.named.values()
        if each.is_headline and each.features
    ]
    none = ids.clear().with_columns(share=0.0, title=pl.lit(""), key=pl.lit(""))
    shown = pl.concat([none, *shares]).group_by("prompt_id").agg(**_LISTS)
    every = ids.unique().join(shown, on="prompt_id", how="left")
    return every.with_columns(pl.col(*_LISTS).fill_null([]))


def _values(behaviours: Behaviours, behaviour: Named) -> Floats:
    """An event that only one environment shows is counted there, as the scan counts it."""
    values, places = behaviours.values(behaviour), behaviours.data.periods.environments
    if not (places and behaviour.event and (within := behaviour.event.within)):
        return values
    return np.where((np.array(places.values) == within.value)[places.of_rollout], values, 0.0)
