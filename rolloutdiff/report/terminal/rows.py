"""What a store holds: the rows of a query, its views, and its size."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.rows import cell
from rolloutdiff.report.terminal.behaviours import INDENT, print_skips
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.store.quoting import quote_name
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.commands.dumps import Contents

_ROWS_ON_SCREEN = 500
_ROWS_IN_PIPE = 10_000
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


def print_rows(page: Page, table: pl.DataFrame, fit: bool) -> list[str]:
    """A table, cut to `fit` the screen if so asked. Returns notes on what was left out."""
    if not table.width:
        return ["That statement gives no rows."]
    shown = table.head(_ROWS_ON_SCREEN if fit else _ROWS_IN_PIPE)
    header = [one_line(name) for name in table.columns]
    if shown.height == 1 and any("\n" in cell(value) for value in shown.row(0)):
        for name, value in zip(header, shown.row(0), strict=True):
            page.say((name, "dim"))
            page.verbatim(cell(value), indent=2)
        return []
    rows = [[one_line(cell(value)[: 4 * _CELL], _CELL) for value in row] for row in shown.rows()]
    numbers = [position for position, kind in enumerate(table.dtypes) if kind.is_numeric()]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    if fit and rows and sum(min(width, 18) + 2 for width in widths) > page.screen.width:
        for row in rows:
            page.blank()
            page.table([[(n, "dim"), v] for n, v in zip(header, row, strict=True)], shrink=[1])
    else:
        texts = [i for i in range(table.width) if fit and i not in numbers and widths[i] > 18]
        page.table(rows, header, right=numbers, shrink=texts)
    notes = [] if rows else ["The query gives no rows."]
    if shown.height < table.height:
        notes.append(f"Showing {shown.height:,} of {table.height:,} rows. --csv - gives them all.")
    if max(widths) >= _CELL:
        notes.append("Long text is cut. --json - or --csv - gives it whole.")
    return notes


def print_views(page: Page, views: pl.DataFrame) -> None:
    for (view,), columns in views.group_by("view", maintain_order=True):
        page.heading(str(view), _VIEWS.get(str(view), ""))
        if columns["column"].has_nulls():
            needs = "--metrics FILE" if view == "metrics" else "a scan of this dump"
            page.say((f"Not there yet: it needs {needs}.", "dim"), indent=INDENT)
        else:
            described = (f"{one_line(_as_typed(name))} {kind}" for _, name, kind in columns.rows())
            page.phrases(described, indent=INDENT, style="")


def _as_typed(column: str) -> str:
    """A column's name as a query must spell it."""
    plain = column.isidentifier() and column != "end"
    return column if plain else quote_name(column)


def print_contents(page: Page, contents: Contents, store: str) -> None:
    facts = [f"{contents.format} dump", count(contents.rollouts, "rollout")]
    facts += [count(contents.steps, "step"), count(contents.groups, "group")]
    page.phrases([*facts, count(contents.prompts, "prompt")], style="")
    page.verbatim(("Store: ", "bold"), store)
    print_skips(page, wording.skipped_input_sentence(contents), contents.skips)
