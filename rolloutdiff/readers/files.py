"""Listing and opening files, on disk or behind a URL. Nothing else touches a file system."""

from __future__ import annotations

import glob
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from rolloutdiff.errors import DumpError
from rolloutdiff.readers import limits

CONTAINERS = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "json": "json",
    "traj": "json",
    "csv": "csv",
    "tsv": "csv",
    "parquet": "parquet",
    "pq": "parquet",
    "eval": "eval",
    "pt": "pt",
}
_UNSUPPORTED = "lz4|lz|lzo|br|sz|snappy|z|zip|7z|rar|tar"
_COMPRESSED_SUFFIX = re.compile(rf"\.(gz|gzip|zst|zstd|xz|bz2|{_UNSUPPORTED})$", re.IGNORECASE)
_IGNORED_FOLDERS = {"__pycache__", "__MACOSX", "node_modules", "site-packages"}
#: A folder with this file is one of our stores, which a user may have put inside the dump.
_STORE_MARKER = "rolloutdiff.store"
_ZSTD = b"\x28\xb5\x2f\xfd"
#: How a compressed file begins -> the standard library's module for it.
_CODECS = {b"\x1f\x8b": "gzip", b"\xfd7zX": "lzma", b"BZh": "bz2"}


@dataclass(frozen=True)
class DumpFile:
    """A file. `name` is relative to the dump, with forward slashes; `stamp` changes with it."""

    path: str
    name: str
    size: int
    stamp: str = ""
    modified: float | None = None

    @property
    def container(self) -> str | None:
        """The kind of file, by its suffix."""
        return CONTAINERS.get(uncompressed_name(self.name).rpartition(".")[2].lower())

    @property
    def is_log(self) -> bool:
        """Whether it is text that may have JSON in it, among other lines."""
        return uncompressed_name(self.name).lower().endswith((".log", ".txt", ".out"))


@dataclass(frozen=True)
class Listing:
    """The files that a path stands for. `kind` is `file`, `folder` or `glob`."""

    kind: str
    files: list[DumpFile]


def is_url(path: str) -> bool:
    """Whether a place is reached through fsspec. A `file://` address is a local path."""
    return "://" in path and not path.startswith("file://")


def local_path(path: str) -> str:
    return os.path.expanduser(path.removeprefix("file://"))


def uncompressed_name(name: str) -> str:
    return _COMPRESSED_SUFFIX.sub("", name)


def natural_order(name: str) -> list[str | int]:
    """A sort key under which step 2 comes before step 10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def list_files(path: str) -> Listing:
    """A file, everything under a folder, or the matches of a glob, in natural order."""
    try:
        kind, files = _list_remote(path) if is_url(path) else _list_local(local_path(path))
    except FileNotFoundError:
        problem = "No file matches" if glob.has_magic(path) else "There is no file or folder"
        raise DumpError(f"{problem} {path}. Check the path.") from None
    except OSError as error:
        raise DumpError(f"Cannot read {path}: {error.strerror or error}. Check access.") from error
    markers = [source.name for source in files if source.name.endswith(_STORE_MARKER)]
    stores = tuple(marker.removesuffix(_STORE_MARKER) for marker in markers)
    files = [source for source in files if not source.name.startswith(stores)]
    return Listing(kind, sorted(files, key=lambda source: natural_order(source.name)))


def find_files(folder: str, pattern: str) -> list[DumpFile]:
    """The matches of a glob under a folder, which may be none."""
    try:
        return list_files(f"{folder if is_url(folder) else glob.escape(folder)}/{pattern}").files
    except DumpError:
        return []


def _list_local(path: str) -> tuple[str, list[DumpFile]]:
    if os.path.isdir(path):
        return "folder", list(_walk(os.path.abspath(path), "", set()))
    if os.path.isfile(path):
        return "file", [_local_source(os.path.abspath(path), os.path.basename(path))]
    if os.path.exists(path):
        raise DumpError(f"{path} is a pipe or a device. Save its contents to a file first.")
    matches = glob.glob(path, recursive=True)
    if not matches:
        raise FileNotFoundError(path)
    root = _glob_root(path.replace(os.sep, "/")) or "."
    found: dict[str, DumpFile] = {}
    for match in map(os.path.abspath, matches):
        name = os.path.relpath(match, root).replace(os.sep, "/")
        if os.path.isdir(match):
            prefix = "" if name == "." else name + "/"
            found.update((source.name, source) for source in _walk(match, prefix, set()))
        elif os.path.isfile(match) and not _is_in_store(match):
            found[name] = _local_source(match, name)
    return "glob", list(found.values())


def _is_in_store(path: str) -> bool:
    return any((folder / _STORE_MARKER).exists() for folder in Path(path).parents[:3])


def _glob_root(pattern: str) -> str:
    """The folders before the first wildcard."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    return fixed[: fixed.rfind("/") + 1]


def _walk(folder: str, prefix: str, seen: set[str]) -> Iterator[DumpFile]:
    """Links are followed last, and never into a folder that was already listed."""
    real = os.path.realpath(folder)
    if real in seen:
        return
    seen.add(real)
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
    if any(entry.name == _STORE_MARKER for entry in entries):
        return
    for entry in entries:
        if _is_hidden(entry.name):
            continue
        try:
            if entry.is_file():
                yield _local_source(entry.path, prefix + entry.name)
            elif entry.is_dir() and not (real + os.sep).startswith(
                os.path.realpath(entry.path) + os.sep
            ):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", seen)
        except FileNotFoundError:
            continue  # a live run removed it after the listing


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _IGNORED_FOLDERS


def _local_source(path: str, name: str) -> DumpFile:
    status = os.stat(path)
    printable = name.encode(errors="replace").decode()
    stamp = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return DumpFile(path, printable, status.st_size, stamp, status.st_mtime)


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        system, inner = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise DumpError(
            f"Cannot open {url}: {error}. Install the fsspec package for this kind of URL "
            "(s3fs, gcsfs, huggingface_hub), or copy the files to disk."
        ) from error
    return system, inner


def _list_remote(url: str) -> tuple[str, list[DumpFile]]:
    system, path = _file_system(url)
    try:
        system.invalidate_cache()
        if glob.has_magic(path) and not url.startswith("http"):
            kind, root, found = "glob", _glob_root(path), system.glob(path, detail=True)
            for folder in [name for name, info in found.items() if info["type"] == "directory"]:
                found.update(system.find(folder, detail=True))
        elif (info := system.info(path))["type"] == "directory":
            kind, root, found = "folder", path.rstrip("/") + "/", system.find(path, detail=True)
        else:
            return "file", [_remote_source(system, info, path.split("?")[0].rpartition("/")[2])]
    except OSError:
        raise
    except Exception as error:  # each storage client has its own errors for access and network
        raise DumpError(f"Cannot list {url}: {error}. Check the URL and your access.") from error
    if not found:
        raise FileNotFoundError(url)
    names = {name.removeprefix(root): info for name, info in found.items()}
    return kind, [
        _remote_source(system, info, name)
        for name, info in names.items()
        if info["type"] == "file" and not any(map(_is_hidden, name.split("/")))
    ]


def _remote_source(system: Any, info: dict[str, Any], name: str) -> DumpFile:
    marks = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "updated", "created")
    stamp = next((str(info[mark]) for mark in marks if info.get(mark)), "")
    return DumpFile(system.unstrip_protocol(info["name"]), name, info.get("size") or 0, stamp)


def open_raw(source: DumpFile) -> IO[bytes]:
    """The file's bytes as stored. Seekable."""
    if not is_url(source.path):
        return open(source.path, "rb", buffering=1 << 16)
    system, path = _file_system(source.path)
    stream: IO[bytes] = system.open(path, "rb")
    return stream


@contextmanager
def open_decompressed(source: DumpFile) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed if its first bytes say so."""
    if other := re.search(rf"\.({_UNSUPPORTED})$", source.name, re.IGNORECASE):
        raise limits.UnreadableError(f"{other[0]} is not read; unpack it, or use gzip, zstd or xz")
    with open_raw(source) as raw:
        head = raw.read(4)
        raw.seek(0)
        if codec := next((name for mark, name in _CODECS.items() if head.startswith(mark)), None):
            yield _bounded(import_module(codec).open(raw).read1, source.size)
        elif head == _ZSTD:
            yield open_zstd(raw, source.size)
        else:
            yield raw


def open_zstd(raw: IO[bytes], size: int) -> IO[bytes]:
    """Any number of zstd frames, whether or not they state their sizes."""
    import pyarrow as pa

    stream = pa.CompressedInputStream(pa.PythonFile(raw, mode="r"), "zstd")
    # A read that meets a cut frame gives nothing, so small reads lose the least.
    return _bounded(lambda count: stream.read(min(count, 1 << 14)), size)


@contextmanager
def _open_encoded(source: DumpFile) -> Iterator[tuple[IO[bytes], str]]:
    """The file's bytes, and which of Unicode's encodings they are in."""
    with open_decompressed(source) as opened:
        stream = (
            opened if isinstance(opened, io.BufferedReader) else _bounded(opened.read, source.size)
        )
        yield stream, json.detect_encoding(stream.peek(4)[:4])


@contextmanager
def open_text(source: DumpFile) -> Iterator[IO[str]]:
    """A byte that is not UTF-8 becomes a lone surrogate, so that the loss can be reported."""
    with _open_encoded(source) as (stream, encoding):
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        yield io.TextIOWrapper(stream, encoding, errors, newline="")


@contextmanager
def open_utf8(source: DumpFile) -> Iterator[IO[bytes]]:
    """The file's text as UTF-8 without a byte-order mark."""
    with _open_encoded(source) as (stream, encoding):
        if encoding == "utf-8":
            yield stream
        else:
            text = io.TextIOWrapper(stream, encoding, errors="replace", newline="")
            yield _bounded(lambda count: text.read(max(1, count // 4)).encode(), source.size)


def is_plain_utf8(head: bytes) -> bool:
    """Whether a file that starts so can be cut at its newline bytes."""
    return not head.startswith((*_CODECS, _ZSTD)) and json.detect_encoding(head).startswith("utf-8")


def read_document(stream: IO[bytes]) -> bytes:
    """All that is left of a stream, within the limit for one document."""
    blocks, size = [], 0
    while block := stream.read(16 * limits.MIB):
        size += len(block)
        if size > limits.DOCUMENT_BYTES:
            raise limits.too_large("the document", limits.DOCUMENT_BYTES)
        blocks.append(block)
    return b"".join(blocks)


class _Bounded(io.RawIOBase):
    """A stream over a `read` function, which fails once it has given implausibly much."""

    def __init__(self, read: Any, limit: int) -> None:
        self._read, self._limit, self._given = read, limit, 0
        self._waiting = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._waiting or self._read(len(buffer))
        data, self._waiting = data[: len(buffer)], data[len(buffer) :]
        self._given += len(data)
        if self._given > self._limit:
            raise limits.too_large("the decompressed data", self._limit)
        buffer[: len(data)] = data
        return len(data)


def _bounded(read: Any, stored_bytes: int) -> io.BufferedReader:
    return io.BufferedReader(_Bounded(read, limits.expansion_limit(stored_bytes)), 1 << 16)
