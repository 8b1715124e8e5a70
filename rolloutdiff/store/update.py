"""One update of a store, which does only what is missing.

Every file is finished before anything refers to it, and the manifest is replaced last. An update
that stops at any point leaves the previous state readable and its own work reusable.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from rolloutdiff import readers
from rolloutdiff.config import FeatureSettings, ReadOptions
from rolloutdiff.errors import StoreError
from rolloutdiff.features import registry
from rolloutdiff.store import compaction, index, packs, shards
from rolloutdiff.store.columns import find_aliases
from rolloutdiff.store.executors import Executor, Result, Task
from rolloutdiff.store.folder import File, Folder
from rolloutdiff.store.inventory import Inventory, read_frame, read_whole
from rolloutdiff.store.join import Join
from rolloutdiff.store.manifest import (
    FORMAT_VERSION,
    METRICS,
    ROLLOUTS,
    Joined,
    Manifest,
    Shard,
    digest,
    needs_dump,
    read_manifest,
    require_manifest,
    write_manifest,
)
from rolloutdiff.store.ownership import place_key, refuse_another_dump

Progress = Callable[[int, int], None]

#: Progress counts thousandths, of which reading takes about this many and featurizing the rest.
READING, TOTAL = 150, 1000


def chosen_options(options: ReadOptions) -> dict[str, Any]:
    values = dataclasses.asdict(options)
    return {name: value for name, value in values.items() if value and name not in ("join", "on")}


def is_current(manifest: Manifest, join: Join | Joined | None, settings: FeatureSettings) -> bool:
    """Whether a store has this join, and today's features under these settings."""
    same_join = (join and join.digest) == (manifest.joined and manifest.joined.digest)
    keys = [each.key for each in registry.featurizers(settings)]
    return same_join and (manifest.featurizers, manifest.settings) == (keys, settings)


class Update:
    """Made by the holder of the store's lock; `locked` is false where there are no locks.

    With no `settings`, those that the store has are kept.
    """

    def __init__(
        self,
        folder: Folder,
        locked: bool,
        executor: Executor,
        progress: Progress | None,
        settings: FeatureSettings | None,
    ) -> None:
        self._folder = folder
        self._locked = locked
        self._executor = executor
        self._progress = progress
        self._reported: int | None = None
        self._previous = read_manifest(folder)
        self._inventory = Inventory(folder)
        earlier = self._previous.settings if self._previous else FeatureSettings()
        self._settings = settings or earlier
        self._featurizers = registry.featurizers(self._settings)
        self._keys = [each.key for each in self._featurizers]

    def from_dump(
        self,
        dump: str | None,
        plan: readers.Plan,
        options: ReadOptions,
        join: Join | None,
        is_named: bool,
    ) -> Manifest:
        """A store that `is_named` by the user is not given to another dump."""
        source = digest(packs.pack_id(dump, plan.parts), plan.spec, chosen_options(options))
        previous = self._previous
        unchanged = previous and previous.source == source and not previous.info.skipped_files
        if previous and unchanged and self._needs_nothing(previous, join):
            return self._settle(previous)
        present = set(self._inventory.entries)
        read = self._read(dump, plan)
        table, info = readers.assemble(*packs.thin_rows(self._folder, read, plan), plan, options)
        if previous and is_named:
            try:
                refuse_another_dump(self._inventory, previous, dump, table)
            except StoreError:
                self._inventory.sweep(present, locked=self._locked)
                raise
        aliases = find_aliases(plan.spec.columns, table)
        stored = sorted((shard for pack in read for shard in pack.shards), key=lambda s: s.id)
        joined = None
        if join:
            table, joined = join.attach(table, aliases, self._texts(stored))
        used = set(table["shard"].unique())
        done = self._featurize([shard for shard in stored if shard.id in used])
        table = index.with_measures(self._folder, table, done, self._featurizers)
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            source=source,
            options=chosen_options(options),
            content_hash=index.content_hash(table),
            info=info,
            aliases=aliases,
            index=index.write_index(self._folder, table, self._keys),
            shards=done,
            joined=joined,
            settings=self._settings,
            featurizers=self._keys,
            place=place_key(dump),
        )
        if previous and previous.source != source:
            self._folder.delete(METRICS)  # they may be another run's
        return self._publish(manifest, self._work_files(read, used))

    def from_text(self, join: Join | None) -> Manifest:
        """Without the dump, features and the join can be made again, and nothing else."""
        manifest = require_manifest(self._folder)
        if self._needs_nothing(manifest, join or manifest.joined):
            return self._settle(manifest)
        for file in (manifest.index, *(shard.text for shard in manifest.shards)):
            if not self._inventory.is_whole([file]):
                raise needs_dump(self._folder, f"{file.name} is damaged or missing")
        table, joined = read_frame(self._folder, manifest.index), manifest.joined
        if join:
            table = table.drop(joined.columns if joined else [])
            table, joined = join.attach(table, manifest.aliases, self._texts(manifest.shards))
        done = self._featurize(manifest.shards)
        table = index.with_measures(self._folder, table, done, self._featurizers)
        manifest = replace(
            manifest,
            format_version=FORMAT_VERSION,
            content_hash=index.content_hash(table),
            index=index.write_index(self._folder, table, self._keys),
            shards=done,
            joined=joined,
            settings=self._settings,
            featurizers=self._keys,
        )
        work = [name for name in self._inventory.entries if name.startswith(("work/", "text/"))]
        return self._publish(manifest, work)

    def _needs_nothing(self, manifest: Manifest, join: Join | Joined | None) -> bool:
        current = is_current(manifest, join, self._settings)
        return current and self._inventory.is_whole(manifest.files)

    def _work_files(self, read: Sequence[packs.Pack], used: set[str]) -> list[str]:
        """What the next update can reuse, with the features of shards that another split needs."""
        names = [name for pack in read for name in (pack.receipt, *_names(pack.files))]
        unused = (shard for pack in read for shard in pack.shards if shard.id not in used)
        spare = (shards.with_outputs(self._inventory, shard, self._keys) for shard in unused)
        return names + [name for shard in spare for name in _shard_names(shard)]

    def _texts(self, stored: Sequence[Shard]) -> shards.Texts:
        return shards.Texts(self._folder, stored)

    def _read(self, dump: str | None, plan: readers.Plan) -> list[packs.Pack]:
        done = packs.finished_packs(self._inventory, dump, plan)
        done = compaction.compact(self._inventory, dump, plan, done, self._keys)
        covered = {part.key for pack in done for part in pack.parts}
        missing = {part.key: part for part in plan.parts if part.key not in covered}
        divided = packs.divide(list(missing.values()), self._executor.workers)
        tasks = [packs.PackTask(self._folder, dump, plan.spec, parts) for parts in divided]
        by_id = {task.id: task for task in tasks}
        sizes = [sum(part.size for part in task.parts) for task in tasks]
        for pack in self._run(packs.read_pack, tasks, sizes, 0, READING):
            retry = packs.reads_better(pack, plan.spec, missing)
            done.append(packs.read_pack(by_id[pack.id]) if retry else pack)
        self._inventory.trust(file for pack in done for file in pack.files)
        return done

    def _run(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[int],
        first: int,
        last: int,
    ) -> Iterator[Result]:
        """Run tasks while progress goes from `first` to `last`."""
        if tasks:
            self._report(first)
        # Where one task is nearly all the work, a pool would add memory and save no time.
        size = min(sum(sizes), 2 * (sum(sizes) - max(sizes, default=0)))
        for count, result in enumerate(self._executor.map(function, tasks, size), 1):
            self._report(first + (last - first) * count // len(tasks))
            yield result

    def _report(self, done: int) -> None:
        if self._progress and done != self._reported:
            self._progress(done, TOTAL)
        self._reported = done

    def _featurize(self, wanted: Sequence[Shard]) -> list[Shard]:
        done = {s.id: shards.with_outputs(self._inventory, s, self._keys) for s in wanted}
        tasks = [
            shards.FeaturizeTask(self._folder, shard, self._settings, missing)
            for shard in sorted(done.values(), key=lambda shard: -shard.size)
            if (missing := [key for key in self._keys if key not in shard.outputs])
        ]
        for each in self._featurizers if tasks else ():
            each.check()
        sizes = [task.shard.size for task in tasks]
        for shard in self._run(shards.featurize_shard, tasks, sizes, READING, TOTAL):
            done[shard.id] = shard
        if self._reported is not None:
            self._report(TOTAL)
        return [done[shard.id] for shard in wanted]

    def _publish(self, manifest: Manifest, work: list[str]) -> Manifest:
        write_manifest(self._folder, manifest)
        self._inventory.trust(manifest.files)
        needed = {manifest.index.name, *work}
        needed.update(name for shard in manifest.shards for name in _shard_names(shard))
        if self._previous and not self._locked:
            needed.update(_names(self._previous.files))
        self._inventory.sweep(needed, locked=self._locked)
        return self._settle(manifest)

    def _settle(self, manifest: Manifest) -> Manifest:
        """Renew what is only a convenience, as far as the store may be written to."""
        copy = replace(manifest.index, name=ROLLOUTS)
        if not self._inventory.is_whole([copy]):
            with suppress(StoreError):
                self._folder.write(ROLLOUTS, read_whole(self._folder, manifest.index))
        self._inventory.save()
        return manifest


def _names(files: Iterable[File]) -> list[str]:
    return [file.name for file in files]


def _shard_names(shard: Shard) -> list[str]:
    return [*_names(shard.files), shards.receipt_name(shard)]
