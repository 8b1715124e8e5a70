"""`doctor`: check a dump, or a trainer's metrics alone, for known failure signatures."""

from __future__ import annotations

import os
from pathlib import Path

from rolloutdiff.analysis.doctor import DoctorResult, diagnose
from rolloutdiff.commands.dumps import Opened, within_steps
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.reuse import analyse_once, inputs_key
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.files import list_files
from rolloutdiff.readers.metrics import find_metrics, is_metrics_file, read_metrics
from rolloutdiff.store import Store
from rolloutdiff.store.folder import log

#: Files of these kinds may be rollouts that could not be read, which no gate may pass over.
_ROWS = ("jsonl", "parquet", "csv")


def diagnose_dump(request: Request) -> tuple[DoctorResult, list[Store]]:
    """Also gives the dump's store, if there is more than metrics."""
    options, found = request.options, _open_dump_or_metrics(request)
    if isinstance(found, str):
        metrics = within_steps(read_metrics(found), options.selection)
        return diagnose(None, metrics, options.config, options.judging), []
    logged = found.metrics()
    return analyse_once(found, logged, inputs_key(found, logged))[0].doctor, [found.store]


def _open_dump_or_metrics(request: Request) -> Opened | str:
    """The open dump, or the path of a metrics file if metrics are all that there is."""
    (dump,), options = request.dumps, request.options
    if not isinstance(dump, str) or options.reading != ReadOptions() or options.metrics:
        return request.open()
    metrics = dump if is_metrics_file(dump) else None
    if metrics is None:
        try:
            return request.open()
        except DumpError as error:
            metrics = find_metrics(dump) if os.path.isdir(dump) else None
            if metrics is None or not Path(metrics).resolve().is_relative_to(Path(dump).resolve()):
                raise
            tables = (file for file in list_files(dump).files if file.container in _ROWS)
            if not all(is_metrics_file(file.path) for file in tables):
                raise DumpError(f"{error} To check the metrics alone, name {metrics}") from error
            log.warning("Only the metrics are checked, as no rollouts could be read. %s", error)
    if options.selection.where:
        raise UsageError("--where selects rollouts, and there are only metrics. Leave it out.")
    return metrics
