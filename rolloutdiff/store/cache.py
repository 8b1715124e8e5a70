"""Results and fits that a store keeps, each under a key of all that it depends on."""

from __future__ import annotations

import os
import re
import zlib
from contextlib import suppress
from typing import Any, Literal

import msgspec
import polars as pl

from rolloutdiff.config import FeatureSettings
from rolloutdiff.errors import StoreError
from rolloutdiff.features.contract import FittingFeaturizer
from rolloutdiff.readers.files import list_files
from rolloutdiff.store.fitting import Fit, Rollouts, fit
from rolloutdiff.store.folder import Folder, parquet_bytes
from rolloutdiff.store.manifest import digest

#: Beyond this many results, the oldest go.
KEPT_RESULTS = 8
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
