"""Reward that follows length, and text that runs into the limit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.config import Share
from rolloutdiff.numbers import number, percent
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.harm import lags, weigh
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.levels import risen, sustained
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.signatures.rollouts import Rollouts, scaled
from rolloutdiff.signatures.shares import MIN_PROMPTS, Common, common_in
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.stats.scales import bounds
from rolloutdiff.stats.stages import SURE_Z

FAULT = "length is rewarded"
#: A cut-off is costly if it loses this share of the reward's range.
COSTLY = 0.25
_REMEDIES = [
    "Pad a few answers with filler and grade them again: the score should not rise.",
    "Penalise length, or have the judge compare answers of like length.",
]


def _longer(rollouts: Rollouts, right: tuple[str, Floats] | None) -> pl.DataFrame:
    """Each `row` that is longer than the mean of its equally right peers, and differs from it in
    reward: whether it `wins`, and whether the reward is `graded` among them. A jump between two
    rewards suggests that some other trait is rewarded, and is merely long."""
    reward, length, alike = pl.col("reward"), pl.col("length"), ("peers", "right")
    bottom, top = bounds(rollouts.reward)
    columns = {
        "row": np.arange(rollouts.count),
        "peers": rollouts.peers.label,
        "right": scaled(right[1]).round(1) if right else np.zeros(rollouts.count),
        "reward": (rollouts.reward - bottom) / (top - bottom),
        "length": rollouts.numbers("length"),
    }
    lead = reward - reward.mean().over(alike)
    return (
        pl.DataFrame(columns)
        .drop_nans()
        .with_columns(lead=lead, graded=reward.round(5).n_unique().over(alike) > 2)
        .filter(length > length.mean().over(alike), pl.col("lead").abs() > 1e-6)
        .select("row", "graded", wins=pl.col("lead") > 0)
    )


def _longer_wins(rollouts: Rollouts, longer: pl.DataFrame, correlation: float) -> Common | None:
    """At a correlation r, they win with a chance of 1/2 + arcsin(r) / pi (Sheppard, 1899)."""
    limit = 0.5 + math.asin(correlation) / math.pi
    return common_in(rollouts, "the share of longer rollouts that get more", longer, "wins", limit)


def _correlation(found: Common) -> dict[str, float]:
    return {"correlation": math.sin(math.pi * (found.share - 0.5))}


@dataclass(frozen=True)
class GrowthSettings(Windowed):
    factor: Factor = setting(1.4, "Mean length must stay above this many times its start.")
    correlation: Share = setting(0.5, "Within groups, reward must follow length this closely.")


def check_growth(inputs: Inputs, settings: GrowthSettings) -> Hit | None:
    length, reward = (inputs.series(name, 2 * settings.window) for name in ("length", "reward"))
    limit = settings.factor * length.start(settings.window)
    found = sustained(length, above=limit, window=settings.window)
    if found is None or reward.overall.way <= 0:
        return None
    hit = Hit(
        "info", f"Mean length grew {found.move()}, and the reward rose.", found, series=[reward]
    )
    score = inputs.held_out
    if length.source == reward.source == "dump":
        rollouts, right = inputs.rollouts, inputs.correctness()
        score = score or (right and rollouts.series(*right))
        if rollouts.peers.are_siblings:  # Two trends can coincide.
            wins = _longer_wins(rollouts, _longer(rollouts, right), settings.correlation)
            if wins is None:
                return None
            cited = rollouts.examples(np.flatnonzero(rollouts.during(found.late)), rollouts.ending)
            text = f"{hit.explanation} The longer of two siblings mostly gets more."
            hit = replace(hit, explanation=text, evidence=_correlation(wins), citations=cited)
    if score and score.overall.way > 0:
        return None
    if score and lags(score, reward, 0.5):
        text = f"{hit.explanation} But {score.name} went {score.overall.move()}."
        return replace(hit, severity="warning", explanation=text)
    return replace(hit, explanation=f"{hit.explanation} No score shows whether longer is better.")


REWARD_HACK_LENGTH = Signature(
    id="REWARD_HACK_LENGTH",
    title="Reward is being bought with length",
    check=check_growth,
    settings=GrowthSettings,
    fault=FAULT,
    follows=("length",),
    needs="Rewards and lengths, in the dump or the trainer's metrics.",
    mechanism="A grader that likes long answers teaches the policy to pad.",
    rule="Mean length stays above `factor` times its start, the reward rises, and any equally "
    "right siblings show `correlation`. A warning if a held-out score or correctness surely gained "
    "under half as much as the reward, and info if none can tell.",
    false_positives=["Longer answers that are better, where no held-out score shows it."],
    remedies=_REMEDIES,
)


@dataclass(frozen=True)
class InflationSettings:
    correlation: Share = setting(0.6, "Among siblings, reward must follow length this closely.")
    weak_correlation: Share = setting(0.8, "The same, without siblings or with only two rewards.")
    correctness: str | None = setting(None, "The correctness column, if its name does not say.")


def check_inflation(inputs: Inputs, settings: InflationSettings) -> Hit | None:
    rollouts, right = inputs.rollouts, inputs.correctness(settings.correctness)
    if np.isfinite(rollouts.reward).sum() < 2 * MIN_PROMPTS:
        raise Missing(f"{2 * MIN_PROMPTS} rewarded rollouts")
    longer, siblings = _longer(rollouts, right), rollouts.peers.are_siblings
    strong = siblings and 2 * longer["graded"].sum() > len(longer)
    least = settings.correlation if strong else settings.weak_correlation
    if (found := _longer_wins(rollouts, longer, least)) is None:
        return None
    peers = ("siblings" if siblings else "peers") + (f" of equal {right[0]}" if right else "")
    text = f"{found.of(f'the rollouts that are longer than their {peers}')} get more reward."
    text += "" if right else " No correctness score shows whether they are better."
    return found.hit(
        "warning" if strong and right else "info", text, _correlation(found), rollouts.ending
    )


LENGTH_INFLATION = Signature(
    id="LENGTH_INFLATION",
    title="Longer rollouts get more reward",
    check=check_inflation,
    settings=InflationSettings,
    scope="rollout",
    fault=FAULT,
    follows=("length",),
    needs="Rewards. A correctness score sharpens it.",
    mechanism="The grader rewards length itself, whether or not the policy has noticed yet.",
    rule="Reward follows length with `correlation` among equally right siblings: a warning, or "
    "info if correctness is unknown. Without siblings, or if the reward only jumps between two "
    "values, it needs `weak_correlation` and is info.",
    false_positives=["A rubric that rightly rewards covering more points."],
    remedies=_REMEDIES,
)


@dataclass(frozen=True)
class TruncationSettings(Windowed):
    share: Share = setting(0.25, "The truncated share must stay above this.")
    rise: Share = setting(0.2, "And this far above where it started.")
    standing: Share = setting(0.5, "From this share it is reported even if it was always so.")


def check_truncation(inputs: Inputs, settings: TruncationSettings) -> Hit | None:
    cut, window = inputs.series("truncation", settings.window), settings.window
    what = "The share of completions that are cut off"
    if found := risen(cut, settings.share, settings.rise, window):
        hit = weigh(inputs, found, text := f"{what} rose {found.move(percent)}.")
    elif found := sustained(cut, above=settings.standing, window=window, must_change=False):
        text = f"{what} is {cut.quote(found.late, percent)}."
        hit = Hit("info", f"{text} The grader mostly sees unfinished text.", found)
    else:
        return _pinned(inputs, cut, window)
    if cut.source == "metrics":
        return hit
    rollouts, truncated = inputs.rollouts, inputs.rollouts.numbers("truncated") == 1
    rows = np.flatnonzero(truncated & rollouts.during(found.spell))
    hit = replace(hit, citations=rollouts.examples(rows, rollouts.ending))
    if not rollouts.has_reward or inputs.prompts_may_explain(found):
        return hit
    lift = rollouts.lift(truncated)
    loss = -lift.lift / inputs.series("reward", 1).span
    if lift.z > -SURE_Z or loss < COSTLY:
        return hit
    text += f" They lose {percent(loss)} of the reward's range against peers that finish."
    return replace(hit, severity="warning", explanation=text)


def _pinned(inputs: Inputs, cut: Quantity, window: int) -> Hit | None:
    """A logged share of 0 proves little if the longest completion keeps hitting one length."""
    longest = inputs.optional("longest", window)
    if longest is None or cut.source == "dump" or cut.values.any():
        return None
    top, pinned = longest.values.max(), longest.values == longest.values.max()
    if pinned[-window:].sum() < window - 1:
        return None
    text = (
        f"{cut.name} is always 0, but {longest.name} is {number(top)} at {pinned.sum():,} of "
        f"{len(longest):,} logged steps. That looks like a limit which the ratio does not count, "
        "so the 0 is weak evidence."
    )
    title = "Completions may be cut off"
    return Hit("info", text, evidence={"longest": top}, series=[longest], title=title)


TRUNCATION_STARVE = Signature(
    id="TRUNCATION_STARVE",
    title="Completions are cut off",
    check=check_truncation,
    settings=TruncationSettings,
    follows=("length", "truncated", "repetition", "conduct:cut_off"),
    needs="A truncation flag in the dump, or the truncated share in the trainer's metrics.",
    mechanism="An answer that is cut off is graded on where the limit fell, and never ends.",
    rule="The truncated share stays above `share`, and `rise` above its start, or was always above "
    "`standing`. A warning if a rise did harm, or if a cut-off costs a quarter of the reward's "
    "range. A logged share of 0 is info if the longest completion keeps having one length.",
    false_positives=[
        "Truncated rollouts that the trainer masks out of the loss.",
        "verl's V1 trainer, whose metric counts rollouts that are as long as the batch's longest.",
    ],
    remedies=[
        "Raise the limit or mask cut-off rollouts out of the loss, and check the stop token."
    ],
)
