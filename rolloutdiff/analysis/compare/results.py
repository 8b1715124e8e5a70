"""What a comparison finds. Field names are the JSON keys; unknown values are None, never NaN."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from rolloutdiff.analysis.estimates import Estimate, Gap
from rolloutdiff.analysis.results import Event, Example, Gain, Status, Tracked, Verdict
from rolloutdiff.numbers import Interval
from rolloutdiff.schema import Skip

Pairing = Literal["full", "partial", "none"]
CriterionVerdict = Literal["SUPPORTED", "NOT SUPPORTED", "INCONCLUSIVE"]


@dataclass(frozen=True)
class PromptChange:
    """A shared prompt on which a metric moved, with a rollout from each side."""

    #: The prompt's id on side b, and the end of its text.
    prompt_id: str
    prompt: str
    a: float
    b: float
    rollout_a: str
    rollout_b: str


@dataclass(frozen=True)
class Metric:
    """One column on two sides. Levels are means of rollouts; shared prompts weigh alike in both."""

    #: The dump's own name for the column.
    name: str
    #: A `rate` is 0 or 1 in every rollout. Show it in percent, and its change in points.
    kind: Literal["rate", "number"]
    a: float | None
    b: float | None
    #: `b - a`.
    delta: float | None
    ci: Interval | None
    #: `unknown`: a side lacks the column, or has it for too few prompts.
    change: Literal["up", "down", "indistinguishable", "unknown"]
    #: "+1.6 points, about 8 of 500 prompts; not distinguishable from zero"
    summary: str
    #: The prompts behind each level, and how many of them are on both sides. With enough shared
    #: prompts the others are left out, and the three counts are equal.
    prompts_a: int
    prompts_b: int
    shared_prompts: int
    #: Rollouts that have no value. They are left out.
    missing_a: int
    missing_b: int
    #: Shared prompts on which b is better, and worse. More is better unless `lower_is_better`.
    won: int
    lost: int
    lower_is_better: bool
    #: The largest moves first, up to the `listed_prompts` setting.
    won_prompts: list[PromptChange]
    lost_prompts: list[PromptChange]


@dataclass(frozen=True)
class Criterion:
    """A bar that was fixed in advance, and whether the interval clears it."""

    name: str
    verdict: CriterionVerdict
    metric: str
    #: Whether the bar is on `b - a`, or on the level of side b.
    of: Literal["delta", "value"]
    at_least: float | None
    at_most: float | None
    value: float | None
    ci: Interval | None
    kind: Literal["rate", "number"]
    #: The estimate, its interval and the bar, in words.
    explanation: str


@dataclass(frozen=True)
class Comparison:
    """Side b against side a."""

    #: The names of the sides.
    a: str
    b: str
    shared_prompts: int
    #: Prompts that only one side has.
    only_a: int
    only_b: int
    pairing: Pairing
    #: Which prompts were paired and how, in a sentence. Always shown.
    pairing_note: str
    #: False if the sides are too small to look for behaviours. No events then does not mean clean.
    judged: bool
    #: Whether both sides hold the same completions for the same prompts.
    identical: bool
    #: The result in a sentence or two.
    summary: str
    features_screened: int
    events: list[Event]
    set_aside: list[Event]
    metrics: list[Metric]
    #: None without a truth.
    gap: Gap | None
    criteria: list[Criterion]
    notes: list[str]
    tracked: list[Tracked] = field(default_factory=list)
    #: The smallest change of a prevalence that would most likely have been found.
    detectable_change: float | None = None
    #: One prompt on both sides: `early` is of side `a`.
    example: Example | None = None
    #: As a scan's, but from behaviours and scores alone: no failure signature is checked.
    verdict: Verdict = field(default_factory=Verdict)
    status: Status = "cannot_tell"
    gain: Gain | None = None


@dataclass(frozen=True)
class TrainOverlap:
    """The prompts of one side that also occur in the training dump."""

    exact: int
    #: Those that match only after normalising; they are not counted in `exact`.
    normalised: int
    #: The ids of all of them, exact ones first, and the text of the first few.
    prompt_ids: list[str]
    examples: list[str]


@dataclass(frozen=True)
class Side:
    #: Distinct among the sides, and never an absolute path.
    name: str
    format: str
    rollouts: int
    prompts: int
    first_step: int | None
    last_step: int | None
    #: Of the rollouts that were compared, wherever they are kept.
    content_hash: str
    skipped_rows: int
    skipped_files: int
    skips: list[Skip]
    #: Metric -> its level over all of this side's prompts.
    levels: dict[str, Estimate]
    #: None without a training dump.
    train_overlap: TrainOverlap | None
    #: About what share of the dump's rollouts were skipped.
    unread_share: float = 0.0


@dataclass(frozen=True)
class Across:
    """Three sides or more, taken together."""

    #: The metric that it goes by: the user's, the reward, or the rate that moved most.
    metric: str | None
    #: The one side that differs from the others, which are alike: in `metric`, else in behaviour.
    odd_side: str | None
    #: The neighbours between which most of the change from the first side to the last came.
    main_step: tuple[str, str] | None
    summary: str


@dataclass(frozen=True)
class CompareResult:
    schema_version: int
    sides: list[Side]
    #: Each later side against the first and, from the third on, against the one before it.
    comparisons: list[Comparison]
    #: Over all criteria: NOT SUPPORTED if any is, else INCONCLUSIVE if any is. None without any.
    criteria_verdict: CriterionVerdict | None
    #: SHA-256 of the criteria file, and the content hash of the training dump.
    criteria_hash: str | None
    train_hash: str | None
    notes: list[str]
    #: The thresholds and judging options that were used.
    settings: dict[str, Any]
    version: str
    #: None with two sides.
    across: Across | None = None
    #: Those of the last side against the first.
    verdict: Verdict = field(default_factory=Verdict)
    gain: Gain | None = None
