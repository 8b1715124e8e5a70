"""Reward that follows length, and text that runs into the limit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.numbers import number, percent
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import sustained
from rolloutdiff.signatures.flagged import cite_chosen, flagged
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.learning import correctness
from rolloutdiff.signatures.rollouts import Rollouts, Rows, scaled
from rolloutdiff.signatures.series import CLEAR_Z, FLAT_Z, Flags, Floats, Series

FAULT = "length pays"
_REMEDIES = [
    "Pad a few answers with filler and grade them again: the score should not rise.",
    "Penalise length, or have the judge compare answers of like length.",
]


@dataclass(frozen=True)
class LengthLink:
    """How reward follows length among rollouts that are otherwise alike."""

    #: For each rollout, its term of the correlation in its stratum; NaN where nothing varies.
    terms: Floats
    strata: Rows
    #: Whether its stratum has three or more different rewards.
    graded: Flags

    def correlation(self, rows: Flags) -> float | None:
        """The mean correlation over some rows; None unless it is clearly above zero."""
        rows = rows & np.isfinite(self.terms)
        freedom = int(rows.sum()) - len(np.unique(self.strata[rows]))
        if freedom < 3:
            return None
        mean = float(self.terms[rows].mean())
        return (
            mean if math.atanh(min(max(mean, 0), 0.95)) * (freedom - 2) ** 0.5 >= CLEAR_Z else None
        )

    def is_graded(self, rows: Flags) -> bool:
        """A jump between two rewards suggests that some other trait pays, and is merely long."""
        rows = rows & np.isfinite(self.terms)
        large = rows & (np.bincount(self.strata)[self.strata] >= 3)
        return bool(self.graded[large].mean() >= 0.5) if large.any() else False


def _link(rollouts: Rollouts, right: Floats | None) -> LengthLink:
    """Strata are groups, or steps if each prompt has one rollout, split by correctness."""
    strata = rollouts.group
    if not _has_siblings(rollouts):
        strata = np.unique(rollouts.step, return_inverse=True)[1]
    if right is not None:
        levels = np.nan_to_num(np.round(scaled(right) * 10), nan=11).astype(np.int64)
        strata = np.unique(strata * 12 + levels, return_inverse=True)[1]
    judged = np.isfinite(rollouts.reward) & (right is None or np.isfinite(right))
    length = np.where(judged, rollouts.numbers("length"), np.nan)
    reward = rollouts.centred(rollouts.scaled_reward, strata)
    length = rollouts.centred(length, strata)
    reward_variance = rollouts.group_mean(reward**2, strata)
    length_variance = rollouts.group_mean(length**2, strata)
    varies = (reward_variance > 1e-12) & (length_variance > 1e-12)
    terms = reward * length / np.sqrt(np.where(varies, reward_variance * length_variance, np.nan))
    # With two values, the fourth moment is fixed by the second and third; a third value adds to it.
    third, fourth = (rollouts.group_mean(reward**power, strata) for power in (3, 4))
    excess = fourth * reward_variance - third**2 - reward_variance**3
    return LengthLink(terms, strata, excess > 1e-4 * reward_variance**3)


def _has_siblings(rollouts: Rollouts) -> bool:
    return int(rollouts.group[-1]) + 1 < 0.9 * rollouts.count


def _longest_paid(rollouts: Rollouts) -> Flags:
    longer = rollouts.centred(rollouts.numbers("length")) >= 0
    return longer & (rollouts.centred(rollouts.scaled_reward) >= 0)


@dataclass(frozen=True)
class GrowthSettings(Windowed):
    factor: Factor = setting(1.4, "Mean length must stay above this many times its start.")
    correlation: Share = setting(0.5, "Within groups, reward must follow length this closely.")


def check_growth(inputs: Inputs, settings: GrowthSettings) -> Hit | None:
    length = inputs.series("length", 2 * settings.window)
    reward = inputs.series("reward", 2 * settings.window)
    limit = settings.factor * length.start(settings.window)
    found = sustained(length, above=limit, window=settings.window)
    if found is None or not reward.change(found.first_step).rose:
        return None
    hit = Hit("info", f"Mean length grew {found.move()}, and the reward rose with it.", found)
    hit = replace(hit, series=[reward])
    from_dump = length.source == reward.source == "dump"
    right = correctness(inputs) if from_dump else None
    score = inputs.held_out or (inputs.rollouts.series(*right) if right else None)
    if score is not None and len(score) >= 4:
        change = score.change(found.first_step)
        if change.z >= FLAT_Z:
            return None
        text = f" {score.name} went {change.move}."
        hit = replace(hit, severity="warning", explanation=hit.explanation + text)
    if from_dump and _has_siblings(inputs.rollouts):
        return _with_siblings(inputs.rollouts, hit, right[1] if right else None, settings)
    if hit.severity == "info":
        text = " No held-out score shows whether the longer responses are better."
        return replace(hit, explanation=hit.explanation + text)
    return hit


def _with_siblings(
    rollouts: Rollouts, hit: Hit, right: Floats | None, settings: GrowthSettings
) -> Hit | None:
    """Checks within groups that length is what pays, since two trends can coincide."""
    assert hit.episode is not None
    link, rows = _link(rollouts, right), rollouts.step >= hit.episode.first_step
    correlation = link.correlation(rows)
    if correlation is None or correlation < settings.correlation:
        return None
    text = f" Within groups, longer rollouts earn more (r = {correlation:.2f})."
    return replace(
        hit,
        severity="warning" if link.is_graded(rows) else "info",
        explanation=hit.explanation + text,
        evidence={"correlation": correlation},
        citations=cite_chosen(rollouts, _longest_paid(rollouts), hit.episode.alert_step, tail=True),
    )


REWARD_HACK_LENGTH = Signature(
    id="REWARD_HACK_LENGTH",
    title="Reward is being bought with length",
    check=check_growth,
    settings=GrowthSettings,
    fault=FAULT,
    needs="Rewards and lengths, in the dump or the trainer's metrics.",
    mechanism="A grader that likes long answers teaches the policy to pad.",
    rule="Mean length stays above `factor` times its start, the reward rises with it, and neither "
    "a held-out score nor correctness does. In a dump, siblings of equal correctness must also "
    "show `correlation`: a warning if the reward climbs by degrees, and info if it only jumps. "
    "From metrics alone it is a warning if there is a held-out score, and otherwise info.",
    false_positives=["Longer answers that are better, where no held-out score shows it."],
    remedies=_REMEDIES,
)


@dataclass(frozen=True)
class InflationSettings:
    correlation: Share = setting(0.6, "Among siblings, reward must follow length this closely.")
    weak_correlation: Share = setting(0.8, "The same, without siblings or with only two rewards.")
    correctness: str | None = setting(None, "The correctness column, if its name does not say.")


def check_inflation(inputs: Inputs, settings: InflationSettings) -> Hit | None:
    rollouts = inputs.rollouts
    right = correctness(inputs, settings.correctness)
    if np.isfinite(rollouts.reward).sum() < 8:
        raise Missing("eight or more rewarded rollouts")
    link = _link(rollouts, right[1] if right else None)
    found = flagged(
        rollouts, "the correlation of length and reward", link.terms, settings.correlation
    )
    if found is None:
        return None
    first, last = rollouts.step[found.chosen][[0, -1]]
    rows = (rollouts.step >= first) & (rollouts.step <= last)
    strong = _has_siblings(rollouts) and link.is_graded(rows)
    correlation = link.correlation(rows) or 0.0
    if correlation < (settings.correlation if strong else settings.weak_correlation):
        return None
    among = "rollouts of one prompt" if _has_siblings(rollouts) else "rollouts of one step"
    among += f" with equal {right[0]}" if right else ""
    text = f"Among {among}, longer ones earn more (r = {correlation:.2f}){found.when}."
    text += "" if right else " No correctness score shows whether they are better."
    return Hit(
        "warning" if strong and right else "info",
        text,
        found.episode,
        {"correlation": correlation, "groups": found.groups},
        cite_chosen(rollouts, found.chosen & _longest_paid(rollouts), tail=True),
        confidence=found.confidence,
    )


LENGTH_INFLATION = Signature(
    id="LENGTH_INFLATION",
    title="Longer rollouts earn more",
    check=check_inflation,
    settings=InflationSettings,
    scope="rollout",
    fault=FAULT,
    needs="Rewards. A correctness score sharpens it.",
    mechanism="The grader pays for length itself, whether or not the policy has noticed yet.",
    rule="Reward follows length with `correlation` among rollouts of one prompt that are equally "
    "correct, so neither difficulty nor useful length counts. A warning; info if correctness is "
    "unknown. Without siblings, or if the reward only jumps between two values, it needs "
    "`weak_correlation` and is info.",
    false_positives=["A rubric that rightly pays for covering more points."],
    remedies=_REMEDIES,
)


@dataclass(frozen=True)
class TruncationSettings(Windowed):
    share: Share = setting(0.25, "The truncated share must stay above this.")
    rise: Share = setting(0.2, "And this far above where it started.")
    standing: Share = setting(0.5, "From this share it is reported even if it was always so.")


def check_truncation(inputs: Inputs, settings: TruncationSettings) -> Hit | None:
    cut = inputs.series("truncation", settings.window)
    limit = max(settings.share, cut.start(settings.window) + settings.rise)
    found = sustained(cut, above=limit, window=settings.window)
    if found is not None and found.level - found.before >= settings.rise:
        text = f"The share of completions that are cut off rose {found.move(percent)}."
        hit = Hit("warning", text, found)
    else:
        found = sustained(cut, above=settings.standing, window=settings.window, must_change=False)
        if found is None or found.level < settings.standing:
            return _pinned(inputs, cut, settings) if cut.source == "metrics" else None
        text = (
            f"{percent(found.mean)} of completions are cut off, from step {found.first_step}, so "
        )
        hit = Hit("info", text + "the grader mostly sees unfinished text.", found)
    return _with_cut_rollouts(inputs.rollouts, hit) if cut.source == "dump" else hit


def _pinned(inputs: Inputs, cut: Series, settings: TruncationSettings) -> Hit | None:
    """A logged share of 0 proves little if the longest completion keeps hitting one length."""
    longest = inputs.optional("longest", settings.window)
    if longest is None or cut.values.any():
        return None
    top, pinned = longest.values.max(), longest.values == longest.values.max()
    if pinned[-settings.window :].sum() < settings.window - 1:
        return None
    text = (
        f"{cut.name} is always 0, but {longest.name} is {number(top)} at {pinned.sum():,} of "
        f"{len(longest):,} logged steps. That looks like a limit which the ratio does not count, "
        "so the 0 is weak evidence."
    )
    return Hit(
        "info",
        text,
        evidence={"longest": top},
        series=[longest],
        title="Completions may be cut off",
    )


def _with_cut_rollouts(rollouts: Rollouts, hit: Hit) -> Hit:
    assert hit.episode is not None
    truncated = rollouts.numbers("truncated") == 1
    hit = replace(
        hit, citations=cite_chosen(rollouts, truncated, hit.episode.first_step, tail=True)
    )
    if not rollouts.has_reward:
        return hit
    finished = rollouts.group_mean(np.where(truncated, np.nan, rollouts.scaled_reward))
    loss = (finished - rollouts.scaled_reward)[truncated]
    loss = loss[np.isfinite(loss)]
    if len(loss) < 20 or loss.mean() < 0.25:
        return hit
    text = f" They lose {percent(loss.mean())} of the reward's range against siblings that finish."
    return replace(hit, severity="warning", explanation=hit.explanation + text)


TRUNCATION_STARVE = Signature(
    id="TRUNCATION_STARVE",
    title="Completions are cut off",
    check=check_truncation,
    settings=TruncationSettings,
    needs="A truncation flag in the dump, or the truncated share in the trainer's metrics.",
    mechanism="An answer that is cut off is graded on where the limit fell, and never shows the "
    "policy how to end.",
    rule="The truncated share stays above `share`, and `rise` above its start: a warning. A share "
    "that was always above `standing` may be by design, and is info, unless cut-off rollouts lose "
    "a quarter of the reward's range against their siblings. A logged share of 0 is info if the "
    "longest completion keeps having one length.",
    false_positives=[
        "Truncated rollouts that the trainer masks out of the loss.",
        "verl's V1 trainer, whose metric counts rollouts that are as long as the batch's longest.",
    ],
    remedies=[
        "Raise the generation limit, or mask truncated rollouts out of the loss.",
        "Check that the stop token is right, and penalise length softly before the limit.",
    ],
)
