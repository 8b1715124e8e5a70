"""The groups whose order a new reward turns round."""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.data import RunData, step_of
from rolloutdiff.analysis.regrade.results import Flip, Ordering, Scored
from rolloutdiff.excerpts import abridge
from rolloutdiff.stats.arrays import Floats, figure, known

EXAMPLES, CHARACTERS = 5, 600
#: Rewards closer than this many of their standard deviations are tied, to allow for rounding.
TIE = 1e-6


def compare_order(data: RunData, old: Floats, new: Floats) -> Ordering:
    if not data.rewards.peers.are_siblings:  # The few groups of two are accidents of sampling.
        return Ordering(groups=0, flipped=0, tied_was=0, tied_now=0, correlation=None, examples=[])
    groups = data.periods.groups
    rows = (
        pl.DataFrame({"group": groups.of_rollout, "old": _rounded(old), "new": _rounded(new)})
        .with_row_index("row")
        .drop_nans()
        .filter(pl.len().over("group") > 1)
    )
    sizes = rows.group_by("group").agg(pl.col("old", "new").n_unique())
    # In this order, a row is overtaken if an earlier one of its group has a greater new reward.
    best = pl.col("new").cum_max().over("group")
    leader = pl.when(pl.col("new") == best).then("row").forward_fill().over("group")
    flips = (
        rows.sort("group", "old", "new", "row")
        .with_columns(gain=best - pl.col("new"), promoted=leader)
        .filter(pl.col("gain") > 0)
    )
    demoted, promoted = flips["row"].to_numpy(), flips["promoted"].to_numpy()
    lead = _rounded(old)[demoted] - _rounded(old)[promoted]
    widest = np.argsort(-np.minimum(lead, flips["gain"].to_numpy()), kind="stable")
    first = np.unique(groups.prompt[groups.of_rollout[demoted[widest]]], return_index=True)[1]
    shown = widest[np.sort(first)[:EXAMPLES]]
    centred = rows.select(pl.col("old", "new") - pl.col("old", "new").mean().over("group"))
    correlation = centred.select(pl.corr("old", "new")).item()
    return Ordering(
        groups=sizes.height,
        flipped=flips["group"].n_unique(),
        tied_was=int((sizes["old"] == 1).sum()),
        tied_now=int((sizes["new"] == 1).sum()),
        correlation=None if correlation is None else known(correlation),
        examples=[_flip(data, (int(demoted[at]), int(promoted[at])), old, new) for at in shown],
    )


def _rounded(rewards: Floats) -> Floats:
    """Whole numbers on one scale, equal where the rewards are."""
    scored = rewards[~np.isnan(rewards)]
    spread = scored.std() if len(scored) and np.ptp(scored) else 1.0
    result: Floats = np.round(rewards / (TIE * spread))
    return result


def _flip(data: RunData, pair: tuple[int, int], old: Floats, new: Floats) -> Flip:
    table, texts = data.run.table, data.texts(pair)
    demoted, promoted = (
        Scored(
            table["rollout_id"][row],
            figure(old[row]),
            figure(new[row]),
            abridge(text["completion"] or "", [], CHARACTERS)[0],
        )
        for row, text in zip(pair, texts, strict=True)
    )
    question = abridge(data.topics.question(texts[0]["prompt"]), [], CHARACTERS)[0]
    return Flip(table["group_id"][pair[0]], step_of(data.run, pair[0]), question, demoted, promoted)
