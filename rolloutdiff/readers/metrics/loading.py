"""The metrics at a path, which may be a file or a run's folder."""

from __future__ import annotations

import logging
import os

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.containers import FILE_ERRORS, explain
from rolloutdiff.readers.files import DumpFile, list_files
from rolloutdiff.readers.metrics import names, sources
from rolloutdiff.readers.metrics.locating import find_metrics
from rolloutdiff.readers.metrics.reading import ACCEPTED, long_table
from rolloutdiff.readers.plan import Log

log = logging.getLogger(__name__)


def read_metrics(path: str | os.PathLike[str]) -> pl.DataFrame:
    """`step`, `name` as logged, `value`, and `quantity`, which is null unless it is recognised.

    Sorted by name and step. Where a resumed run logged a step again, the later value stands;
    several updates of the optimiser in one step are averaged. Evaluation rows get `eval/`. A
    logged NaN or infinity is kept, since it is a symptom; an empty cell gives no row.
    """
    path = os.fspath(path)
    table = pl.concat(_read(source) for source in _files(path))
    if table.is_empty():
        raise DumpError(f"{path} holds no metrics. {ACCEPTED}")
    table = table.unique(["name", "step"], keep="last").sort("name", "step")
    known = names.quantities(table["name"].unique())
    quantity = pl.col("name").replace_strict(known, default=None, return_dtype=pl.String)
    return table.with_columns(quantity=quantity)


def _files(path: str) -> list[DumpFile]:
    listing = list_files(path)
    if listing.kind != "folder":
        return listing.files
    found = find_metrics(path)
    inner = list_files(found) if found else listing
    files = (
        inner.files if inner.kind == "file" else list(filter(sources.is_tensorboard, inner.files))
    )
    if not files:
        raise DumpError(f"There is no metrics file in {path}. {ACCEPTED}")
    return files


def _read(source: DumpFile) -> pl.DataFrame:
    skips = Log(source.name)
    try:
        table = long_table(sources.records(source, skips), source.name, skips)
    except FILE_ERRORS as error:
        raise DumpError(f"Cannot read the metrics in {source.name}: {explain(error)}.") from error
    if lost := [skip for skip in skips.drain() if skip.count]:
        count = sum(skip.count for skip in lost)
        where = f"line {lost[0].row}: " if lost[0].row else ""
        log.warning("Skipped %d in %s (%s%s).", count, source.name, where, lost[0].reason)
    return table
