"""What is known of one behaviour once it has been judged, before it is put into words."""

from __future__ import annotations

from dataclasses import dataclass

from rolloutdiff.analysis.group.behaviours import Behaviour
from rolloutdiff.analysis.judge.spread import Spread
from rolloutdiff.analysis.results import (
    BeforeAfter,
    Concentration,
    PromptMix,
    RewardEvidence,
    TruthEvidence,
)
from rolloutdiff.stats.changepoint import Course


@dataclass(frozen=True)
class Evidence:
    """Fields that `Event` has too mean the same there."""

    behaviour: Behaviour
    course: Course
    before: float
    peak: float
    after: float
    #: The change in prevalence, or in a measure's rank, from the baseline to the peak.
    size: float
    #: The share of prompts that show it while it is common.
    breadth: float
    alert_step: int | None
    warning_step: int | None
    replicated: bool | None
    gamed: bool | None
    risky: bool
    top_reward_share: BeforeAfter
    reward: RewardEvidence
    truth: TruthEvidence | None
    prompt_mix: PromptMix
    concentrated_in: list[Concentration]
    spread: Spread
    #: The environment that all the rest is about, if the whole run does not show the change.
    within: int | None
    collapse: bool = False
    #: It took the place of a rewarded behaviour, and its carriers earn as much.
    inherits_pay: bool = False

    @property
    def is_feature(self) -> bool:
        return self.behaviour.measure is None

    @property
    def rose(self) -> bool:
        return self.peak >= self.before
