"""The rows that a query gives, as JSON and Markdown."""

from __future__ import annotations

from typing import Any

import polars as pl

from rolloutdiff.commands.records import to_json_line
from rolloutdiff.report.blocks import Styled, Table


def cell(value: Any) -> str:
    """A value as text, unescaped. A float keeps six significant figures after its whole part."""
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return repr(round(value, 6)) if abs(value) >= 0.1 else repr(float(f"{value:.6g}"))
    return to_json_line(value) if isinstance(value, list | dict | bool) else str(value)


def to_json(table: pl.DataFrame) -> str:
    """An array with one object a line."""
    return "[" + ",\n ".join(map(to_json_line, table.iter_rows(named=True))) + "]\n"


def to_markdown(table: pl.DataFrame) -> str:
    from rolloutdiff.report.render.markdown import render

    cells = [[Styled(cell(value)) for value in row] for row in table.iter_rows()]
    numbers = [at for at, kind in enumerate(table.dtypes) if kind.is_numeric()]
    return render([Table(cells, [*map(Styled, table.columns)], numbers)]) + "\n"
