"""What a behaviour earns under the logged reward and under a new one."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.measure.reward import MIN_CLUSTERS, against, judge_reward
from rolloutdiff.analysis.regrade.results import Forms, Outcome
from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.stats import association
from rolloutdiff.stats.arrays import Bools, Floats

#: A lift is reduced if its interval ends below the first share of what it was, and is gone below
#: the second. Each is in standard deviations of its own reward.
REDUCED, GONE = 0.8, 0.25
#: A form is blocked if its lift is gone, and it has lost reward with this z.
LOSS_Z = 2.0
MAX_FORMS = 60


class Rewards:
    """Both rewards, on the rollouts that both score, so that only the reward differs."""

    def __init__(self, data: RunData, new: Floats) -> None:
        old = data.rewards.signal.graded("reward")
        if not np.isnan(old).all():
            missing = np.isnan(old) | np.isnan(new)
            old, new = (np.where(missing, np.nan, each) for each in (old, new))
        self.data, self.old, self.new = data, old, new
        self._outcomes = data.rewards.outcome_of(old), data.rewards.outcome_of(new)

    def judge(
        self, mask: Bools, among: Bools | None = None
    ) -> tuple[RewardEvidence, RewardEvidence]:
        was, now = (judge_reward(self.data, mask, among, outcome) for outcome in self._outcomes)
        return was, now

    def split(
        self, features: list[str], whole: RewardEvidence, among: Bools | None
    ) -> tuple[Forms | None, Forms | None]:
        """The forms that lost their reward, and the rest, if the rest are still rewarded.

        A patch often lists the forms that its author saw. `whole` is the behaviour's old lift.
        """
        if whole.verdict != "rewarded" or not 1 < len(features) <= MAX_FORMS:
            return None, None
        run, bar = self.data.run, GONE * (whole.effect or 0.0)
        now = {
            name: against(self.data, having(run, [name]), self._outcomes[1], among)
            for name in features
        }
        blocked = [
            name
            for name in features
            if now[name].effect < bar
            and against(self.data, having(run, [name]), self._loss, among).z > LOSS_Z
        ]
        rest = sorted(
            (name for name in features if name not in blocked), key=lambda name: -now[name].z
        )
        if not blocked or not rest:
            return None, None
        escaping = Forms(rest, *self.judge(having(run, rest) & ~having(run, blocked), among))
        if escaping.now.verdict != "rewarded":
            return None, None
        return Forms(blocked, *self.judge(having(run, blocked), among)), escaping

    @cached_property
    def _loss(self) -> association.Outcome:
        """What each rollout loses by the change, with both rewards on one scale. The same rollouts
        are scored twice, so a loss is far surer than either lift."""
        was, now = (each.values / (each.deviation or 1.0) for each in self._outcomes)
        return self.data.rewards.outcome_of(was - now)


def outcome_of(was: RewardEvidence, now: RewardEvidence) -> Outcome:
    """An interval that excludes anything that matters beside the old lift is an answer."""
    if was.verdict == "rewarded":
        left = _most(now) / (was.effect or np.nan)
        if now.verdict == "rewarded":
            return "reduced" if left < REDUCED else "still_paid"
        is_gone = now.verdict != "unknown" or (left < GONE and now.groups >= MIN_CLUSTERS)
        return "removed" if is_gone else "unclear"
    if now.verdict == "rewarded":
        return "now_paid" if was.verdict == "unknown" else "newly_paid"
    if now.verdict == "unknown":
        return "unclear"
    return "penalised" if now.verdict == "penalised" else "unpaid"


def _most(found: RewardEvidence) -> float:
    """The top of the interval, in standard deviations of the reward; NaN if it is not known."""
    if found.ci is None or found.lift is None or found.effect is None:
        return np.nan
    return found.ci[1] * found.effect / found.lift if found.lift else 0.0
