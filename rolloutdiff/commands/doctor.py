"""`doctor`: check a dump, or a trainer's metrics alone, for known failure signatures."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from rolloutdiff.analysis.doctor import DoctorResult, diagnose
from rolloutdiff.commands.dumps import Dump, Opened, Progress, open_dump, within_steps
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.reuse import analyse_once, inputs_key
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.metrics import find_metrics, is_metrics_file, read_metrics
from rolloutdiff.store import Store
from rolloutdiff.store.folder import log


def diagnose_dump(
    dump: Dump,
    options: Options,
    progress: Progress | None = None,
    on_open: Callable[[Store], None] = lambda _: None,
) -> DoctorResult:
    """`on_open` is given the dump's store, if there is more than metrics."""
    found = _open_dump_or_metrics(dump, options, progress)
    if isinstance(found, str):
        metrics = within_steps(read_metrics(found), options.selection)
        return diagnose(None, metrics, options.config, options.judging)
    on_open(found.store)
    logged = found.metrics()
    return analyse_once(found, logged, inputs_key(found, logged))[0].doctor


def _open_dump_or_metrics(dump: Dump, options: Options, progress: Progress | None) -> Opened | str:
    """The open dump, or the path of a metrics file if metrics are all that there is."""
    if not isinstance(dump, str) or options.reading != ReadOptions() or options.metrics:
        return open_dump(dump, options, progress)
    metrics = dump if is_metrics_file(dump) else None
    if metrics is None:
        try:
            return open_dump(dump, options, progress)
        except DumpError as error:
            metrics = find_metrics(dump) if os.path.isdir(dump) else None
            if metrics is None or not Path(metrics).resolve().is_relative_to(Path(dump).resolve()):
                raise
            log.warning("Only the metrics are checked, as no rollouts could be read. %s", error)
    if options.selection.where:
        raise UsageError("--where selects rollouts, and there are only metrics. Leave it out.")
    return metrics
