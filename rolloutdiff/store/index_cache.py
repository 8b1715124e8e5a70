"""The last feature index of a whole run, kept as it lies in memory so that it loads at once."""

from __future__ import annotations

import zlib
from contextlib import suppress

import msgspec
import numpy as np

from rolloutdiff.errors import StoreError
from rolloutdiff.readers.files import is_url
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import decode
from rolloutdiff.store.run import FeatureIndex
from rolloutdiff.store.stored_rows import StoredRows

HEADER = "cache/feature-index.json"
ROWS = "cache/feature-index.bin"
#: With fewer (rollout, feature) pairs than this, building the index again is as quick.
MIN_PAIRS = 2_000_000


class _Header(msgspec.Struct):
    key: str
    names: list[str]
    indptr: list[int]
    rollouts: int
    crc32: int


def read(folder: Folder, key: str) -> FeatureIndex | None:
    """None unless the cache is whole and was written under this key."""
    header = None if is_url(folder.location) else decode(folder.read(HEADER), _Header)
    if header is None or header.key != key:
        return None
    try:
        rows = np.fromfile(folder.path(ROWS), np.int32)
    except OSError:
        return None
    index = FeatureIndex(header.names, np.array(header.indptr, np.int64), rows, header.rollouts)
    return index if _checksum(index) == header.crc32 else None


def write(folder: Folder, key: str, index: FeatureIndex) -> None:
    if is_url(folder.location) or isinstance(index.rows, StoredRows) or len(index.rows) < MIN_PAIRS:
        return
    header = _Header(key, index.names, index.indptr.tolist(), index.rollouts, _checksum(index))
    with suppress(StoreError):
        folder.put(ROWS, index.rows.data)
        folder.put(HEADER, msgspec.json.encode(header))


def _checksum(index: FeatureIndex) -> int:
    checksum = zlib.crc32(msgspec.json.encode([index.names, index.rollouts]))
    return zlib.crc32(index.rows[:].data, zlib.crc32(index.indptr.data, checksum))
