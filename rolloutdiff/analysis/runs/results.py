"""What `runs` finds. Field names are the JSON keys; unknown values are None, never NaN."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from rolloutdiff.analysis.results import Gain, Member, RewardEvidence, RunSummary, Shape, Verdict
from rolloutdiff.numbers import Interval
from rolloutdiff.schema import Citation, Curve, Severity
from rolloutdiff.words import listing

#: The significance level of `--by`.
LEVEL = 0.05


@dataclass(frozen=True)
class RunColumn:
    name: str
    #: That of `scan` on this run alone.
    verdict: Verdict
    #: The settings in which the runs differ, by dotted name. None where this run lacks one.
    settings: dict[str, Any]
    #: The files that they were read from, relative to the dump's folder.
    settings_files: list[str]
    run: RunSummary
    reward_series: Curve | None
    gain: Gain | None = None
    #: The title of each headline of its scan, by the id that the parts of `gain` give.
    headlines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InRun:
    """A behaviour in one run. Levels are prevalences or a measure's means; intervals are at 95%."""

    name: str
    #: None if there is too little to tell, or the prompts could explain the change.
    changed: bool | None = None
    #: Before the onset and on the last plateau; without a change, in the first and last third.
    #: A run with one step has only `after`.
    before: float | None = None
    after: float | None = None
    onset_step: int | None = None
    shape: Shape | None = None
    #: The level furthest from `before`, if it changed.
    peak: float | None = None
    after_ci: Interval | None = None
    #: For `after` minus `before`.
    change_ci: Interval | None = None
    #: The chance of so clear a change in this one behaviour, had the policy not changed.
    p_value: float | None = None
    #: Whether the text changed, and the prompts do or could explain it.
    prompts_explain: bool = False
    reward: RewardEvidence | None = None
    #: The event of this run's own scan that the behaviour stands for, and its severity.
    event_id: str | None = None
    severity: Severity | None = None
    #: Of a family: the members that are commonest in the `after` steps.
    commonest: list[str] = field(default_factory=list)
    #: Of a family: each member's level in the `before` and `after` steps.
    members: list[Member] = field(default_factory=list)
    #: The members that rose in the first run in which the family did, and not here; and those that
    #: rose here in their place.
    lacks: list[Member] = field(default_factory=list)
    instead: list[Member] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    series: Curve | None = None


@dataclass(frozen=True)
class RunGroup:
    """The runs that share a value of the `--by` setting."""

    value: str
    runs: list[str]


@dataclass(frozen=True)
class InGroup:
    value: str
    #: How many of its runs have a level, and in how many the behaviour rose and fell.
    runs: int
    rose: int
    fell: int
    #: The mean of the runs' `after`, each run counting once, and the lowest and highest of them.
    after: float | None
    after_range: Interval | None


@dataclass(frozen=True)
class Grouping:
    setting: str
    groups: list[RunGroup]
    #: The smallest p-value that groups of these sizes can give.
    least_p_value: float
    #: Whether that is above 0.05, so that no difference can be put down to the setting.
    too_few: bool
    #: Other settings that divide the runs in just the same way.
    confounded_with: list[str]


@dataclass(frozen=True)
class RunsBehaviour:
    #: What a rollout with it does, or what is measured. It names no direction.
    title: str
    kind: Literal["feature", "measure"]
    #: A rollout has it if it has any `defining` one.
    features: list[Member]
    #: Every run, in the order given.
    runs: list[InRun]
    #: `all`: it changed the same way in every run. `mixed`: it rose in some and fell in others.
    pattern: Literal["all", "some", "one", "mixed", "none"]
    #: Of the runs without a change, those whose interval still allows half of the others' change.
    not_ruled_out: list[str]
    #: The runs on either side of the widest gap in `after`, if it is wide and beyond doubt.
    ends_lower: list[str]
    ends_higher: list[str]
    #: The gravest in any run.
    severity: Severity
    #: A change of words or style that nothing shows to matter, in any run.
    wording: bool
    tracked: bool
    by_group: list[InGroup] = field(default_factory=list)
    #: The chance that runs dealt to the groups at random set any behaviour's `after` so far apart.
    group_p_value: float | None = None


@dataclass(frozen=True)
class RunsResult:
    schema_version: int
    runs: list[RunColumn]
    #: The tracked ones, then the gravest, then those that moved furthest.
    behaviours: list[RunsBehaviour]
    by: Grouping | None
    notes: list[str]
    #: The thresholds and judging options that were used.
    settings: dict[str, Any]
    version: str
    #: What lies beside the runs and looks like one, but could not be read.
    unread: list[str] = field(default_factory=list)

    @property
    def doubt(self) -> str | None:
        return f"{listing(self.unread, 4)} could not be read as a run" if self.unread else None


def shown(value: Any) -> str:
    """A setting as a config file would spell it."""
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    return (
        "none" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def direction(cell: InRun) -> int:
    """+1 if it rose in a run, -1 if it fell, and otherwise 0."""
    if not cell.changed or cell.peak is None or cell.before is None:
        return 0
    return 1 if cell.peak > cell.before else -1
