"""From a dump, or from a store given in its place, to an open store that is up to date."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable

import polars as pl

from rolloutdiff import readers
from rolloutdiff.config import Execution, FeatureSettings, ReadOptions
from rolloutdiff.errors import UsageError
from rolloutdiff.store import location
from rolloutdiff.store.access import restrict
from rolloutdiff.store.folder import Folder, absolute, open_folder
from rolloutdiff.store.inventory import DamagedFileError, Inventory, read_frame
from rolloutdiff.store.join import read_join
from rolloutdiff.store.manifest import (
    MANIFEST,
    MARKER,
    METRICS,
    Manifest,
    digest,
    read_manifest,
    require_manifest,
    write_manifest,
)
from rolloutdiff.store.stages import Progress, Stages
from rolloutdiff.store.store import Store
from rolloutdiff.store.update import (
    Update,
    chosen_options,
    holds_another_dump,
    is_same_run,
    needs_nothing,
)
from rolloutdiff.store.workers import Workers


def ingest(
    dump: str | os.PathLike[str] | pl.DataFrame,
    options: ReadOptions = ReadOptions(),
    execution: Execution = Execution(),
    progress: Progress | None = None,
    settings: FeatureSettings | None = None,
) -> Store:
    """The store of a dump, made or updated as needed. `dump` may itself be a store.

    `progress` is called with (done, total) in arbitrary units, and only when there is work to do.
    With no `settings`, the store keeps those that it was last given.
    """
    Workers(execution)  # refuses a Ray that is not installed, before anything is written
    path = os.fspath(dump) if isinstance(dump, str | os.PathLike) else None
    if path and location.is_store(path):
        return _reopen(open_folder(path), options, execution, progress, settings)
    join = read_join(options)
    joined = [options.join] if options.join else []
    options = dataclasses.replace(options, join=None, on=())
    plan = readers.discover(dump, options)
    name = path or f"frame://frame-{digest([part.key for part in plan.parts])}"
    folder = location.claim(execution.store or location.default_store(name, options))
    place = absolute(path) if path else None
    files = [file.path for part in plan.parts for file in (part.source, *part.companions)]
    restrict(folder, [*(files if path else [None]), *joined])
    store = _open(
        folder,
        path,
        execution,
        progress,
        settings,
        lambda update: update.from_dump(place, plan, options, join, execution.store is not None),
    )
    store.plan = plan if path else None
    return store


def _open(
    folder: Folder,
    dump: str | None,
    execution: Execution,
    progress: Progress | None,
    settings: FeatureSettings | None,
    bring_up_to_date: Callable[[Update], Manifest],
) -> Store:
    if folder.location.startswith("memory://"):  # no other process can see it
        execution = Execution(execution.store, workers=1)
    with folder.locked(MARKER) as locked, Workers(execution) as workers:
        previous = read_manifest(folder)
        settings = settings or (previous.settings if previous else FeatureSettings())
        stages = Stages(folder, workers, settings, progress)
        try:
            manifest = bring_up_to_date(Update(Inventory(folder), locked, previous, stages))
        except DamagedFileError:  # this time, every file is checksummed
            manifest = bring_up_to_date(Update(Inventory(folder), locked, previous, stages))
        return Store(folder, manifest, dump, execution)


def _reopen(
    folder: Folder,
    options: ReadOptions,
    execution: Execution,
    progress: Progress | None,
    settings: FeatureSettings | None,
) -> Store:
    """A store without its dump. It is copied if --store says so, or if it must change and can't."""
    manifest = require_manifest(folder)
    _refuse_other_options(manifest, options)
    join = read_join(options, manifest.joined)
    target = execution.store
    if target is None and not folder.is_writable():
        wanted = join or manifest.joined, settings or manifest.settings
        if not needs_nothing(Inventory(folder), manifest, *wanted):
            target = location.default_store(folder.location, ReadOptions())
    if target and absolute(target) != folder.location:
        folder = _copy(folder, location.claim(target), is_named=execution.store is not None)
    if join:
        restrict(folder, [options.join])
    return _open(folder, None, execution, progress, settings, lambda update: update.from_text(join))


def _copy(original: Folder, copy: Folder, is_named: bool) -> Folder:
    restrict(copy, [original.path(MANIFEST)])
    with copy.locked(MARKER), original.locked(MARKER):
        held, manifest, present = read_manifest(copy), require_manifest(original), Inventory(copy)
        may_differ = held and is_named and (held.place is None or held.place != manifest.place)
        if (
            held
            and may_differ
            and not is_same_run(present, held, None, read_frame(original, manifest.index))
        ):
            raise holds_another_dump(copy.location)
        missing = [file.name for file in manifest.files if not present.is_whole([file])]
        copy.delete(METRICS)
        for name in (*missing, METRICS):
            if content := original.read(name):
                copy.write(name, content)
        write_manifest(copy, manifest)
    return copy


def _refuse_other_options(manifest: Manifest, options: ReadOptions) -> None:
    used = {"format": manifest.info.format} | manifest.options
    for name, value in chosen_options(options).items():
        if value != used.get(name):
            raise UsageError(
                f"--{name.replace('_', '-')} changes how a dump is read, and this is a store whose "
                "rows were read another way. Name the dump instead, or leave the option out."
            )
