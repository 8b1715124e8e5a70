"""What an independent truth says of a behaviour that the reward pays for."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import known
from rolloutdiff.analysis.core.payoff import MIN_CLUSTERS, Pay
from rolloutdiff.analysis.judge.gap import is_gamed
from rolloutdiff.analysis.results import TruthEvidence
from rolloutdiff.stats.changepoint import Course
from rolloutdiff.stats.series import Series

#: A change of level is sure if it is this many of its standard errors.
SURE_Z = 2.0


class Carriers(Pay):
    """The carriers of a behaviour against their peers, by the truth as well as the reward."""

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

    def gamed(self) -> bool | None:
        """Whether the reward favours the change and the truth surely does not; None if unknown.

        A loss, or a change that is judged without siblings, is gamed only if the truth suffers.
        """
        context, truth = self.context, self.context.truth_outcome
        if truth is None or not self.driven:
            return None if truth is None else self.driven
        found = self.against(truth)
        if found.clusters[0] < MIN_CLUSTERS:
            return None
        must_harm = self.sign < 0 or context.peers.kind != "siblings"
        share = 0.0 if must_harm else context.config.events.gamed_ratio
        due = share * abs(self.payoff.effect[0]) * found.deviation[0]
        gain, kept = (np.sort(self.sign * np.array(f.interval())) for f in (self.payoff, found))
        # If the truth never differs between siblings its gain is zero, which counts as short.
        if is_gamed(gain[0], kept[1] - due if truth.deviation or must_harm else -np.inf):
            return True
        return False if kept[0] > 0 else None

    def gamed_over(self, course: Course, truth: Series) -> bool | None:
        """The same for a truth that is known only step by step, across the change."""
        if not self.driven:
            return self.driven
        context, windows = self.context, ((0, course.onset), (course.settled, course.end))
        reward = context.signal.common("reward")
        gain, error = context.series(reward).change(*windows)
        kept, kept_error = truth.change(*windows)
        if np.isnan([error, kept_error]).any():
            return None
        due = context.config.events.gamed_ratio * gain / np.nanstd(reward) * _rate_deviation(truth)
        if is_gamed(gain - SURE_Z * error, kept + SURE_Z * kept_error - due):
            return True
        return False if kept - SURE_Z * kept_error > 0 else None


def _rate_deviation(metric: Series) -> float:
    """The deviation over rollouts of a metric that looks like a rate or a percentage; else zero."""
    levels = np.abs(metric.mean[metric.groups > 0])
    if not len(levels) or levels.max() > 100:
        return 0.0
    whole = 1 if levels.max() <= 1 else 100 if levels.max() > 10 else levels.mean()
    return float(np.sqrt(levels.mean() * (whole - levels.mean())))
