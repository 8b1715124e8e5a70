"""`view`: open each dump or window of one, and have its scan at hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import Opened, Progress, reopen, split_window
from rolloutdiff.commands.options import Options, typed_by_side
from rolloutdiff.commands.sides import side_names
from rolloutdiff.commands.sweeps import expand_runs, open_runs
from rolloutdiff.store.folder import log


def open_dumps(
    dumps: Sequence[str], arguments: Mapping[str, Any], reuse: bool, progress: Progress | None
) -> dict[str, Opened]:
    """By name. A lone run may `reuse` the options of its last scan; several are read as sides.

    A folder of runs stands for each of them.
    """
    notes: list[str] = []
    each = [Options.of(side) for side in typed_by_side(arguments, len(dumps))]
    found = expand_runs(dumps, each, False, notes)
    for note in notes:
        log.warning("%s", note)
    if len(found) < 2 and len(dumps) == 1 and (whole := split_window(dumps[0]))[1] is None:
        return {
            side_names([whole])[0]: reopen(dumps[0], arguments, reuse, progress).with_settings()
        }
    opened = {}
    for side, (_, options) in zip(open_runs(found, progress), found, strict=True):
        steps = side.selection.first_step, side.selection.last_step
        given = options.given | ({} if steps == (None, None) else {"steps": steps})
        opened[side.source.name] = Opened(side.store, Options.of(given))
    return opened


def reread(opened: Opened) -> Opened:
    """With whatever its dump has gained since."""
    store, options = opened.store, opened.options
    if store.dump is None:
        return opened
    execution = replace(options.execution, store=store.path)
    now = stores.ingest(store.dump, options.reading, execution, None, store.manifest.settings)
    is_same = (now.content_hash, now.info) == (store.content_hash, store.info)
    return opened if is_same else Opened(now, options)
