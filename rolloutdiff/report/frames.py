"""A result as flat polars frames, and any frame as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Criterion, Metric
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.regrade.results import Flip, Regraded, RegradeResult
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, ScanResult, Standing, Tracked
from rolloutdiff.analysis.runs.results import InRun, RunColumn, RunsBehaviour, RunsResult, shown
from rolloutdiff.commands.records import behaviour_frame, event_frames, prefixed, record_frame
from rolloutdiff.report.escape import FORMULA_START, carriers_sql, csv_cell
from rolloutdiff.signatures.finding import Finding, Skipped

if TYPE_CHECKING:
    import duckdb

Result = ScanResult | CompareResult | DoctorResult | RunsResult | RegradeResult


def frames(result: Result) -> dict[str, pl.DataFrame]:
    """Every table of a result by name, the main one first."""
    if isinstance(result, CompareResult):
        tables = [_comparison_frames(comparison) for comparison in result.comparisons]
        return {name: pl.concat(table[name] for table in tables) for name in tables[0]}
    if isinstance(result, RunsResult):
        return _runs_frames(result)
    if isinstance(result, RegradeResult):
        return {
            "events": record_frame(Regraded, result.events),
            "now_favoured": record_frame(Regraded, result.now_favoured),
            "flips": record_frame(Flip, result.ordering.examples),
        }
    checks = {
        "findings": record_frame(Finding, result.findings),
        "skipped": record_frame(Skipped, result.skipped),
    }
    if isinstance(result, DoctorResult):
        return checks
    return {
        **event_frames(result.events, result.set_aside),
        "series": _series(result.events),
        "early_warnings": behaviour_frame(EarlyWarning, result.early_warnings),
        "standing": behaviour_frame(Standing, result.standing),
        "tracked": record_frame(Tracked, result.tracked),
        "alerts": record_frame(Alert, result.alerts),
        **checks,
    }


class ScannedEvent(Event):
    """An event that can fetch its rollouts. It equals the plain one, and is pickled as that."""

    _connect: Callable[[], duckdb.DuckDBPyConnection]

    def rollouts(self) -> pl.DataFrame:
        """Those that have it, with every column. For a measure, all of them, the highest first."""
        rows: pl.DataFrame = self._connect().sql(carriers_sql(self.features, True)).pl()
        return rows

    def __reduce__(self) -> tuple[type[Event], tuple[Any, ...]]:
        return Event, _values(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and _values(self) == _values(other)


def with_rollouts(event: Event, connect: Callable[[], duckdb.DuckDBPyConnection]) -> Event:
    own = ScannedEvent(*_values(event))
    own._connect = connect
    return own


def _values(event: Event) -> tuple[Any, ...]:
    return tuple(getattr(event, field.name) for field in fields(Event))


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
        "metrics": record_frame(Metric, comparison.metrics),
        "criteria": record_frame(Criterion, comparison.criteria),
        **event_frames(comparison.events, comparison.set_aside),
        "tracked": record_frame(Tracked, comparison.tracked),
    }
    return {
        name: prefixed(
            table, side_a=[comparison.a] * table.height, side_b=[comparison.b] * table.height
        )
        for name, table in tables.items()
    }


def _runs_frames(result: RunsResult) -> dict[str, pl.DataFrame]:
    cells = [(each.title, cell) for each in result.behaviours for cell in each.runs]
    levels = record_frame(InRun, [cell for _, cell in cells]).rename({"name": "run"})
    points = [
        (title, cell.name, *point)
        for title, cell in cells
        if cell.series
        for point in zip(cell.series.steps, cell.series.values, strict=True)
    ]
    schema = {"title": pl.String, "run": pl.String, "step": pl.Int64, "value": pl.Float64}
    settings = {
        f"setting_{name}": [shown(run.settings[name]) for run in result.runs]
        for name in result.runs[0].settings
    }
    return {
        "levels": prefixed(levels, title=[title for title, _ in cells]),
        "behaviours": record_frame(RunsBehaviour, result.behaviours),
        "runs": record_frame(RunColumn, result.runs).hstack(prefixed(pl.DataFrame(), **settings)),
        "series": pl.DataFrame(points, schema=schema, orient="row"),
    }


def _series(events: Sequence[Event]) -> pl.DataFrame:
    rows = [
        (event.id, step, curve.values[position], curve.se[position] if curve.se else None)
        for event in events
        if (curve := event.series)
        for position, step in enumerate(curve.steps)
    ]
    schema = {"event_id": pl.String, "step": pl.Int64, "value": pl.Float64, "se": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")
