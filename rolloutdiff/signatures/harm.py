"""Whether a symptom did harm. Only then is it more than `info`.

| The reward | Severity |
|---|---|
| Rose, or is at its ceiling | info; a warning if a held-out score or a task component collapsed |
| May have risen | info |
| Fell or shows no gain, and other prompts could be all there is to it | info |
| Fell, shows no gain, or was not logged | the symptom's own |
"""

from __future__ import annotations

import numpy as np

from rolloutdiff.numbers import number
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Hit
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.levels import Episode, collapsed, dated, is_share
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.signatures.roles import role
from rolloutdiff.signatures.rollouts import Rollouts
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.stats.series import Z95
from rolloutdiff.stats.stages import SURE_Z

#: A score is at its ceiling from this share of its range.
CEILING = 0.85
#: Signatures with this fault say that rollouts no longer differ in reward.
NO_SIGNAL = "no signal"
PROMPTS_MAY_EXPLAIN = "The prompts may have changed, and not the policy."


def weigh(
    inputs: Inputs, found: Episode, text: str, severity: Severity = "warning", total: bool = False
) -> Hit:
    """A symptom, with a sentence on what became of the reward. A `total` one stops all learning,
    so other prompts excuse it only as harder ones, under which the reward fell."""
    reward, fell = inputs.optional("reward"), reward_fell(inputs)
    fallen = next(filter(None, (confirmed_collapse(inputs, s) for s in _tasks(inputs))), None)
    other = fallen and f"{fallen.series.name} fell {fallen.move()}"
    # The trainer's log may have seen far more of each step than the dump kept.
    rose = not fell and any(each.overall.way > 0 for each in inputs.sources("reward"))
    if reward and (rose or at_ceiling(reward)):
        outcome = "The reward rose over the run" if rose else "The reward is at its ceiling"
        outcome += f", but {other}." if other else "."
        severity = "warning" if other else "info"
    elif not (other or fell) and any(_may_have_risen(r, found) for r in inputs.sources("reward")):
        severity, outcome = "info", "The reward may have risen meanwhile."
    elif not other and (fell or not total) and _may_be_prompts(inputs, found):
        severity, outcome = "info", PROMPTS_MAY_EXPLAIN
    else:
        outcome = "The reward fell too." if fell else "The reward shows no clear gain in exchange."
    said = f"{text} {outcome}" if reward or severity == "info" else text
    return Hit(severity, said, found, series=[reward] if reward else [])


def _may_have_risen(reward: Quantity, found: Episode) -> bool:
    """A gain need not be sure to leave harm in doubt: over the run, or as the symptom set in."""
    steps = found.series.numbers
    own = [
        (
            int(np.searchsorted(reward.numbers, steps[a])),
            int(np.searchsorted(reward.numbers, steps[b - 1], "right")),
        )
        for a, b in (found.early, found.spell)
    ]
    return (
        max(reward.observed.z(*own), reward.observed.z(reward.overall.early, reward.overall.late))
        >= Z95
    )


def _tasks(inputs: Inputs) -> list[Quantity]:
    """The scores that say how well the task is done."""
    return [*filter(None, [inputs.held_out]), *filter(is_task, inputs.components)]


def _may_be_prompts(inputs: Inputs, found: Episode) -> bool:
    """Harder prompts lower the reward, and much else in the dump follows from that."""
    reward = inputs.optional("reward")
    if reward and reward_fell(inputs) and found.series.source == "dump":
        return inputs.prompts_may_explain(dated(reward.latest))
    return inputs.prompts_may_explain(found)


def is_task(component: Quantity) -> bool:
    return role(component.name) in ("correctness", "other")


def reward_fell(inputs: Inputs) -> bool:
    reward = inputs.optional("reward")
    return reward is not None and reward.latest.way < 0


def confirmed_collapse(inputs: Inputs, score: Quantity) -> Episode | None:
    found = collapsed(score)
    return None if found is None or inputs.prompts_may_explain(found) else found


def at_ceiling(score: Quantity) -> bool:
    """Whether its last fifth is near the most that a rollout can get. A logged mean shows that only
    if it runs from 0 to 1."""
    series = score.observed.series
    level = series.level(*series.ends()[1])
    if score.source == "metrics":
        return is_share(score) and level >= CEILING
    return level >= score.range[0] + CEILING * score.span


def lags(score: Quantity, reward: Quantity, share: float) -> bool:
    """Whether a score with room to rise did not, and surely gained under a share of what the reward
    did, each against its range."""
    move = score.overall
    most = move.gain + Z95 * score.observed.contrast(move.early, move.late)[1] / score.span
    return move.way <= 0 and most < share * reward.overall.gain and not at_ceiling(score)


def favour(rollouts: Rollouts, mask: Bools) -> tuple[int, str]:
    """1 if the rollouts in a mask surely get more reward than their peers, -1 if less, else 0. Then
    a sentence that says so."""
    lift = rollouts.lift(mask) if rollouts.has_reward else None
    if lift is None or abs(lift.z) < SURE_Z:
        return 0, "The reward is not seen to favour them."
    way = "more" if lift.z > 0 else "less"
    return int(np.sign(lift.z)), f"They get {number(abs(lift.lift))} {way} than their peers."
