"""`view`: open each dump or window of one, and have its scan at hand."""

from __future__ import annotations

from dataclasses import replace

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import Opened, split_window
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.sides import open_sides, side_names
from rolloutdiff.commands.sweeps import expand_runs
from rolloutdiff.store.folder import log


def open_dumps(request: Request) -> dict[str, Opened]:
    """By name. A lone run reuses the options of its last scan; several are read as sides.

    A folder of runs stands for each of them.
    """
    notes: list[str] = []
    found = expand_runs(request, False, notes)
    for note in notes:
        log.warning("%s", note)
    if len(found) < 2 and (whole := split_window(request.dumps[0]))[1] is None:
        return {side_names([whole])[0]: request.reopen().with_settings()}
    opened = {}
    for side, (_, options) in zip(open_sides(found, request.progress), found, strict=True):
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
