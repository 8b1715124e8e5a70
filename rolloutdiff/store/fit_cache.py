"""Each featurizer's last fit on a whole store, and its last on several sides together."""

from __future__ import annotations

import zlib
from contextlib import suppress
from typing import Any, Literal

import msgspec
import polars as pl

from rolloutdiff.errors import StoreError
from rolloutdiff.features.contract import FittingFeaturizer
from rolloutdiff.store.fitting import Fit, Rollouts, fit
from rolloutdiff.store.folder import Folder, parquet_bytes
from rolloutdiff.store.manifest import decode, digest


class _Record(msgspec.Struct):
    key: str
    model: bytes
    #: Parquet.
    index: bytes
    crc32: int


def fit_once(
    folder: Folder,
    content_hash: str,
    featurizer: FittingFeaturizer[Any],
    rollouts: Rollouts,
    slot: Literal["fit", "pooled"] = "fit",
) -> Fit:
    """The kept fit if it is whole and of these rollouts; or else a new one, kept if it can be."""
    name, key = f"cache/{slot}-{featurizer.name}.json", digest(featurizer.key, content_hash)
    kept = decode(folder.read(name), _Record)
    if kept and kept.key == key and kept.crc32 == zlib.crc32(kept.model + kept.index):
        model = msgspec.msgpack.decode(kept.model, type=featurizer.model_type)
        return Fit(type(featurizer)(featurizer.settings, model), pl.read_parquet(kept.index))
    made = fit(featurizer, rollouts)
    model, index = msgspec.msgpack.encode(made.featurizer.model), parquet_bytes(made.index)
    with suppress(StoreError):
        folder.put(name, msgspec.json.encode(_Record(key, model, index, zlib.crc32(model + index))))
    return made
