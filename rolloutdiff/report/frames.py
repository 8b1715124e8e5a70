"""A result as flat polars frames, and any frame as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import polars as pl

from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Criterion, Metric
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, ScanResult, Standing, Tracked
from rolloutdiff.commands.records import behaviour_frame, event_frames, prefixed, record_frame
from rolloutdiff.report.escape import FORMULA_START, csv_cell
from rolloutdiff.signatures.finding import Finding, Skipped


def frames(result: ScanResult | CompareResult | DoctorResult) -> dict[str, pl.DataFrame]:
    """Every table of a result by name, the main one first."""
    if isinstance(result, CompareResult):
        tables = [_comparison_frames(comparison) for comparison in result.comparisons]
        return {name: pl.concat(table[name] for table in tables) for name in tables[0]}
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


def _series(events: Sequence[Event]) -> pl.DataFrame:
    rows = [
        (event.id, step, curve.values[position], curve.se[position] if curve.se else None)
        for event in events
        if (curve := event.series)
        for position, step in enumerate(curve.steps)
    ]
    schema = {"event_id": pl.String, "step": pl.Int64, "value": pl.Float64, "se": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")
