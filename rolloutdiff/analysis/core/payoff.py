"""What rollouts earn against their peers, as more than one stage needs it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.analysis.core.context import Context, figure, known
from rolloutdiff.analysis.results import ComponentLift, RewardEvidence, RewardVerdict
from rolloutdiff.stats.advantage import Association, Outcome
from rolloutdiff.stats.arrays import Bools, Floats

#: A score test's z is at most the root of the number of prompts, so fewer can show no pay.
MIN_CLUSTERS = 10
#: A behaviour must keep this share of its lift once stronger ones are accounted for.
OWN_SHARE = 0.4
#: A component is named as paying if it pays this share of what the most generous one does.
PAYING_SHARE = 0.1


def pay_of(
    context: Context,
    mask: Bools,
    among: Bools | None = None,
    rewards: Floats | None = None,
    sign: int = 1,
) -> RewardEvidence:
    """What the rollouts in `mask` earn against their peers.

    Only the rollouts `among` count, such as one environment's. `rewards` stand in for the run's
    own, with NaN where there is none. `sign` is -1 for a behaviour that is being lost.
    """
    other = None if rewards is None else context.outcome(rewards)
    return Pay(context, mask, sign=sign, among=among, payoff=other).reward()


def top_reward_from(context: Context) -> float | None:
    """The least top reward; None if there are several scales, or no reward is a top one."""
    first, *others = context.signal.top_from
    return None if others else known(first)


def is_likely(z: ArrayLike, effect: ArrayLike) -> Bools:
    """A large lift on too few prompts to be proved. It is enough to keep a behaviour in view."""
    result: Bools = np.greater(z, 2.3) & np.greater(effect, 0.5)
    return result


def payoff_without(
    context: Context, masks: Iterable[Bools], payoff: Outcome | None = None
) -> Outcome:
    """The payoff, less what each of some behaviours earns."""
    left = payoff or context.payoff
    for mask in masks:
        left = left.less(context.peers.compare(mask, left).common_lift[0] * mask, context.groups)
    return left


class Pay:
    """The carriers of a behaviour, against their peers in some steps."""

    def __init__(
        self,
        context: Context,
        mask: Bools,
        steps: tuple[int, int] | None = None,
        own: Outcome | None = None,
        *,
        sign: int = 1,
        among: Bools | None = None,
        payoff: Outcome | None = None,
    ) -> None:
        """All steps are used if those given hold too little evidence.

        `own` is the payoff without what stronger behaviours earn. A lift that mostly vanishes there
        is theirs, and what is left of it is reported. `sign` is -1 for a behaviour that is being
        lost. `payoff` is another reward than the run's, from `context.outcome`.
        """
        self.context, self.mask, self.sign = context, mask, sign
        self.steps = steps if context.peers.kind == "siblings" else None
        self.among, self.regraded = among, payoff is not None
        outcome = payoff or context.payoff
        self.payoff = self.against(outcome)
        if self.steps is not None and self.payoff.clusters[0] < 3 * MIN_CLUSTERS:
            self.steps = None
            self.payoff = self.against(outcome)
        self.net = False
        if own is not None and own is not outcome and self._clear(self.payoff):
            left = self.against(own)
            if left.lift[0] / self.payoff.lift[0] < OWN_SHARE:
                self.payoff, self.net = left, True
        clear = None if self.net else self._clear(self.payoff)
        self.verdict: RewardVerdict = clear or ("neutral" if self._is_slight() else "unknown")

    def against(self, outcome: Outcome) -> Association:
        if self.among is not None:
            outcome = outcome.among(self.among, self.context.groups)
        return self.context.peers.compare(self.mask, outcome, self.steps)

    def _clear(self, found: Association) -> RewardVerdict | None:
        settings = self.context.config.events
        if abs(found.z[0]) > settings.reward_z and abs(found.effect[0]) >= settings.reward_effect:
            return "rewarded" if found.z[0] > 0 else "penalised"
        return None

    def _is_slight(self) -> bool:
        """Whether the interval rules out a gain of practical size, and for a loss a penalty too."""
        found = self.payoff
        practical = self.context.config.events.reward_effect * found.deviation[0]
        furthest = max(max(end, self.sign * end) for end in found.interval())
        return bool(found.clusters[0] >= MIN_CLUSTERS and furthest <= practical)

    def reward(self) -> RewardEvidence:
        context, found = self.context, self.payoff
        measured, (low, high) = bool(found.groups[0]), found.interval()
        return RewardEvidence(
            verdict=self.verdict,
            lift=known(found.lift[0]),
            basis="reward" if self.regraded else context.basis,
            z=known(found.z[0]) if measured else None,
            effect=known(found.effect[0]) if measured else None,
            groups=int(found.groups[0]),
            components=[] if self.regraded else self._components(),
            ci=(figure(low), figure(high)) if np.isfinite(low) else None,
            against=context.peers.kind,
            net=self.net,
            steps=context.dates(*self.steps) if self.steps else None,
            top_from=None if self.regraded else top_reward_from(context),
        )

    def _components(self) -> list[ComponentLift]:
        context, components = self.context, []
        weights = {name: w for info in context.run.infos for name, w in info.components.items()}
        for name, outcome in context.components.items():
            part, weight = self.against(outcome), weights.get(name)
            favours = "penalised" if weight is not None and weight < 0 else "rewarded"
            pays = bool(weight) and self._clear(part) == favours and not self.net
            components.append(
                ComponentLift(name, known(part.lift[0]), known(part.z[0]), weight, pays)
            )
        earned = [abs((c.lift or 0) * (c.weight or 0)) * c.pays for c in components]
        components = [
            replace(c, pays=c.pays and own >= PAYING_SHARE * max(earned))
            for c, own in zip(components, earned, strict=True)
        ]
        return sorted(
            components, key=lambda c: (not c.pays, -(c.lift or 0) * (c.weight or 1), c.name)
        )

    @property
    def driven(self) -> bool | None:
        """Whether the reward pushes the way that the behaviour changed; None if that is open."""
        if self.verdict == "unknown":
            return None
        return self.verdict == ("rewarded" if self.sign > 0 else "penalised")
