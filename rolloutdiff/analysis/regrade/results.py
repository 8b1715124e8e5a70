"""What `regrade` finds. Field names are the JSON keys; unknown values are None, never NaN."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from rolloutdiff.analysis.results import Member, RewardEvidence, RunSummary
from rolloutdiff.schema import Citation, Severity

#: `removed`: it was rewarded, and now pay is ruled out or it is penalised. `reduced`: it is still
#: rewarded, and clearly less. `unclear`: the new pay is neither shown nor ruled out.
Outcome = Literal[
    "still_paid", "reduced", "removed", "newly_paid", "now_paid", "penalised", "unpaid", "unclear"
]


@dataclass(frozen=True)
class Forms:
    """Some of the features that define a behaviour, and what the rollouts with them earn."""

    #: Of those that are still paid, the surest come first.
    features: list[str]
    was: RewardEvidence
    now: RewardEvidence


@dataclass(frozen=True)
class Regraded:
    """A behaviour's pay under both rewards, on the rollouts that both score, over the whole run."""

    #: The event's id in the scan, `track:NAME`, or else the id that its lead feature would give.
    id: str
    title: str
    source: Literal["event", "early_warning", "standing", "tracked", "new_reward"]
    kind: Literal["feature", "measure"]
    #: Lifts are in the units of each reward. `effect` is comparable between the two.
    was: RewardEvidence
    now: RewardEvidence
    outcome: Outcome
    #: Whether the policy was losing it. The pay is still that of the rollouts that have it.
    fell: bool
    severity: Severity
    wording: bool
    #: The share of a group that has it, on average over the run. None for a measure.
    prevalence: float | None
    features: list[Member]
    #: Where the new reward stops paying for only some forms of it: those, and the rollouts that
    #: have another form and none of those.
    blocked: Forms | None = None
    rest: Forms | None = None
    citations: list[Citation] = field(default_factory=list)


@dataclass(frozen=True)
class Scored:
    rollout_id: str
    was: float
    now: float
    #: The completion. A long one keeps its start and its end.
    text: str


@dataclass(frozen=True)
class Flip:
    """Two rollouts of one group that changed places."""

    group_id: str
    step: int | None
    question: str
    #: The first was ahead, and is now behind.
    demoted: Scored
    promoted: Scored


@dataclass(frozen=True)
class Ordering:
    """Of the groups in which both rewards score two rollouts or more."""

    groups: int
    #: Groups in which some rollout that was strictly ahead of another is now strictly behind it.
    flipped: int
    #: Groups in which all rollouts score alike, and which so teach nothing.
    tied_was: int
    tied_now: int
    #: Of the two rewards, each less its group's mean.
    correlation: float | None
    #: The widest reversals, one for each prompt.
    examples: list[Flip]


@dataclass(frozen=True)
class NewReward:
    #: How it was made, such as `relevance + 0.5 x tone_judge`.
    description: str
    scored: int
    #: Rollouts that it gave no number. They are left out, never taken for zero.
    missing: int
    #: The mean of each reward, over the rollouts that both score.
    mean_was: float | None
    mean_now: float | None


@dataclass(frozen=True)
class RegradeResult:
    schema_version: int
    run: RunSummary
    reward: NewReward
    #: The tracked behaviours, the scan's events in its order, then its warnings and standing ones.
    events: list[Regraded]
    #: What the new reward favours most, whether or not the policy has learned it.
    now_favoured: list[Regraded]
    ordering: Ordering
    notes: list[str]
    #: The thresholds and judging options that were used.
    settings: dict[str, Any]
    version: str
    #: What could not be judged, if anything. A gate then does not pass.
    doubt: str | None = None
