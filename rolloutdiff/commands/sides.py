"""From what the user typed to the sides of a comparison: stores, selections and names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from rolloutdiff import store
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.commands.dumps import Dump, Progress, split_window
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


@dataclass(frozen=True)
class OpenSide:
    """A side, and where its rollouts are kept."""

    source: SideTable
    store: Store
    selection: Selection

    @classmethod
    def of(
        cls, name: str, kept: Store, selection: Selection, cut_by: str | None = None
    ) -> OpenSide:
        source = SideTable(
            name=name,
            table=kept.table(selection),
            info=kept.info,
            aliases=kept.aliases,
            texts=kept.texts,
            dump_hash=kept.content_hash,
            dump_rollouts=kept.table().height,
            cut_by=cut_by,
        )
        return cls(source, kept, selection)


def open_sides(
    dumps: Sequence[tuple[Dump, Options]], progress: Progress | None = None
) -> list[OpenSide]:
    """Each is read with its own options, and selected and featurized with the first one's.

    A dump that several sides name is read once.
    """
    windows, readings = [split_window(dump) for dump, _ in dumps], [own.reading for _, own in dumps]
    shared = dumps[0][1]
    selection, execution, settings = shared.selection, shared.execution, shared.config.features
    names = side_names(windows)
    keys = [
        (absolute(dump) if isinstance(dump, str) else id(dump), repr(reading))
        for (dump, _), reading in zip(windows, readings, strict=True)
    ]
    stores: dict[int, Store] = {}
    sides = []
    for name, (dump, window), reading, key in zip(names, windows, readings, keys, strict=True):
        first, place = keys.index(key), execution
        if execution.store and len(set(keys)) > 1:
            place = inside(execution, dump, reading)
        with naming(name):
            if first not in stores:
                stores[first] = store.ingest(dump, reading, place, progress, settings)
            chosen = _within(selection, window)
            sides.append(OpenSide.of(name, stores[first], chosen))
    return sides


def inside(execution: Execution, dump: Dump, reading: ReadOptions) -> Execution:
    """With a folder inside `--store`, named so that each dump finds its own again in any order."""
    if execution.store is None or not isinstance(dump, str):
        return replace(execution, store=None)
    return replace(execution, store=f"{execution.store.rstrip('/')}/{store_name(dump, reading)}")


def cut_sides(whole: OpenSide, by: str, values: Sequence[str]) -> list[OpenSide]:
    """A side for each of `values`, which may list several with commas, or else for each value."""
    column = whole.source.column(by)
    if column is None:
        known = own_names(whole.source.table.columns, whole.store.aliases)
        raise UsageError(f"--by: the dump has no column {by!r}. {suggest(by, known)}")
    present = _values_of(whole.source.table, column)
    if not values and not 2 <= len(present) <= MAX_SIDES:
        found = {0: "no values", 1: "one value"}.get(len(present), f"{len(present):,} values")
        raise UsageError(
            f"--by {by} has {found}, and a comparison needs from 2 to {MAX_SIDES} sides. "
            f"Name another column, or list the sides: --by {by} A,B C,D"
        )
    if len(values) == 1:
        raise UsageError(f"--by {by} {values[0]} names one side. Name two or more, or none.")
    sides = []
    chosen_values = values or present
    names = _distinct([f"{by}={typed}" for typed in chosen_values])
    for name, typed in zip(names, chosen_values, strict=True):
        parts = [typed] if typed in present else typed.split(",")
        listed = ", ".join(quote_text(_match(part, present, by)) for part in parts)
        where = f"{quote_name(column)} in ({listed})"
        if whole.selection.where:
            where += f" and ({whole.selection.where}\n)"
        chosen = replace(whole.selection, where=where)
        sides.append(OpenSide.of(name, whole.store, chosen, column))
    return sides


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


def _within(selection: Selection, window: str | None) -> Selection:
    if window is None:
        return selection
    try:
        first, last = parse_steps(window)
    except UsageError as error:
        raise UsageError(str(error).replace("--steps ", "The window ")) from error
    firsts = [step for step in (first, selection.first_step) if step is not None]
    lasts = [step for step in (last, selection.last_step) if step is not None]
    return Selection(max(firsts, default=None), min(lasts, default=None), selection.where)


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
