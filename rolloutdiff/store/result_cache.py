"""The latest results of analysing a store, each under a key of all that it depends on."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress

from rolloutdiff.errors import StoreError
from rolloutdiff.store.folder import Folder

#: Beyond this many results, the oldest go.
KEPT = 8
_NAME = re.compile(r"cache/result-[0-9a-f]{16}\.bin")
_CHECKSUM_BYTES = 4


def read(folder: Folder, key: str) -> bytes | None:
    """None unless a result was kept under this key, and is whole."""
    kept = folder.read(f"cache/result-{key}.bin") or b""
    content = kept[_CHECKSUM_BYTES:]
    return content if kept[:_CHECKSUM_BYTES] == _checksum(key, content) else None


def write(folder: Folder, key: str, content: bytes) -> None:
    """Does nothing if the store cannot take it."""
    with suppress(StoreError):
        folder.put(f"cache/result-{key}.bin", _checksum(key, content) + content)
        entries = folder.entries(["cache"])
        names = sorted(filter(_NAME.fullmatch, entries), key=lambda name: entries[name].modified)
        for name in names[:-KEPT]:
            folder.delete(name)


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)
