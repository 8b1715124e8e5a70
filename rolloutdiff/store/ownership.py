"""A store that the user named may be the only copy of its run, so no other run replaces it."""

from __future__ import annotations

import polars as pl

from rolloutdiff.errors import StoreError
from rolloutdiff.store import packs
from rolloutdiff.store.inventory import Inventory, read_frame
from rolloutdiff.store.manifest import Manifest, digest

_IDENTITY = ["rollout_id", "reward"]


def place_key(dump: str | None) -> str | None:
    """Stands for where a dump is, without saying it."""
    return dump and digest(dump.encode(errors="backslashreplace"))


def refuse_another_dump(
    inventory: Inventory, held: Manifest, dump: str | None, table: pl.DataFrame
) -> None:
    """Raises StoreError unless `table` comes from the same place, or has all that the store holds,
    as a dump does that was moved or has grown."""
    if dump is not None and _was_read_from(inventory, held, dump):
        return
    if inventory.is_whole([held.index]):
        kept = read_frame(inventory.folder, held.index, _IDENTITY)
        if kept.join(table.select(_IDENTITY), _IDENTITY, "anti", nulls_equal=True).is_empty():
            return
    raise StoreError(
        f"The store at {inventory.folder.location} holds another dump, whose rollouts would be "
        "lost. Give --store a new folder, or delete that one first."
    )


def _was_read_from(inventory: Inventory, held: Manifest, dump: str) -> bool:
    if held.place is not None:
        return held.place == place_key(dump)
    # Releases 1 and 2 kept the place only in the names of packs.
    shards = {shard.id for shard in held.shards}
    return any(
        pack.id == packs.pack_id(dump, pack.parts)
        for pack in packs.receipts(inventory)
        if any(shard.id in shards for shard in pack.shards)
    )
