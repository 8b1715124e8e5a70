"""What each run's scan found, as definitions that hold in every run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.results import EarlyWarning, Event, ScanResult, Standing
from rolloutdiff.analysis.screen.screening import screen_run
from rolloutdiff.analysis.verdict.records import events_of
from rolloutdiff.analysis.verdict.story import tell_story
from rolloutdiff.features.naming import kind
from rolloutdiff.schema import SEVERITIES
from rolloutdiff.store.run import FeatureIndex

#: Two families are one if they share this much of the smaller's members.
SHARED_MEMBERS = 0.25
#: Two definitions are one behaviour if this share of the rollouts with either, in all the runs
#: together, have both.
SAME_ROLLOUTS = 0.6

Found = Event | Standing | EarlyWarning


@dataclass(frozen=True)
class Candidate:
    """A behaviour that one run's scan reported."""

    run: int
    found: Found
    #: A rollout has it if it has any of these. A family is spelled out; a measure stands alone.
    features: list[str]

    @property
    def event(self) -> Event | None:
        return self.found if isinstance(self.found, Event) else None

    @property
    def is_measure(self) -> bool:
        return self.event is not None and self.event.kind == "measure"

    @property
    def is_family(self) -> bool:
        return kind(self.found.features[0].name) == "family"

    @property
    def is_wording(self) -> bool:
        return self.event is not None and self.event.wording

    @property
    def sign(self) -> int:
        """0 for a behaviour that was reported without having changed."""
        return 0 if self.event is None else 1 if self.event.peak > self.event.before else -1

    @property
    def core(self) -> set[str]:
        """The features that its run's scan took for parts of it."""
        return {member.name for member in self.found.features if member.role != "side_effect"}


def reported(scan: ScanResult, data: RunData) -> list[Found]:
    """A run's events, and whatever else is a cause for alarm. `data` has the pooled features.

    Concepts are fitted on the rollouts at hand, so a run's own mean nothing in another. If its scan
    reported any, the pooled concepts are screened in their place.
    """
    unchanged: list[Found] = [*scan.standing, *(w for w in scan.early_warnings if not w.event_id)]
    found: list[Found] = [*scan.events, *(each for each in unchanged if each.severity != "info")]
    own = [_without_concepts(each) for each in found if kind(each.features[0].name) != "says"]
    if len(own) == len(found):
        return own
    index = data.run.index
    concepts = {name: index.carriers(name) for name in index.names if kind(name) == "says"}
    only_concepts = FeatureIndex.empty(index.rollouts).with_carriers(concepts)
    data = data.with_run(replace(data.run, index=only_concepts))
    events = events_of(data, tell_story(data, screen_run(data)[0]))[0]
    # This second look raises no alarm that the run's own scan did not.
    graded = (each.severity for each in found if kind(each.features[0].name) == "says")
    gravest = max(graded, key=SEVERITIES.index)
    return own + [
        replace(each, severity=min(each.severity, gravest, key=SEVERITIES.index))
        for each in events
        if kind(each.features[0].name) == "says"
    ]


def _without_concepts(found: Found) -> Found:
    return replace(found, features=[m for m in found.features if kind(m.name) != "says"])


def candidates(by_run: Sequence[Sequence[Found]], pooled: RunData) -> list[Candidate]:
    """The gravest first, then each run's first before any run's second, and wording last."""
    found = [
        (place, Candidate(run, each, features))
        for run, own in enumerate(by_run)
        for place, each in enumerate(own)
        if (features := _definition(each))
    ]

    def order(item: tuple[int, Candidate]) -> tuple[int, bool, bool, int, str]:
        place, each = item
        gravity = SEVERITIES.index(each.found.severity)
        return -gravity, each.is_wording, not each.is_family, place, each.features[0]

    return _with_whole_families([each for _, each in sorted(found, key=order)], pooled)


def _definition(found: Found) -> list[str]:
    defining = [m.name for m in found.features if m.role == "defining"]
    return [name for name in defining if kind(name) != "family"]


def _with_whole_families(found: list[Candidate], pooled: RunData) -> list[Candidate]:
    """Each run shows only part of a family, so those with members in common are united."""
    families: list[set[str]] = []
    for members in (set(each.features) for each in found if each.is_family):
        akin = [
            other
            for other in families
            if len(members & other) >= SHARED_MEMBERS * min(len(members), len(other))
        ]
        families = [other for other in families if other not in akin] + [members.union(*akin)]

    def whole(each: Candidate) -> Candidate:
        members = next(family for family in families if family >= set(each.features))
        carriers = pooled.run.index.carriers
        return replace(each, features=sorted(members, key=lambda f: (-len(carriers(f)), f)))

    return [whole(each) if each.is_family else each for each in found]


def is_same(first: Candidate, second: Candidate, pooled: RunData) -> bool:
    """Whether a scan took one for part of the other, or mostly the same rollouts have both."""
    if first.is_measure or second.is_measure:
        return first.features == second.features
    if first.features[0] in second.core or second.features[0] in {*first.core, *first.features}:
        return True
    a, b = having(pooled.run, first.features), having(pooled.run, second.features)
    return bool((a & b).sum() >= SAME_ROLLOUTS * max((a | b).sum(), 1))
