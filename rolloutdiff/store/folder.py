"""The files of a store, on a disk or behind an fsspec URL: atomic writes, listings and locks."""

from __future__ import annotations

import errno
import io
import logging
import os
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
import polars as pl

from rolloutdiff.errors import RolloutdiffError, StoreError
from rolloutdiff.readers.files import is_url, local_path

#: Ends the name of a file that is still being written.
PARTIAL_SUFFIX = ".partial"

#: The mode of a folder that only its owner can read; and which of a folder's bits its files get.
PRIVATE, FILE_BITS = 0o700, 0o666

#: What is written to a file: at once, or a piece at a time.
Content = bytes | memoryview | Iterable[memoryview]

log = logging.getLogger("rolloutdiff")


class File(msgspec.Struct, frozen=True):
    """A file of the store, with what is needed to tell that it is whole."""

    #: A manifest that names anything outside its store counts as damaged.
    name: Annotated[str, msgspec.Meta(pattern=r"^(\w+/)?[\w-]+\.\w+$")]
    size: int
    crc32: int

    @classmethod
    def of(cls, name: str, content: bytes) -> File:
        return cls(name, len(content), zlib.crc32(content))

    def matches(self, content: bytes) -> bool:
        return len(content) == self.size and zlib.crc32(content) == self.crc32


@dataclass(frozen=True)
class Entry:
    """A file as a listing shows it. `stamp` changes whenever the file is touched."""

    stamp: str
    modified: float


def absolute(location: str) -> str:
    """One spelling for each place."""
    if is_url(location):
        return location.rstrip("/")
    return os.path.realpath(local_path(location))


def open_folder(location: str) -> Folder:
    return RemoteFolder(absolute(location)) if is_url(location) else Folder(absolute(location))


def replace_file(target: Path, content: Content, mode: int) -> None:
    """In one step: a reader sees all of the old file, or all of the new. The umask applies."""
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.touch(mode)
        with partial.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes | memoryview) else content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def parquet_bytes(frame: pl.DataFrame, row_group_size: int | None = None) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(
        buffer, compression="zstd", compression_level=1, row_group_size=row_group_size
    )
    return buffer.getvalue()


@dataclass(frozen=True)
class Folder:
    """A store's folder on a disk. Names are relative to it, with forward slashes."""

    location: str

    def path(self, name: str) -> str:
        return f"{self.location}/{name}"

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with self.explaining("read"):
            try:
                return self._get(name)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                return None

    def write(self, name: str, content: bytes) -> File:
        self.put(name, content)
        return File.of(name, content)

    def put(self, name: str, content: Content) -> None:
        """Replace a file in one step: a reader sees all of the old one, or all of the new."""
        with self.explaining("write to"):
            self._put(name, content)

    def names(self) -> list[str]:
        """What the folder holds at its top level; nothing if it does not exist."""
        with self.explaining("list"):
            try:
                return sorted(self._top_level())
            except FileNotFoundError:
                return []

    def entries(self, subfolders: Sequence[str]) -> dict[str, Entry]:
        """The files at the top level and directly inside `subfolders`."""
        found = {}
        with self.explaining("list"):
            for prefix in ("", *(f"{subfolder}/" for subfolder in subfolders)):
                with suppress(FileNotFoundError):
                    found.update({prefix + name: entry for name, entry in self._files(prefix)})
        return found

    def delete(self, name: str) -> None:
        """Remove a file if that is possible. A leftover only costs space."""
        with suppress(OSError):
            os.unlink(self.path(name))

    def is_writable(self) -> bool:
        return os.access(self.location, os.W_OK)

    @property
    def scratch(self) -> str | None:
        """The folder for temporary files: this one, or None for the system's."""
        return self.location if not is_url(self.location) and self.is_writable() else None

    def parquet_source(self, name: str) -> str | io.BytesIO:
        """What polars needs to read part of a file."""
        return self.path(name)

    def touch(self, name: str) -> None:
        """Create an empty file in place, so that a lock on it is never lost to a rename."""
        with self.explaining("write to"):
            os.makedirs(self.location, exist_ok=True)
            target, mode = Path(self.path(name)), self._mode()
            target.parent.mkdir(mode, exist_ok=True)
            target.touch(mode & FILE_BITS)

    @contextmanager
    def locked(self, name: str, quietly: bool = False) -> Iterator[bool]:
        """Wait until no other process has locked this file. False where there are no locks."""
        handle = self._open_for_lock(name)
        if handle is None:
            yield False
            return
        with handle:
            granted = _lock(handle, exclusive=True, wait=False)
            if granted is False:
                if not quietly:
                    log.warning("Waiting for another process that is updating %s.", self.location)
                granted = _lock(handle, exclusive=True, wait=True)
            yield bool(granted)

    def hold(self, name: str) -> IO[bytes] | None:
        """Mark a file as in use until the handle is closed, or the process ends."""
        handle = self._open_for_lock(name)
        if handle is not None:
            _lock(handle, exclusive=False, wait=True)
        return handle

    def is_held(self, name: str) -> bool:
        handle = self._open_for_lock(name)
        if handle is None:
            return False
        with handle:
            return _lock(handle, exclusive=True, wait=False) is False

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            mend = "Free some space" if full else "Check the path and its permissions"
            raise StoreError(
                f"Cannot {verb} the store at {self.location}: {error.strerror or error}. "
                f"{mend}, or choose another folder with --store. Finished work is kept."
            ) from error

    def _open_for_lock(self, name: str) -> IO[bytes] | None:
        for mode in ("r+b", "rb"):  # NFS grants exclusive locks only to writers
            with suppress(OSError):
                return open(self.path(name), mode)
        return None

    def _get(self, name: str) -> bytes:
        return Path(self.path(name)).read_bytes()

    def _put(self, name: str, content: Content) -> None:
        target, mode = Path(self.path(name)), self._mode()
        target.parent.mkdir(mode, exist_ok=True)
        replace_file(target, content, mode & FILE_BITS)

    def _mode(self) -> int:
        """What is in the folder is as readable as the folder itself."""
        return os.stat(self.location).st_mode & 0o777

    def _top_level(self) -> list[str]:
        return os.listdir(self.location)

    def _files(self, prefix: str) -> Iterator[tuple[str, Entry]]:
        for item in list(os.scandir(self.path(prefix))):
            with suppress(FileNotFoundError):
                if item.is_file():
                    status = item.stat()
                    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                    yield item.name, Entry(stamp, status.st_mtime)


class RemoteFolder(Folder):
    """A store behind a URL. Object stores write atomically, and have no locks."""

    @property
    def filesystem(self) -> Any:
        import fsspec

        return fsspec.core.url_to_fs(self.location, use_listings_cache=False)[0]

    def delete(self, name: str) -> None:
        with suppress(StoreError), self.explaining("write to"):
            self.filesystem.rm_file(self.path(name))

    def is_writable(self) -> bool:
        return True  # only a write can tell

    def parquet_source(self, name: str) -> io.BytesIO:
        return io.BytesIO(self.read(name) or b"")

    def touch(self, name: str) -> None:
        self.write(name, b"")

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except RolloutdiffError:
            raise
        except Exception as error:  # each backend has exceptions of its own
            raise StoreError(
                f"Cannot {verb} the store at {self.location}: {str(error).rstrip('.')}. Check the "
                "URL and your credentials, and that the fsspec package for it is installed."
            ) from error

    def _open_for_lock(self, name: str) -> None:
        return None

    def _get(self, name: str) -> bytes:
        return bytes(self.filesystem.cat_file(self.path(name)))

    def _put(self, name: str, content: Content) -> None:
        filesystem = self.filesystem
        content = b"".join([content] if isinstance(content, bytes | memoryview) else content)
        try:
            filesystem.pipe_file(self.path(name), content)
        except FileNotFoundError:  # a backend with real folders, or a bucket that is not there
            parent = self.location.rpartition("/")[0]
            if not (is_url(parent) and filesystem.isdir(parent)):
                raise
            filesystem.makedirs(self.path(name).rpartition("/")[0], exist_ok=True)
            filesystem.pipe_file(self.path(name), content)

    def _top_level(self) -> list[str]:
        paths = self.filesystem.ls(self.location, detail=False)
        return [name for path in paths if (name := path.rpartition("/")[2])]

    def _files(self, prefix: str) -> Iterator[tuple[str, Entry]]:
        for item in self.filesystem.ls(self.path(prefix), detail=True):
            if item["type"] == "file":
                keys = ("LastModified", "mtime", "last_modified", "created")
                when = next((item[key] for key in keys if item.get(key)), None)
                seconds = when.timestamp() if isinstance(when, datetime) else when
                stamp = f"{item['size']}:{when}:{item.get('ETag') or item.get('etag')}"
                modified = seconds if isinstance(seconds, int | float) else float("inf")
                yield item["name"].rpartition("/")[2], Entry(stamp, modified)


def _lock(handle: IO[bytes], *, exclusive: bool, wait: bool) -> bool | None:
    """Whether the lock was granted; None if this system or file system has no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    try:
        fcntl.flock(handle, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
