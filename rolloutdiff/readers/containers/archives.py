"""Members of a zip, including those in Zstandard, which `zipfile` reads only from Python 3.14."""

from __future__ import annotations

import io
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from rolloutdiff.readers import limits
from rolloutdiff.readers.files import DumpFile, open_raw, open_zstd

_ZSTANDARD = 93
#: A member's header, of which only the lengths of the name and the extra field matter here.
_LOCAL_HEADER = struct.Struct("<26xHH")


class Archive:
    def __init__(self, stream: IO[bytes], stored_bytes: int) -> None:
        self._stream = stream
        try:
            self._zip = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError):
            raise limits.UnreadableError(
                "it is not a whole zip archive; it may still be being written"
            ) from None
        #: Of two members with one name, the later one counts.
        self.members = {member.filename: member for member in self._zip.infolist()}
        limit = limits.expansion_limit(stored_bytes)
        if sum(member.file_size for member in self.members.values()) > limit:
            raise limits.too_large("the decompressed data", limit)

    def read(self, name: str) -> bytes:
        """Never more than the size that the archive states."""
        member = self.members[name]
        if member.file_size > limits.DOCUMENT_BYTES:
            raise limits.too_large(name, limits.DOCUMENT_BYTES)
        if member.compress_type == _ZSTANDARD:
            return self._read_zstandard(member)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise limits.UnreadableError(f"{name} uses zip method {member.compress_type}")
        try:
            with self._zip.open(member) as stream:
                return stream.read(member.file_size)
        except RuntimeError:  # a password, or a feature that `zipfile` lacks
            raise limits.UnreadableError(f"{name} is encrypted or damaged") from None

    def _read_zstandard(self, member: zipfile.ZipInfo) -> bytes:
        self._stream.seek(member.header_offset)
        header = self._stream.read(_LOCAL_HEADER.size)
        if len(header) < _LOCAL_HEADER.size:
            raise limits.UnreadableError(f"{member.filename} is cut short")
        self._stream.seek(sum(_LOCAL_HEADER.unpack(header)), io.SEEK_CUR)
        stored = self._stream.read(min(member.compress_size, limits.DOCUMENT_BYTES))
        return open_zstd(io.BytesIO(stored), len(stored)).read(member.file_size)


@contextmanager
def open_archive(source: DumpFile) -> Iterator[Archive]:
    with open_raw(source) as stream:
        yield Archive(stream, source.size)
