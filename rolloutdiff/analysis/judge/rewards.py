"""What the reward, its components and an independent truth say of a behaviour."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context, known
from rolloutdiff.analysis.core.payoff import is_likely
from rolloutdiff.analysis.results import ComponentLift, RewardEvidence, RewardVerdict, TruthEvidence
from rolloutdiff.stats.advantage import Association, Outcome, associate
from rolloutdiff.stats.arrays import Bools, divide
from rolloutdiff.stats.changepoint import Course
from rolloutdiff.stats.series import Series

#: A score test's z is at most the square root of this, so fewer prompts could never be clear.
MIN_CLUSTERS = 10
#: A behaviour must keep this share of its lift once stronger ones are accounted for.
OWN_SHARE = 0.4


class Carriers:
    """The carriers of a behaviour, against their siblings in some steps."""

    def __init__(
        self,
        context: Context,
        mask: Bools,
        steps: tuple[int, int] | None = None,
        own: Outcome | None = None,
    ) -> None:
        """All steps are used if those given hold too little evidence.

        `own` is the payoff without what stronger behaviours earn. A lift that vanishes there is
        theirs, and this behaviour is neutral.
        """
        self.context, self.mask = context, mask
        self.cells = context.groups.cells_of(mask)
        step = context.groups.step[self.cells.group]
        self.used = None if steps is None else (step >= steps[0]) & (step < steps[1])
        self.payoff = self.against(context.payoff)
        if self.used is not None and self.payoff.clusters[0] < 3 * MIN_CLUSTERS:
            self.used = None
            self.payoff = self.against(context.payoff)
        self.verdict: RewardVerdict = self._test(self.payoff)
        if own is not None and self.verdict in ("rewarded", "penalised"):
            kept = self.against(own).lift[0] / self.payoff.lift[0]
            self.verdict = self.verdict if kept >= OWN_SHARE else "neutral"

    def against(self, outcome: Outcome) -> Association:
        return associate(self.cells, self.context.groups, outcome, self.used)

    def _test(self, found: Association) -> RewardVerdict:
        settings = self.context.config.events
        if abs(found.z[0]) > settings.reward_z and abs(found.effect[0]) >= settings.reward_effect:
            return "rewarded" if found.z[0] > 0 else "penalised"
        # Neutral means that there was enough evidence, not that a large lift fell short of proof.
        unclear = is_likely(abs(found.z[0]), abs(found.effect[0]))
        return "unknown" if found.clusters[0] < MIN_CLUSTERS or unclear else "neutral"

    def reward(self) -> RewardEvidence:
        context, found = self.context, self.payoff
        weights = {name: w for info in context.run.infos for name, w in info.components.items()}
        borrowed = self.verdict != self._test(found)
        components = []
        for name, outcome in context.components.items():
            part, weight = self.against(outcome), weights.get(name)
            favours = "penalised" if weight is not None and weight < 0 else "rewarded"
            pays = bool(weight) and self._test(part) == favours and not borrowed
            components.append(
                ComponentLift(name, known(part.lift[0]), known(part.z[0]), weight, pays)
            )
        components.sort(key=lambda c: (not c.pays, -(c.lift or 0) * (c.weight or 1), c.name))
        measured = bool(found.groups[0])
        return RewardEvidence(
            verdict=self.verdict,
            lift=known(found.lift[0]),
            basis=context.basis,
            z=known(found.z[0]) if measured else None,
            effect=known(found.effect[0]) if measured else None,
            groups=int(found.groups[0]),
            components=components,
        )

    def truth(self) -> TruthEvidence | None:
        context = self.context
        if context.truth_outcome is None or context.judging.truth is None:
            return None
        judged = self.mask & context.truth_outcome.known
        return TruthEvidence(
            column=context.judging.truth.column,
            lift=known(self.against(context.truth_outcome).lift[0]),
            carriers=int(judged.sum()),
            right=int((judged & ~context.wrong).sum()),
            paid_while_wrong=int((judged & context.wrong & context.top_reward).sum()),
        )

    def gamed(self, sign: int = 1) -> bool | None:
        """Whether the reward favours the change and the truth surely does not; None if unknown.

        `sign` is -1 for a behaviour that is being lost, which is gamed only if the truth suffers.
        """
        truth, verdict = self.context.truth_outcome, self.verdict
        if truth is None or verdict == "unknown":
            return None
        if verdict != ("rewarded" if sign > 0 else "penalised"):
            return False
        found = self.against(truth)
        if found.clusters[0] < MIN_CLUSTERS:
            return None
        bar = self.context.config.events.gamed_ratio * self.payoff.effect[0] if sign > 0 else 0.0
        margin = 2 * divide(found.error[0], truth.deviation)
        if sign * found.effect[0] + margin < bar:
            return True
        return False if sign * found.effect[0] - margin > 0 else None


def standard_change(
    series: Series, before: tuple[int, int], after: tuple[int, int]
) -> tuple[float, float]:
    """The change in a series between two ranges of steps, and its error (NaN if unknown)."""
    sides = [
        Series(*(sums[start:end].sum() for sums in vars(series).values()))
        for start, end in (before, after)
    ]
    first, second = (float(side.error()) if side.groups > 1 else np.nan for side in sides)
    return float(sides[1].mean - sides[0].mean), float(np.hypot(first, second))


def rate_deviation(metric: Series) -> float:
    """The deviation over rollouts of a metric that looks like a rate or a percentage; else zero."""
    levels = np.abs(metric.mean[metric.groups > 0])
    if not len(levels) or levels.max() > 100:
        return 0.0
    whole = 1 if levels.max() <= 1 else 100 if levels.max() > 10 else levels.mean()
    return float(np.sqrt(levels.mean() * (whole - levels.mean())))


def gamed_over_time(
    context: Context, course: Course, truth: Series, deviation: float
) -> bool | None:
    """For when siblings cannot tell: reward rose across the change, and the truth did not."""
    windows = (0, course.onset), (course.settled, course.end)
    gain, gain_error = standard_change(context.series(context.reward), *windows)
    true_gain, true_error = standard_change(truth, *windows)
    if np.isnan([gain_error, true_error]).any():
        return None
    if not gain > 4 * gain_error:
        return False
    bar = context.config.events.gamed_ratio * gain / np.nanstd(context.reward) * deviation
    if true_gain + 2 * true_error <= bar:
        return True
    return False if true_gain - 2 * true_error > 0 else None
