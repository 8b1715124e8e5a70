"""One update of a store, which does only what is missing.

Every file is finished before anything refers to it, and the manifest is replaced last. An update
that stops at any point leaves the previous state readable and its own work reusable.
"""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from msgspec.structs import replace

from rolloutdiff import readers
from rolloutdiff.config import FeatureSettings, ReadOptions
from rolloutdiff.errors import StoreError
from rolloutdiff.features import registry
from rolloutdiff.store import compaction, packs, shards
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.columns import find_aliases
from rolloutdiff.store.folder import File, parquet_bytes
from rolloutdiff.store.inventory import Inventory, read_frame, read_whole
from rolloutdiff.store.join import Join
from rolloutdiff.store.manifest import (
    ADDRESS,
    FORMAT_VERSION,
    METRICS,
    ROLLOUTS,
    SOURCE,
    Joined,
    Manifest,
    Shard,
    digest,
    needs_dump,
    require_manifest,
    write_manifest,
)
from rolloutdiff.store.stages import Stages

_IDENTITY = ["rollout_id", "reward"]


def chosen_options(options: ReadOptions) -> dict[str, Any]:
    values = dataclasses.asdict(options)
    return {name: value for name, value in values.items() if value and name not in ("join", "on")}


def needs_nothing(
    inventory: Inventory, manifest: Manifest, join: Join | Joined | None, settings: FeatureSettings
) -> bool:
    """Whether a store is whole, and has this join and today's features under these settings."""
    same_join = (join and join.digest) == (manifest.joined and manifest.joined.digest)
    keys = [each.key for each in registry.featurizers(settings)]
    is_current = same_join and (manifest.featurizers, manifest.settings) == (keys, settings)
    return is_current and inventory.is_whole(manifest.files)


class Update:
    """Made by the holder of the store's lock; `locked` is false where there are no locks."""

    def __init__(
        self, inventory: Inventory, locked: bool, previous: Manifest | None, stages: Stages
    ) -> None:
        self._inventory, self._folder, self._locked = inventory, inventory.folder, locked
        self._previous, self._stages = previous, stages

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
        previous, inventory, stages = self._previous, self._inventory, self._stages
        unchanged = previous and previous.source == source and not previous.info.skipped_files
        if previous and unchanged and needs_nothing(inventory, previous, join, stages.settings):
            return self._settle(previous)
        present = set(inventory.entries)
        read = packs.finished_packs(inventory, dump, plan)
        read = compaction.compact(inventory, dump, plan, read, stages.keys)
        read += stages.read(dump, plan, read)
        inventory.trust(file for pack in read for file in pack.files)
        table, info = readers.assemble(*packs.thin_rows(self._folder, read, plan), plan, options)
        if previous and is_named and not is_same_run(inventory, previous, dump, table):
            inventory.sweep(present, locked=self._locked)
            raise holds_another_dump(self._folder.location)
        stored = sorted((shard for pack in read for shard in pack.shards), key=lambda s: s.id)
        draft = Manifest(
            format_version=FORMAT_VERSION,
            source=source,
            options=chosen_options(options),
            content_hash="",
            info=info,
            aliases=find_aliases(plan.spec.columns, table),
            index=File("", 0, 0),
            shards=stored,
            place=_place_key(dump),
        )
        work = [name for pack in read for name in pack.names]
        return self._publish(draft, table, join, work)

    def from_text(self, join: Join | None) -> Manifest:
        """Without the dump, features and the join can be made again, and nothing else."""
        manifest, inventory = self._previous or require_manifest(self._folder), self._inventory
        if needs_nothing(inventory, manifest, join or manifest.joined, self._stages.settings):
            return self._settle(manifest)
        for file in (manifest.index, *(shard.text for shard in manifest.shards)):
            if not inventory.is_whole([file]):
                raise needs_dump(self._folder, f"{file.name} is damaged or missing")
        table = read_frame(self._folder, manifest.index)
        if join and manifest.joined:
            table = table.drop(manifest.joined.columns)
        work = [name for name in inventory.entries if name.startswith(("work/", "text/"))]
        return self._publish(manifest, table, join, work)

    def _publish(
        self, draft: Manifest, table: pl.DataFrame, join: Join | None, work: Sequence[str]
    ) -> Manifest:
        """Finishes a manifest for these rows, and deletes all that neither it nor `work` names.

        Shards that hold none of the rows keep their features, since another split may need them.
        """
        folder, inventory, stages, joined = (
            self._folder,
            self._inventory,
            self._stages,
            draft.joined,
        )
        if join:
            table, joined = join.attach(table, draft.aliases, Addressed((folder, draft.shards)))
        used = set(table["shard"].unique())
        known = [shards.with_outputs(inventory, shard, stages.keys) for shard in draft.shards]
        done = stages.featurize([shard for shard in known if shard.id in used])
        table = stages.index(table, done)
        manifest = replace(
            draft,
            format_version=FORMAT_VERSION,
            content_hash=_content_hash(table),
            index=self._write_index(table),
            shards=done,
            joined=joined,
            settings=stages.settings,
            featurizers=stages.keys,
        )
        if self._previous and self._previous.source != manifest.source:
            folder.delete(METRICS)  # they may be another run's
        write_manifest(folder, manifest)
        inventory.trust(manifest.files)
        kept: list[Shard] = [*done, *known]
        needed = {manifest.index.name, *work, *(name for shard in kept for name in shard.names)}
        if self._previous and not self._locked:
            needed.update(file.name for file in self._previous.files)
        inventory.sweep(needed, locked=self._locked)
        return self._settle(manifest)

    def _write_index(self, table: pl.DataFrame) -> File:
        """Named by its content and the featurizers: an open store holds it to keep its files."""
        content = parquet_bytes(table)
        name = f"index/{digest(hashlib.sha256(content).hexdigest(), self._stages.keys)}.parquet"
        if self._folder.read(name) == content:  # writing it again would drop its readers' locks
            return File.of(name, content)
        return self._folder.write(name, content)

    def _settle(self, manifest: Manifest) -> Manifest:
        """Renew what is only a convenience, as far as the store may be written to."""
        copy = replace(manifest.index, name=ROLLOUTS)
        if not self._inventory.is_whole([copy]):
            with suppress(StoreError):
                self._folder.put(ROLLOUTS, read_whole(self._folder, manifest.index))
        self._inventory.save()
        return manifest


def is_same_run(
    inventory: Inventory, held: Manifest, dump: str | None, table: pl.DataFrame
) -> bool:
    """Whether `table` comes from where the store's rows did, or has them all, as a dump does that
    was moved or has grown. A store that the user named may be the only copy of its run."""
    if dump is not None and held.place == _place_key(dump):
        return True
    if dump is not None and held.place is None:  # Releases 1 and 2 kept it in the names of packs.
        ids = {shard.id for shard in held.shards}
        for pack in packs.receipts(inventory):
            if pack.id == packs.pack_id(dump, pack.parts) and any(s.id in ids for s in pack.shards):
                return True
    if not inventory.is_whole([held.index]):
        return False
    kept = read_frame(inventory.folder, held.index, _IDENTITY)
    return kept.join(table.select(_IDENTITY), _IDENTITY, "anti", nulls_equal=True).is_empty()


def holds_another_dump(location: str) -> StoreError:
    return StoreError(
        f"The store at {location} holds another dump, whose rollouts would be lost. "
        "Give --store a new folder, or delete that one first."
    )


def _place_key(dump: str | None) -> str | None:
    """Stands for where a dump is, without saying it."""
    return dump and digest(dump.encode(errors="backslashreplace"))


def _content_hash(table: pl.DataFrame) -> str:
    """Of the rows alone. `rollout_id` stands for the text, and so for what is measured on it."""
    content = table.drop(*ADDRESS, *SOURCE, *registry.MEASURES)
    checksum = hashlib.sha256()
    for rows in content.select(sorted(content.columns)).iter_slices(100_000):
        checksum.update(rows.write_csv().encode())
    return checksum.hexdigest()[:16]
