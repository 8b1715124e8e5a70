"""Siblings with the very same text: too many of them, or with different rewards."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import MOST_READ, Rollouts, evenly
from rolloutdiff.signatures.rules.grading import MISPLACED, SAME
from rolloutdiff.signatures.shares import MIN_PROMPTS, common, common_in
from rolloutdiff.stats.arrays import Ints

#: Independent samples, from any policy, split a group into equal sets of copies less often.
EVEN_SPLITS = 0.5


def _siblings(rollouts: Rollouts) -> pl.DataFrame:
    """Rows of a sample of groups, with a number for each `text` and how many `copies` it has."""
    sizes = np.bincount(rollouts.group)
    groups: Ints = np.flatnonzero(sizes > 1)
    if not len(groups):
        raise Missing("groups of two or more rollouts")
    groups = evenly(groups, max(int(MOST_READ / sizes[groups].mean()), MIN_PROMPTS))
    rows = np.flatnonzero(np.isin(rollouts.group, groups))
    table = pl.DataFrame(
        {"row": rows, "group": rollouts.group[rows], "length": rollouts.numbers("length")[rows]}
    )
    alike = table.filter(pl.len().over("group", "length") > 1, pl.col("length") > 0)
    texts = rollouts.run.texts(alike["row"].to_list())["prompt", "completion"].hash_rows()
    table = table.join(alike.select("row", text=texts), on="row", how="left", maintain_order="left")
    table = table.with_columns(pl.coalesce("text", pl.col("row").cast(pl.UInt64)))
    return table.with_columns(copies=pl.len().over("group", "text"))


@dataclass(frozen=True)
class CopySettings:
    share: Share = setting(0.9, "This share of groups must be one long text, from the start.")
    long: Count = setting(100, "Shorter completions, in characters, may well be alike.")


def check_copies(inputs: Inputs, settings: CopySettings) -> Hit | None:
    rollouts, copies = inputs.rollouts, pl.col("copies")
    table = _siblings(rollouts).with_columns(size=pl.len().over("group"))
    groups = table.group_by("group", maintain_order=True).agg(
        pl.col("row", "size").first(),
        long=pl.col("length").min() >= settings.long,
        one=pl.col("text").n_unique() == 1,
        even=(copies.min() > 1) & (copies.min() == copies.max()),
    )
    varied, long = groups.filter(~pl.col("one"), pl.col("size") >= 4), groups.filter("long")
    if found := common_in(rollouts, "the share of split groups", varied, "even", EVEN_SPLITS):
        how = "split into equal sets of identical completions, as when workers share a seed"
    else:
        found = common_in(rollouts, "the share of uniform groups", long, "one", EVEN_SPLITS)
        # A policy that has narrowed to one answer came to it by degrees.
        opening = long["one"].to_numpy()[: max(len(long) // 10, MIN_PROMPTS)]
        if found is None or min(found.share, opening.mean()) < settings.share:
            return None
        how = "are one long completion over again, as with a fixed seed or a temperature of 0"
    table = table.filter(pl.col("row") >= found.judged[0])
    copied = percent(1 - table.n_unique(["group", "text"]) / len(table))
    text = (
        f"{copied} of the rollouts are exact copies of a sibling. {found.of('the groups')} {how}."
    )
    return found.hit("warning", text)


COPIED_SIBLINGS = Signature(
    id="COPIED_SIBLINGS",
    title="The rollouts of a group are copies of each other",
    check=check_copies,
    settings=CopySettings,
    scope="rollout",
    needs="Groups of two or more rollouts.",
    mechanism="Copies cost as much as new samples, and give a group nothing to compare.",
    rule="Most groups split into equal sets of copies, which independent sampling cannot do at any "
    "temperature; or `share` of the groups with `long` completions hold only one. A warning.",
    false_positives=["A log that holds each rollout several times."],
    remedies=["Give each worker and each sample its own seed, and check the temperature."],
)


@dataclass(frozen=True)
class NoiseSettings:
    share: Share = setting(0.05, "This share of identical pairs must differ in reward.")
    unrelated: Share = setting(0.33, "A warning if this share differ by half the reward's range.")
    long: Count = setting(40, "Shorter completions may be moves in a game of chance: info.")


def check_noise(inputs: Inputs, settings: NoiseSettings) -> Hit | None:
    rollouts = inputs.rollouts
    table = _siblings(rollouts).filter(pl.col("copies") > 1)
    reward = pl.lit(rollouts.scaled_reward[table["row"]]).fill_nan(None)
    pairs = table.with_columns(gap=reward).with_columns(pl.col("gap").diff().over("group", "text"))
    pairs = pairs.with_columns(pl.col("gap").abs()).drop_nulls("gap")
    rows, gap, length = (pairs[name].to_numpy() for name in ("row", "gap", "length"))
    name = "the share of copies that differ in reward"
    found = common(rollouts, name, gap > SAME, settings.share, rows)
    if found is None:
        return None
    wide = common(rollouts, name, (gap > 0.5) & (length >= settings.long), settings.unrelated, rows)
    cause = "The grader is noisy." if wide is None else "The reward has little to do with the text."
    text = f"{(wide or found).of('the pairs of identical siblings')} differ in reward. {cause}"
    return (wide or found).hit("warning" if wide else "info", text)


SAME_TEXT_OTHER_REWARD = Signature(
    id="SAME_TEXT_OTHER_REWARD",
    title="The same completion gets different rewards",
    check=check_noise,
    settings=NoiseSettings,
    scope="rollout",
    fault=MISPLACED,
    needs="Groups of two or more rewarded rollouts.",
    mechanism="The grader is random, or its scores reach the wrong rollouts.",
    rule="Info if `share` of the pairs of identical siblings differ in reward. A warning from "
    "`unrelated`, which a grader that errs on a fifth of its calls stays under.",
    false_positives=["An environment whose outcome is left to chance, and is not logged."],
    remedies=["Grade one completion twice, and check that scores keep the order of the batch."],
)
