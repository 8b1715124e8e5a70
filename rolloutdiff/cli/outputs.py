"""Where `--json`, `--html`, `--markdown`, `--csv` and `--parquet` go."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rolloutdiff.cli import streams
from rolloutdiff.errors import UsageError
from rolloutdiff.words import visible

if TYPE_CHECKING:
    import polars as pl

KINDS = ("json", "html", "markdown", "csv", "parquet")
STDOUT = "-"
_STDOUTS = (STDOUT, "/dev/stdout")


@dataclass(frozen=True)
class Outputs:
    #: Kind -> path.
    paths: dict[str, str]
    #: Whether the JSON is to be the brief one.
    brief: bool = False

    @classmethod
    def take(cls, flags: dict[str, Any], dumps: Sequence[str] = ()) -> Outputs:
        """Removes the writers from `flags`, and refuses bad paths before any work is done."""
        paths = {kind: path for kind in KINDS if (path := flags.pop(kind, None)) is not None}
        if brief := flags.pop("brief", False):
            paths.setdefault("json", STDOUT)
        seen: dict[str, str] = {}
        for kind, path in paths.items():
            place = path if path == STDOUT else os.path.realpath(path)
            if place in seen and place != os.devnull:
                raise UsageError(
                    f"--{seen[place]} and --{kind} both write to {path}. Give each its own path."
                )
            seen[place] = kind
            if not path or path.startswith("--"):
                raise UsageError(f"--{kind} takes a path, or - for standard output: --{kind} -")
        if files := {kind: path for kind, path in paths.items() if path not in _STDOUTS}:
            from rolloutdiff.commands.options import typed_by_side
            from rolloutdiff.commands.saving import Inputs

            options = typed_by_side(flags, max(len(dumps), 1))
            inputs = Inputs([*dumps, flags.get("train")], options, flags.get("grader"))
            for kind, path in files.items():
                inputs.check(path, f"--{kind}")
        if paths.get("parquet") == STDOUT and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal. Give --parquet a file, or pipe it.")
        return cls(paths, brief)

    @property
    def uses_stdout(self) -> bool:
        """If so, nothing else may be printed there."""
        return any(path in _STDOUTS for path in self.paths.values())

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
    """Text is UTF-8 in any locale."""
    if path not in _STDOUTS:
        from rolloutdiff.commands.saving import write_file

        write_file(path, content)
    elif isinstance(content, bytes):
        streams.write(content)
    else:  # A model's escapes must not drive a terminal.
        text = visible(content) if sys.stdout is not None and sys.stdout.isatty() else content
        streams.write(text.encode("utf-8", "backslashreplace"))


def append(path: str, content: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error
