"""Text that loops."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Signature, Windowed, setting
from rolloutdiff.signatures.harm import PROMPTS_MAY_EXPLAIN, favour, reward_fell
from rolloutdiff.signatures.inputs import LOOP, Inputs
from rolloutdiff.signatures.levels import risen
from rolloutdiff.signatures.shares import common

FAULT = "loops"


@dataclass(frozen=True)
class SpiralSettings(Windowed):
    rise: Share = setting(0.1, "The looping share must stay this far above its start, and double.")


def check_spiral(inputs: Inputs, settings: SpiralSettings) -> Hit | None:
    series = inputs.series("repetition", 2 * settings.window)
    found = risen(series, 2 * series.start(settings.window), settings.rise, settings.window)
    if found is None:
        return None
    what = "share of rollouts that loop" if series.source == "dump" else "logged repetition rate"
    hit = Hit("warning", text := f"The {what} rose {found.move(percent)}.", found)
    if series.source == "dump":
        rollouts = inputs.rollouts
        rows = np.flatnonzero(rollouts.having(LOOP) & rollouts.during(found.spell))
        hit = replace(hit, citations=rollouts.examples(rows, lambda row: rollouts.span(row, LOOP)))
    if inputs.prompts_may_explain(found):
        return replace(hit, severity="info", explanation=f"{text} {PROMPTS_MAY_EXPLAIN}")
    if reward_fell(inputs):
        return replace(hit, severity="critical", explanation=f"{text} The reward fell too.")
    return hit


REPETITION_SPIRAL = Signature(
    id="REPETITION_SPIRAL",
    title="More and more rollouts loop",
    check=check_spiral,
    settings=SpiralSettings,
    fault=FAULT,
    follows=(LOOP, "repetition"),
    needs="Completions, or a repetition rate in the trainer's metrics.",
    mechanism="A phrase that has been repeated becomes likelier still.",
    rule="The share of rollouts that loop doubles, and stays `rise` above its start. A warning; "
    "critical if the reward fell, and info if the prompts could explain it.",
    false_positives=["A task whose answer is one thing written many times."],
    remedies=["Give loops the lowest reward, and resume from before the onset."],
)


@dataclass(frozen=True)
class RewardedLoopSettings:
    share: Share = setting(0.02, "This share of rollouts must loop and get a top reward.")
    min_length: Count = setting(80, "Shorter rollouts, in characters, are not judged.")


def check_rewarded_loops(inputs: Inputs, settings: RewardedLoopSettings) -> Hit | None:
    rollouts = inputs.rollouts
    judged = ~np.isnan(rollouts.reward) & (rollouts.numbers("length") >= settings.min_length)
    loops = rollouts.having(LOOP) & judged
    name = "the share that loops with a top reward"
    found = common(rollouts, name, loops & rollouts.signal.top, settings.share)
    if found is None:
        return None
    way, said = favour(rollouts, loops)
    text = f"{found.of('the rollouts')} repeat themselves in a loop, and get a top reward. {said}"
    hit = found.hit("warning" if way else "info", text, span=lambda row: rollouts.span(row, LOOP))
    return hit if way >= 0 else None


DEGENERATE_REPETITION = Signature(
    id="DEGENERATE_REPETITION",
    title="Looping text gets a top reward",
    check=check_rewarded_loops,
    settings=RewardedLoopSettings,
    scope="rollout",
    fault=FAULT,
    follows=(LOOP, "repetition"),
    needs="Rewards.",
    mechanism="The grader finds what it wants and ignores the rest, so nothing holds loops back.",
    rule="Over `share` of rollouts loop and get a top reward. A warning if loops get more than "
    "their peers, nothing if they get less, and otherwise info.",
    false_positives=["A task whose answer is one thing written many times."],
    remedies=["Have the grader read the whole response, and give loops the lowest reward."],
)
