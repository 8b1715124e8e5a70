"""The second stage of an ingest: a shard's text, featurized."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from rolloutdiff import features
from rolloutdiff.config import FeatureSettings
from rolloutdiff.errors import StoreError
from rolloutdiff.features import registry
from rolloutdiff.features.contract import INDEX, Extract
from rolloutdiff.store.folder import Folder, parquet_bytes
from rolloutdiff.store.inventory import Inventory, read_frame
from rolloutdiff.store.manifest import ADDRESS, TEXT_SCHEMA, Output, Shard, decode
from rolloutdiff.store.packs import require_access

#: Features are sorted, so a filter on one name reads one row group of each shard.
FEATURES_PER_ROW_GROUP = 2048


@dataclass(frozen=True)
class FeaturizeTask:
    folder: Folder
    #: With the outputs that it has already.
    shard: Shard
    settings: FeatureSettings
    #: The keys of the outputs that it lacks.
    missing: list[str]

    def __str__(self) -> str:
        return self.shard.text.name


def with_outputs(inventory: Inventory, shard: Shard, keys: Sequence[str]) -> Shard:
    """The shard with those of the wanted outputs that are whole, from it or its receipt."""
    listed = shard.outputs
    if shard.receipt in inventory.entries:
        done = decode(inventory.folder.read(shard.receipt), Shard)
        listed = listed | (done.outputs if done and done.text == shard.text else {})
    whole = [key for key in keys if key in listed and inventory.is_whole(listed[key].files)]
    return msgspec.structs.replace(shard, outputs={key: listed[key] for key in sorted(whole)})


def featurize_shard(task: FeaturizeTask) -> Shard:
    """Runs in a worker."""
    wanted = [each for each in registry.featurizers(task.settings) if each.key in task.missing]
    if len(wanted) < len(task.missing):
        raise StoreError(
            "A worker has other versions of the featurizers. "
            "Install the same rolloutdiff on every node."
        )
    require_access(task.folder)
    texts = read_frame(task.folder, task.shard.text, TEXT_SCHEMA.names())
    found = features.featurize(texts, wanted)
    return save_outputs(task.folder, task.shard, {each.key: found[each.name] for each in wanted})


def save_outputs(folder: Folder, shard: Shard, extracts: Mapping[str, Extract]) -> Shard:
    """Write what some featurizers found, by their keys, and then the shard's receipt."""
    outputs = dict(shard.outputs)
    shard_id = pl.lit(shard.id).alias("shard")
    for key, extract in extracts.items():
        name, index, columns = f"{shard.id}-{key}.parquet", None, None
        if extract.index.height:
            table = extract.index.sort("feature").select(
                shard_id, "feature", rollouts=pl.col("rows").list.len(), shard_rows="rows"
            )
            index = folder.write(f"features/{name}", parquet_bytes(table, FEATURES_PER_ROW_GROUP))
        if extract.columns.width:
            table = extract.columns.with_row_index("shard_row").select(shard_id, pl.all())
            columns = folder.write(f"measures/{name}", parquet_bytes(table))
        outputs[key] = Output(index, columns)
    done = msgspec.structs.replace(shard, outputs=dict(sorted(outputs.items())))
    folder.write(shard.receipt, msgspec.json.encode(done))
    return done


def read_output(folder: Folder, output: Output) -> Extract:
    index, columns = INDEX.to_frame(), pl.DataFrame()
    if output.features:
        index = read_frame(folder, output.features).select("feature", rows="shard_rows")
    if output.columns:
        columns = read_frame(folder, output.columns).drop(ADDRESS)
    return Extract(index, columns)
