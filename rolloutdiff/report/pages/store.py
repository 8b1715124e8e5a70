"""What a store holds: the rows of a query, its views, and its size."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from rolloutdiff.commands.dumps import Contents
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import overview
from rolloutdiff.report.rows import cell
from rolloutdiff.store.quoting import quote_name
from rolloutdiff.words import count, one_line

_ROWS_ON_SCREEN, _ROWS_IN_PIPE = 500, 10_000
_CELL = 200
_VIEWS = {
    "rollouts": "a row for each rollout",
    "segments": "the reasoning, prose, code and tool calls of each completion",
    "features": "a row for each feature of each rollout",
    "series": "each feature's prevalence at every step",
    "events": "the last scan's events",
    "event_features": "their features",
    "citations": "their citations",
    "metrics": "the trainer's metrics",
}


def rows(table: pl.DataFrame, on_screen: bool) -> tuple[list[b.Block], list[str]]:
    """The rows, and notes on what was left out."""
    if not table.width:
        return [], ["That statement gives no rows."]
    shown = table.head(_ROWS_ON_SCREEN if on_screen else _ROWS_IN_PIPE)
    if shown.height == 1 and any("\n" in cell(value) for value in shown.row(0)):
        named = shown.row(0, named=True).items()
        parts = ((b.Paragraph(b.Styled(n), "quiet"), b.Code(b.Styled(cell(v)))) for n, v in named)
        return [block for pair in parts for block in pair], []
    cells = [[b.Styled(one_line(cell(v)[: 4 * _CELL], _CELL)) for v in row] for row in shown.rows()]
    numbers = [at for at, kind in enumerate(table.dtypes) if kind.is_numeric()]
    texts = [at for at in range(table.width) if at not in numbers]
    notes = [] if cells else ["The query gives no rows."]
    if shown.height < table.height:
        notes.append(f"Showing {shown.height:,} of {table.height:,} rows. --csv - gives them all.")
    if any(len(each.text) >= _CELL for row in cells for each in row):
        notes.append("Long text is cut. --json - or --csv - gives it whole.")
    return [b.Table(cells, [*map(b.Styled, table.columns)], numbers, texts, cut=True)], notes


def views(listed: pl.DataFrame) -> Iterator[b.Block]:
    for (view,), columns in listed.group_by("view", maintain_order=True):
        yield b.Heading(str(view), _VIEWS.get(str(view), ""))
        if columns["column"].has_nulls():
            needs = "--metrics FILE" if view == "metrics" else "a scan of this dump"
            yield b.Paragraph(f"Not there yet: it needs {needs}.", "quiet")
        else:
            yield b.Facts(
                [b.Styled(f"{_as_typed(name)} {kind}") for _, name, kind in columns.rows()]
            )


def _as_typed(column: str) -> str:
    """A column's name as a query must spell it."""
    return column if column.isidentifier() and column != "end" else quote_name(column)


def contents(read: Contents, store: str) -> list[b.Block]:
    sizes = {
        "rollout": read.rollouts,
        "step": read.steps,
        "group": read.groups,
        "prompt": read.prompts,
    }
    facts = [f"{read.format} dump", *(count(size, name) for name, size in sizes.items())]
    return [b.Facts(facts), b.Fields([("Store", b.Code(b.Styled(store)))]), *overview.skips(read)]
