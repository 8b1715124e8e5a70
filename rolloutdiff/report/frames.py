"""A result as flat polars frames, and any frame as CSV that is safe to open in a spreadsheet.

Columns are the JSON keys, with a nested key joined by an underscore (`reward_verdict`) and an
interval split into `_low` and `_high`. A frame without rows still has its columns.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
import polars as pl

from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Criterion, Metric
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, Member, ScanResult, Standing
from rolloutdiff.report.escape import FORMULA_START, csv_cell
from rolloutdiff.schema import Citation, Curve
from rolloutdiff.signatures.finding import Finding, Skipped

_TYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    list[str]: pl.List(pl.String),
}
_Path = tuple[str | int, ...]


def frames(result: ScanResult | CompareResult | DoctorResult) -> dict[str, pl.DataFrame]:
    """Every table of a result by name, the main one first."""
    if isinstance(result, CompareResult):
        tables = [_comparison_frames(comparison) for comparison in result.comparisons]
        return {name: pl.concat(table[name] for table in tables) for name in tables[0]}
    checks = {
        "findings": _frame(Finding, result.findings),
        "skipped": _frame(Skipped, result.skipped),
    }
    if isinstance(result, DoctorResult):
        return checks
    return {
        **_event_frames(result.events, result.set_aside),
        "series": _series(result.events),
        "early_warnings": _behaviours(EarlyWarning, result.early_warnings),
        "standing": _behaviours(Standing, result.standing),
        "alerts": _frame(Alert, result.alerts),
        **checks,
    }


def main_frame(result: ScanResult | CompareResult | DoctorResult) -> pl.DataFrame:
    """The events of a scan, the metrics of a comparison, or the doctor's findings."""
    return next(iter(frames(result).values()))


def to_csv(frame: pl.DataFrame) -> str:
    """CSV in which no cell is a formula. Nested values are written as JSON."""
    flat = pl.DataFrame([_csv_column(column) for column in frame.iter_columns()])
    header = pl.DataFrame([[csv_cell(name) for name in frame.columns]], orient="row")
    return header.write_csv(include_header=False) + flat.write_csv(include_header=False)


def _csv_column(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        cells = [
            None if value is None else msgspec.json.encode(value).decode()
            for value in column.to_list()
        ]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        column = column.dt.to_string("iso")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).str.replace(FORMULA_START, "'${0}")
    return column


def _comparison_frames(comparison: Comparison) -> dict[str, pl.DataFrame]:
    tables = {
        "metrics": _frame(Metric, comparison.metrics),
        "criteria": _frame(Criterion, comparison.criteria),
        **_event_frames(comparison.events, comparison.set_aside),
    }
    return {
        name: _prefixed(
            table, side_a=[comparison.a] * table.height, side_b=[comparison.b] * table.height
        )
        for name, table in tables.items()
    }


def _event_frames(events: Sequence[Event], set_aside: Sequence[Event]) -> dict[str, pl.DataFrame]:
    return {
        "events": _behaviours(Event, events),
        "set_aside": _behaviours(Event, set_aside),
        "event_features": _children(events, "features", Member).rename({"name": "feature"}),
        "citations": _children(events, "citations", Citation),
    }


def _behaviours(kind: type, items: Sequence[Event | EarlyWarning | Standing]) -> pl.DataFrame:
    leads = [item.features[0].name for item in items]
    payers = [[part.name for part in item.reward.components if part.pays] for item in items]
    return _frame(kind, items).with_columns(
        lead_feature=pl.Series(leads, dtype=pl.String),
        paid_by=pl.Series(payers, dtype=pl.List(pl.String)),
    )


def _children(events: Sequence[Event], field: str, kind: type) -> pl.DataFrame:
    pairs = [(event.id, child) for event in events for child in getattr(event, field)]
    table = _frame(kind, [child for _, child in pairs])
    return _prefixed(table, event_id=[event_id for event_id, _ in pairs])


def _series(events: Sequence[Event]) -> pl.DataFrame:
    rows = [
        (event.id, step, curve.values[position], curve.se[position] if curve.se else None)
        for event in events
        if (curve := event.series)
        for position, step in enumerate(curve.steps)
    ]
    schema = {"event_id": pl.String, "step": pl.Int64, "value": pl.Float64, "se": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _prefixed(table: pl.DataFrame, **columns: list[str]) -> pl.DataFrame:
    first = [pl.Series(name, values, pl.String) for name, values in columns.items()]
    return pl.DataFrame([*first, *table.iter_columns()])


def _frame(kind: type, records: Sequence[Any]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, [_follow(record, path) for record in records], dtype, strict=False)
            for name, path, dtype in _columns(kind)
        ]
    )


def _follow(value: Any, path: _Path) -> Any:
    for key in path:
        if value is None:
            break
        value = value[key] if isinstance(key, int) else getattr(value, key)
    return value


@cache
def _columns(kind: type) -> list[tuple[str, _Path, pl.DataType]]:
    return [
        column
        for name, hint in get_type_hints(kind).items()
        for column in _field_columns(name, hint)
    ]


def _field_columns(name: str, hint: Any) -> Iterator[tuple[str, _Path, pl.DataType]]:
    """The columns that one field gives. Curves and lists of records give none."""
    if get_origin(hint) in (Union, UnionType):
        hint = next(option for option in get_args(hint) if option is not NoneType)
    if get_origin(hint) is Literal:
        hint = str
    if hint in _TYPES:
        yield name, (name,), _TYPES[hint]
    elif hint == tuple[float, float]:
        yield f"{name}_low", (name, 0), pl.Float64()
        yield f"{name}_high", (name, 1), pl.Float64()
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint) and hint is not Curve:
        for inner, path, dtype in _columns(hint):
            yield f"{name}_{inner}", (name, *path), dtype
