"""What `show` gives for a feature or a measure: its series, its events and some examples."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from rolloutdiff.commands.dumps import Opened
from rolloutdiff.errors import UsageError
from rolloutdiff.features.naming import NGRAM_KINDS, is_feature, kind
from rolloutdiff.features.registry import MEASURES
from rolloutdiff.schema import Citation, Curve, Role, holds_numbers
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.scans import read_known

_EXAMPLES = 4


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


def measure_column(opened: Opened, name: str) -> str | None:
    """The column of numbers that a name means, if there is one."""
    table = opened.store.table()
    column = own_names(table.columns, opened.store.aliases).get(name)
    return column if column and holds_numbers(table[column]) else None


def feature_view(opened: Opened, name: str) -> FeatureView:
    """Of any feature, however rare, or of a column of numbers."""
    if is_feature(name):
        return _of_feature(opened, name.lower() if kind(name) in NGRAM_KINDS else name)
    if (column := measure_column(opened, name)) is None:
        raise UsageError(
            f"There is no feature or measure {name!r}. {suggest_feature(opened, name)}"
        )
    table = opened.table().drop_nulls(column)
    if table.is_empty():
        raise UsageError(f"No rollout has a value for {column}. Name a column that has some.")
    return FeatureView(
        feature=column,
        title=MEASURES.get(column, column).rstrip("."),
        carriers=None,
        rollouts=table.height,
        series=_curve(column, table, pl.col(column)),
        events=_events_with(opened, column),
        examples=_cite(opened, table.sort(column, maintain_order=True), None),
    )


def _of_feature(opened: Opened, feature: str) -> FeatureView:
    store, judged = opened.store, opened.table()
    carriers = store.carriers(feature, opened.options.selection)
    if carriers.is_empty():
        raise UsageError(
            f"No rollout has the feature {feature!r}. {suggest_feature(opened, feature)}"
        )
    if kind(feature) == "track":  # Of some rollouts, it may not be known.
        known = read_known(store.folder, store.manifest).filter(feature=feature)
        judged = judged.join(known, on="rollout_id", how="semi", maintain_order="left")
    firsts = carriers.unique("prompt_id", keep="first", maintain_order=True)
    return FeatureView(
        feature=feature,
        title=store.glossary().describe(feature),
        carriers=carriers.height,
        rollouts=judged.height,
        series=_curve(
            feature, judged, pl.col("rollout_id").is_in(carriers["rollout_id"].implode())
        ),
        events=_events_with(opened, feature),
        examples=_cite(opened, firsts, feature),
    )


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
    result = opened.last_result()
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


def suggest_feature(opened: Opened, reference: str) -> str:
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
