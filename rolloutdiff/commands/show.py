"""What a reference names, with all that is needed to check it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, cast

import msgspec
import polars as pl

from rolloutdiff.analysis.results import Event, ScanResult
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.listing import Scope, best_first, rollouts_of, typical_of_groups
from rolloutdiff.errors import UsageError
from rolloutdiff.features.naming import NGRAM_KINDS, is_feature, kind
from rolloutdiff.features.registry import TEXT_MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, Citation, Curve, Role
from rolloutdiff.store.folder import log
from rolloutdiff.store.tracked import read_known

if TYPE_CHECKING:
    from rolloutdiff.analysis.transcript import Transcript

_EXAMPLES = 4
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


@dataclass(frozen=True)
class FeatureView:
    """A feature, or a measure: its name then has no `kind:`, and it has no carriers."""

    feature: str
    title: str
    carriers: int | None
    rollouts: int
    #: The prevalence, or the mean, at every step.
    series: Curve
    #: The events of the last scan that it belongs to: rank -> title.
    events: dict[int, str]
    examples: list[Citation]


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
        return _feature_view(opened, reference)
    if not is_event_reference(reference):
        if column := measure_column(opened, reference):
            return _measure_view(opened, column)
        if _ROLLOUT.fullmatch(reference):
            return _rollout_view(opened, reference)
        raise UsageError(
            f"{reference!r} is not an event's rank or id, a rollout id, step:N, group:ID, "
            f"prompt:ID, or a feature, which is named kind:value. {_nearest(opened, reference)}"
        )
    result = last_result(opened)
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


def measure_column(opened: Opened, name: str) -> str | None:
    """The column of numbers that a name means, if there is one."""
    schema = opened.store.table().schema
    candidates = (
        name,
        COMPONENT_PREFIX + name,
        META_PREFIX + name,
        opened.store.aliases.get(name, ""),
    )
    for column in candidates:
        if column in schema and (schema[column].is_numeric() or schema[column] == pl.Boolean):
            return column
    return None


def series_of(opened: Opened, name: str) -> Curve:
    """The prevalence of any feature, however rare, or the mean of a column, at every step."""
    if is_feature(name):
        return _prevalence(opened, name, _carriers(opened, name))
    column = measure_column(opened, name)
    if column is None:
        raise UsageError(f"There is no feature or measure {name!r}. {_nearest(opened, name)}")
    return _curve(name, opened.table(), pl.col(column))


def last_result(opened: Opened) -> ScanResult | None:
    last = opened.store.last_scan()
    if last is None or not last.current or not opened.options.judges_as(last.options):
        return None
    try:
        return msgspec.json.decode(last.result_json, type=ScanResult)
    except msgspec.DecodeError:  # saved by another release
        return None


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


def _feature_view(opened: Opened, feature: str) -> FeatureView:
    if kind(feature) in NGRAM_KINDS:
        feature = feature.lower()
    carriers = _carriers(opened, feature)
    return FeatureView(
        feature=feature,
        title=opened.store.glossary().describe(feature),
        carriers=carriers.height,
        rollouts=_judged(opened, feature).height,
        series=_prevalence(opened, feature, carriers),
        events=_events_with(opened, feature),
        examples=_cite(
            opened, carriers.unique("prompt_id", keep="first", maintain_order=True), feature
        ),
    )


def _measure_view(opened: Opened, column: str) -> FeatureView:
    table = opened.table().drop_nulls(column)
    if table.is_empty():
        raise UsageError(f"No rollout has a value for {column}. Name a column that has some.")
    return FeatureView(
        feature=column,
        title=TEXT_MEASURES.get(column, column).rstrip("."),
        carriers=None,
        rollouts=table.height,
        series=_curve(column, table, pl.col(column)),
        events=_events_with(opened, column),
        examples=_cite(opened, table.sort(column, maintain_order=True), None),
    )


def _carriers(opened: Opened, feature: str) -> pl.DataFrame:
    carriers = opened.store.carriers(feature, opened.options.selection)
    if carriers.is_empty():
        raise UsageError(f"No rollout has the feature {feature!r}. {_nearest(opened, feature)}")
    return carriers


def _prevalence(opened: Opened, feature: str, carriers: pl.DataFrame) -> Curve:
    carried = pl.col("rollout_id").is_in(carriers["rollout_id"].implode())
    return _curve(feature, _judged(opened, feature), carried)


def _judged(opened: Opened, feature: str) -> pl.DataFrame:
    """The rollouts of which it is known whether they have a feature."""
    if kind(feature) != "track":
        return opened.table()
    known = read_known(opened.store.folder, opened.store.manifest).filter(feature=feature)
    return opened.table().join(known, on="rollout_id", how="semi", maintain_order="left")


def _curve(name: str, table: pl.DataFrame, value: pl.Expr) -> Curve:
    groups = table.group_by("step", "group_id", maintain_order=True).agg(
        value=value.cast(pl.Float64).mean()
    )
    steps = (
        groups.drop_nulls("value")
        .group_by("step", maintain_order=True)
        .agg(mean=pl.col("value").mean(), se=pl.col("value").std() / pl.len().sqrt())
    )
    errors = None if steps["se"].has_nulls() else steps["se"].to_list()
    return Curve(name, "dump", steps["step"].to_list(), steps["mean"].to_list(), errors)


def _events_with(opened: Opened, name: str) -> dict[int, str]:
    result = last_result(opened)
    return {
        event.rank: event.title
        for event in (result.events if result else [])
        if any(member.name == name for member in event.features)
    }


def _cite(opened: Opened, rollouts: pl.DataFrame, feature: str | None) -> list[Citation]:
    """The first and the last of some rollouts, and a few evenly between them."""
    glossary = opened.store.glossary()
    last = rollouts.height - 1
    chosen = rollouts[sorted({last * i // (_EXAMPLES - 1) for i in range(_EXAMPLES)})]
    citations: list[Citation] = []
    for row in chosen.hstack(opened.store.texts(chosen)).iter_rows(named=True):
        spans = glossary.spans(row, [feature])[feature] if feature else []
        dated = row if opened.store.info.has_steps else row | {"step": None}
        role: Role = "earliest" if feature and not citations else "typical"
        citations.append(Citation.of(dated, spans[0] if spans else None, role))
    return citations


def _nearest(opened: Opened, reference: str) -> str:
    names = opened.store.feature_names()
    value = (reference.partition(":")[2] or reference).lower()
    similar = names.filter(names.str.to_lowercase().str.contains(value, literal=True)).to_list()
    nearest = sorted(similar, key=lambda name: (len(name.partition(":")[2]), name))[:4]
    if not nearest:
        alike = names.filter(names.str.contains(f":{value[:2]}", literal=True))
        nearest = get_close_matches(reference, alike.head(20_000).to_list(), n=3)
    if nearest:
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    return "To list them: rolloutdiff sql DUMP 'select distinct feature from features'"
