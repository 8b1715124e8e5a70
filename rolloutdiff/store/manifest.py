"""Format version 2: the names of a store's files, and the manifest that lists the current ones.

A store is read from its manifest and the files named there, and from nothing else. Later releases
may add keys and columns; they must keep reading these. `work/` and `cache/` only save time.

Version 1 kept the output of all featurizers in one pair of files a shard. It is read as a store
that has no output yet, which is then made from its text.
"""

from __future__ import annotations

import hashlib
from typing import Annotated, Any, TypeVar

import msgspec
import polars as pl

from rolloutdiff.config import FeatureSettings
from rolloutdiff.errors import StoreError
from rolloutdiff.schema import PIECE, WHOLE, DumpInfo
from rolloutdiff.store.folder import File, Folder

FORMAT_VERSION = 2

#: An empty file that claims the folder. It is written first, and carries the writers' lock.
MARKER = "rolloutdiff.store"
MANIFEST = "manifest.json"
#: A copy of the current index under a fixed name, for other programs.
ROLLOUTS = "rollouts.parquet"
#: The trainer's metrics as last read, for when the dump is gone.
METRICS = "scan/metrics.parquet"
SUBFOLDERS = ("index", "text", "features", "measures", "scan", "work", "cache")
#: The columns that lead from the index to a rollout's text, measures and features.
ADDRESS = ["shard", "shard_row"]
#: The order of the index; and where a rollout was found, which says nothing about the rollout.
ORDER, SOURCE = ["step", "group_id", "rollout_id"], ["source_file", "source_row"]
TEXT_SCHEMA = pl.Schema(
    {"prompt": pl.String(), "completion": pl.String(), "pieces": pl.List(PIECE)}
)
#: What a file of `text/` holds of a rollout. Those of releases 1 and 2 lack the last column.
STORED_SCHEMA = pl.Schema({**TEXT_SCHEMA, WHOLE: pl.String()})

T = TypeVar("T")


class Output(msgspec.Struct, frozen=True):
    """What one featurizer found in one shard. A file that would be empty is left out."""

    features: File | None
    #: Its measures and notes.
    columns: File | None

    @property
    def files(self) -> list[File]:
        return [file for file in (self.features, self.columns) if file]


class Shard(msgspec.Struct, frozen=True):
    """A few megabytes of rollouts. Row `shard_row` of `text` and `measures` is one rollout."""

    id: Annotated[str, msgspec.Meta(pattern=r"^\w+$")]
    rollouts: int
    #: About the bytes of its rows in memory, which says how much work they are.
    size: int
    text: File
    #: By the featurizer's key.
    outputs: dict[str, Output] = {}

    @property
    def files(self) -> list[File]:
        return [self.text, *(file for output in self.outputs.values() for file in output.files)]

    @property
    def receipt(self) -> str:
        """The file that lists its outputs, from when they are written."""
        return f"work/{self.id}-done.json"

    @property
    def names(self) -> list[str]:
        return [self.receipt, *(file.name for file in self.files)]

    @property
    def feature_files(self) -> list[File]:
        return [output.features for output in self.outputs.values() if output.features]


class Joined(msgspec.Struct, frozen=True):
    """What `--join` added to the index."""

    #: Of the file's content and the keys.
    digest: str
    file: str
    columns: list[str]
    notes: list[str]


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    #: Changes whenever the dump or the options that read it do.
    source: str
    #: The reading options that differ from their defaults, apart from the join.
    options: dict[str, Any]
    content_hash: str
    info: DumpInfo
    #: The dump's own name for a column -> ours.
    aliases: dict[str, str]
    index: File
    shards: list[Shard]
    joined: Joined | None = None
    settings: FeatureSettings = FeatureSettings()
    #: The keys of the featurizers whose output every shard has.
    featurizers: list[str] = []
    #: A hash of the dump's path or URL. None for a DataFrame, and before release 3.
    place: str | None = None

    @property
    def files(self) -> list[File]:
        return [self.index, *(file for shard in self.shards for file in shard.files)]


class _Versioned(msgspec.Struct):
    format_version: int


def digest(*values: object) -> str:
    """Sixteen hex digits that stand for some JSON-able values."""
    encoded = msgspec.json.encode(values, enc_hook=repr, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:16]


def decode(content: bytes | None, kind: type[T]) -> T | None:
    """A JSON record, or None if it is missing or damaged."""
    try:
        return msgspec.json.decode(content or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def read_manifest(folder: Folder) -> Manifest | None:
    """None if there is none yet, or it is damaged. A newer format is refused."""
    content = folder.read(MANIFEST)
    versioned = decode(content, _Versioned)
    if versioned and versioned.format_version > FORMAT_VERSION:
        raise StoreError(
            f"The store at {folder.location} has format version {versioned.format_version}, and "
            f"this rolloutdiff reads up to version {FORMAT_VERSION}. Upgrade rolloutdiff, or scan "
            "the dump with another --store."
        )
    return decode(content, Manifest)


def require_manifest(folder: Folder) -> Manifest:
    manifest = read_manifest(folder)
    if manifest is None:
        raise needs_dump(folder, "Its manifest is damaged, or its first ingest did not finish")
    return manifest


def needs_dump(folder: Folder, cause: str) -> StoreError:
    return StoreError(
        f"The store at {folder.location} cannot be used without its dump. {cause}. "
        f"To mend it, run: rolloutdiff ingest DUMP --store {folder.location}"
    )


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    folder.write(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
