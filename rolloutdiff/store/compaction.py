"""Merging the small packs that a live run leaves, one a step, without reading or featurizing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rolloutdiff import readers
from rolloutdiff.features.contract import join_extracts
from rolloutdiff.store import packs, shards
from rolloutdiff.store.inventory import Inventory, read_frame
from rolloutdiff.store.manifest import ADDRESS, STORED_SCHEMA
from rolloutdiff.store.packs import Pack

#: Packs that are less than half full are merged once there are this many.
SMALL_PACKS = 8


def compact(
    inventory: Inventory,
    dump: str | None,
    plan: readers.Plan,
    finished: Sequence[Pack],
    keys: Sequence[str],
) -> list[Pack]:
    """The same parts in fewer packs. The last part is left alone, since it may still be growing."""
    order = {part.key: position for position, part in enumerate(plan.parts)}
    small = [
        pack
        for pack in sorted(finished, key=lambda pack: order[pack.parts[0].key])
        if _fullness(pack) < 0.5 and all(order[part.key] < len(order) - 1 for part in pack.parts)
    ]
    if len(small) < SMALL_PACKS:
        return list(finished)
    result = {pack.id: pack for pack in finished}
    for batch in _batches(small):
        if len(batch) > 1:
            merged = _merge(inventory, dump, batch, keys)
            for pack in batch:
                del result[pack.id]
            result[merged.id] = merged
    return list(result.values())


def _fullness(pack: Pack) -> float:
    return max(
        sum(part.size for part in pack.parts) / packs.PACK_BYTES,
        sum(shard.size for shard in pack.shards) / packs.SHARD_BYTES,
        sum(shard.rollouts for shard in pack.shards) / packs.SHARD_ROLLOUTS,
    )


def _batches(small: Sequence[Pack]) -> Iterator[list[Pack]]:
    batch: list[Pack] = []
    for pack in small:
        if sum(map(_fullness, [*batch, pack])) >= 1:
            yield batch
            batch = []
        batch.append(pack)
    yield batch


def _merge(
    inventory: Inventory, dump: str | None, batch: Sequence[Pack], keys: Sequence[str]
) -> Pack:
    folder = inventory.folder
    name = packs.pack_id(dump, [part for pack in batch for part in pack.parts])
    writer = packs.PackWriter(folder, name, lambda rows: rows.drop(STORED_SCHEMA))
    parts = []
    for pack in batch:
        texts = {shard.id: read_frame(folder, shard.text) for shard in pack.shards}
        thin = [read_frame(folder, file) for file in pack.thin]
        for part in pack.parts:
            slices = []
            for file, first, count in part.slices:
                rows = thin[file].slice(first, count)
                text = texts[rows["shard"][0]].slice(rows["shard_row"][0], count)
                slices.append(writer.append(rows.hstack(text.drop(ADDRESS))))
            parts.append(replace(part, slices=slices))
    merged = writer.finish(parts)
    old = [shards.with_outputs(inventory, shard, keys) for pack in batch for shard in pack.shards]
    if shared := [key for key in keys if old and all(key in shard.outputs for shard in old)]:
        sizes = [shard.rollouts for shard in old]
        extracts = {
            key: join_extracts([shards.read_output(folder, s.outputs[key]) for s in old], sizes)
            for key in shared
        }
        inventory.trust(shards.save_outputs(folder, merged.shards[0], extracts).files)
    return merged
