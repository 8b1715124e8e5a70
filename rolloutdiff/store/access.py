"""Who may read a store: nobody who cannot read what it was made from."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rolloutdiff.errors import StoreError
from rolloutdiff.readers.files import is_url, local_path
from rolloutdiff.store.folder import PRIVATE, Folder
from rolloutdiff.store.manifest import SUBFOLDERS


def restrict(folder: Folder, sources: Iterable[str | None]) -> None:
    """Takes from the store each permission that a source lacks. It never grants one.

    A source that is a URL, or None for a table in memory, makes the store private. A store that is
    behind a URL has the rules of its bucket.
    """
    if is_url(folder.location) or os.name != "posix":
        return
    own = os.stat(folder.location)
    if not own.st_mode & ~PRIVATE & 0o777:
        return
    allowed = _allowed(sources, own.st_gid)
    if not own.st_mode & ~allowed & 0o777:
        return
    if own.st_uid != os.getuid() and os.getuid():
        raise StoreError(
            f"More people can read {folder.location} than the dump, and it is not yours to change. "
            "Give --store a folder of your own."
        )
    for name in (".", *SUBFOLDERS, *folder.entries(SUBFOLDERS)):
        with suppress(OSError):  # It is not there, or its file system has no modes.
            path = folder.path(name)
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & (allowed | stat.S_ISGID))


def _allowed(sources: Iterable[str | None], group: int) -> int:
    """The mode bits of the store's owner, and of its group and of others if they can read all."""
    #: Path -> the bit with which others can read it, or pass through it.
    needed: dict[Path, int] = {}
    for source in sources:
        if source is None or is_url(source):
            return PRIVATE
        path = Path(local_path(source)).resolve()
        if path.parent not in needed:
            needed |= dict.fromkeys(path.parents, stat.S_IXOTH)
        needed[path] = stat.S_IROTH
    allowed = 0o777
    for path, bit in needed.items():
        try:
            status = path.stat()
        except OSError:
            return PRIVATE
        if not status.st_mode & bit:
            allowed &= ~stat.S_IRWXO
        if not status.st_mode & (bit << 3 if status.st_gid == group else bit):
            return PRIVATE
    return allowed
