"""Where `--json`, `--html`, `--markdown`, `--csv` and `--parquet` go."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rolloutdiff.cli import streams
from rolloutdiff.errors import UsageError
from rolloutdiff.words import visible

if TYPE_CHECKING:
    import polars as pl

    from rolloutdiff.commands.request import Request

#: Each kind of output, and what it usually holds.
WRITERS = {
    "json": "the whole result as JSON",
    "html": "a self-contained HTML report",
    "markdown": "a short summary in Markdown",
    "csv": "the main table as CSV",
    "parquet": "the main table as Parquet",
}
STDOUT = "-"
_STDOUTS = (STDOUT, "/dev/stdout")


@dataclass(frozen=True)
class Outputs:
    #: Kind -> path.
    paths: dict[str, str]
    #: Whether the JSON is to be the brief one.
    brief: bool = False

    @classmethod
    def take(cls, flags: dict[str, Any]) -> Outputs:
        """Removes the writers from `flags`, and refuses bad paths before any work is done."""
        paths = {kind: path for kind in WRITERS if (path := flags.pop(kind, None)) is not None}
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
        if paths.get("parquet") == STDOUT and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal. Give --parquet a file, or pipe it.")
        return cls(paths, brief)

    def check(self, request: Request) -> None:
        """Refuses a file that cannot be written, or that the request reads."""
        for kind, path in self.paths.items():
            if path not in _STDOUTS:
                from rolloutdiff.commands.saving import check_output

                check_output(path, request, f"--{kind}")

    @property
    def uses_stdout(self) -> bool:
        """If so, nothing else may be printed there."""
        return any(path in _STDOUTS for path in self.paths.values())

    def write(
        self, texts: Mapping[str, Callable[[], str]], table: Callable[[], pl.DataFrame] | None
    ) -> None:
        for kind, path in self.paths.items():
            if kind in texts:
                save(path, texts[kind]())
            elif table:
                save(path, _encode(table(), kind))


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
