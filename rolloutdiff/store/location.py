"""Where a dump's store is, and whether a folder may become one."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import StoreError
from rolloutdiff.readers.files import is_url
from rolloutdiff.store.folder import FILE_BITS, PRIVATE, Folder, absolute, open_folder, replace_file
from rolloutdiff.store.manifest import MARKER, digest

#: What a system leaves in a folder that its owner would call empty.
LITTER = {".DS_Store", "Thumbs.db", "lost+found", ".gitkeep", ".keep"}


def is_store(location: str) -> bool:
    """Whether a path or URL names a store. One that cannot be reached does not."""
    if is_url(location) and (location.startswith("http") or "*" in location):
        return False
    try:
        return open_folder(location).read(MARKER) is not None
    except StoreError:
        return False


def cache_folder() -> Path:
    if chosen := os.environ.get("ROLLOUTDIFF_CACHE"):
        return Path(chosen).expanduser()
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "rolloutdiff"


def keep_privately(folder: str, name: str, content: bytes | memoryview) -> Path:
    """Writes a file of the user's cache that nobody else can read. Raises OSError."""
    place = cache_folder() / folder
    place.mkdir(PRIVATE, parents=True, exist_ok=True)
    place.chmod(PRIVATE)
    replace_file(place / name, content, PRIVATE & FILE_BITS)
    return place / name


def default_store(dump: str, options: ReadOptions) -> str:
    """Keyed by the dump and by the options that change its text. The others only re-index."""
    return str(cache_folder() / store_name(dump, options))


def store_name(dump: str, options: ReadOptions) -> str:
    return f"{_prefix(dump)}-{digest(options.format, options.map)[:8]}"


def default_stores(dump: str) -> list[str]:
    """Every default store that has been made from a dump."""
    return [str(path) for path in cache_folder().glob(f"{_prefix(dump)}-*")]


def claim(location: str) -> Folder:
    """The store at `location`. A new one is made only where there is nothing to overwrite."""
    folder = open_folder(location)
    if os.path.isfile(folder.location):
        raise StoreError(f"--store {location} is a file. Name a new or empty folder.")
    names = set(folder.names()) - LITTER
    if MARKER in names:
        return folder
    foreign = next((name for name in sorted(names) if not is_store(folder.path(name))), None)
    if foreign:
        raise StoreError(
            f"{location} is not a rolloutdiff store, and holds other files, such as {foreign}. "
            f"Give --store a new or empty folder, such as {location.rstrip('/')}/store."
        )
    folder.touch(MARKER)
    return folder


def _prefix(dump: str) -> str:
    place = absolute(dump)
    name = re.sub(r"[^A-Za-z0-9]+", "-", place.partition("?")[0].rpartition("/")[2]).strip("-")
    return f"{name[:40] or 'dump'}-{digest(os.fsencode(place))}"
