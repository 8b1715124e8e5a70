"""Completions that are logged beside another prompt than the one that they answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.config import Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts, evenly
from rolloutdiff.signatures.rules.grading import MISPLACED
from rolloutdiff.signatures.shares import MIN_PROMPTS, common
from rolloutdiff.stats.arrays import Ints, run_starts

#: About so many completions and prompts are read, and so many characters of a completion.
COMPLETIONS, PROMPTS, CHARACTERS = 320, 512, 1000
#: They come from up to so many stretches of whole steps, each of at least so many groups.
STRETCHES, GROUPS = 8, 16
#: A completion is placed with a prompt that it fits this many times as well as any other.
CLEARLY = 1.5


@dataclass(frozen=True)
class PairingSettings:
    placed: Share = setting(0.1, "This share of completions must clearly fit one prompt.")
    share: Share = setting(0.2, "For this share of those, it must be another than their own.")


def check_pairing(inputs: Inputs, settings: PairingSettings) -> Hit | None:
    rollouts = inputs.rollouts
    prompts = rollouts.run.table["prompt_hash"].arg_unique().to_numpy()
    if len(prompts) < MIN_PROMPTS:
        raise Missing(f"{MIN_PROMPTS} different prompts")
    stretches = _stretches(rollouts)
    read = [evenly(each, COMPLETIONS // len(stretches)) for each in stretches]
    near = [each[run_starts(rollouts.group[each])][: 2 * PROMPTS] for each in stretches]
    # A completion may have come from its own batch, or from anywhere in the run.
    for said, asked in ((read, near), ([np.concatenate(read)], [evenly(prompts, PROMPTS)])):
        fits = _fits(rollouts, said, asked)
        rows, strays, placed = (fits[name].to_numpy() for name in ("row", "strays", "placed"))
        found = common(
            rollouts, "the misplaced share", strays[placed], settings.share, rows[placed]
        )
        if found and placed[later := rows >= found.judged[0]].mean() >= settings.placed:
            since = "" if found.from_start else f" from step {found.first_step}"
            text = (
                f"About {percent(strays[later].mean())} of the completions{since} answer a "
                f"different prompt from the one beside them. {found.of('those that can be placed')}"
                " have the rare words of one other prompt of the run, and not those of their own."
            )
            return found.hit("warning", text)
        if strays.mean() < settings.share / 2:
            break
    return None


def _stretches(rollouts: Rollouts) -> list[Ints]:
    """The rows of some stretches of steps, from the first to the last."""
    step = rollouts.step[run_starts(rollouts.group)]
    count = int(np.clip(PROMPTS * len(rollouts.steps) // len(step), 2, STRETCHES))
    stretches: list[Ints] = []
    done = step[0] - 1
    for first in evenly(np.arange(max(len(step) - GROUPS, 0) + 1), count).tolist():
        if step[first] > done:
            done = step[min(first + GROUPS, len(step)) - 1]
            stretches.append(
                np.flatnonzero((rollouts.step >= step[first]) & (rollouts.step <= done))
            )
    return stretches


def _words(rollouts: Rollouts, stretches: list[Ints], text: pl.Expr) -> pl.DataFrame:
    """A row for each word of each text. Its `rarity` is minus the log of the share of its
    stretch's prompts that have it there."""
    rows = np.concatenate(stretches)
    texts = rollouts.run.texts(rows.tolist()).with_columns(
        row=rows,
        id=rollouts.run.table["prompt_id"].gather(rows),
        stretch=np.repeat(np.arange(len(stretches)), [len(each) for each in stretches]),
    )
    word = text.str.to_lowercase().str.extract_all(r"\p{Han}{1,2}|[\w--\p{Han}]+").list.unique()
    prompts = pl.col("id").n_unique()
    return (
        texts.select("row", "id", "stretch", word=word, chance=prompts.over("stretch").log())
        .explode("word")
        .with_columns(rarity=pl.col("chance") - prompts.over("stretch", "word").log())
    )


def _fits(rollouts: Rollouts, said: list[Ints], asked: list[Ints]) -> pl.DataFrame:
    """For each row that is `said`, by the rare words that it shares with the prompts of its
    stretch: whether it `strays` from its own prompt, and is clearly `placed` with any one."""
    field, fit, ids = pl.element().struct.field, pl.col("fit"), rollouts.run.table["prompt_id"]
    # Later turns may speak of what a user or a tool has brought up.
    first_turn = pl.col("pieces").list.filter(~field("by_policy")).list.first().struct["start"]
    opening = pl.col("completion").str.head(pl.min_horizontal(first_turn, CHARACTERS))
    asked = [np.concatenate(pair) for pair in zip(said, asked, strict=True)]
    asked = [each[ids.gather(each).arg_unique().to_numpy()] for each in asked]
    rare = _words(rollouts, asked, pl.col("prompt")).filter(pl.col("rarity") > np.log(2))
    fits = (
        _words(rollouts, said, opening)
        .join(rare, on=["stretch", "word"], suffix="_asked")
        .group_by("row", "id", "id_asked", "chance_asked")
        .agg(fit=pl.min_horizontal("rarity", "rarity_asked").sum(), words=pl.len())
        .sort("fit", "id_asked", descending=True)
        .group_by("row")
        .agg(
            strays=fit.filter(pl.col("id") == pl.col("id_asked")).sum()
            < fit.first() / (2 * CLEARLY),
            # One word that a single prompt has is a coincidence, and so may two be.
            placed=(fit.first() > CLEARLY * fit.slice(1, 1).sum())
            & ((fit > 2 * pl.col("chance_asked")) & (pl.col("words") > 2)).first(),
        )
    )
    rows = pl.DataFrame({"row": np.concatenate(said)})
    return rows.join(fits, "row", "left", maintain_order="left").fill_null(False)


WRONG_PROMPT = Signature(
    id="WRONG_PROMPT",
    title="Completions are paired with the wrong prompt",
    check=check_pairing,
    settings=PairingSettings,
    scope="rollout",
    fault=MISPLACED,
    needs="Several different prompts.",
    mechanism="Prompts and completions were gathered in different orders, so answers are graded "
    "against another problem.",
    rule="In a sample, `placed` of the completions share rare words with one prompt above all "
    "others, and for `share` of those it is not their own. A warning.",
    false_positives=["A fault of the log alone, which training does not share."],
    remedies=["Check how completions are gathered from workers, and matched to their prompts."],
)
