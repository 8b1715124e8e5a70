"""Results, fits and the feature index that a store keeps, each under a key of its inputs."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from rolloutdiff.config import FeatureSettings
from rolloutdiff.errors import StoreError
from rolloutdiff.features.contract import FittingFeaturizer
from rolloutdiff.readers.files import is_url, list_files
from rolloutdiff.store.feature_index import BLOCK_PAIRS, FeatureIndex
from rolloutdiff.store.fitting import Fit, Rollouts, fit
from rolloutdiff.store.folder import Folder, parquet_bytes
from rolloutdiff.store.manifest import digest
from rolloutdiff.store.spool import Sliced, Spool

#: Beyond this many results, the oldest go.
KEPT_RESULTS = 8
#: With fewer (rollout, feature) pairs than this, building the index again is as quick.
MIN_PAIRS = 2_000_000
INDEX_ROWS = "cache/feature-index.bin"
_RESULT = re.compile(r"cache/result-[0-9a-f]{16}\.bin")
_CHECKSUM_BYTES = 4


def read_result(folder: Folder, key: str) -> bytes | None:
    return _read(folder, f"result-{key}", key)


def write_result(folder: Folder, key: str, content: bytes) -> None:
    _write(folder, f"result-{key}", key, content)
    with suppress(StoreError):
        entries = folder.entries(["cache"])
        names = sorted(filter(_RESULT.fullmatch, entries), key=lambda name: entries[name].modified)
        for name in names[:-KEPT_RESULTS]:
            folder.delete(name)


def model_stamp(settings: FeatureSettings) -> list[str]:
    """Changes when the embedding model in a folder is trained again."""
    folder = settings.embedding_model
    return (
        [file.stamp for file in list_files(folder).files]
        if folder and os.path.isdir(folder)
        else []
    )


def fit_once(
    folder: Folder,
    content_hash: str,
    featurizer: FittingFeaturizer[Any],
    rollouts: Rollouts,
    slot: Literal["fit", "pooled"] = "fit",
) -> Fit:
    """A featurizer's last fit on a whole store, or on `pooled` sides, if it is of these rollouts;
    or else a new one."""
    name, key = (
        f"{slot}-{featurizer.name}",
        digest(featurizer.key, content_hash, model_stamp(featurizer.settings)),
    )
    if kept := _read(folder, name, key):
        encoded, index = msgspec.msgpack.decode(kept)
        model = msgspec.msgpack.decode(encoded, type=featurizer.model_type)
        return Fit(type(featurizer)(featurizer.settings, model), pl.read_parquet(index))
    made = fit(featurizer, rollouts)
    parts = msgspec.msgpack.encode(made.featurizer.model), parquet_bytes(made.index)
    _write(folder, name, key, msgspec.msgpack.encode(parts))
    return made


def read_index(folder: Folder, key: str) -> FeatureIndex | None:
    """Its rows stay in their file, which may be replaced or deleted while it is open."""
    header = None if is_url(folder.location) else _read(folder, "feature-names", key)
    if header is None:
        return None
    names, indptr, rollouts, checksum = msgspec.msgpack.decode(header)
    try:
        rows = Spool(np.int32, file=open(folder.path(INDEX_ROWS), "rb"))  # noqa: SIM115
    except OSError:
        return None
    index = FeatureIndex(names, np.frombuffer(indptr, np.int64), rows, rollouts, folder.scratch)
    return index if _checksum(rows) == checksum else None


def write_index(folder: Folder, key: str, index: FeatureIndex) -> None:
    if folder.scratch and len(index.rows) >= MIN_PAIRS:
        header = index.names, index.indptr.tobytes(), index.rollouts, _checksum(index.rows)
        with suppress(StoreError):
            folder.put(INDEX_ROWS, _pieces(index.rows))
            _write(folder, "feature-names", key, msgspec.msgpack.encode(header))


def _pieces(rows: Sliced) -> Iterator[memoryview]:
    return (rows[first : first + BLOCK_PAIRS].data for first in range(0, len(rows), BLOCK_PAIRS))


def _checksum(rows: Sliced) -> list[int]:
    return list(map(zlib.crc32, _pieces(rows)))


def _read(folder: Folder, name: str, key: str) -> bytes | None:
    """None unless the file is whole, and was written under this key."""
    kept = folder.read(f"cache/{name}.bin") or b""
    head = len(key) + _CHECKSUM_BYTES
    return kept[head:] if kept[:head] == _seal(key, kept[head:]) else None


def _write(folder: Folder, name: str, key: str, content: bytes) -> None:
    """Does nothing if the store cannot take it."""
    with suppress(StoreError):
        folder.put(f"cache/{name}.bin", _seal(key, content) + content)


def _seal(key: str, content: bytes) -> bytes:
    return key.encode() + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
