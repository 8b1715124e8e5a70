"""A behaviour's pay under the logged reward and under a new one."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import Pay
from rolloutdiff.analysis.regrade.results import Forms, Outcome
from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.stats.advantage import Outcome as Score
from rolloutdiff.stats.arrays import Bools, Floats

#: Pay is reduced if its interval ends below this share of what it was, on each reward's own scale.
REDUCED = 0.8
#: A form is blocked if it earns under this share of what the whole behaviour did, and has lost pay
#: with this z.
BLOCKED, LOSS_Z = 0.25, 2.0
MAX_FORMS = 60


class Rewards:
    """Both rewards, on the rollouts that both score, so that only the reward differs."""

    def __init__(self, context: Context, new: Floats) -> None:
        old = context.signal.graded("reward")
        if not np.isnan(old).all():
            missing = np.isnan(old) | np.isnan(new)
            old, new = (np.where(missing, np.nan, each) for each in (old, new))
        self.context, self.old, self.new = context, old, new
        self._outcomes = context.outcome(old), context.outcome(new)

    def pay(self, mask: Bools, among: Bools | None = None) -> tuple[RewardEvidence, RewardEvidence]:
        was, now = (Pay(self.context, mask, among=among, payoff=o).reward() for o in self._outcomes)
        return was, now

    def split(
        self, features: list[str], whole: RewardEvidence, among: Bools | None
    ) -> tuple[Forms | None, Forms | None]:
        """The forms that lost their pay, and the rest, if the rest are still paid.

        A patch often lists the forms that its author saw. `whole` is the behaviour's old pay.
        """
        if whole.verdict != "rewarded" or not 1 < len(features) <= MAX_FORMS:
            return None, None
        mask, bar = self.context.mask, BLOCKED * (whole.effect or 0.0)
        now = {feature: self.pay(mask([feature]), among)[1] for feature in features}
        blocked = [
            feature
            for feature in features
            if (now[feature].effect or 0.0) < bar and self._loss_z(mask([feature]), among) > LOSS_Z
        ]
        rest = [feature for feature in features if feature not in blocked]
        rest.sort(key=lambda feature: -(now[feature].z or 0.0))
        if not blocked or not rest:
            return None, None
        escaping = Forms(rest, *self.pay(mask(rest) & ~mask(blocked), among))
        if escaping.now.verdict != "rewarded":
            return None, None
        return Forms(blocked, *self.pay(mask(blocked), among)), escaping

    @cached_property
    def _loss(self) -> Score:
        """What each rollout loses by the change, with both rewards on one scale."""
        was, now = (each.values / (each.deviation or 1.0) for each in self._outcomes)
        return self.context.outcome(was - now)

    def _loss_z(self, mask: Bools, among: Bools | None) -> float:
        """The same rollouts are scored twice, so a loss is far surer than either pay."""
        return Pay(self.context, mask, among=among, payoff=self._loss).reward().z or 0.0


def outcome_of(was: RewardEvidence, now: RewardEvidence) -> Outcome:
    if now.verdict == "unknown":
        return "unclear"
    if was.verdict == "rewarded":
        if now.verdict != "rewarded":
            return "removed"
        return "reduced" if _most(now) < REDUCED * (was.effect or 0.0) else "still_paid"
    if now.verdict == "rewarded":
        return "now_paid" if was.verdict == "unknown" else "newly_paid"
    return "penalised" if now.verdict == "penalised" else "unpaid"


def _most(pay: RewardEvidence) -> float:
    """The top of the interval, in standard deviations of the reward; NaN if it is not known."""
    if pay.ci is None or pay.lift is None or pay.effect is None:
        return np.nan
    return pay.ci[1] * pay.effect / pay.lift if pay.lift else 0.0
