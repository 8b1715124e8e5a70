"""`view`: open each dump or window of one, and have its scan at hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import Opened, Progress, reopen, split_window
from rolloutdiff.commands.options import Options, typed_by_side
from rolloutdiff.commands.runs import MAX_RUNS
from rolloutdiff.commands.scan import Scanned, scan_opened
from rolloutdiff.commands.show import last_result
from rolloutdiff.commands.sides import open_sides, side_names
from rolloutdiff.commands.sweeps import find_runs
from rolloutdiff.errors import UsageError
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.store.folder import log
from rolloutdiff.store.run import Run
from rolloutdiff.store.tracked import read_known
from rolloutdiff.version import __version__


def open_dumps(
    dumps: Sequence[str], arguments: Mapping[str, Any], reuse: bool, progress: Progress | None
) -> dict[str, Opened]:
    """By name. A lone run may `reuse` the options of its last scan; several are read as sides.

    A folder of runs stands for each of them.
    """
    notes: list[str] = []
    found = [
        (run, options)
        for dump, options in zip(
            dumps, map(Options.of, typed_by_side(arguments, len(dumps))), strict=True
        )
        for run in find_runs(dump, options.reading, False, notes)
    ]
    for note in notes:
        log.warning("%s", note)
    if len(found) > MAX_RUNS:
        raise UsageError(f"There are {len(found):,} runs, and at most {MAX_RUNS} fit. Name fewer.")
    if len(found) < 2 and len(dumps) == 1 and (whole := split_window(dumps[0]))[1] is None:
        return {
            side_names([whole])[0]: reopen(dumps[0], arguments, reuse, progress).with_settings()
        }
    runs, first = [run for run, _ in found], found[0][1]
    readings = [options.reading for _, options in found]
    sides = open_sides(
        runs, readings, first.selection, first.execution, progress, first.config.features
    )
    opened = {}
    for side, (_, options) in zip(sides, found, strict=True):
        steps = side.selection.first_step, side.selection.last_step
        given = options.given | ({} if steps == (None, None) else {"steps": steps})
        opened[side.source.name] = Opened(side.store, Options.of(given))
    return opened


def current_scan(opened: Opened, record: bool) -> Scanned:
    """The last scan if it would come out the same now, and otherwise a new one."""
    # What a file of settings or of definitions holds may have changed under the same name.
    from_files = opened.options.given.keys() & {"config", "track"}
    last = None if from_files else last_result(opened)
    if last is None or last.version != __version__:
        return scan_opened(opened, record)
    store, run = opened.store, opened.run()
    added = _masks(store.added(), run)
    index = run.index.with_carriers({name: np.flatnonzero(mask) for name, mask in added.items()})
    known = _masks(read_known(store.folder, store.manifest), run)
    return Scanned(last, replace(run, index=index, glossary=store.glossary()), known)


def _masks(pairs: pl.DataFrame, run: Run) -> dict[str, Bools]:
    """From a table of `feature` and `rollout_id`."""
    return {
        str(name): run.table["rollout_id"].is_in(rows["rollout_id"].implode()).to_numpy()
        for (name,), rows in pairs.select("feature", "rollout_id").group_by("feature")
    }


def reread(opened: Opened) -> Opened:
    """With whatever its dump has gained since."""
    store, options = opened.store, opened.options
    if store.dump is None:
        return opened
    execution = replace(options.execution, store=store.path)
    now = stores.ingest(store.dump, options.reading, execution, None, store.manifest.settings)
    return opened if now.content_hash == store.content_hash else Opened(now, options)
