"""The first stage of an ingest: parts of a dump, read into shards of text and thin rows.

A pack is the parts that one task reads. It stays valid while all of them are in the dump
unchanged, so a run that grows only adds packs. Its receipt is written last: a pack without one
was interrupted, and is read again.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import msgspec
import polars as pl

from rolloutdiff import readers
from rolloutdiff.errors import StoreError
from rolloutdiff.schema import Skip
from rolloutdiff.store.folder import File, Folder, parquet_bytes
from rolloutdiff.store.inventory import Inventory, read_frame
from rolloutdiff.store.manifest import ADDRESS, MARKER, STORED_SCHEMA, Shard, decode, digest

#: About the most source that goes into a pack, unless a single part is larger.
PACK_BYTES = 8 << 20
#: A shard is closed when its rows take this much memory, or are this many.
SHARD_BYTES = 9 << 20
SHARD_ROLLOUTS = 50_000
#: A larger part that broke off midway is not read again until it changes.
RETRY_BYTES = 32 << 20
#: Text in a row group, which is the least that fetching one rollout has to decompress.
ROW_GROUP_BYTES = 128 << 10

_RECEIPT = re.compile(r"work/[0-9a-f]{16}\.json")


class ReadPart(msgspec.Struct, frozen=True):
    key: str
    size: int
    skips: list[Skip]
    #: Where its thin rows are, in order: (position in `Pack.thin`, first row, rows).
    slices: list[tuple[int, int, int]]

    @property
    def rows(self) -> int:
        return sum(rows for _, _, rows in self.slices)


class Pack(msgspec.Struct, frozen=True):
    id: str
    parts: list[ReadPart]
    #: One file for each set of column types: unifying them needs the whole run.
    thin: list[File]
    shards: list[Shard]

    @property
    def receipt(self) -> str:
        return f"work/{self.id}.json"

    @property
    def files(self) -> list[File]:
        return [*self.thin, *(shard.text for shard in self.shards)]

    @property
    def names(self) -> list[str]:
        return [self.receipt, *(file.name for file in self.files)]


@dataclass(frozen=True)
class PackTask:
    folder: Folder
    #: The dump's place; None for a DataFrame.
    dump: str | None
    spec: readers.Spec
    parts: list[readers.Part]

    def __str__(self) -> str:
        first, last = self.parts[0].name, self.parts[-1].name
        return first if first == last else f"the files from {first} to {last}"


def pack_id(dump: str | None, parts: Sequence[readers.Part | ReadPart]) -> str:
    """Two dumps may have files of the same name, size and time, so the place counts too."""
    return digest(dump and dump.encode(errors="backslashreplace"), [part.key for part in parts])


def receipts(inventory: Inventory) -> list[Pack]:
    names = filter(_RECEIPT.fullmatch, sorted(inventory.entries))
    return [pack for name in names if (pack := decode(inventory.folder.read(name), Pack))]


def finished_packs(inventory: Inventory, dump: str | None, plan: readers.Plan) -> list[Pack]:
    """The packs that are whole and still true of the dump. No two share a part."""
    open_parts = {part.key: part for part in plan.parts}
    finished = []
    for pack in sorted(receipts(inventory), key=lambda pack: -len(pack.parts)):
        keys = [part.key for part in pack.parts]
        if (
            all(key in open_parts for key in keys)
            and pack.id == pack_id(dump, pack.parts)
            and inventory.is_whole(pack.files)
            and not reads_better(pack, plan.spec, open_parts)
        ):
            finished.append(pack)
            for key in keys:
                del open_parts[key]
    return finished


def reads_better(pack: Pack, spec: readers.Spec, parts: Mapping[str, readers.Part]) -> bool:
    """Whether a file that could not be read gives more rows now, and here.

    A permission or a network fault is mended without any change to the file, and a worker may
    lack the disk or the credentials that this process has.
    """
    for before in pack.parts:
        failed = any(skip.row is None for skip in before.skips)
        if failed and (before.size <= RETRY_BYTES or not before.rows):
            counts = (batch.rows.height for batch in readers.read(spec, parts[before.key]))
            if any(rows > before.rows for rows in accumulate(counts)):
                return True
    return False


def divide(parts: Sequence[readers.Part], workers: int) -> list[list[readers.Part]]:
    """Consecutive parts in packs of even size, so many that no worker is left with the last."""
    total = sum(part.size for part in parts)
    fewest = math.ceil(total / PACK_BYTES)
    count = max(fewest, min(math.ceil(fewest / workers) * workers, 4 * total // PACK_BYTES))
    divided: dict[int, list[readers.Part]] = {}
    for part, end in zip(parts, accumulate(part.size for part in parts), strict=True):
        divided.setdefault(int((end - part.size / 2) * count / (total + 1)), []).append(part)
    return list(divided.values())


def read_pack(task: PackTask) -> Pack:
    """Runs in a worker. Memory is bounded by a shard, however large a part is."""
    require_access(task.folder)
    writer = PackWriter(task.folder, pack_id(task.dump, task.parts), readers.thin)
    parts = []
    for part in task.parts:
        skips: list[Skip] = []
        slices = []
        for batch in readers.read(task.spec, part):
            skips += batch.skips
            slices += writer.add(batch.rows)
        parts.append(ReadPart(part.key, part.size, skips, slices))
    return writer.finish(parts)


def require_access(folder: Folder) -> None:
    """On another node, the same path may be another disk."""
    if folder.read(MARKER) is None:
        raise StoreError(
            f"A worker cannot see the store at {folder.location}. On a cluster, give --store a "
            "folder on a shared file system, or a URL such as s3://bucket/store."
        )


def thin_rows(
    folder: Folder, packs: Sequence[Pack], plan: readers.Plan
) -> tuple[list[pl.DataFrame], list[Skip]]:
    """All thin rows and skips, in the order of the plan."""
    found = {}
    for pack in packs:
        frames = [read_frame(folder, file) for file in pack.thin]
        for part in pack.parts:
            slices = [frames[file].slice(first, rows) for file, first, rows in part.slices]
            found[part.key] = (slices, part.skips)
    batches = [batch for part in plan.parts for batch in found[part.key][0]]
    skips = [skip for part in plan.parts for skip in found[part.key][1]]
    return [pl.concat(run) for _, run in groupby(batches, lambda batch: batch.schema)], skips


class PackWriter:
    """Writes one pack: its shards as they fill, then its thin rows, then its receipt.

    Batches only wait until their shard closes, since a dump may have thousands of tiny files.
    """

    def __init__(
        self, folder: Folder, name: str, thin: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> None:
        self._folder = folder
        self._id = name
        self._make_thin = thin
        self._shards: list[Shard] = []
        #: Column types -> their thin file. For each file, its rows so far and their final number.
        self._files: dict[object, int] = {}
        self._thin: defaultdict[int, list[pl.DataFrame]] = defaultdict(list)
        self._heights: Counter[int] = Counter()
        #: The open shard: its batches, each with its thin file.
        self._waiting: list[tuple[int, pl.DataFrame]] = []
        self._rollouts = self._size = 0

    def add(self, rows: pl.DataFrame) -> list[tuple[int, int, int]]:
        """Take a batch, and say where its thin rows will be."""
        slices = []
        while rows.height:
            fitting = math.ceil((SHARD_BYTES - self._size) * rows.height / rows.estimated_size())
            head = rows.head(min(fitting, SHARD_ROLLOUTS - self._rollouts))
            slices.append(self.append(head))
            rows = rows.slice(head.height)
            if rows.height or self._size >= SHARD_BYTES or self._rollouts >= SHARD_ROLLOUTS:
                self._close_shard()
        return slices

    def append(self, rows: pl.DataFrame) -> tuple[int, int, int]:
        """Put rows into the open shard, however full it is."""
        file = self._files.setdefault(tuple(rows.schema.items()), len(self._files))
        first = self._heights[file]
        self._heights[file] += rows.height
        self._waiting.append((file, rows))
        self._rollouts += rows.height
        self._size += int(rows.estimated_size())
        return file, first, rows.height

    def finish(self, parts: list[ReadPart]) -> Pack:
        self._close_shard()
        thin = [
            self._folder.write(f"work/{self._id}-{file}.parquet", parquet_bytes(pl.concat(rows)))
            for file, rows in self._thin.items()
        ]
        pack = Pack(self._id, parts, thin, self._shards)
        self._folder.write(pack.receipt, msgspec.json.encode(pack))
        return pack

    def _close_shard(self) -> None:
        if not self._waiting:
            return
        shard_id = digest(self._id, len(self._shards))
        texts: list[pl.DataFrame] = []
        first = 0
        for file, batches in groupby(self._waiting, lambda waiting: waiting[0]):
            rows = pl.concat([rows for _, rows in batches], rechunk=True).with_columns(
                shard=pl.lit(shard_id), shard_row=pl.int_range(pl.len(), dtype=pl.UInt32) + first
            )
            texts.append(rows.select(*ADDRESS, *STORED_SCHEMA).cast(STORED_SCHEMA))
            self._thin[file].append(self._make_thin(rows))
            first += rows.height
        row_group = max(1, self._rollouts * ROW_GROUP_BYTES // max(self._size, ROW_GROUP_BYTES))
        content = parquet_bytes(pl.concat(texts, rechunk=True), row_group)
        text = self._folder.write(f"text/{shard_id}.parquet", content)
        self._shards.append(Shard(shard_id, self._rollouts, self._size, text))
        self._waiting, self._rollouts, self._size = [], 0, 0
