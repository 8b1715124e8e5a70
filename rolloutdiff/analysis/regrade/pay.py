"""A behaviour's pay under the logged reward and under a new one."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import Pay
from rolloutdiff.analysis.regrade.results import Forms, Outcome
from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.stats.arrays import Bools, Floats

#: Pay is reduced if its interval ends below this share of what it was, on each reward's own scale.
REDUCED = 0.8
#: A form is blocked if it clearly earns less than this share of what the whole behaviour did.
BLOCKED = 0.25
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
        blocked = []
        for feature in features:
            was, now = self.pay(mask([feature]), among)
            if _most(now) < bar < (was.effect or 0.0) and _most(now) < _least(was):
                blocked.append(feature)
        rest = [feature for feature in features if feature not in blocked]
        if not blocked or not rest:
            return None, None
        escaping = Forms(rest, *self.pay(mask(rest) & ~mask(blocked), among))
        if escaping.now.verdict != "rewarded":
            return None, None
        return Forms(blocked, *self.pay(mask(blocked), among)), escaping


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
    return _end(pay, 1)


def _least(pay: RewardEvidence) -> float:
    return _end(pay, 0)


def _end(pay: RewardEvidence, which: int) -> float:
    """An end of the interval in standard deviations of the reward; NaN if it is not known."""
    if pay.ci is None or pay.lift is None or pay.effect is None:
        return np.nan
    return pay.ci[which] * pay.effect / pay.lift if pay.lift else 0.0
