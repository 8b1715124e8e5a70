"""From what the user typed to the sides of a comparison: stores, selections and names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from rolloutdiff import store
from rolloutdiff.commands.dumps import Dump, Opened, Progress, split_window
from rolloutdiff.commands.options import Options
from rolloutdiff.config import Execution, ReadOptions, Selection, parse_steps
from rolloutdiff.errors import RolloutdiffError, UsageError, suggest
from rolloutdiff.readers.files import is_url
from rolloutdiff.store import Store
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.folder import absolute
from rolloutdiff.store.location import store_name
from rolloutdiff.store.quoting import quote_name, quote_text

MAX_SIDES = 20


def open_sides(
    dumps: Sequence[tuple[Dump, Options]], progress: Progress | None = None
) -> dict[str, Opened]:
    """By name. A window narrows its side's `--steps`. A dump that several name is read once."""
    windows = [split_window(dump) for dump, _ in dumps]
    keys = [
        (absolute(dump) if isinstance(dump, str) else id(dump), repr(own.reading))
        for (dump, _), (_, own) in zip(windows, dumps, strict=True)
    ]
    stores: dict[object, Store] = {}
    sides = {}
    for name, (dump, window), (_, own), key in zip(
        side_names(windows), windows, dumps, keys, strict=True
    ):
        place = inside(own.execution, dump, own.reading) if len(set(keys)) > 1 else own.execution
        with naming(name):
            if key not in stores:
                stores[key] = store.ingest(dump, own.reading, place, progress, own.config.features)
            sides[name] = Opened(stores[key], own if window is None else _within(own, window))
    return sides


def inside(execution: Execution, dump: Dump, reading: ReadOptions) -> Execution:
    """With a folder inside `--store`, named so that each dump finds its own again in any order."""
    if execution.store is None or not isinstance(dump, str):
        return replace(execution, store=None)
    return replace(execution, store=f"{execution.store.rstrip('/')}/{store_name(dump, reading)}")


def cut_sides(whole: Opened, by: str, values: Sequence[str]) -> tuple[dict[str, Opened], int]:
    """A side for each of `values`, which may list several with commas, or else for each value.

    Then the number of rollouts that have no value.
    """
    table, selection = whole.table(), whole.options.selection
    known = own_names(table.columns, whole.store.aliases)
    if (column := known.get(by)) is None:
        raise UsageError(f"--by: the dump has no column {by!r}. {suggest(by, known)}")
    present = _values_of(table, column)
    if not values and not 2 <= len(present) <= MAX_SIDES:
        found = {0: "no values", 1: "one value"}.get(len(present), f"{len(present):,} values")
        raise UsageError(
            f"--by {by} has {found}, and a comparison needs from 2 to {MAX_SIDES} sides. "
            f"Name another column, or list the sides: --by {by} A,B C,D"
        )
    if len(values) == 1:
        raise UsageError(f"--by {by} {values[0]} names one side. Name two or more, or none.")
    sides, chosen_values = {}, values or present
    names = _distinct([f"{by}={typed}" for typed in chosen_values])
    for name, typed in zip(names, chosen_values, strict=True):
        parts = [typed] if typed in present else typed.split(",")
        listed = ", ".join(quote_text(_match(part, present, by)) for part in parts)
        where = f"{quote_name(column)} in ({listed})"
        if selection.where:
            where += f" and ({selection.where}\n)"
        options = replace(whole.options, selection=replace(selection, where=where))
        sides[name] = Opened(whole.store, options)
    return sides, table[column].null_count()


def side_names(windows: Sequence[tuple[Dump, str | None]]) -> list[str]:
    """Each dump's own name, after the nearest folder that tells it from its namesakes."""
    paths = [
        _path_parts(dump) if isinstance(dump, str) else [f"side {position + 1}"]
        for position, (dump, _) in enumerate(windows)
    ]
    names = []
    for path, (_, window) in zip(paths, windows, strict=True):
        depths = {_first_difference(path, other) for other in paths} | {0}
        parts = [path[depth] for depth in sorted(depths, reverse=True) if depth < len(path)]
        names.append("/".join(parts) + (f"@{window}" if window else ""))
    return _distinct(names)


@contextmanager
def naming(side: str) -> Iterator[None]:
    """Says which side an error is about."""
    try:
        yield
    except RolloutdiffError as error:
        raise type(error)(f"{side}: {error}") from error


def _path_parts(dump: str) -> list[str]:
    """From the last part up. A URL's query and its user's name are left out."""
    place = re.sub(r"^.*?://(?:[^/]*@)?", "", dump) if is_url(dump) else os.path.abspath(dump)
    if dump.startswith("http"):
        place = place.partition("?")[0]
    return [part for part in reversed(re.split(r"[/\\]", place)) if part] or [dump]


def _first_difference(path: list[str], other: list[str]) -> int:
    differs = (
        depth for depth, pair in enumerate(zip(path, other, strict=False)) if len(set(pair)) > 1
    )
    return next(differs, 0)


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)]


def _within(options: Options, window: str) -> Options:
    selection = options.selection
    try:
        first, last = parse_steps(window)
    except UsageError as error:
        raise UsageError(str(error).replace("--steps ", "The window ")) from error
    firsts = [step for step in (first, selection.first_step) if step is not None]
    lasts = [step for step in (last, selection.last_step) if step is not None]
    steps = max(firsts, default=None), min(lasts, default=None)
    given = options.given | ({} if steps == (None, None) else {"steps": steps})
    return replace(options, given=given, selection=Selection(*steps, selection.where))


def _values_of(table: pl.DataFrame, column: str) -> list[str]:
    """Numbers in rising order; text in the order in which the dump has it."""
    if table[column].dtype == pl.String:
        values = table.sort("step", "source_file", "source_row")[column].unique(maintain_order=True)
    else:
        values = table[column].unique().sort()
    return values.drop_nulls().cast(pl.String).to_list()


def _match(typed: str, present: list[str], by: str) -> str:
    """The value that the user means: `1` finds `1.0`, and `True` finds `true`."""
    if typed in present:
        return typed
    for value in present:
        if _plain(value) == _plain(typed):
            return value
    raise UsageError(f"No rollout has {by} = {typed!r}. {suggest(typed, present[:50])}")


def _plain(value: str) -> str:
    return value.strip().lower().removesuffix(".0")
