"""Writing a result to a file, which is never one that the command reads."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import split_window
from rolloutdiff.commands.evaluations import evaluation_folder
from rolloutdiff.commands.options import OPTIONS, Given, execution_of, recalled
from rolloutdiff.commands.values import FILE
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.files import is_url, list_files, local_path
from rolloutdiff.readers.metrics import find_metrics
from rolloutdiff.readers.settings import settings_files
from rolloutdiff.store.folder import FILE_BITS, PRIVATE, replace_file

#: How our own JSON results start, so that one inside a dump's folder may be written again.
_OUR_JSON = b'{\n  "schema_version"'
_REPORTS = (".html", ".htm", ".md")


@dataclass(frozen=True)
class Inputs:
    """What a command reads: its dumps, and the options of each, which name further files."""

    dumps: Sequence[object] = ()
    options: Sequence[Given] = ()
    #: `FILE.py:FUNCTION`.
    grader: object = None

    def check(self, path: str, label: str = "") -> None:
        """Raises UsageError if `path` cannot or must not be written. `label` is its flag."""
        target, named = Path(os.path.realpath(path)), f"{label} {path}".strip()
        if "://" in path:
            raise UsageError(f"{named} is a URL. Name a local file.")
        if os.path.isdir(path):
            raise UsageError(f"{named} is a folder. Name a file.")
        if os.path.exists(path) and not os.path.isfile(path):
            return  # a pipe or a device
        if not target.parent.is_dir():
            raise UsageError(f"{named}: there is no folder {target.parent}. Make it first.")
        if not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
            raise UsageError(f"{named}: it is read-only. Name another place.")
        if target.exists() and (owner := self._owner(target)):
            raise UsageError(f"{named} would overwrite {owner}. Name another path.")

    def save(self, path: str | os.PathLike[str], content: str | bytes) -> None:
        self.check(os.fspath(path))
        write_file(os.fspath(path), content)

    def _owner(self, target: Path) -> str | None:
        if target.suffix == ".py":  # A grader or a tracked function may import any of them.
            return "a Python file"
        if any(stores.is_store(str(folder)) for folder in target.parents[:2]) and not _is_report(
            target
        ):
            return "a file of a store"
        for place in self._places():
            if _holds(place, target):
                return f"a file of the input {place}"
        return None

    def _places(self) -> Iterator[str]:
        """Files, folders and globs, with those that are found beside a dump or were used before."""
        for given in self.options:
            yield from _named_by(given)
        if isinstance(self.grader, str):
            yield self.grader.rpartition(":")[0]
        for dump in self.dumps:
            if not isinstance(dump, str | os.PathLike):
                continue
            path = str(split_window(os.fspath(dump))[0])
            for given in self.options:
                yield from _named_by(recalled(stores.last_options(path, execution_of(given)) or {}))
            if not is_url(path):
                yield from (path, *map(str, settings_files(local_path(path))))
                yield from filter(None, [find_metrics(path), evaluation_folder(path)])


def write_file(path: str, content: str | bytes) -> None:
    """Text is UTF-8 in any locale. A file is replaced whole, and keeps its mode and its group."""
    raw = content if isinstance(content, bytes) else content.encode("utf-8", "backslashreplace")
    target = Path(os.path.realpath(path))
    try:
        if not os.path.exists(path):
            replace_file(target, raw, FILE_BITS)
        elif not os.path.isfile(path):
            Path(path).write_bytes(raw)
        else:
            old = target.stat()
            replace_file(target, raw, PRIVATE & FILE_BITS)
            with suppress(OSError, AttributeError):
                os.chown(target, old.st_uid if os.getuid() == 0 else -1, old.st_gid)
            with suppress(OSError):
                target.chmod(stat.S_IMODE(old.st_mode))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error


def _named_by(given: Mapping[str, Any]) -> Iterable[str]:
    yield from (given[name] for name in given if OPTIONS[name].type is FILE)
    yield from filter(None, [given.get("embedding_model")])
    for each in given.get("track", ()):
        yield from filter(None, [each.source])
        if each.method == "python":
            file = each.text.rpartition(":")[0]
            yield from (file, str(each.folder / file))


def _holds(place: str, target: Path) -> bool:
    """Whether a file is the input at `place`, or may be a part of it, under any of its names."""
    if not place or is_url(place):
        return False
    try:
        listing = list_files(place)
    except DumpError:
        return False
    if listing.kind != "file" and _is_report(target):
        return False
    return any(_is_same(target, source.path) for source in listing.files)


def _is_same(target: Path, other: str) -> bool:
    with suppress(OSError):  # a live run has removed it
        return target.samefile(other)
    return False


def _is_report(target: Path) -> bool:
    with suppress(OSError), target.open("rb") as file:
        return target.suffix.lower() in _REPORTS or file.read(len(_OUR_JSON)) == _OUR_JSON
    return False
