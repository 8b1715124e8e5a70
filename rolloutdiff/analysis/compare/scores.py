"""The numeric columns of the sides, as one mean for each prompt, and their resampled estimates."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.analysis.core.contrast import Column
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.registry import TEXT_MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, holds_numbers, own_name
from rolloutdiff.stats.arrays import Floats

#: Columns of whole numbers that name or number a rollout, and do not measure it.
_IDENTIFIER = re.compile(
    r"(.*[_.\s])?(id|uid|idx|index|seed|timestamp)"
    r"|(.*\.)?(i|qid|sample|trial|epoch|rollout|repeat|attempt|(global_)?step)(_?(no|num|number))?",
    re.IGNORECASE,
)
#: A column with such a name is a date if its values are seconds or less since 1970, from 2001 on.
_TIME = re.compile(
    r"time|date|start|end|finish|creat|updat|unix|epoch|clock|(?<![a-z])(at|ts|t)$", re.IGNORECASE
)
_EPOCH = 1e9


def numeric_columns(sides: Sequence[SideTable]) -> dict[str, Column]:
    """Reward, its components, the text measures, then every other number or boolean."""
    held = [_numeric_names(side) for side in sides]
    components = [
        name for names in held for name in names if names[name].startswith(COMPONENT_PREFIX)
    ]
    order = ["reward", *components, *TEXT_MEASURES, *(name for names in held for name in names)]
    return {
        name: Column(
            name,
            [_numbers(side, names.get(name)) for side, names in zip(sides, held, strict=True)],
            name in components,
        )
        for name in dict.fromkeys(order)
        if any(name in names for names in held)
    }


def find_column(
    name: str, sides: Sequence[SideTable], columns: dict[str, Column], use: str
) -> Column:
    """The metric that the user means, by our name for it or by each dump's own."""
    own = [side.column(name) or side.column(own_name(name)) for side in sides]
    for side, column in zip(sides, own, strict=True):
        if column and not holds_numbers(side.table[column]):
            example = side.table[column].drop_nulls().head(1).to_list()
            if example:
                raise UsageError(
                    f"{use}: column {name!r} of {side.name} holds text such as {example[0]!r}. "
                    "Name a column of numbers or booleans."
                )
    values = [_numbers(side, column) for side, column in zip(sides, own, strict=True)]
    if all(np.isnan(side).all() for side in values):
        raise UsageError(f"{use}: no side has values of {name!r}. {suggest(name, columns)}")
    for metric in columns.values():
        same = (
            np.array_equal(*pair, equal_nan=True)
            for pair in zip(metric.values, values, strict=True)
        )
        if metric.name in {*own, *map(own_name, filter(None, own))} and all(same):
            return metric
    is_summary = any(column in side.info.summaries for side, column in zip(sides, own, strict=True))
    return Column(name, values, is_summary=is_summary)


def identifiers(sides: Sequence[SideTable]) -> list[str]:
    """The numeric columns that are no metrics."""
    columns = (values for side in sides for values in side.table.drop(side.cut_by or []))
    return list(
        dict.fromkeys(own_name(values.name) for values in columns if _is_identifier(values))
    )


def _is_identifier(values: pl.Series) -> bool:
    if not (values.name.startswith(META_PREFIX) and values.dtype.is_numeric()):
        return False
    if (
        _TIME.search(own_name(values.name))
        and (values.cast(pl.Float64).drop_nulls() >= _EPOCH).all()
    ):
        return True
    whole = "timestamp" in values.name or (values.cast(pl.Float64) % 1 == 0).all()
    return bool(whole and _IDENTIFIER.fullmatch(own_name(values.name)))


def _numeric_names(side: SideTable) -> dict[str, str]:
    """Metric -> column. A column keeps its prefix only if its own name is taken."""
    names = {}
    for values in side.table.iter_columns():
        column, bare = values.name, own_name(values.name)
        wanted = bare != column or column in ("reward", "truncated", *TEXT_MEASURES)
        wanted = wanted and column != side.cut_by and not _is_identifier(values)
        wanted = wanted and column not in side.info.summaries
        if wanted and holds_numbers(values) and values.count():
            names[bare if side.column(bare) == column else column] = column
    return names


def _numbers(side: SideTable, column: str | None) -> Floats:
    if column is None:
        return np.full(side.table.height, np.nan)
    values = side.table[column].cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
