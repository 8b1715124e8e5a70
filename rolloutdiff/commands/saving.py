"""Writing a result to a file, which is never one that the command reads."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import last_options, split_window
from rolloutdiff.commands.evaluations import evaluation_folder
from rolloutdiff.commands.flags import OPTIONS
from rolloutdiff.commands.options import Given
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.values import DUMP, FILE, MODEL
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.files import is_url, list_files, local_path
from rolloutdiff.readers.metrics import find_metrics
from rolloutdiff.readers.settings import settings_files
from rolloutdiff.store.folder import FILE_BITS, PRIVATE, replace_file

#: How our own JSON results start, so that one inside a dump's folder may be written again.
_OUR_JSON = b'{\n  "schema_version"'
_REPORTS = (".html", ".htm", ".md")


def check_output(path: str, request: Request, label: str = "") -> None:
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
    if target.exists() and (owner := _owner(target, request)):
        raise UsageError(f"{named} would overwrite {owner}. Name another path.")


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error


def write_file(path: str, content: str | bytes) -> None:
    """Text is UTF-8 in any locale. A file is replaced whole, and keeps its mode and its group."""
    raw = content if isinstance(content, bytes) else content.encode("utf-8", "backslashreplace")
    target = Path(os.path.realpath(path))
    with writing(path):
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


def _owner(target: Path, request: Request) -> str | None:
    if target.suffix == ".py":  # A grader or a tracked function may import any of them.
        return "a Python file"
    if any(stores.is_store(str(folder)) for folder in target.parents[:2]) and not _is_report(
        target
    ):
        return "a file of a store"
    inputs = (place for place in _inputs(request) if _holds(place, target))
    return next((f"a file of the input {place}" for place in inputs), None)


def _inputs(request: Request) -> Iterator[str]:
    """Files, folders and globs, with those that are found beside a dump or were used before."""
    for given in request.givens:
        yield from _named_by(given)
    for name in request.names:
        path = str(split_window(name)[0])
        yield from _named_by(last_options(path, request.givens[0]))
        if not is_url(path):
            yield from (path, *map(str, settings_files(local_path(path))))
            yield from filter(None, [find_metrics(path), evaluation_folder(path)])


def _named_by(given: Given) -> Iterator[str]:
    for name, value in given.items():
        if OPTIONS[name].type in (FILE, DUMP, MODEL) and isinstance(value, str):
            yield str(split_window(value)[0])
    yield str(given.get("grader", "")).rpartition(":")[0]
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
