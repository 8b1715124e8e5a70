"""The second stage of an ingest: a shard's text, featurized. And reading that text back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from rolloutdiff import features
from rolloutdiff.config import FeatureSettings
from rolloutdiff.errors import StoreError
from rolloutdiff.features import registry
from rolloutdiff.features.contract import INDEX, Extract
from rolloutdiff.readers.limits import META_CHARACTERS
from rolloutdiff.readers.values import parse_json, to_text
from rolloutdiff.schema import META_PREFIX, WHOLE
from rolloutdiff.store.folder import File, Folder, parquet_bytes
from rolloutdiff.store.inventory import PARQUET_ERRORS, Inventory, damaged, read_frame
from rolloutdiff.store.manifest import ADDRESS, Output, Shard, decode
from rolloutdiff.store.packs import STORED_SCHEMA, TEXT_SCHEMA, require_access
from rolloutdiff.threads import in_threads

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


def receipt_name(shard: Shard) -> str:
    return f"work/{shard.id}-done.json"


def with_outputs(inventory: Inventory, shard: Shard, keys: Sequence[str]) -> Shard:
    """The shard with those of the wanted outputs that are whole, from it or its receipt."""
    listed = shard.outputs
    if receipt_name(shard) in inventory.entries:
        done = decode(inventory.folder.read(receipt_name(shard)), Shard)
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
    found = features.featurize(texts, wanted).extracts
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
    folder.write(receipt_name(shard), msgspec.json.encode(done))
    return done


def read_output(folder: Folder, output: Output) -> Extract:
    index, columns = INDEX.to_frame(), pl.DataFrame()
    if output.features:
        index = read_frame(folder, output.features).select("feature", rows="shard_rows")
    if output.columns:
        columns = read_frame(folder, output.columns).drop(ADDRESS)
    return Extract(index, columns)


def read_columns(
    folder: Folder, shards: Sequence[Shard], key: str, names: Iterable[str] = ()
) -> pl.DataFrame | None:
    """The addresses, with some or all of one featurizer's columns; None if it has none."""
    columns = [*ADDRESS, *names] if names else None
    files = [file for shard in shards if (file := shard.outputs[key].columns)]
    return pl.concat(read_frame(folder, file, columns) for file in files) if files else None


def read_notes(
    folder: Folder, shards: Sequence[Shard], key: str, rollouts: pl.DataFrame
) -> pl.DataFrame:
    """One featurizer's columns for rows of the index, in their order."""
    wanted = set(rollouts["shard"].unique())
    notes = read_columns(
        folder, [shard for shard in shards if shard.id in wanted] or shards[:1], key
    )
    if notes is None:
        return pl.DataFrame()
    addresses = rollouts.select(ADDRESS)
    return addresses.join(notes, on=ADDRESS, how="left", maintain_order="left").drop(ADDRESS)


class Texts:
    """Fetches text by address, from only the row groups that hold it."""

    def __init__(self, folder: Folder, shards: Sequence[Shard]) -> None:
        self._folder = folder
        self._shards = {shard.id: shard for shard in shards}

    def __call__(self, rollouts: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """`columns` of the text table for rows of the index, in their order."""
        addresses = rollouts.select(ADDRESS)
        if addresses.is_empty():
            return STORED_SCHEMA.to_frame().select(columns)
        wanted = addresses.group_by("shard").agg(pl.col("shard_row").unique()).rows()
        found = pl.concat(in_threads(lambda task: self._fetch(task[0], task[1], columns), wanted))
        return addresses.join(found, on=ADDRESS, how="left", maintain_order="left").select(columns)

    def uncut(self, rollouts: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Rows of the index, with the whole text in the cells of `columns` that it has cut."""
        for name in columns:
            cells = rollouts[name]
            if name.startswith(META_PREFIX) and cells.dtype == pl.String:
                rows = (cells.str.len_chars() == META_CHARACTERS).arg_true()
                kept = (parse_json(text or "{}") for text in self(rollouts[rows], [WHOLE])[WHOLE])
                whole = [
                    to_text(own.get(name, cells[at])) for at, own in zip(rows, kept, strict=True)
                ]
                rollouts = rollouts.with_columns(
                    cells.scatter(rows, pl.Series(whole, dtype=pl.String))
                )
        return rollouts

    def _fetch(self, shard: str, rows: list[int], columns: Sequence[str]) -> pl.DataFrame:
        file = self._shards[shard].text
        text = pl.scan_parquet(self._folder.parquet_source(file.name), glob=False)
        try:
            if WHOLE in columns and WHOLE not in text.collect_schema():
                text = text.with_columns(pl.lit(None, pl.String).alias(WHOLE))
            return text.filter(pl.col("shard_row").is_in(rows)).select(*ADDRESS, *columns).collect()
        except PARQUET_ERRORS as error:
            raise damaged(self._folder, file) from error


def read_carriers(folder: Folder, file: File, feature: str) -> pl.DataFrame:
    """The addresses of the rollouts that carry a feature."""
    index = pl.scan_parquet(folder.parquet_source(file.name), glob=False)
    found = index.filter(pl.col("feature") == feature).select("shard", shard_row="shard_rows")
    try:
        return found.collect().explode("shard_row")
    except PARQUET_ERRORS as error:
        raise damaged(folder, file) from error
