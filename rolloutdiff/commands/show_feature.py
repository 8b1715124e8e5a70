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
from rolloutdiff.store.tracked import read_known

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


def series_of(opened: Opened, name: str) -> Curve:
    """The prevalence of any feature, however rare, or the mean of a column, at every step."""
    if is_feature(name):
        feature = _as_stored(name)
        return _prevalence(opened, feature, _carriers(opened, feature))
    column = measure_column(opened, name)
    if column is None:
        raise UsageError(
            f"There is no feature or measure {name!r}. {suggest_feature(opened, name)}"
        )
    return _curve(name, opened.table(), pl.col(column))


def feature_view(opened: Opened, feature: str) -> FeatureView:
    feature = _as_stored(feature)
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


def measure_view(opened: Opened, column: str) -> FeatureView:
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


def _as_stored(feature: str) -> str:
    return feature.lower() if kind(feature) in NGRAM_KINDS else feature


def _carriers(opened: Opened, feature: str) -> pl.DataFrame:
    carriers = opened.store.carriers(feature, opened.options.selection)
    if carriers.is_empty():
        raise UsageError(
            f"No rollout has the feature {feature!r}. {suggest_feature(opened, feature)}"
        )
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
