"""Where `--json`, `--html`, `--markdown`, `--csv` and `--parquet` go."""

from __future__ import annotations

import fnmatch
import io
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rolloutdiff.cli import streams
from rolloutdiff.errors import UsageError
from rolloutdiff.words import visible

if TYPE_CHECKING:
    import polars as pl

KINDS = ("json", "html", "markdown", "csv", "parquet")
STDOUT = "-"
_INPUT_FLAGS = ("join", "metrics", "config", "criteria", "track", "train", "store")
#: How our own JSON results start, so that one inside a dump's folder may be written again.
_OUR_JSON = b'{\n  "schema_version"'


@dataclass(frozen=True)
class Outputs:
    #: Kind -> path.
    paths: dict[str, str]
    #: Whether the JSON is to be the brief one.
    brief: bool = False

    @classmethod
    def take(cls, flags: dict[str, Any], dumps: Iterable[str] = ()) -> Outputs:
        """Removes the writers from `flags`, and refuses bad paths before any work is done."""
        paths = {kind: path for kind in KINDS if (path := flags.pop(kind, None)) is not None}
        if brief := flags.pop("brief", False):
            paths.setdefault("json", STDOUT)
        inputs = list(dumps)
        for given in filter(None, map(flags.get, _INPUT_FLAGS)):
            inputs += [given] if isinstance(given, str) else given
        seen: dict[str, str] = {}
        for kind, path in paths.items():
            place = path if path == STDOUT else os.path.realpath(path)
            if place in seen and place != os.devnull:
                raise UsageError(
                    f"--{seen[place]} and --{kind} both write to {path}. Give each its own path."
                )
            seen[place] = kind
            if path != STDOUT:
                _check(kind, path, inputs)
        if paths.get("parquet") == STDOUT and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal. Give --parquet a file, or pipe it.")
        return cls(paths, brief)

    @property
    def uses_stdout(self) -> bool:
        """If so, nothing else may be printed there."""
        return any(path in (STDOUT, "/dev/stdout") for path in self.paths.values())

    def write(
        self, table: Callable[[], pl.DataFrame] | None = None, **texts: Callable[[], str]
    ) -> None:
        """Makes only what was asked for. `table` gives the CSV and the Parquet."""
        for kind, path in self.paths.items():
            save(path, _encode(table(), kind) if table and kind not in texts else texts[kind]())


def _encode(table: pl.DataFrame, kind: str) -> str | bytes:
    if kind == "csv":
        from rolloutdiff.report.frames import to_csv

        return to_csv(table) if table.width else ""
    content = io.BytesIO()
    table.write_parquet(content)
    return content.getvalue()


def save(path: str, content: str | bytes) -> None:
    """Text is UTF-8 in any locale. A file is replaced whole, so no reader sees half of one."""
    raw = content if isinstance(content, bytes) else content.encode("utf-8", "backslashreplace")
    if path in (STDOUT, "/dev/stdout"):
        if isinstance(content, str) and sys.stdout is not None and sys.stdout.isatty():
            raw = visible(content).encode()  # a model's escapes must not drive the terminal
        streams.write(raw)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(raw)
            return
        try:
            draft.write_bytes(raw)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error


def append(path: str, content: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error


def _check(kind: str, path: str, inputs: Iterable[str]) -> None:
    if not path or path.startswith("--"):
        raise UsageError(f"--{kind} takes a path, or - for standard output: --{kind} -")
    if "://" in path:
        raise UsageError(f"--{kind} writes local files. Name one, or pipe from --{kind} -")
    if os.path.isdir(path):
        raise UsageError(f"--{kind} {path} is a folder. Name a file.")
    target = Path(os.path.realpath(path))
    if not os.path.exists(path):
        if not target.parent.is_dir():
            raise UsageError(f"--{kind} {path}: there is no folder {target.parent}. Make it first.")
        if not os.access(target.parent, os.W_OK):
            raise UsageError(f"--{kind} {path}: the folder is read-only. Name another place.")
    elif os.path.isfile(path):
        for given in inputs:
            if any(_holds(place, target) for place in _readings(given)):
                raise UsageError(
                    f"--{kind} {path} would overwrite a file of the input {given}. "
                    "Name another path."
                )


def _readings(given: str) -> set[str]:
    """The paths that an argument may stand for: as typed, without `2:` and without `@80:100`."""
    plain = given.removeprefix("file://")
    side, _, rest = plain.partition(":")
    paths = {plain, rest if side.isdecimal() else plain, plain.rpartition("@")[0] or plain}
    return {os.path.realpath(os.path.expanduser(path)) for path in paths}


def _holds(place: str, target: Path) -> bool:
    """Whether an existing file is the input at `place`, or may be part of it."""
    if os.path.isfile(place):
        return target.samefile(place)
    within = any(
        str(path) == place or fnmatch.fnmatch(str(path), place)
        for path in (target, *target.parents)
    )
    return within and not _is_report(target)


def _is_report(target: Path) -> bool:
    if target.suffix.lower() in (".html", ".htm", ".md"):
        return True
    with target.open("rb") as file:
        return file.read(len(_OUR_JSON)) == _OUR_JSON
