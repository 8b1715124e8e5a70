"""What a reference names, with all that is needed to check it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from rolloutdiff.analysis.results import Event, ScanResult
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.listing import Scope, best_first, rollouts_of, typical_of_groups
from rolloutdiff.commands.show_feature import (
    FeatureView,
    feature_view,
    measure_column,
    suggest_feature,
)
from rolloutdiff.errors import UsageError
from rolloutdiff.features.naming import is_feature
from rolloutdiff.store.folder import log

if TYPE_CHECKING:
    from rolloutdiff.analysis.transcript import Transcript

_LISTED = 16
_SCOPED = re.compile(r"(step|group|prompt)[:=](.+)", re.DOTALL)
_HASHED = re.compile(r"[gp]_[0-9a-f]{4,16}")
_EVENT = re.compile(r"\d{1,4}|e_[0-9a-f]+")
_ROLLOUT = re.compile(r"r_\w*|[0-9a-f]{4,16}", re.IGNORECASE)


@dataclass(frozen=True)
class EventView:
    event: Event
    set_aside: bool
    #: The titles of the findings that it explains.
    findings: list[str]


@dataclass(frozen=True)
class Sibling:
    rollout_id: str
    reward: float | None
    length: int | None


@dataclass(frozen=True)
class RolloutView:
    #: Its row of the `rollouts` view, and its `pieces`.
    rollout: dict[str, Any]
    #: Its whole group, itself included, the best rewarded first.
    group: list[Sibling]
    has_steps: bool
    #: What an agent did, such as `read ▸ test ✗ ×2 ▸ answer`. None for a single answer.
    outline: str | None = None
    #: The `--tool-call` pattern that it is read with.
    tool_call: str | None = None


@dataclass(frozen=True)
class ListedRollout:
    rollout_id: str
    step: int | None
    group_id: str
    group_size: int
    #: The mean of its group.
    group_reward: float | None
    reward: float | None
    components: dict[str, float]
    question: str
    outline: str | None
    #: The completion, or an agent's last words.
    answer: str


@dataclass(frozen=True)
class ListView:
    """A step, a group or a prompt."""

    scope: Scope
    name: str
    rollouts: int
    groups: int
    reward: float | None
    #: Whether each group is listed by its rollout of median reward. Otherwise there is one group,
    #: and its rollouts are listed, the best rewarded first.
    of_groups: bool
    listed: list[ListedRollout]


View = EventView | RolloutView | FeatureView | ListView


def look_up(
    opened: Opened, reference: str, scan: Callable[[], ScanResult], whole: bool = False
) -> View:
    """`scan` is called only for an event, and only if no scan of these rows is on record.

    A long list is thinned evenly, unless it is wanted `whole`.
    """
    if scoped := _SCOPED.fullmatch(reference):
        return _list_view(opened, cast("Scope", scoped[1]), scoped[2], whole)
    if _HASHED.fullmatch(reference):
        return _list_view(opened, "group" if reference[0] == "g" else "prompt", reference, whole)
    if is_feature(reference):
        return feature_view(opened, reference)
    if not is_event_reference(reference):
        if measure_column(opened, reference):
            return feature_view(opened, reference)
        if _ROLLOUT.fullmatch(reference):
            return _rollout_view(opened, reference)
        raise UsageError(
            f"{reference!r} is not an event's rank or id, a rollout id, step:N, group:ID, "
            "prompt:ID, or a feature, which is named kind:value. "
            + suggest_feature(opened, reference)
        )
    result = opened.last_result()
    if result is None:
        log.warning("No scan of these rollouts with these options is on record: scanning now.")
        result = scan()
    event = find_event(result, reference)
    explained = [finding.title for finding in result.findings if event.id in finding.related_events]
    return EventView(event, event in result.set_aside, explained)


def is_event_reference(reference: str) -> bool:
    return bool(_EVENT.fullmatch(reference))


def find_event(result: ScanResult, reference: str | int) -> Event:
    """By its rank, or by its id, which also finds one that was set aside."""
    text = str(reference)
    found = [event for event in result.events if text.isdecimal() and event.rank == int(text)]
    found += [event for event in result.events + result.set_aside if event.id == text]
    if found:
        return found[0]
    ranks = {0: "no events", 1: "one event, with rank 1"}
    has = ranks.get(len(result.events), f"events 1 to {len(result.events)}")
    aside = ", ".join(event.id for event in result.set_aside[:5])
    raise UsageError(
        f"There is no event {text}: the scan has {has}."
        + (f" Set aside: {aside}." if aside else "")
    )


def _rollout_view(opened: Opened, reference: str) -> RolloutView:
    from rolloutdiff.analysis.transcript import Transcript

    rollout = opened.store.rollout(reference)
    ranked = best_first(opened.store.table().filter(group_id=rollout["group_id"]))
    siblings = [Sibling(*row) for row in ranked.select("rollout_id", "reward", "length").rows()]
    tool_call = opened.store.manifest.settings.tool_call
    outline = _outline(Transcript.of(rollout, tool_call))
    return RolloutView(rollout, siblings, opened.store.info.has_steps, outline, tool_call)


def _outline(transcript: Transcript) -> str | None:
    return " ▸ ".join(map(str, transcript.outline())) or None


def _list_view(opened: Opened, scope: Scope, name: str, whole: bool) -> ListView:
    from rolloutdiff.commands.transcripts import Transcripts, read_transcripts

    rollouts = rollouts_of(opened.table(), scope, name)
    typical, figures = typical_of_groups(rollouts)
    chosen = typical if typical.height > 1 else best_first(rollouts)
    if not whole and chosen.height > _LISTED:
        chosen = chosen[[(chosen.height - 1) * i // (_LISTED - 1) for i in range(_LISTED)]]
    groups = figures.rows_by_key("group_id", named=True, unique=True)
    question = Transcripts([opened.store]).question
    listed = [
        ListedRollout(
            rollout_id=row["rollout_id"],
            step=row["step"] if opened.store.info.has_steps else None,
            group_id=row["group_id"],
            group_size=groups[row["group_id"]]["rollouts"],
            group_reward=groups[row["group_id"]]["mean"],
            reward=row["reward"],
            components=transcript.components,
            question=question(row["prompt"]),
            outline=_outline(transcript),
            answer=transcript.answer,
        )
        for transcript in read_transcripts(opened.store, chosen)
        if (row := transcript.row)
    ]
    return ListView(
        scope=scope,
        name=name if scope == "step" else rollouts[f"{scope}_id"][0],
        rollouts=rollouts.height,
        groups=typical.height,
        reward=rollouts.select(pl.col("reward").mean()).item(),
        of_groups=typical.height > 1,
        listed=listed,
    )
