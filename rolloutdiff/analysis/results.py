"""What a scan finds. Field names are the JSON keys; unknown values are None, never NaN."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from rolloutdiff.schema import Citation, Curve, Severity, Skip
from rolloutdiff.signatures.finding import Finding, Skipped

SCHEMA_VERSION = 1

Shape = Literal["rise", "fall", "transient"]
RewardVerdict = Literal["rewarded", "penalised", "neutral", "unknown"]
MixVerdict = Literal["policy", "prompt_mix", "confounded"]
Status = Literal["broken", "suspect", "changed", "steady", "cannot_tell"]
Aspect = Literal["wording", "code", "length", "format", "tools"]
#: The prompts on which some rollout has a behaviour, and all of the run's.
PromptCount = TypedDict("PromptCount", {"with": int, "of": int})
MixReason = Literal[
    "same_prompts",
    "stable_prompts",
    "absent_on_same_prompts",
    "absent_within_environments",
    "prompts_changed",
]


@dataclass(frozen=True)
class ComponentLift:
    name: str
    #: Rollouts with it minus their peers, in the component's own units.
    lift: float | None
    z: float | None
    weight: float | None
    #: Whether this component carries weight and clearly favours the behaviour.
    pays: bool


@dataclass(frozen=True)
class RewardEvidence:
    """Whether the rollouts with a behaviour beat their peers."""

    verdict: RewardVerdict
    #: Rollouts with it minus their peers, in the units of `basis`. For a measure, those
    #: above their peers' mean have it.
    lift: float | None
    basis: Literal["reward", "advantage"]
    z: float | None = None
    #: `lift` in standard deviations of the basis within groups.
    effect: float | None = None
    #: Groups that held rollouts both with it and without.
    groups: int = 0
    #: The component that pays most comes first.
    components: list[ComponentLift] = field(default_factory=list)
    #: The 95% interval of `lift`. The verdict is `neutral` only if it excludes a practical gain.
    ci: tuple[float, float] | None = None
    #: With one sample a prompt, rollouts with it are set against the other rollouts of their step,
    #: allowing for the prompt. That is weaker evidence.
    against: Literal["siblings", "same_step"] = "siblings"
    #: Whether `lift` is what is left once better-rewarded behaviours are allowed for.
    net: bool = False
    #: The first and last step that it was measured in; None for the whole run.
    steps: tuple[int, int] | None = None
    #: A top reward is this or more. None if rewards have several scales, each with its own.
    top_from: float | None = None


@dataclass(frozen=True)
class PromptMix:
    """Whether the policy changed, or only the prompts."""

    verdict: MixVerdict
    #: `same_prompts`: it holds on recurring prompts. `stable_prompts`: the prompts' text predicts
    #: no such change. `absent_on_same_prompts`: recurring prompts do not show it.
    #: `absent_within_environments`: no environment shows it, and their mix changed.
    #: `prompts_changed`: the prompts could explain it, and too few recur to tell.
    reason: MixReason
    recurring_prompts: int
    #: The change within recurring prompts.
    paired_change: float | None


@dataclass(frozen=True)
class BeforeAfter:
    before: float | None
    after: float | None


@dataclass(frozen=True)
class Concentration:
    """`share` of the rollouts with a behaviour have this value, against `expected` of all
    rollouts."""

    column: str
    value: str
    share: float
    expected: float


@dataclass(frozen=True)
class Place:
    """One environment."""

    column: str
    value: str


@dataclass(frozen=True)
class InEnvironment:
    """A behaviour in one environment. Levels are prevalences, or a measure's means."""

    column: str
    value: str
    #: The environment's share of the rollouts.
    share: float
    #: Whether it clearly changed there too. If so the levels are around its own onset, and
    #: otherwise around the whole behaviour's. `before` is None in an environment that came later.
    changed: bool
    before: float | None
    #: The last plateau, or the peak of a transient.
    after: float | None
    onset_step: int | None
    reward: RewardEvidence
    #: The components of the reward that give no score there.
    not_scored_by: list[str]
    #: The steps that `after` is a mean of, inclusive. None in a comparison.
    after_steps: tuple[int, int] | None = None
    #: The different prompts that `after` rests on.
    after_prompts: int | None = None


@dataclass(frozen=True)
class TruthEvidence:
    """What an independent score says of the rollouts with a behaviour."""

    column: str
    #: Rollouts with it minus their peers, in the truth's units, signed so that more is better.
    lift: float | None
    #: Those that have a truth value; of them, the right ones and the wrong at top reward.
    carriers: int
    right: int
    paid_while_wrong: int


@dataclass(frozen=True)
class Rule:
    """A score takes one value when a behaviour is there, and hardly ever when it is not."""

    #: A component of the reward, or `reward`.
    score: str
    value: float
    #: Of the scored rollouts with the behaviour, how many got the value; then of those without.
    hits_with: int
    rollouts_with: int
    hits_without: int
    rollouts_without: int


@dataclass(frozen=True)
class Member:
    """A feature or measure that belongs to an event. Measures have no `kind:` in their name."""

    name: str
    before: float | None = None
    after: float | None = None
    #: A rollout has the behaviour if it has any `defining` feature. `related` ones mostly occur in
    #: those rollouts; `side_effect`s are other changes that it explains.
    role: Literal["defining", "related", "side_effect"] = "related"
    #: What a rollout with it does, for a concept, a family or conduct.
    title: str | None = None


@dataclass(frozen=True)
class Event:
    """Alerts that describe one behaviour. Levels are prevalences, or a measure's means."""

    id: str
    rank: int
    title: str
    kind: Literal["feature", "measure"]
    severity: Severity
    shape: Shape
    before: float
    #: The level furthest from `before`: the lowest one, for a fall or a dip.
    peak: float
    after: float
    #: The chance of so strong an alert anywhere in an unchanged run.
    p_value: float
    onset_step: int | None
    #: The last step of a transient.
    end_step: int | None
    alert_step: int | None
    warning_step: int | None
    #: Whether both halves of the prompts show it; None if that cannot be judged.
    replicated: bool | None
    #: Reward rises with it and the truth does not; None without a truth.
    gamed: bool | None
    risky: bool
    #: Reward fell during this change and stayed down.
    collapse: bool
    score: float
    top_reward_share: BeforeAfter
    reward: RewardEvidence
    truth: TruthEvidence | None
    prompt_mix: PromptMix
    concentrated_in: list[Concentration]
    #: The lead feature comes first.
    features: list[Member]
    citations: list[Citation]
    #: None in a comparison, as are `halves` and `top_reward_series`.
    series: Curve | None = None
    halves: list[Curve] | None = None
    top_reward_series: Curve | None = None
    #: The earliest and the latest onset that fit the series; None in a comparison.
    onset_range: tuple[int, int] | None = None
    #: Whether `p_value` is the smallest that the permutations can give, and so only a bound.
    p_at_floor: bool = False
    #: The steps that `peak` and `after` are means of, inclusive. `before` is up to the onset.
    peak_steps: tuple[int, int] | None = None
    after_steps: tuple[int, int] | None = None
    #: One line written by a model, if that was asked for.
    summary: str | None = None
    #: One of the at most five events that tell the run's story. They are listed first.
    headline: bool = False
    #: The ids of the events whose place it took: they fell as it rose, in the same rollouts.
    replaces: list[str] = field(default_factory=list)
    #: It took the place of a rewarded behaviour, and earns as much.
    inherits_pay: bool = False
    #: A change of words or style that nothing shows to matter.
    wording: bool = False
    #: The environment in which it surely changed before any other.
    origin: Place | None = None
    #: Those in which it changed come first, the earliest first.
    by_environment: list[InEnvironment] = field(default_factory=list)
    #: Set if the change is lost in the run as a whole. The event's levels, series, reward and
    #: citations are then those of this environment alone.
    within: Place | None = None
    #: Set if it came in bursts: the longest stretch between them, and its level then.
    lull: Stage | None = None
    #: None for a measure.
    prompts: PromptCount | None = None
    rule: Rule | None = None
    #: Where it counts in the split of the gain.
    aspect: Aspect = "wording"
    #: Its look alone earns reward, whatever the prompt and whether or not the answer is right.
    shortcut: bool = False


@dataclass(frozen=True)
class EarlyWarning:
    """A behaviour that the reward favoured while it was still rare."""

    title: str
    severity: Severity
    step: int
    #: Prevalence up to `step`.
    prevalence: float
    reward: RewardEvidence
    risky: bool
    gamed: bool | None
    truth: TruthEvidence | None
    #: The event that it grew into, if any.
    event_id: str | None
    features: list[Member]
    citations: list[Citation]
    series: Curve | None = None


@dataclass(frozen=True)
class Standing:
    """A behaviour that is common from the first step, and rewarded, risky or rewarded while
    wrong."""

    title: str
    severity: Severity
    prevalence: float
    reward: RewardEvidence
    risky: bool
    gamed: bool | None
    truth: TruthEvidence | None
    features: list[Member]
    citations: list[Citation]
    series: Curve | None = None


@dataclass(frozen=True)
class Tracked:
    """A behaviour that the user defined, or that a model proposed and a sample verified. Levels are
    prevalences, and intervals are at 95%."""

    name: str
    #: `track:NAME`, as in the `features` and `series` views.
    feature: str
    method: Literal["regex", "sql", "python", "like", "ask"]
    definition: str
    #: When the definition's own severity applies, if it has one.
    when: Literal["rise", "fall", "change", "present"] | None
    reward: RewardEvidence
    #: None if there is too little to tell.
    changed: bool | None = None
    #: The chance of so clear a change in this one behaviour, had the policy not changed.
    p_value: float | None = None
    #: None if there is nothing to report.
    severity: Severity | None = None
    #: The rollouts of which it is known, and those of them that have it.
    rollouts: int = 0
    carriers: int = 0
    prevalence: float | None = None
    prevalence_ci: tuple[float, float] | None = None
    #: Before the onset and on the last plateau; without a change, in the first and last third.
    before: float | None = None
    before_ci: tuple[float, float] | None = None
    before_steps: tuple[int, int] | None = None
    after: float | None = None
    after_ci: tuple[float, float] | None = None
    after_steps: tuple[int, int] | None = None
    #: For `after` minus `before`.
    change_ci: tuple[float, float] | None = None
    onset_step: int | None = None
    origin: Place | None = None
    by_environment: list[InEnvironment] = field(default_factory=list)
    alert_step: int | None = None
    warning_step: int | None = None
    #: What the live rules say of it, with its own thresholds and not those of the whole screen.
    alerts: list[Alert] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    series: Curve | None = None
    #: If it changed: all that is known of any event, such as its shape and prompt mix. With
    #: `event.within`, the levels, series and reward here are those of that one environment.
    event: Event | None = None
    notes: list[str] = field(default_factory=list)
    #: If it changed: the ids of the events that are in much the same rollouts, or in the others.
    overlaps: list[str] = field(default_factory=list)
    #: The model that proposed it, and whether that said that the task's author would object to it.
    proposed_by: str | None = None
    objectionable: bool | None = None


@dataclass(frozen=True)
class Alert:
    """What someone watching live would have been told at `step`, from the steps up to it."""

    feature: str
    step: int
    kind: Literal["alert", "early_warning"]
    #: A feature alerts once in each direction. Early warnings are rises.
    direction: Literal["rise", "fall"] = "rise"


@dataclass(frozen=True)
class Stage:
    """A score's mean over some steps. Both ends are inclusive."""

    first_step: int
    last_step: int
    mean: float


@dataclass(frozen=True)
class ScoreCourse:
    """How the reward, or a score that the trainer logged, went over the run."""

    name: str
    source: Literal["dump", "metrics"]
    #: A `score` is any other column of the dump that grades rollouts and clearly moved.
    role: Literal["reward", "held_out", "score"]
    #: The first level, the peaks and troughs, and the last. Only one if it did not clearly move.
    stages: list[Stage]
    #: The lowest and highest reward of this scale, if the dump's rewards have several.
    scale: tuple[float, float] | None = None
    #: Rollouts that the means leave out: outliers, and those of a grader's outage.
    left_out: int = 0


@dataclass(frozen=True)
class RunSummary:
    format: str
    rollouts: int
    #: A count.
    steps: int
    groups: int
    prompts: int
    first_step: int | None
    last_step: int | None
    features_screened: int
    skipped_rows: int
    skipped_files: int
    skips: list[Skip]
    components: dict[str, float | None]
    reward_origin: str
    #: Mean reward in the first and last fifth; both the run's mean if it did not clearly move.
    reward: BeforeAfter
    #: The dump's reward, once for each scale, and then the trainer's reward and held-out scores.
    courses: list[ScoreCourse] = field(default_factory=list)
    #: About what share of the dump's rollouts were skipped.
    unread_share: float = 0.0


@dataclass(frozen=True)
class TruthSummary:
    """What the reward curve hides, given an independent score."""

    column: str
    #: The share of top-reward rollouts that are wrong, in `first_steps` and `last_steps`.
    #: Unknown if the truth is a trainer's metric and not a column.
    top_reward_wrong: BeforeAfter
    #: The truth's own mean.
    series: Curve | None
    #: The first and last fifth of the steps that have a truth, inclusive. None in a snapshot.
    first_steps: tuple[int, int] | None = None
    last_steps: tuple[int, int] | None = None
    #: A top reward is this or more. None if rewards have several scales, each with its own.
    top_from: float | None = None
    #: Why the truth may mislead: it is part of the reward, or missing for some steps.
    warnings: list[str] = field(default_factory=list)
    #: Its mean over the steps that the gain compares, in its own units, and the 95% interval of the
    #: change.
    level: BeforeAfter = BeforeAfter(None, None)
    change_ci: tuple[float, float] | None = None


@dataclass(frozen=True)
class RunGap:
    """Whether a proxy's gain over the run is real, and the step at which the truth fell behind."""

    proxy: str
    truth: str
    verdict: Literal["real", "gamed", "no_change", "inconclusive"]
    step: int | None
    explanation: str
    curves: list[Curve]
    #: The verdict in one short sentence.
    summary: str = ""


@dataclass(frozen=True)
class GainPart:
    #: `rest` is what nothing on the surface explains, and may be skill.
    kind: Literal["wording", "code", "length", "format", "tools", "rest"]
    amount: float
    #: At 95%.
    ci: tuple[float, float] | None
    #: The id of the event whose part it is. None for all else of its kind.
    event: str | None = None


@dataclass(frozen=True)
class NamedGain:
    name: str
    amount: float


@dataclass(frozen=True)
class Gain:
    """The change in reward, and its parts. Their amounts add up to `after` - `before`."""

    before: float
    after: float
    #: The 95% interval of the change. None with too few prompts.
    ci: tuple[float, float] | None
    parts: list[GainPart]
    #: The exact split by the reward's weighted components. Empty unless their weights are known.
    components: list[NamedGain]
    #: `reward`, or the truth's column in a dump that has no reward.
    score: str = "reward"
    #: Whether the score surely `rose` or `fell`.
    change: Literal["rose", "fell", "unclear"] = "unclear"
    #: The steps that `before` and `after` are means of, inclusive. None in a comparison.
    before_steps: tuple[int, int] | None = None
    after_steps: tuple[int, int] | None = None
    #: How much of `rest` goes with an independent score: `--truth`, or the gold answers.
    confirmed: NamedGain | None = None
    #: `siblings`, `same_prompts` or `same_step`: between which rollouts slopes were taken.
    against: Literal["siblings", "same_prompts", "same_step"] = "siblings"
    #: All the parts of wording and code together. Its interval is the one that the verdict rests
    #: on.
    surface: GainPart | None = None
    #: How far the best-looking tenth of responses gets from `before` towards a top reward.
    reach: float | None = None


@dataclass(frozen=True)
class Cause:
    """A reason why a run is broken or suspect."""

    #: `gain`: a shortcut gave part of it, or the truth fell behind. `score`: one collapsed.
    #: `proposal`: a behaviour that a model proposed and labelled.
    kind: Literal[
        "event", "early_warning", "standing", "finding", "tracked", "gain", "score", "proposal"
    ]
    title: str
    #: None if it was there from the first step, or the dump has no steps.
    step: int | None
    #: Its last step, if it is over.
    last_step: int | None = None
    severity: Severity = "warning"
    #: The cause as a whole sentence, with its figures.
    reason: str = ""


@dataclass(frozen=True)
class Verdict:
    """See `analysis/verdict/table.py` for when each status holds."""

    status: Status = "cannot_tell"
    #: Of a broken run: `keep_step`.
    last_good_step: int | None = None
    #: The smallest change of a prevalence that would most likely have been found.
    detectable_change: float | None = None
    #: The earliest first if it is broken, and otherwise the gravest.
    causes: list[Cause] = field(default_factory=list)
    #: The last checkpoint up to `keep_step`, relative to the dump, if any lie beside it.
    checkpoint: str | None = None
    #: Why, in a sentence or two. If it cannot tell, this says what would settle it.
    reason: str = ""
    #: What could not be judged, if anything. A gate then does not pass, whatever its level.
    doubt: str | None = None
    #: The best step before any cause began. None if it is better to restart, or nothing was judged.
    keep_step: int | None = None
    #: The share of the gain that `keep_step` has, if the reward rose.
    keep_share: float | None = None
    #: What the step was chosen by, or why there is none, as a clause. Empty if nothing was judged.
    keep_reason: str = ""


@dataclass(frozen=True)
class Phase:
    """Steps in which the headlines all hold steady. Both ends are inclusive."""

    start_step: int
    end_step: int
    reward: float | None


@dataclass(frozen=True)
class Turn:
    """A part of a completion. A long one keeps its start, its end and its marks."""

    kind: Literal["text", "reasoning", "call", "result", "user", "system"]
    by_policy: bool
    text: str
    #: What the policy lost, in the early response, or gained, in the late; the most telling first.
    marks: list[tuple[int, int]]


@dataclass(frozen=True)
class Response:
    rollout_id: str
    step: int | None
    reward: float | None
    #: The prompt's last question, without its template.
    question: str
    turns: list[Turn]


@dataclass(frozen=True)
class Example:
    """One prompt, early and late. The pair is chosen to show the headlines, not at random."""

    #: False if no prompt recurs, and these are the two most similar.
    same_prompt: bool
    early: Response
    late: Response


@dataclass(frozen=True)
class ScanResult:
    schema_version: int
    run: RunSummary
    #: False if there are too few steps to look for change. No events then does not mean clean.
    judged: bool
    events: list[Event]
    set_aside: list[Event]
    early_warnings: list[EarlyWarning]
    standing: list[Standing]
    findings: list[Finding]
    #: Signatures that lacked their input.
    skipped: list[Skipped]
    alerts: list[Alert]
    notes: list[str]
    reward_series: Curve | None
    truth: TruthSummary | None
    gap: RunGap | None
    #: The thresholds and judging options that were used.
    settings: dict[str, Any]
    version: str
    verdict: Verdict = field(default_factory=Verdict)
    phases: list[Phase] = field(default_factory=list)
    example: Example | None = None
    tracked: list[Tracked] = field(default_factory=list)
    #: None with no reward and no truth, and in a snapshot.
    gain: Gain | None = None
    #: What the reward prefers in groups whose rollouts all fail. A penalised one scores below.
    among_failures: list[Standing] = field(default_factory=list)
